//! `Publisher` steps the planner whenever one of its inputs changes, and publishes a new catalog if
//! the plan differs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use tollgate_plan::{Neighbours, Planner, Setup, Surroundings};

use super::catalog::Catalog;
use super::route::now;
use crate::health::Health;
use crate::load::Loaded;
use crate::policy::Policy;

/// The readiness check that fails until this replica agrees with the others.
const CHECK: &str = "replicas";
const TICK_IN_MOTION: Duration = Duration::from_millis(200);
/// Look-ups go stale with no event, so they are polled.
const TICK_AT_REST: Duration = Duration::from_secs(1);

pub struct Publisher {
    planner: Planner,
    loaded: watch::Receiver<Arc<Loaded>>,
    neighbours: watch::Receiver<Neighbours>,
    health: Arc<Health>,
    without_lookups: BTreeMap<Arc<str>, String>,
    catalog: watch::Sender<Arc<Catalog>>,
}

impl Publisher {
    /// Nothing is sent to `catalog` until the first [`Self::step`].
    pub fn new(
        setup: Setup,
        loaded: watch::Receiver<Arc<Loaded>>,
        neighbours: watch::Receiver<Neighbours>,
        health: Arc<Health>,
        catalog: watch::Sender<Arc<Catalog>>,
    ) -> Self {
        Self {
            planner: Planner::new(setup),
            loaded,
            neighbours,
            health,
            without_lookups: BTreeMap::new(),
            catalog,
        }
    }

    pub async fn run(mut self) {
        loop {
            let is_in_motion = self.catalog.borrow().plan.is_in_motion;
            let has_news = tokio::select! {
                Ok(()) = self.loaded.changed() => true,
                Ok(()) = self.neighbours.changed() => true,
                () = sleep(if is_in_motion { TICK_IN_MOTION } else { TICK_AT_REST }) => is_in_motion,
            };
            if has_news || without_lookups(&self.catalog.borrow().loaded) != self.without_lookups {
                self.step();
            }
        }
    }

    pub fn step(&mut self) {
        let loaded = self.loaded.borrow_and_update().clone();
        let neighbours = self.neighbours.borrow_and_update().clone();
        let before = self.catalog.borrow().clone();
        self.without_lookups = without_lookups(&loaded);
        let around = Surroundings {
            neighbours: &neighbours,
            calls: &*before,
            without_lookups: &self.without_lookups,
            now: now(),
        };
        let plan = self.planner.step(&loaded.selection, &around);
        if plan == before.plan {
            return;
        }
        let obstacle = plan.obstacle.clone();
        let was_held = before.plan.obstacle.is_some();
        self.catalog.send_replace(before.next(plan, loaded.clone()).into());
        if !Arc::ptr_eq(&before.loaded, &loaded) {
            log_swaps(&before.loaded.policies, &loaded.policies);
        }
        match obstacle {
            Some(reason) => self.health.fail_check(CHECK, &reason),
            None if was_held => self.health.pass_check(CHECK),
            None => {}
        }
    }
}

fn without_lookups(loaded: &Loaded) -> BTreeMap<Arc<str>, String> {
    let failing = loaded
        .with_lookups
        .iter()
        .filter_map(|policy| Some((policy, policy.check_lookups().err()?)));
    failing
        .map(|(policy, error)| (policy.name.clone(), format!("policy {}: {error}", policy.name)))
        .collect()
}

fn log_swaps(mut before: &[Arc<Policy>], mut after: &[Arc<Policy>]) {
    // Both are in order of path, so they differ only between their first and their last change.
    while let ([old, olds @ ..], [new, news @ ..]) = (before, after)
        && Arc::ptr_eq(old, new)
    {
        before = olds;
        after = news;
    }
    while let ([olds @ .., old], [news @ .., new]) = (before, after)
        && Arc::ptr_eq(old, new)
    {
        before = olds;
        after = news;
    }
    let versions: HashSet<_> =
        before.iter().map(|policy| (&policy.name, &policy.revision)).collect();
    let names: HashSet<_> = after.iter().map(|policy| &policy.name).collect();
    for policy in
        after.iter().filter(|policy| !versions.contains(&(&policy.name, &policy.revision)))
    {
        if let Some(module) = policy.module() {
            let path = &policy.path;
            let revision = &policy.revision;
            tracing::info!(policy = &*policy.name, path, digest = %module.digest, revision, "policy loaded");
        }
    }
    for policy in before.iter().filter(|policy| !names.contains(&policy.name)) {
        tracing::info!(policy = &*policy.name, path = policy.path, "policy removed");
    }
}
