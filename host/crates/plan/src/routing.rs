//! What answers on each path: the current versions, the retirees, and faults for unread sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::{FailurePolicy, Phase, PolicyDocument, PolicySpec, is_shared_path};

use crate::detour::Detours;
use crate::entry::usual_path;
use crate::handover::Retiring;
use crate::moves::Moves;
use crate::step::{Change, Placement, Step};
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub phase: Phase,
    /// By their own paths. Each is run as the API server would run a webhook of its own. With none,
    /// the route allows everything.
    pub chains: BTreeMap<String, Vec<Member>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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

/// By path. A route that has not changed is shared with the plan before.
pub type Routes = Arc<BTreeMap<Arc<str>, Arc<Route>>>;

/// The routes of the current versions alone.
#[derive(Default)]
pub(crate) struct CurrentRoutes(Routes);

impl CurrentRoutes {
    pub fn follow(&mut self, change: &Change) {
        for placement in &change.gone {
            placement.paths().for_each(|path| remove(&mut self.0, path, &placement.version));
        }
        for placement in &change.new {
            for path in placement.paths() {
                add(&mut self.0, path, &placement.version, Role::Current);
            }
        }
    }

    /// These routes, with all else that must answer in this step.
    pub fn complete(
        &self,
        step: &Step,
        retiring: &[Retiring],
        moves: &Moves,
        detours: &Detours,
    ) -> Routes {
        let mut routes = self.0.clone();
        for placement in moves.held().filter_map(|name| step.current.get(name)) {
            hold_back_patch(&mut routes, placement);
        }
        // The latest first, so that it is the one that patches.
        for Retiring { version, path, patches, .. } in retiring.iter().rev() {
            let role =
                if version.mutates() && !patches { Role::Superseded } else { Role::Retiring };
            add(&mut routes, path, version, role);
        }
        add_detours(&mut routes, step, retiring, detours);
        for entry in step.entries {
            let usual = routes.get(entry.usual_path()).cloned();
            let usual = usual.unwrap_or_else(|| Route::empty(entry.phase));
            // A detour from before this replica started can only be answered as its entry is.
            for path in [entry.usual_path(), &entry.path] {
                if !routes.contains_key(path) {
                    Arc::make_mut(&mut routes).insert(path.into(), usual.clone());
                }
            }
        }
        add_unread_sources(&mut routes, step);
        routes
    }
}

impl Route {
    pub(crate) fn empty(phase: Phase) -> Arc<Self> {
        Arc::new(Self { phase, chains: BTreeMap::new() })
    }
}

/// The route on this path, to be changed. Earlier plans keep it as it was.
fn route_to_edit<'a>(routes: &'a mut Routes, path: &str, phase: Phase) -> &'a mut Route {
    Arc::make_mut(Arc::make_mut(routes).entry(path.into()).or_insert_with(|| Route::empty(phase)))
}

fn hold_back_patch(routes: &mut Routes, Placement { version, entry_path }: &Placement) {
    let route = route_to_edit(routes, entry_path, version.spec.phase);
    let members = route.chains.get_mut(&version.path).into_iter().flatten();
    for member in members.filter(|member| member.version.name == version.name) {
        member.role = Role::Superseded;
    }
}

fn remove(routes: &mut Routes, path: &str, version: &Version) {
    let route = route_to_edit(routes, path, version.spec.phase);
    if let Some(members) = route.chains.get_mut(&version.path) {
        members.retain(|member| member.version.name != version.name);
        if members.is_empty() {
            route.chains.remove(&version.path);
        }
    }
    if route.chains.is_empty() {
        Arc::make_mut(routes).remove(path);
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
                    let mode = current.map_or(version, |it| &it.version).spec.strictest_mode();
                    let weakened = version.no_stricter_than(mode);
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
        for (path, route) in Arc::make_mut(routes).iter_mut().filter(|(path, _)| is_exposed(path)) {
            let fails_open = step.entries.iter().any(|it| *it.path == **path && !it.fails_closed);
            let failure_policy =
                if fails_open { FailurePolicy::Ignore } else { FailurePolicy::Fail };
            let spec = PolicySpec { phase: route.phase, failure_policy, ..PolicySpec::default() };
            let version =
                Version::unavailable(PolicyDocument { name: origin.to_string(), spec }, &[]);
            Arc::make_mut(route)
                .chains
                .insert(version.path.clone(), vec![Member { version, role: Role::Retiring }]);
        }
    }
}

/// Of the versions of one name on a route, each runs once, and only the first that may patch does.
fn add(routes: &mut Routes, path: &str, version: &Arc<Version>, mut role: Role) {
    let route = route_to_edit(routes, path, version.spec.phase);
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
    let rank = (version.spec.order, &version.name);
    let position = chain.partition_point(|it| (it.version.spec.order, &it.version.name) <= rank);
    chain.insert(position, Member { version: version.clone(), role });
}
