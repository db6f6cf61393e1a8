//! The objects of one kind.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use serde_json::Value;
use tokio::sync::watch;

use super::LookupError;
use crate::config::LookupKind;
use crate::json;

pub struct Store {
    pub kind: LookupKind,
    state: watch::Sender<State>,
}

enum State {
    Filling,
    Full(Objects),
    Unavailable(String),
}

/// As JSON without `managedFields`, by namespace and name.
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

    pub fn insert(&mut self, mut object: Value) {
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.shift_remove("managedFields");
        }
        let text = |field| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        let json = json::bytes(&object).into_boxed_slice();
        self.namespaces.entry(text("namespace")).or_default().insert(text("name"), json.into());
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

    /// Namespace, name and JSON, in that order, of those in one namespace or all.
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
        Self { kind, state: watch::Sender::new(State::Filling) }
    }

    pub fn fill(&self, objects: Objects) {
        self.state.send_replace(State::Full(objects));
    }

    /// From now on a look-up is a fault, never a stale or empty answer.
    pub fn fail(&self, reason: String) {
        self.state.send_replace(State::Unavailable(reason));
    }

    pub fn update(&self, change: impl FnOnce(&mut Objects)) {
        self.state.send_modify(|state| {
            if let State::Full(objects) = state {
                change(objects);
            }
        });
    }

    /// Waits until it is full or known to be unavailable.
    pub async fn settled(&self) {
        self.state.subscribe().wait_for(|state| !matches!(state, State::Filling)).await.ok();
    }

    pub fn read<T>(&self, read: impl FnOnce(&Objects) -> T) -> Result<T, LookupError> {
        let reason = match &*self.state.borrow() {
            State::Full(objects) => return Ok(read(objects)),
            State::Filling => "its cache is still filling".to_owned(),
            State::Unavailable(reason) => reason.clone(),
        };
        Err(LookupError::Unavailable { kind: self.kind.clone(), reason })
    }
}
