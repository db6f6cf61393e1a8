//! A `Store` holds the objects of one kind in memory, and knows whether they are current.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::{Instant, timeout_at};
use tollgate_api::config::LookupKind;

use super::holds::{Earlier, Hold, Holds};
use super::index::{Field, Index};
use super::{LookupError, Object, Objects};

/// How long a load waits for a new store.
const FILL_TIME: Duration = Duration::from_secs(10);
/// How long a store answers without its watch, so that an API server restart fails no request.
pub const MAX_STALENESS: Duration = Duration::from_secs(15);

pub struct Store {
    opened: Instant,
    pub kind: LookupKind,
    /// Whether the cluster's writes arrive in it.
    pub is_watched: bool,
    state: watch::Sender<State>,
    /// Held while an index is built, so that concurrent requests build it once.
    indexing: Arc<Mutex<()>>,
    holds: Holds,
}

/// The work of building one index. It takes no lock on the objects, so it can run on any thread.
pub struct IndexJob {
    store: Arc<Store>,
    field: Field,
    _alone: OwnedMutexGuard<()>,
}

#[derive(Default)]
pub struct State {
    /// None until the store is first filled.
    objects: Option<Objects>,
    /// Why the objects are no longer followed, and since when.
    outage: Option<(String, Instant)>,
}

impl Store {
    pub fn new(kind: LookupKind) -> Self {
        Self {
            kind,
            is_watched: false,
            opened: Instant::now(),
            state: watch::Sender::default(),
            indexing: Arc::default(),
            holds: Holds::default(),
        }
    }

    pub fn watched(kind: LookupKind) -> Self {
        Self { is_watched: true, ..Self::new(kind) }
    }

    pub fn fill(&self, objects: Objects) {
        self.state.send_replace(State { objects: Some(objects), outage: None });
    }

    /// Records that changes are being missed, until the store is filled or resumes.
    pub fn fail(&self, reason: String) {
        self.fail_since(reason, Instant::now());
    }

    /// The same for an outage that began at `at`, before it was noticed.
    pub fn fail_since(&self, reason: String, at: Instant) {
        self.state.send_modify(|state| {
            state.outage =
                Some((reason, state.outage.as_ref().map_or(at, |(_, earlier)| *earlier)));
        });
    }

    /// Records that the changes that were missed have all arrived.
    pub fn resume(&self) {
        self.state.send_modify(|state| state.outage = None);
    }

    pub fn update(&self, change: impl FnOnce(&mut Objects)) {
        self.state.send_modify(|state| state.objects.iter_mut().next().map_or((), change));
    }

    /// Takes in an object that has been written. From now on, it needs no hold.
    pub fn apply(&self, object: Object) {
        self.update(|objects| objects.insert(object.clone()));
        self.holds.release(&object);
    }

    /// The writes that were being admitted before this one, and have not arrived yet.
    pub fn earlier_than(&self, write: &Object) -> Earlier {
        self.holds.earlier_than(write)
    }

    /// Notes a write that is being admitted, for later requests to see.
    pub fn hold(&self, write: Object) -> Hold {
        self.holds.add(write)
    }

    /// Waits until the store is filled or has failed.
    pub async fn settled(&self) {
        self.until(|state| state.objects.is_some() || state.outage.is_some()).await;
    }

    /// Like [`Self::settled`], but only until the store has had its time to fill.
    pub async fn settled_or_slow(&self) {
        timeout_at(self.opened + FILL_TIME, self.settled()).await.ok();
    }

    pub async fn filled(&self) {
        self.until(|state| state.objects.is_some()).await;
    }

    /// Waits until `test` holds of the objects.
    pub async fn holds(&self, test: impl Fn(&Objects) -> bool) {
        self.until(|state| state.objects.as_ref().is_some_and(&test)).await;
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    async fn until(&self, test: impl FnMut(&State) -> bool) {
        self.state.subscribe().wait_for(test).await.ok();
    }

    /// Why changes are being missed, and for how long they have been.
    pub fn staleness(&self) -> Option<(String, Duration)> {
        self.state.borrow().outage.as_ref().map(|(reason, since)| (reason.clone(), since.elapsed()))
    }

    /// Why a look-up faults, or else why it is answered from old objects.
    pub fn problem(&self) -> Option<String> {
        let stale =
            || Some(format!("the cache of {} is stale: {}", self.kind, self.staleness()?.0));
        self.read(|_| ()).err().map(|error| error.to_string()).or_else(stale)
    }

    /// The objects, however stale.
    pub fn last_known(&self) -> Objects {
        self.state.borrow().objects.as_ref().map(Objects::snapshot).unwrap_or_default()
    }

    /// The stored copy of `object` if it is unchanged, so that listing again doubles no memory.
    pub fn shared(&self, object: Object) -> Object {
        let state = self.state.borrow();
        let (namespace, name) = object.names();
        let stored = state.objects.as_ref().and_then(|objects| objects.get(namespace, name));
        stored.filter(|stored| ***stored == *object).unwrap_or(&object).clone()
    }

    /// The job that builds the index of `field`, if there is none. It waits for any other job.
    pub async fn missing_index(
        self: &Arc<Self>,
        field: &Field,
    ) -> Result<Option<IndexJob>, LookupError> {
        let lacks_index = || self.read(|objects| objects.index(field).is_none());
        if !lacks_index()? {
            return Ok(None);
        }
        let alone = self.indexing.clone().lock_owned().await;
        let job = IndexJob { store: self.clone(), field: field.clone(), _alone: alone };
        Ok(lacks_index()?.then_some(job))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Objects) -> T) -> Result<T, LookupError> {
        let state = self.state.borrow();
        let reason = match (&state.objects, &state.outage) {
            (Some(objects), outage)
                if outage.as_ref().is_none_or(|(_, since)| since.elapsed() < MAX_STALENESS) =>
            {
                return Ok(read(objects));
            }
            (_, Some((reason, _))) => reason.clone(),
            (_, None) => return Err(LookupError::Filling(self.kind.clone())),
        };
        Err(LookupError::Unavailable { kind: self.kind.clone(), reason })
    }
}

impl IndexJob {
    /// Whether the new index will take the place of the oldest.
    pub fn pushes_out_another(&self) -> bool {
        self.store.read(Objects::has_all_indexes).unwrap_or_default()
    }

    pub fn run(self) {
        let snapshot = self.store.last_known();
        let index = Index::of(self.field, snapshot.iter(None));
        self.store.update(|objects| objects.adopt(index, &snapshot));
    }
}
