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

    /// Waits until a replica may start. One that enforces must first have heard from the API server.
    /// A list that still fails then is taken from the records, and is reported.
    pub(in crate::load) async fn filled(&self) {
        if self.follow.stages.values().any(|stage| *stage != Stage::Observe) {
            self.until(|lists| lists.is_discovered).await;
        }
        let is_filled = |store: &Store| store.read(|_| ()).is_ok();
        let are_all_filled = |lists: &Lists| {
            let stores = lists.kinds.iter().map(|it| &it.store).chain(&self.records);
            lists.is_discovered && stores.into_iter().all(|store| is_filled(store))
        };
        timeout(PATIENCE, self.until(are_all_filled)).await.ok();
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
