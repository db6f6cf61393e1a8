//! This module is the one list-and-watch loop, for look-up caches and the controller alike.
//!
//! Any failure is reported at once and starts over with a list. That costs the API server more than
//! resuming a watch would, but a follower always knows whether its copy is current.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use crate::client::ClusterError;

const PAGE_SIZE: u32 = 500;
/// The timeout for discovery, and for each page of a list.
const PATIENCE: Duration = Duration::from_secs(60);
/// The API server ends each watch after this, so a connection that died in silence is noticed.
const WATCH_SECONDS: u32 = 30;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
const RETRY: Duration = Duration::from_secs(1);

pub enum Event<K> {
    /// A list begins. Its items replace the follower's copy, but only at `Listed`.
    Listing,
    Item(K),
    Listed,
    Applied(K),
    Deleted(K),
    /// Changes are being missed until the next `Listed`.
    Broken(ClusterError),
}

/// Keeps a copy of some objects.
pub trait Follower: Send {
    type Object: Resource + Clone + Debug + DeserializeOwned + Send;

    /// Called before each list.
    fn connect(&mut self) -> impl Future<Output = Result<Api<Self::Object>, ClusterError>> + Send;

    fn take(&mut self, event: Event<Self::Object>);
}

/// Which objects of a kind to follow. The default is all.
#[derive(Default)]
pub struct Filter {
    labels: Option<String>,
    fields: Option<String>,
}

impl Filter {
    pub fn named(name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), labels: None }
    }

    pub fn labelled(label: &str, value: &str) -> Self {
        Self { labels: Some(format!("{label}={value}")), fields: None }
    }
}

pub async fn follow(mut follower: impl Follower, filter: Filter) -> Infallible {
    loop {
        if let Err(error) = list_and_watch(&mut follower, &filter).await {
            follower.take(Event::Broken(error));
            sleep(RETRY + RETRY.mul_f64(fastrand::f64())).await;
        }
    }
}

/// Returns without an error when the API server has forgotten the version that is being watched.
async fn list_and_watch(follower: &mut impl Follower, filter: &Filter) -> Result<(), ClusterError> {
    let api = within(PATIENCE, follower.connect()).await?;
    let mut version = list(&api, follower, filter).await?;
    let params = WatchParams {
        label_selector: filter.labels.clone(),
        field_selector: filter.fields.clone(),
        ..WatchParams::default().timeout(WATCH_SECONDS)
    };
    loop {
        let mut events = pin!(within(LONGEST_SILENCE, api.watch(&params, &version)).await?);
        while let Some(event) = within(LONGEST_SILENCE, events.try_next()).await? {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    version = object.resource_version().unwrap_or(version);
                    follower.take(Event::Applied(object));
                }
                WatchEvent::Deleted(object) => {
                    version = object.resource_version().unwrap_or(version);
                    follower.take(Event::Deleted(object));
                }
                WatchEvent::Bookmark(bookmark) => version = bookmark.metadata.resource_version,
                WatchEvent::Error(status) if status.code == 410 => return Ok(()),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
            }
        }
        // A proxy that ends each watch at once must not make this loop spin.
        sleep(RETRY / 20).await;
    }
}

/// Returns the version from which to watch.
async fn list<F: Follower>(
    api: &Api<F::Object>,
    follower: &mut F,
    filter: &Filter,
) -> Result<String, ClusterError> {
    let mut params = ListParams {
        label_selector: filter.labels.clone(),
        field_selector: filter.fields.clone(),
        ..ListParams::default().limit(PAGE_SIZE)
    };
    follower.take(Event::Listing);
    loop {
        let page = within(PATIENCE, api.list(&params)).await?;
        page.items.into_iter().for_each(|object| follower.take(Event::Item(object)));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            follower.take(Event::Listed);
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

async fn within<T, E: Into<ClusterError>>(
    limit: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, ClusterError> {
    timeout(limit, call).await.map_err(|_| ClusterError::Silent)?.map_err(Into::into)
}
