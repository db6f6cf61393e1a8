//! Keeping a store in step with one kind in the cluster.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use kube::Api;
use kube::runtime::watcher::{self, Event, watcher};
use tokio::time::{Instant, sleep, timeout};

use super::{ClusterError, Raw};
use crate::lookup::{Objects, Store};

/// For how long a cache that has lost its watch still answers: enough to outlast the restart of
/// one API server, which must not cost a request.
const GRACE: Duration = Duration::from_secs(15);
const RETRY: Duration = Duration::from_secs(1);
/// For discovery, and for each page of a list.
const PATIENCE: Duration = Duration::from_secs(60);

/// Calls `synced` whenever the store has been filled anew.
pub async fn mirror(store: &Store, synced: impl Fn() + Sync) -> Infallible {
    let mut reported = String::new();
    loop {
        let mut was_synced = false;
        let Err(error) = follow(store, || {
            was_synced = true;
            synced();
        })
        .await;
        let reason = error.to_string();
        store.fail(reason.clone(), Instant::now() + GRACE);
        if was_synced || reason != reported {
            tracing::warn!(kind = %store.kind, error = reason, "cannot watch; trying again");
            reported = reason;
        }
        sleep(RETRY + RETRY.mul_f64(fastrand::f64())).await;
    }
}

/// Any error starts over with a list, since a resumed watch gives no sign that it works.
async fn follow(store: &Store, mut synced: impl FnMut()) -> Result<Infallible, ClusterError> {
    let client = super::client().await?;
    let resource = timeout(PATIENCE, super::discover(&client, &store.kind))
        .await
        .map_err(|_| ClusterError::Silent)??;
    // A short watch, so that a connection that died in silence is soon noticed.
    let config = watcher::Config::default().timeout(30);
    let mut events = pin!(watcher(Api::<Raw>::all_with(client, &resource), config));
    let insert = |objects: &mut Objects, object: Raw| {
        objects.insert(object.namespace(), object.name(), object.document(&resource));
    };
    let mut listed = None;
    loop {
        let event = match listed {
            Some(_) => {
                timeout(PATIENCE, events.try_next()).await.map_err(|_| ClusterError::Silent)?
            }
            None => events.try_next().await,
        };
        match event?.ok_or(ClusterError::Silent)? {
            Event::Init => listed = Some(Objects::new(resource.plural.clone())),
            Event::InitApply(object) => insert(listed.get_or_insert_default(), object),
            Event::InitDone => {
                store.fill(listed.take().unwrap_or_default());
                synced();
            }
            Event::Apply(object) => store.update(|objects| insert(objects, object)),
            Event::Delete(object) => {
                store.update(|objects| objects.remove(object.namespace(), object.name()))
            }
        }
    }
}
