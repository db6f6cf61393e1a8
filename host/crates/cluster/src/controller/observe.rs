//! This module watches the few objects that the controller acts on.
//!
//! Only a small projection of each object is kept, and a change that leaves it alone wakes nobody.

use std::collections::BTreeMap;
use std::fmt::Debug;

use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tollgate_plan::View;

use crate::client::ClusterError;
use crate::follow::{Event, Filter, Follower, follow};

#[derive(Clone, PartialEq)]
pub struct Seen<T> {
    /// The projections by object name. None until the first list completes.
    pub objects: Option<BTreeMap<String, T>>,
    /// Why the watch is broken, if it is.
    pub error: Option<String>,
}

impl<T> Seen<T> {
    pub fn view<U>(&self, summarise: impl FnOnce(&BTreeMap<String, T>) -> U) -> View<U> {
        match (&self.objects, &self.error) {
            (Some(objects), _) => View::Seen(summarise(objects)),
            (None, Some(error)) => View::Hidden(error.clone()),
            (None, None) => View::Awaited,
        }
    }
}

pub type Observer<T> = watch::Receiver<Seen<T>>;

/// Keeps what `project` makes of each object, for as long as the observer or a clone of it lives.
pub fn observe<K, T>(
    api: Api<K>,
    filter: Filter,
    project: impl Fn(&K) -> Option<T> + Send + 'static,
) -> Observer<T>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    T: Clone + PartialEq + Send + Sync + 'static,
{
    let (seen, observer) = watch::channel(Seen { objects: None, error: None });
    let projection = Projection { api, project, objects: BTreeMap::new(), seen: seen.clone() };
    tokio::spawn(async move {
        tokio::select! {
            never = follow(projection, filter) => match never {},
            () = seen.closed() => {}
        }
    });
    observer
}

struct Projection<K, P, T> {
    api: Api<K>,
    project: P,
    objects: BTreeMap<String, T>,
    seen: watch::Sender<Seen<T>>,
}

impl<K, P, T> Follower for Projection<K, P, T>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send,
    P: Fn(&K) -> Option<T> + Send,
    T: Clone + PartialEq + Send + Sync,
{
    type Object = K;

    async fn connect(&mut self) -> Result<Api<K>, ClusterError> {
        Ok(self.api.clone())
    }

    fn take(&mut self, event: Event<K>) {
        match &event {
            Event::Listing => self.objects.clear(),
            Event::Item(object) | Event::Applied(object) => {
                self.objects.remove(&object.name_any());
                self.objects.extend((self.project)(object).map(|kept| (object.name_any(), kept)));
            }
            Event::Deleted(object) => drop(self.objects.remove(&object.name_any())),
            Event::Listed | Event::Resumed | Event::Broken { .. } => {}
        }
        let now = match event {
            Event::Listing | Event::Item(_) => return,
            Event::Broken { error, .. } => {
                Seen { error: Some(error.to_string()), ..self.seen.borrow().clone() }
            }
            _ => Seen { objects: Some(self.objects.clone()), error: None },
        };
        self.seen.send_if_modified(|seen| std::mem::replace(seen, now) != *seen);
    }
}

/// Waits for a change. Never returns if there is no receiver, or if its sender is gone.
pub async fn changed<T>(receiver: Option<&mut watch::Receiver<T>>) {
    if let Some(receiver) = receiver
        && receiver.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
