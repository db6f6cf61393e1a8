//! This module checks the first load. No old version exists yet to fall back on, so a broken source
//! ends the process unless its failure is tolerated.

use tollgate_files::Files;
use tollgate_oci::Wait;
use tollgate_plan::Cause;
use tollgate_sandbox::lookup::Store;

use super::loader::Loader;
use super::pool::KnownPolicies;
use super::resources;
use super::select::Loaded;
use super::survey::{Manner, Survey};
use crate::routes::Routes;
use crate::source::Source;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{}", .0.join("\n"))]
    Broken(Vec<String>),
    #[error("no policy is loaded: for those that have a gate, set --feature-gates GATE=true")]
    NoPolicy,
}

/// Which failures of a source still let a server start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tolerance {
    Nothing,
    /// A registry or API server that does not answer. The replica starts, and stays unready if its
    /// peers serve what it lacks.
    Outages,
    Everything,
}

/// Loads the sources once, refusing any that is broken. Their tests are not run.
pub async fn load_once(
    mut loader: Loader,
    sources: &[Source],
    resources: Option<&Store>,
) -> Result<Routes, StartError> {
    let resources = resources.map(|store| resources::read(&store.last_known())).unwrap_or_default();
    let manner = Manner {
        wait: Wait::UntilFetched,
        is_starting: true,
        keeps_going: false,
        is_serving: false,
    };
    let mut survey = Survey::take(
        &mut loader,
        sources,
        &resources,
        manner,
        KnownPolicies::default(),
        Files::default(),
    )
    .await;
    survey.units.iter_mut().for_each(|unit| unit.tests.clear());
    let loaded = Loaded::default().next(&mut survey, true).await;
    check(&loader, &loaded, Tolerance::Nothing, false)?;
    for (origin, failure) in &loaded.selection.failures {
        tracing::warn!(
            "{origin} does not load, so its last good version stands for it, if it has one: {}",
            failure.message
        );
    }
    Routes::new(loaded.policies).map_err(|conflict| StartError::Broken(vec![conflict.to_string()]))
}

/// Fails if the first load must not serve. A broken resource never stops a start, since the
/// cluster's users must mend it.
pub(super) fn check(
    loader: &Loader,
    loaded: &Loaded,
    tolerance: Tolerance,
    may_be_empty: bool,
) -> Result<(), StartError> {
    let failures: Vec<_> =
        loaded.selection.failures.iter().filter(|(origin, _)| !origin.is_resource()).collect();
    for gate in loader.idle_gates().filter(|_| failures.is_empty()) {
        tracing::warn!(gate, "no policy has this feature gate");
    }
    let is_tolerated = |cause| {
        tolerance == Tolerance::Everything
            || (tolerance == Tolerance::Outages && cause != Cause::Invalid)
    };
    if !failures.iter().all(|(_, failure)| is_tolerated(failure.cause)) {
        let messages =
            failures.iter().map(|(origin, failure)| format!("{origin}: {}", failure.message));
        return Err(StartError::Broken(messages.collect()));
    }
    match failures.is_empty() && loaded.policies.is_empty() && !may_be_empty {
        true => Err(StartError::NoPolicy),
        false => Ok(()),
    }
}
