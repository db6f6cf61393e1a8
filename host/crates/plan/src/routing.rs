//! What answers on each path: the current versions, the retirees, and faults for unread sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::{FailurePolicy, Phase, PolicyDocument, PolicySpec, is_shared_path};

use crate::detour::Detours;
use crate::entry::usual_path;
use crate::handover::Retiring;
use crate::moves::Moves;
use crate::step::Step;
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
    /// It may deny, but another version makes the patch, here or on another path.
    Superseded,
}

pub(crate) type Routes = BTreeMap<String, Route>;

pub(crate) fn routes(
    step: &Step,
    retiring: &[Retiring],
    moves: &Moves,
    detours: &Detours,
) -> Routes {
    let mut routes = Routes::new();
    for placement in step.current.values() {
        for path in placement.paths() {
            let is_held = *path == placement.entry_path && moves.holds(&placement.version);
            let role = if is_held { Role::Superseded } else { Role::Current };
            add(&mut routes, path, &placement.version, role);
        }
    }
    // The latest first, so that it is the one that patches.
    for Retiring { version, path, patches, .. } in retiring.iter().rev() {
        let role = if version.mutates() && !patches { Role::Superseded } else { Role::Retiring };
        add(&mut routes, path, version, role);
    }
    add_detours(&mut routes, step, retiring, detours);
    for entry in step.entries {
        let usual = routes.entry(entry.usual_path().into()).or_insert(Route::empty(entry.phase));
        // A detour from before this replica started can only be answered as its entry is.
        let alias = entry.is_detour().then(|| usual.clone());
        if let Some(alias) = alias {
            routes.entry(entry.path.clone()).or_insert(alias);
        }
    }
    add_unread_sources(&mut routes, step);
    for members in routes.values_mut().flat_map(|route| route.chains.values_mut()) {
        members.sort_by_key(|member| (member.version.spec.order, member.version.name.clone()));
    }
    routes
}

impl Route {
    pub(crate) fn empty(phase: Phase) -> Self {
        Self { phase, chains: BTreeMap::new() }
    }
}

fn add_detours(routes: &mut Routes, step: &Step, retiring: &[Retiring], detours: &Detours) {
    for (path, members) in detours.members() {
        for version in members {
            match step.current.get(&version.name) {
                Some(current) if current.entry_path == usual_path(path) => {
                    add(routes, path, &current.version, Role::Current);
                }
                current => {
                    let mode = current.map_or(version.spec.mode, |it| it.version.spec.mode);
                    let weakened = version.with_mode(mode.max(version.spec.mode));
                    add(routes, path, &weakened, Role::Retiring);
                }
            }
        }
        for retiree in retiring.iter().filter(|each| each.path == usual_path(path)) {
            add(routes, path, &retiree.version, Role::Superseded);
        }
    }
}

/// The policies of a source that was never read may be on any shared entry, and on any path that no
/// known policy has.
fn add_unread_sources(routes: &mut Routes, step: &Step) {
    let is_exposed =
        |path: &str| is_shared_path(path) || step.selection.layout.chain(path).is_none();
    for (origin, _) in step.selection.unread() {
        for (path, route) in routes.iter_mut().filter(|(path, _)| is_exposed(path)) {
            let fails_open = step.entries.iter().any(|it| it.path == *path && !it.fails_closed);
            let failure_policy =
                if fails_open { FailurePolicy::Ignore } else { FailurePolicy::Fail };
            let spec = PolicySpec { phase: route.phase, failure_policy, ..PolicySpec::default() };
            let version =
                Version::unavailable(PolicyDocument { name: origin.to_string(), spec }, &[]);
            route
                .chains
                .insert(version.path.clone(), vec![Member { version, role: Role::Retiring }]);
        }
    }
}

/// Of the versions of one name on a route, each runs once, and only the first that may patch does.
fn add(routes: &mut Routes, path: &str, version: &Arc<Version>, mut role: Role) {
    let route = routes.entry(path.to_owned()).or_insert_with(|| Route::empty(version.spec.phase));
    // One path answers in one phase, so a retiree of another cannot stay.
    if route.phase != version.spec.phase {
        return;
    }
    // Current versions come first, and no two of them have one name.
    if role != Role::Current {
        let members = route.chains.values_mut().flatten();
        let mut namesakes: Vec<_> = members.filter(|it| it.version.name == version.name).collect();
        if namesakes.iter().any(|member| member.role != Role::Superseded) {
            role = Role::Superseded;
        }
        if let Some(same) = namesakes.iter_mut().find(|member| member.version == *version) {
            if role == Role::Retiring {
                same.role = role;
            }
            return;
        }
    }
    let chain = route.chains.entry(version.path.clone()).or_default();
    chain.push(Member { version: version.clone(), role });
}
