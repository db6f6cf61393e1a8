//! `Followed` holds a store for each kind that is followed. The kinds come and go with their CRDs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;
use tollgate_api::kinds::split;
use tollgate_objects::{Object, Store};

use super::{Follow, FollowedResource, Stage};

/// How long a start waits for lists that fail. An API server that is starting may refuse anyone.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Followed {
    pub follow: Follow,
    /// Whoever fills the stores also notifies this of each change in them.
    pub lists: watch::Sender<Lists>,
    /// The ControllerRevisions that hold the last good versions, if there is a place for them.
    pub records: Option<Arc<Store>>,
}

#[derive(Clone, Default)]
pub struct Lists {
    /// Whether the API server has said which kinds it has.
    pub is_discovered: bool,
    /// Why it has not.
    pub obstacle: Option<String>,
    pub kinds: Vec<List>,
    /// By engine, what to tell the user of CRDs that are missing.
    pub absences: BTreeMap<&'static str, String>,
}

/// The resources of one kind.
#[derive(Clone)]
pub struct List {
    pub engine: &'static str,
    pub plural: String,
    pub store: Arc<Store>,
}

impl List {
    pub(super) fn holds(&self, api_version: &str, kind: &str) -> bool {
        let own = &self.store.kind;
        own.kind == kind && split(&own.api_version).0 == split(api_version).0
    }
}

impl Followed {
    /// The resource as it is now, with its status. None if it is gone.
    pub fn object(&self, resource: &FollowedResource) -> Option<Object> {
        let store = self.list_of(resource)?.store;
        store.read(|objects| objects.get(&resource.namespace, &resource.name).cloned()).ok()?
    }

    pub fn plural(&self, resource: &FollowedResource) -> Option<String> {
        Some(self.list_of(resource)?.plural)
    }

    fn list_of(&self, resource: &FollowedResource) -> Option<List> {
        let lists = self.lists.borrow();
        lists.kinds.iter().find(|it| it.holds(&resource.api_version, &resource.kind)).cloned()
    }

    /// Waits until a replica may start. A list that fails is then taken from the records, and is
    /// reported. A replica that enforces goes on waiting for one that is only slow, and for one that
    /// fails while the records do too, since it would allow what its policies refuse.
    pub(in crate::load) async fn filled(&self) {
        self.filled_within(PATIENCE).await;
    }

    async fn filled_within(&self, patience: Duration) {
        let is_filled = |store: &Store| store.read(|_| ()).is_ok();
        let has_lists = |lists: &Lists| lists.kinds.iter().all(|it| is_filled(&it.store));
        let has_records = || self.records.as_deref().is_none_or(is_filled);
        let enforces = self.follow.stages.values().any(|stage| *stage != Stage::Observe);
        if enforces {
            self.until(|lists| lists.is_discovered).await;
        }
        let has_all = |lists: &Lists| lists.is_discovered && has_lists(lists) && has_records();
        timeout(patience, self.until(has_all)).await.ok();
        if enforces {
            self.settled().await;
            self.until(|lists| has_lists(lists) || has_records()).await;
        }
    }

    /// Waits until each list has arrived or failed.
    pub(in crate::load) async fn settled(&self) {
        self.until(|lists| lists.is_discovered || lists.obstacle.is_some()).await;
        let kinds = self.lists.borrow().kinds.clone();
        for store in kinds.iter().map(|it| &it.store).chain(&self.records) {
            store.settled().await;
        }
    }

    async fn until(&self, holds: impl Fn(&Lists) -> bool) {
        if !self.follow.stages.is_empty() {
            self.lists.subscribe().wait_for(holds).await.ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use tollgate_api::config::LookupKind;
    use tollgate_objects::Objects;

    use super::*;

    fn store(change: fn(&Store)) -> Arc<Store> {
        let store = Store::new(LookupKind { api_version: "a/v1".into(), kind: "A".into() });
        change(&store);
        store.into()
    }

    #[tokio::test]
    async fn a_replica_that_enforces_starts_only_once_it_knows_its_policies() {
        let slow: fn(&Store) = |_| {};
        let failing: fn(&Store) = |store| store.fail("forbidden".into());
        let filled: fn(&Store) = |store| store.fill(Objects::default());
        for (stage, list, records, starts) in [
            (Stage::Enforce, slow, filled, false),
            (Stage::Enforce, failing, slow, false),
            (Stage::Enforce, failing, failing, false),
            (Stage::Enforce, failing, filled, true),
            (Stage::Enforce, filled, failing, true),
            (Stage::Observe, slow, slow, true),
        ] {
            let followed = Followed {
                follow: Follow { stages: [("kyverno".into(), stage)].into(), ..Follow::default() },
                records: Some(store(records)),
                ..Followed::default()
            };
            followed.lists.send_modify(|lists| {
                lists.is_discovered = true;
                lists.kinds.push(List {
                    engine: "kyverno",
                    plural: "as".into(),
                    store: store(list),
                });
            });
            let limit = Duration::from_millis(if starts { 60_000 } else { 50 });
            let started = timeout(limit, followed.filled_within(Duration::ZERO)).await;
            assert_eq!(started.is_ok(), starts);
        }
    }
}
