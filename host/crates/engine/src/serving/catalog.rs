//! A `Catalog` is what the server answers with at one moment: its routes, and the plan and the load
//! that they come from.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use tollgate_api::config::{Phase, is_shared_path};
use tollgate_api::digest::Digest;
use tollgate_plan::{
    CallTimes, Member, Moment, Plan, Progress, Retiring, Role, Version, pair_by_key, pair_up,
};

use super::route::Route;
use crate::chain::{Assigns, Chain};
use crate::load::Loaded;

type Routes = HashMap<Arc<str>, Arc<Route>>;

/// A catalog is immutable. A change makes a new one, and a request keeps the route that it began
/// with.
#[derive(Default)]
pub struct Catalog {
    pub plan: Plan,
    pub loaded: Arc<Loaded>,
    routes: Arc<Routes>,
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
        let of_sources = selection.versions.iter().take_while(|(origin, _)| !origin.is_resource());
        let has_arrived = |version: &Arc<Version>| {
            let progress = &progress[&version.name];
            *progress == Progress::Paused
                || (version.is_available()
                    && matches!(progress, Progress::Live | Progress::Uncalled))
        };
        let is_enforced = of_sources.flat_map(|(_, versions)| versions).all(has_arrived);
        self.loaded.first_file.filter(|_| is_enforced && selection.unread().next().is_none())
    }

    pub(super) fn next(&self, plan: Plan, loaded: Arc<Loaded>) -> Self {
        let routes = match Arc::ptr_eq(&self.plan.routes, &plan.routes) {
            true => self.routes.clone(),
            false => self.routes_for(&plan, &loaded).into(),
        };
        Self { plan, loaded, routes }
    }

    /// Builds only the routes and the chains that differ from this catalog's.
    fn routes_for(&self, plan: &Plan, loaded: &Loaded) -> Routes {
        // Only retirees and held mutators need the pool, so most edits never make it.
        let mut pool = LazyCell::new(|| {
            let mut pool = loaded.pool();
            let chains = self.routes.values().flat_map(|route| route.chains());
            pool.extend(chains.flat_map(|chain| &chain.members));
            pool
        });
        let mut policy_of = |Member { version, role }: &Member| {
            let selected = loaded.policy(version).filter(|_| *role == Role::Current);
            selected.cloned().unwrap_or_else(|| pool.policy(version, *role))
        };
        let mutators = plan.selection.layout.chains.iter().filter(|it| it.phase == Phase::Mutate);
        let converging =
            mutators.flat_map(|chain| &chain.members).filter(|it| it.spec.runs_to_a_fixed_point());
        let converging = converging.filter_map(|version| loaded.policy(version));
        let converging: Vec<_> = converging.map(|it| Arc::new(Chain::of(it.clone()))).collect();
        let assigns = Assigns::among(&converging);

        let mut routes = Routes::clone(&self.routes);
        for (path, before, planned) in pair_by_key(&self.plan.routes, &plan.routes) {
            let Some(planned) = planned else {
                routes.remove(path);
                continue;
            };
            if before == Some(planned) && !has_a_converging_chain(planned) {
                continue;
            }
            let earlier = self.routes.get(path).map(Arc::as_ref);
            let built = before.zip(earlier).into_iter();
            let built = built.flat_map(|(before, route)| before.chains.iter().zip(route.chains()));
            let pairs = pair_up(built, &planned.chains, |((old, _), _), (new, _)| old.cmp(new));
            let mut chains = Vec::with_capacity(planned.chains.len());
            for (built, wanted) in pairs {
                let Some((_, members)) = wanted else { continue };
                chains.push(match built {
                    Some(((_, earlier_members), chain)) if earlier_members == members => {
                        chain.clone()
                    }
                    _ => Arc::new(Chain::new(
                        planned.phase,
                        members.iter().map(&mut policy_of).collect(),
                    )),
                });
            }
            let assigns = assigns.of_route(&chains, is_shared_path(path));
            let route = Route::new(path, planned.phase, chains, assigns, earlier);
            routes.insert(path.clone(), route.into());
        }
        routes
    }
}

impl CallTimes for Catalog {
    fn last_call(&self, path: &str) -> Option<Moment> {
        self.route(path)?.last_call()
    }
}

/// A route with one of Gatekeeper's mutators also depends on all the others, wherever they are.
fn has_a_converging_chain(route: &tollgate_plan::Route) -> bool {
    route.phase == Phase::Mutate
        && route.chains.values().any(|members| members[0].version.spec.runs_to_a_fixed_point())
}
