//! This module keeps a store in step with one kind in the cluster.
//!
//! A store that loses its watch goes on answering for a short while, since a restart of the API
//! server must not fail a request. After that, look-ups fault instead of returning old objects.

use std::convert::Infallible;
use std::time::Duration;

use kube::Api;
use kube::api::ApiResource;
use tokio::time::Instant;
use tollgate_objects::{MAX_STALENESS, Object, Objects, Store};

use crate::client::{self, ClusterError};
use crate::follow::{Event, Filter, Follower, follow};
use crate::raw::Raw;

/// How often to look for an optional kind that is not there.
const ABSENT_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    /// A kind that is missing or forbidden counts as empty, unless objects of it are known.
    Optional,
    /// A kind that is gone counts as empty, and one that is forbidden is a failure.
    WhileServed,
}

/// Objects whose resource is known already.
pub struct Target {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub filter: Filter,
}

impl Target {
    pub fn all(resource: ApiResource) -> Self {
        Self { resource, namespace: None, filter: Filter::default() }
    }
}

/// Follows the store's kind forever, and calls `filled` after each complete list.
pub async fn mirror(store: &Store, need: Need, filled: impl Fn() + Send) -> Infallible {
    follow(Mirror::new(store, need, filled), Filter::default()).await
}

/// Follows the target forever, for as long as its kind is served.
pub async fn mirror_target(store: &Store, target: Target) -> Infallible {
    let Target { resource, namespace, filter } = target;
    let mirror = Mirror::new(store, Need::WhileServed, || {});
    follow(Mirror { resource: Some(resource), namespace, ..mirror }, filter).await
}

struct Mirror<'a, F> {
    store: &'a Store,
    need: Need,
    is_absent: bool,
    filled: F,
    /// What discovery said of the kind.
    resource: Option<ApiResource>,
    namespace: Option<String>,
    /// The list that is arriving.
    listed: Objects,
    /// The last failure that was logged, so that one that repeats is logged once.
    logged: Option<String>,
}

impl<F: Fn() + Send> Follower for Mirror<'_, F> {
    type Object = Raw;

    async fn connect(&mut self) -> Result<Api<Raw>, ClusterError> {
        if self.is_absent && self.need == Need::Optional {
            tokio::time::sleep(ABSENT_RETRY).await;
        }
        let client = client::client().await?;
        let resource = match self.resource.clone().filter(|_| self.need == Need::WhileServed) {
            Some(known) => known,
            None => client::discover(&client, &self.store.kind).await?.0,
        };
        let resource = self.resource.insert(resource);
        Ok(match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, resource),
            None => Api::all_with(client, resource),
        })
    }

    fn take(&mut self, event: Event<Raw>) {
        let stored = |object: Raw, resource| {
            Object::new(object.namespace(), object.name(), &object.document(resource))
        };
        match (event, &self.resource) {
            (Event::Broken { error, since }, _) if self.counts_as_empty(&error, since) => {
                if !std::mem::replace(&mut self.is_absent, true) {
                    tracing::info!(kind = %self.store.kind, %error, "not in use until it can be listed");
                }
                if self.store.read(|_| ()).is_err() || self.store.staleness().is_some() {
                    self.store.fill(Objects::new(String::new()));
                }
            }
            (Event::Broken { error, since }, _) => self.fail(&error, since),
            (Event::Resumed, _) => {
                self.store.resume();
                self.logged = None;
                (self.filled)();
            }
            (_, None) => {}
            (Event::Listing, Some(resource)) => self.listed = Objects::new(resource.plural.clone()),
            (Event::Item(object), Some(resource)) => {
                self.listed.insert(self.store.shared(stored(object, resource)))
            }
            (Event::Listed, _) => {
                self.store.fill(std::mem::take(&mut self.listed));
                self.logged = None;
                self.is_absent = false;
                (self.filled)();
            }
            (Event::Applied(object), Some(resource)) => {
                self.store.apply(stored(object, resource));
            }
            (Event::Deleted(object), _) => {
                self.store.update(|objects| objects.remove(object.namespace(), object.name()));
            }
        }
    }
}

impl<'a, F> Mirror<'a, F> {
    fn new(store: &'a Store, need: Need, filled: F) -> Self {
        Self {
            store,
            need,
            is_absent: false,
            filled,
            resource: None,
            namespace: None,
            listed: Objects::default(),
            logged: None,
        }
    }

    /// Deleting a CRD deletes its objects first, so the store is empty by then unless it missed that.
    /// A refusal never empties it, since an API server that is starting may refuse anyone.
    fn counts_as_empty(&self, error: &ClusterError, since: Instant) -> bool {
        let is_gone = error.is_missing() && since.elapsed() > MAX_STALENESS;
        let is_expected = match self.need {
            Need::Required => false,
            Need::Optional => error.is_absence(),
            Need::WhileServed => error.is_missing(),
        };
        is_expected && (is_gone || self.store.last_known().count() == 0)
    }

    fn fail(&mut self, error: &ClusterError, since: Instant) {
        let reason = error.to_string();
        self.store.fail_since(reason.clone(), since);
        if self.logged.as_ref() != Some(&reason) {
            tracing::warn!(kind = %self.store.kind, error = reason, "cannot watch; trying again");
            self.logged = Some(reason);
        }
    }
}
