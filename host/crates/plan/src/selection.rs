//! The version of each policy that a replica is to serve, and why any is not the one asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tollgate_api::config::team_of;

use crate::layout::Layout;
use crate::served_tests::Test;
use crate::unit::{Cause, Failure, Origin};
use crate::version::Version;

pub(crate) type Versions = BTreeMap<Origin, Vec<Arc<Version>>>;

#[derive(Debug, Default)]
pub struct Selection {
    pub layout: Layout,
    /// What serves for each unit.
    pub versions: Versions,
    pub failures: BTreeMap<Origin, Failure>,
    /// The tests in force. Like a policy, a test stays while its file is broken, or breaking that
    /// file would let any version through.
    pub tests: BTreeMap<Origin, Vec<Test>>,
    /// The policies that are out of date, unavailable or missing, each with an outline of why.
    pub errors: BTreeMap<Arc<str>, String>,
    /// The policies whose module or cache is still on its way.
    pub(crate) loading: BTreeSet<Arc<str>>,
    /// The units of sources that have failed ever since this replica started.
    pub(crate) never_loaded: BTreeSet<Origin>,
}

impl Selection {
    /// The sources that could not be fetched, so that even the names of their policies are unknown.
    pub fn unread(&self) -> impl Iterator<Item = (&Origin, &Failure)> {
        let failed =
            self.never_loaded.iter().filter_map(|origin| self.failures.get_key_value(origin));
        failed.filter(|(origin, failure)| {
            failure.cause != Cause::Invalid && self.of(origin).is_empty()
        })
    }

    pub fn of(&self, origin: &Origin) -> &[Arc<Version>] {
        self.versions.get(origin).map_or(&[], Vec::as_slice)
    }

    /// Whether every policy and its rules are known, so that an entry that none needs can go.
    pub(crate) fn is_complete(&self) -> bool {
        self.never_loaded.is_empty()
            && self.loading.iter().all(|name| team_of(name).is_some())
            && self.layout.placed().all(|(version, _)| {
                version.is_available() || !version.rules.is_empty() || version.team().is_some()
            })
    }
}
