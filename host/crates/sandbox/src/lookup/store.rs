//! A `Store` holds the objects of one kind in memory, and knows whether they are current.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tollgate_api::config::LookupKind;

use super::LookupError;

/// How long a load waits for a new store.
const FILL_TIME: Duration = Duration::from_secs(10);
/// How long a store answers without its watch, so that an API server restart fails no request.
const MAX_STALENESS: Duration = Duration::from_secs(15);

pub struct Store {
    opened: Instant,
    pub kind: LookupKind,
    state: watch::Sender<State>,
}

#[derive(Default)]
pub struct State {
    /// None until the store is first filled.
    objects: Option<Objects>,
    /// Why the objects are no longer followed, and since when.
    outage: Option<(String, Instant)>,
}

/// Objects by namespace and name, as JSON without `managedFields`.
#[derive(Clone, Default)]
pub struct Objects {
    /// The kind's plural, such as `ingresses`.
    pub plural: String,
    /// A cluster-scoped object is in the namespace `""`.
    namespaces: BTreeMap<String, HashMap<String, Bytes>>,
}

impl Objects {
    pub fn new(plural: String) -> Self {
        Self { plural, ..Self::default() }
    }

    pub fn insert(&mut self, namespace: &str, name: &str, json: Bytes) {
        self.namespaces.entry(namespace.to_owned()).or_default().insert(name.to_owned(), json);
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        if let Some(objects) = self.namespaces.get_mut(namespace)
            && objects.remove(name).is_some()
            && objects.is_empty()
        {
            self.namespaces.remove(namespace);
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Bytes> {
        self.namespaces.get(namespace)?.get(name)
    }

    /// The namespace, name and JSON of each object, sorted. `only` limits them to one namespace.
    pub fn iter<'a>(
        &'a self,
        only: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a str, &'a str, &'a Bytes)> {
        let wanted =
            move |(namespace, _): &(&String, _)| only.is_none_or(|only| only == *namespace);
        self.namespaces.iter().filter(wanted).flat_map(|(namespace, objects)| {
            let mut sorted: Vec<_> =
                objects.iter().map(|(name, json)| (&**namespace, &**name, json)).collect();
            sorted.sort_unstable_by_key(|(_, name, _)| *name);
            sorted
        })
    }
}

impl Store {
    pub fn new(kind: LookupKind) -> Self {
        Self { kind, opened: Instant::now(), state: watch::Sender::default() }
    }

    pub fn fill(&self, objects: Objects) {
        self.state.send_replace(State { objects: Some(objects), outage: None });
    }

    /// Records that changes are being missed, until the store is next filled.
    pub fn fail(&self, reason: String) {
        let at = Instant::now();
        self.state.send_modify(|state| {
            state.outage =
                Some((reason, state.outage.as_ref().map_or(at, |(_, earlier)| *earlier)));
        });
    }

    pub fn update(&self, change: impl FnOnce(&mut Objects)) {
        self.state.send_modify(|state| state.objects.iter_mut().next().map_or((), change));
    }

    /// Waits until the store is filled or has failed.
    pub async fn settled(&self) {
        self.until(|state| state.objects.is_some() || state.outage.is_some()).await;
    }

    pub(super) async fn settled_or_slow(&self) {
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
        self.state.borrow().objects.clone().unwrap_or_default()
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
