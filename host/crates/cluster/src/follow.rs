//! This module is the one list-and-watch loop, for look-up caches and the controller alike.
//!
//! A follower always knows whether its copy is current, and if not, since when. That is why this is
//! not kube's watcher, which says neither that a watch has gone silent nor that it is back.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::client::ClusterError;

const PAGE_SIZE: u32 = 500;
/// The timeout for discovery, and for each page of a list.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A quiet watch gives no sign of life, so each is short: its end shows that nothing was missed.
const WATCH_SECONDS: u32 = 5;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 3);
/// A watch that resumes is first sent what it missed, or an error if that is forgotten.
const CATCHING_UP: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(1);

pub enum Event<K> {
    /// A list begins. Its items replace the follower's copy, but only at `Listed`.
    Listing,
    Item(K),
    Listed,
    Applied(K),
    Deleted(K),
    /// Changes after `since` may be missed, until the next `Listed` or `Resumed`.
    Broken {
        error: ClusterError,
        since: Instant,
    },
    /// The watch is back, and has brought what was missed.
    Resumed,
}

/// Keeps a copy of some objects.
pub trait Follower: Send {
    type Object: Resource + Clone + Debug + DeserializeOwned + Send;

    /// Called before each list.
    fn connect(&mut self) -> impl Future<Output = Result<Api<Self::Object>, ClusterError>> + Send;

    fn take(&mut self, event: Event<Self::Object>);

    /// Called after each page and each event. Nothing more is read until it returns, so a follower
    /// that has slow work for each object need not queue them all.
    fn flush(&mut self) -> impl Future<Output = ()> + Send {
        async {}
    }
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

pub async fn follow(follower: impl Follower, filter: Filter) -> Infallible {
    let mut watch = Watch { follower, filter, current_at: Instant::now(), is_broken: false };
    loop {
        let Err(error) = watch.list_and_watch().await;
        let is_forgotten =
            matches!(&error, ClusterError::Api(kube::Error::Api(status)) if status.code == 410);
        watch.report(error);
        watch.follower.flush().await;
        if is_forgotten {
            sleep(RETRY / 20).await;
        } else {
            back_off().await;
        }
    }
}

struct Watch<F> {
    follower: F,
    filter: Filter,
    /// The last moment at which the follower's copy was known to be current.
    current_at: Instant,
    is_broken: bool,
}

/// Why a watch ended early.
enum Interruption {
    /// It can go on from the same version, as client-go's would.
    Passing(ClusterError),
    NeedsList(ClusterError),
}

impl<F: Follower> Watch<F> {
    /// Returns only when a new list is needed.
    async fn list_and_watch(&mut self) -> Result<Infallible, ClusterError> {
        let api = within(CALL_TIMEOUT, self.follower.connect()).await?;
        let began = Instant::now();
        let mut version = list(&api, &mut self.follower, &self.filter).await?;
        self.current_at = began;
        self.is_broken = false;
        loop {
            match self.watch(&api, &mut version).await {
                // A proxy that ends each watch at once must not make this loop spin.
                Ok(()) => sleep(RETRY / 20).await,
                Err(Interruption::Passing(error)) => {
                    self.report(error);
                    self.follower.flush().await;
                    back_off().await;
                }
                Err(Interruption::NeedsList(error)) => return Err(error),
            }
        }
    }

    /// Runs one watch to its end, and moves `version` along.
    async fn watch(
        &mut self,
        api: &Api<F::Object>,
        version: &mut String,
    ) -> Result<(), Interruption> {
        let params = WatchParams {
            label_selector: self.filter.labels.clone(),
            field_selector: self.filter.fields.clone(),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let mut events = pin!(within(LONGEST_SILENCE, api.watch(&params, version)).await?);
        let mut heard_at = Instant::now();
        let caught_up_at = heard_at + CATCHING_UP;
        loop {
            self.follower.flush().await;
            let silent_at = Instant::now() + LONGEST_SILENCE;
            let wake_at = if self.is_broken { caught_up_at } else { silent_at };
            let event = match timeout_at(wake_at, events.try_next()).await {
                Ok(event) => event.map_err(ClusterError::from)?,
                Err(_) if self.is_broken => {
                    self.confirm(heard_at);
                    continue;
                }
                Err(_) => return Err(ClusterError::Silent.into()),
            };
            heard_at = Instant::now();
            let Some(event) = event else {
                // An answer with no body, as from a proxy, proves nothing.
                if heard_at >= caught_up_at {
                    self.confirm(heard_at);
                } else if self.current_at.elapsed() > LONGEST_SILENCE {
                    return Err(Interruption::NeedsList(ClusterError::Silent));
                }
                return Ok(());
            };
            self.apply(event, version)?;
            if !self.is_broken || heard_at >= caught_up_at {
                self.confirm(heard_at);
            }
        }
    }

    fn apply(
        &mut self,
        event: WatchEvent<F::Object>,
        version: &mut String,
    ) -> Result<(), ClusterError> {
        let (next, event) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                (object.resource_version(), Some(Event::Applied(object)))
            }
            WatchEvent::Deleted(object) => {
                (object.resource_version(), Some(Event::Deleted(object)))
            }
            WatchEvent::Bookmark(bookmark) => (Some(bookmark.metadata.resource_version), None),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
        };
        if let Some(next) = next {
            *version = next;
        }
        event.into_iter().for_each(|event| self.follower.take(event));
        Ok(())
    }

    fn confirm(&mut self, at: Instant) {
        self.current_at = at;
        if std::mem::take(&mut self.is_broken) {
            self.follower.take(Event::Resumed);
        }
    }

    fn report(&mut self, error: ClusterError) {
        self.is_broken = true;
        self.follower.take(Event::Broken { error, since: self.current_at });
    }
}

impl From<ClusterError> for Interruption {
    fn from(error: ClusterError) -> Self {
        use kube::Error::{Api, HyperError, ReadEvents, Service};
        match &error {
            ClusterError::Api(Api(status)) if matches!(status.code, 429 | 502 | 503) => {
                Self::Passing(error)
            }
            ClusterError::Silent
            | ClusterError::Api(HyperError(_) | ReadEvents(_) | Service(_)) => Self::Passing(error),
            _ => Self::NeedsList(error),
        }
    }
}

/// The time is random, so that replicas do not all come back at once.
async fn back_off() {
    sleep(RETRY + RETRY.mul_f64(fastrand::f64())).await;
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
        let page = within(CALL_TIMEOUT, api.list(&params)).await?;
        page.items.into_iter().for_each(|object| follower.take(Event::Item(object)));
        follower.flush().await;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            follower.take(Event::Listed);
            follower.flush().await;
            return Ok(page.metadata.resource_version.unwrap_or_default());
        }
    }
}

pub async fn within<T, E: Into<ClusterError>>(
    limit: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, ClusterError> {
    timeout(limit, call).await.map_err(|_| ClusterError::Silent)?.map_err(Into::into)
}
