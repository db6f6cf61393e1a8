//! What answers on each path: the current versions, the retirees, and faults for unread sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::{FailurePolicy, Phase, PolicyDocument, PolicySpec, is_shared_path};

use crate::entry::Entry;
use crate::handover::Retiring;
use crate::selection::Selection;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub phase: Phase,
    /// By their own paths. Each is run as the API server would run a webhook of its own. With none,
    /// the route allows everything.
    pub chains: BTreeMap<String, Vec<Member>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub version: Arc<Version>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Current,
    Retiring,
    /// A retiree beside its own later version. It may deny, but only the later one patches.
    Superseded,
}

pub(crate) type Routes = BTreeMap<String, Route>;

pub(crate) fn routes(selection: &Selection, retiring: &[Retiring], entries: &[Entry]) -> Routes {
    let mut routes = Routes::new();
    for (version, chain) in selection.layout.placed() {
        chain.paths().for_each(|path| add(&mut routes, path, version, Role::Current));
    }
    // The latest first, so that it is the one that patches.
    for Retiring { version, path, .. } in retiring.iter().rev() {
        let mut members =
            routes.get(path).into_iter().flat_map(|route| route.chains.values().flatten());
        match members.find(|member| member.version.name == version.name) {
            Some(later) if later.version == *version => {}
            Some(_) => add(&mut routes, path, version, Role::Superseded),
            None => add(&mut routes, path, version, Role::Retiring),
        }
    }
    for entry in entries {
        routes.entry(entry.path.clone()).or_insert_with(|| Route::empty(entry.phase));
    }
    for (origin, _) in selection.unread() {
        let exposed =
            routes.iter_mut().filter(|(path, route)| is_shared_path(path) || route.is_unclaimed());
        for (path, route) in exposed {
            let is_open = entries.iter().any(|entry| entry.path == *path && !entry.fails_closed);
            let version = unread(origin.to_string(), route.phase, is_open);
            route
                .chains
                .insert(version.path.clone(), vec![Member { version, role: Role::Retiring }]);
        }
    }
    for members in routes.values_mut().flat_map(|route| route.chains.values_mut()) {
        members.sort_by_key(|member| (member.version.spec.order, member.version.name.clone()));
    }
    routes
}

impl Route {
    pub(crate) fn empty(phase: Phase) -> Self {
        Self { phase, chains: BTreeMap::new() }
    }

    fn is_unclaimed(&self) -> bool {
        self.chains.values().flatten().all(|member| member.role != Role::Current)
    }
}

fn add(routes: &mut Routes, path: &str, version: &Arc<Version>, role: Role) {
    let route = routes.entry(path.to_owned()).or_insert_with(|| Route::empty(version.spec.phase));
    // One path answers in one phase, so a retiree of another cannot stay.
    if route.phase == version.spec.phase {
        route
            .chains
            .entry(version.path.clone())
            .or_default()
            .push(Member { version: version.clone(), role });
    }
}

/// Stands for all the policies of a source. Any entry may have been registered for one of them.
fn unread(name: String, phase: Phase, is_open: bool) -> Arc<Version> {
    let failure_policy = if is_open { FailurePolicy::Ignore } else { FailurePolicy::Fail };
    let spec = PolicySpec { phase, failure_policy, ..PolicySpec::default() };
    Version::unavailable(PolicyDocument { name, spec }, &[])
}
