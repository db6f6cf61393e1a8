//! `Caches` gives look-ups one watch cache for each kind. A cache starts on demand, is shared
//! between policies, and stops when none needs it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tollgate_api::config::LookupKind;
use tollgate_objects::Store;
use tollgate_sandbox::Discoverer;
use tollgate_sandbox::capability::{Answerer, Flights};
use tollgate_sandbox::lookup::Provider;

use super::discovery::Follower;
use super::mirror::{Need, mirror};
use super::questions::ApiServer;

/// The interval between checks for an unused cache. A reload lets go of a cache for a moment, which
/// must not cost a new list.
const SWEEP: Duration = Duration::from_secs(30);

type Stores = Mutex<HashMap<LookupKind, Arc<Store>>>;

pub struct Caches {
    stores: Arc<Stores>,
    filled: Arc<Notify>,
    flights: OnceLock<Arc<Flights>>,
    kinds: Arc<Follower>,
}

impl Default for Caches {
    fn default() -> Self {
        Self::new(true)
    }
}

impl Caches {
    /// `has_cluster` is false for a server that may be running on a laptop.
    pub fn new(has_cluster: bool) -> Self {
        Self {
            stores: Arc::default(),
            filled: Arc::default(),
            flights: OnceLock::new(),
            kinds: Follower::new(has_cluster).into(),
        }
    }

    /// Every store that is being followed.
    pub fn stores(&self) -> Vec<Arc<Store>> {
        lock(&self.stores).values().cloned().collect()
    }
}

impl Provider for Caches {
    fn open(&self, kind: &LookupKind) -> Arc<Store> {
        let start = || {
            let store = Arc::new(Store::watched(kind.clone()));
            let own = store.clone();
            let stores = self.stores.clone();
            let filled = self.filled.clone();
            tokio::spawn(async move {
                tokio::select! {
                    never = mirror(&own, Need::Required, || filled.notify_one()) => match never {},
                    () = retire_when_unused(&own, &stores) => {}
                }
            });
            store
        };
        lock(&self.stores).entry(kind.clone()).or_insert_with(start).clone()
    }

    fn answerer(&self) -> Arc<dyn Answerer> {
        self.flights.get_or_init(|| Arc::new(Flights::new(Arc::new(ApiServer)))).clone()
    }

    fn is_absent(&self) -> bool {
        let is_in_a_pod = kube::Config::incluster().is_ok();
        let is_named = std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
        !is_in_a_pod && !is_named && kube::config::Kubeconfig::read().is_err()
    }

    fn filled(&self) -> Option<Arc<Notify>> {
        Some(self.filled.clone())
    }

    fn discoverer(&self) -> Option<Arc<dyn Discoverer>> {
        Some(self.kinds.clone())
    }
}

async fn retire_when_unused(store: &Arc<Store>, stores: &Stores) {
    /// The map's reference, and the watch's own.
    const IDLE_REFERENCES: usize = 2;
    loop {
        tokio::time::sleep(SWEEP).await;
        let mut stores = lock(stores);
        if Arc::strong_count(store) == IDLE_REFERENCES {
            stores.remove(&store.kind);
            return;
        }
    }
}

fn lock(stores: &Stores) -> MutexGuard<'_, HashMap<LookupKind, Arc<Store>>> {
    stores.lock().unwrap_or_else(PoisonError::into_inner)
}
