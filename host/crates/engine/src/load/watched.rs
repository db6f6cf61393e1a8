//! `Watched` is the cluster's resources of `tollgate.dev`, as a store for each kind.

use std::sync::Arc;

use futures_util::future::select_all;
use tollgate_objects::{LookupError, Object, Objects, Store};

#[derive(Clone)]
pub struct Watched {
    pub policies: Arc<Store>,
    pub team_policies: Arc<Store>,
    pub exceptions: Arc<Store>,
}

/// The Policy and NamespacedPolicy resources at one moment, by their full names.
pub struct PolicyObjects([Objects; 2]);

impl Watched {
    pub fn stores(&self) -> [&Arc<Store>; 3] {
        [&self.policies, &self.team_policies, &self.exceptions]
    }

    /// Waits for the first list of each kind, and fails if any does.
    pub async fn listed(&self) -> Result<(), LookupError> {
        for store in self.stores() {
            store.settled().await;
            store.read(|_| ())?;
        }
        Ok(())
    }

    /// As last seen, since losing the API server must not remove a policy.
    pub fn policy_objects(&self) -> PolicyObjects {
        PolicyObjects([self.policies.last_known(), self.team_policies.last_known()])
    }

    /// A function that returns when any store has changed since this call, or since it last did.
    pub fn changes(&self) -> impl AsyncFnMut() + use<> {
        let mut changes = self.stores().map(|store| store.changes());
        async move || {
            drop(select_all(changes.iter_mut().map(|each| Box::pin(each.changed()))).await)
        }
    }
}

impl PolicyObjects {
    pub fn get(&self, name: &str) -> Option<&Object> {
        match name.split_once('/') {
            None => self.0[0].get("", name),
            Some((namespace, name)) => self.0[1].get(namespace, name),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().map(Objects::count).sum()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (String, &Object)> {
        self.0.iter().flat_map(|objects| objects.iter(None)).map(|object| match object.names() {
            ("", name) => (name.to_owned(), object),
            (namespace, name) => (format!("{namespace}/{name}"), object),
        })
    }
}
