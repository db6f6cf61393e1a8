//! A `Catalog` is what the server answers with at one moment: its routes, and the plan and the load
//! that they come from.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tollgate_api::config::is_shared_path;
use tollgate_api::digest::Digest;
use tollgate_plan::{Calls, Member, Plan, Progress, Retiring, Role, Version};

use super::route::Route;
use crate::chain::{Assigns, Chain};
use crate::load::Loaded;

/// A catalog is immutable. A change makes a new one, and a request keeps the route that it began
/// with.
#[derive(Default)]
pub struct Catalog {
    pub plan: Plan,
    pub loaded: Arc<Loaded>,
    routes: HashMap<String, Arc<Route>>,
}

impl Catalog {
    pub fn route(&self, path: &str) -> Option<&Arc<Route>> {
        self.routes.get(path)
    }

    /// The own route of the raw policy with this name.
    pub fn raw_route(&self, name: &str) -> Option<&Arc<Route>> {
        let policy = self.loaded.policies.iter().find(|policy| *policy.name == *name)?;
        self.route(&policy.path).filter(|_| policy.module().is_some_and(|module| module.is_raw))
    }

    /// A message for each vacated path that a manually registered webhook still calls.
    pub fn stale_paths(&self) -> Vec<String> {
        let stale = self.plan.retiring.iter().filter(|retiring| retiring.needs_registering);
        let describe = |each: &Retiring| {
            format!(
                "{} is still called, so policy {} still judges there as it was; register the webhooks again",
                each.path, each.version.name
            )
        };
        stale.map(describe).collect()
    }

    /// The digest of the first file. None while any policy of the sources is still being rolled out.
    pub fn enforced_file(&self) -> Option<Digest> {
        let Plan { selection, progress, .. } = &self.plan;
        let of_sources = selection.versions.iter().filter(|(origin, _)| !origin.is_resource());
        let has_arrived = |version: &Arc<Version>| {
            let progress = &progress[&version.name];
            *progress == Progress::Paused
                || (version.is_available()
                    && matches!(progress, Progress::Live | Progress::Uncalled))
        };
        let is_enforced = of_sources.flat_map(|(_, versions)| versions).all(has_arrived);
        self.loaded.first_file.filter(|_| is_enforced && selection.unread().next().is_none())
    }

    pub(super) fn calls(&self) -> Calls {
        self.routes
            .iter()
            .filter_map(|(path, route)| Some((path.clone(), route.last_call()?)))
            .collect()
    }

    pub(super) fn next(&self, plan: Plan, loaded: Arc<Loaded>) -> Self {
        let mut pool = loaded.pool();
        let own_routes = self.routes.values().flat_map(|route| route.chains());
        pool.extend(own_routes.flat_map(|chain| &chain.members));
        let members = plan.routes.values().flat_map(|route| route.chains.values()).flatten();
        let converging: BTreeMap<_, _> = members
            .filter(|it| it.role == Role::Current && it.version.spec.runs_to_a_fixed_point())
            .map(|it| (&it.version.path, Arc::new(Chain::of(pool.policy(&it.version, it.role)))))
            .collect();
        let assigns = Assigns::among(converging.values());
        let mut routes = HashMap::new();
        for (path, planned) in &plan.routes {
            let earlier = self.routes.get(path);
            // A route with one of Gatekeeper's mutators also depends on all the others.
            let is_unchanged = |route: &&Arc<Route>| {
                self.plan.routes.get(path) == Some(planned)
                    && !route.chains().iter().any(|chain| chain.converges())
            };
            let route = match earlier.filter(is_unchanged) {
                Some(unchanged) => unchanged.clone(),
                None => {
                    let chain = |members: &Vec<Member>| {
                        let policies =
                            members.iter().map(|member| pool.policy(&member.version, member.role));
                        Arc::new(Chain::new(planned.phase, policies.collect()))
                    };
                    let chains: Vec<_> = planned.chains.values().map(chain).collect();
                    let assigns = assigns.of_route(&chains, is_shared_path(path));
                    let earlier = earlier.map(|route| &**route);
                    Arc::new(Route::new(path, planned.phase, chains, assigns, earlier))
                }
            };
            routes.insert(path.clone(), route);
        }
        Self { plan, loaded, routes }
    }
}
