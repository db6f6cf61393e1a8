//! Watching a few objects.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
pub struct Seen<T> {
    /// By name. None until they have been listed.
    pub objects: Option<BTreeMap<String, T>>,
    /// Why they are not followed at present.
    pub error: Option<String>,
}

pub type Observer<T> = watch::Receiver<Seen<T>>;

pub fn named(name: &str) -> watcher::Config {
    watcher::Config::default().fields(&format!("metadata.name={name}"))
}

pub fn labelled(label: &str, value: &str) -> watcher::Config {
    watcher::Config::default().labels(&format!("{label}={value}"))
}

/// Keeps what `project` makes of each object, for as long as the observer or a clone of it lives.
pub fn observe<K, T>(
    api: Api<K>,
    config: watcher::Config,
    project: impl Fn(&K) -> Option<T> + Send + Sync + 'static,
) -> Observer<T>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    T: Clone + PartialEq + Send + Sync + 'static,
{
    let (seen, observer) = watch::channel(Seen { objects: None, error: None });
    tokio::spawn(async move {
        let follow_for_ever = async {
            loop {
                // A short watch, so that a connection that died in silence is soon noticed.
                let error =
                    follow(api.clone(), config.clone().timeout(30), &project, &seen).await.err();
                let error = error.map(|error| error.to_string());
                seen.send_if_modified(|seen| {
                    std::mem::replace(&mut seen.error, error) != seen.error
                });
                tokio::time::sleep(RETRY + RETRY.mul_f64(fastrand::f64())).await;
            }
        };
        tokio::select! {
            () = follow_for_ever => {}
            () = seen.closed() => {}
        }
    });
    observer
}

async fn follow<K, T: Clone + PartialEq>(
    api: Api<K>,
    config: watcher::Config,
    project: &impl Fn(&K) -> Option<T>,
    seen: &watch::Sender<Seen<T>>,
) -> Result<(), watcher::Error>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let (mut events, mut objects) = (pin!(watcher(api, config)), BTreeMap::new());
    while let Some(event) = events.try_next().await? {
        match &event {
            Event::Init => objects.clear(),
            Event::InitApply(object) | Event::Apply(object) => {
                objects.remove(&object.name_any());
                objects.extend(project(object).map(|kept| (object.name_any(), kept)));
            }
            Event::Delete(object) => drop(objects.remove(&object.name_any())),
            Event::InitDone => {}
        }
        if !matches!(event, Event::Init | Event::InitApply(_)) {
            let now = Seen { objects: Some(objects.clone()), error: None };
            seen.send_if_modified(|seen| std::mem::replace(seen, now) != *seen);
        }
    }
    Ok(())
}

/// Never returns for what is not watched.
pub async fn changed<T>(receiver: Option<&mut watch::Receiver<T>>) {
    if let Some(receiver) = receiver
        && receiver.changed().await.is_ok()
    {
        return;
    }
    std::future::pending().await
}
