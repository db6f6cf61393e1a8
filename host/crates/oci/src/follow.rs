//! `Registry` keeps the artifacts in use up to date. Each reference is polled by its own task, so
//! one slow registry holds up no other.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::{Artifact, CurrentRoot, Fetcher, Images, OciRef, RegistryError, Services};

/// How long a reload waits for a new reference before it goes on without.
const BRIEFLY: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_BACKOFF: u32 = 8;

pub struct Registry {
    fetcher: Arc<Fetcher>,
    provider_identity: Option<PathBuf>,
    /// The poll interval. None for offline commands, which fetch once and never fall back on a kept
    /// artifact.
    poll: Option<Duration>,
    followed: HashMap<OciRef, Followed>,
    changed: Arc<Notify>,
}

#[derive(Clone)]
pub struct Fetched {
    pub reference: OciRef,
    pub artifact: Arc<Artifact>,
    /// Why the latest fetch failed, in which case the artifact may be out of date.
    pub outage: Option<Arc<RegistryError>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Wait {
    #[default]
    UntilFetched,
    Briefly,
    /// Takes the last version that served, where there is one.
    PreferKept,
}

type FetchResult = Result<Fetched, Arc<RegistryError>>;

struct Followed {
    latest: watch::Receiver<Option<FetchResult>>,
    since: Instant,
    is_used: bool,
    _task: AbortOnDropHandle<()>,
}

impl Registry {
    pub fn new(fetcher: Fetcher, poll: Option<Duration>) -> Self {
        Self {
            fetcher: Arc::new(fetcher),
            provider_identity: None,
            poll,
            followed: HashMap::new(),
            changed: Arc::default(),
        }
    }

    /// Answers questions about images, with the same credentials and trusted root.
    pub fn images(&self) -> Images {
        Images::new(self.fetcher.access.clone(), self.trusted_root())
    }

    pub fn trusted_root(&self) -> Arc<CurrentRoot> {
        self.fetcher.root.clone()
    }

    /// Names the directory with the certificate to show to providers of external data.
    pub fn with_provider_identity(self, provider_identity: Option<PathBuf>) -> Self {
        Self { provider_identity, ..self }
    }

    /// Makes policies' calls to services.
    pub fn services(&self) -> Services {
        Services::new(self.provider_identity.clone(), self.poll.is_none())
    }

    /// Starts fetching `reference`, unless it is followed already.
    pub fn follow(&mut self, reference: &OciRef) {
        let start = || {
            let (sender, latest) = watch::channel(None);
            let task = follow(
                self.fetcher.clone(),
                reference.clone(),
                self.poll,
                sender,
                self.changed.clone(),
            );
            let _task = AbortOnDropHandle::new(tokio::spawn(task));
            Followed { latest, since: Instant::now(), is_used: true, _task }
        };
        self.followed.entry(reference.clone()).or_insert_with(start).is_used = true;
    }

    pub async fn get(&mut self, reference: &OciRef, wait: Wait) -> FetchResult {
        if wait == Wait::PreferKept
            && let Some(artifact) = self.fetcher.kept(reference)
        {
            self.follow(reference);
            self.changed.notify_one();
            return Ok(Fetched { reference: reference.clone(), artifact, outage: None });
        }
        let latest =
            self.followed.get(reference).and_then(|followed| followed.latest.borrow().clone());
        if matches!(latest, Some(Ok(held)) if !held.artifact.is_whole()) {
            self.followed.remove(reference);
        }
        self.follow(reference);
        let Followed { latest, since, .. } = &self.followed[reference];
        let mut latest = latest.clone();
        let first = async { latest.wait_for(Option::is_some).await.ok()?.clone() };
        let fetched = match wait {
            Wait::Briefly => timeout_at(*since + BRIEFLY, first).await.ok().flatten(),
            _ => first.await,
        };
        fetched.unwrap_or_else(|| Err(RegistryError::Pending.into()))
    }

    /// Stops following the references that have not been asked for since the last sweep.
    pub fn sweep(&mut self) {
        self.followed.retain(|_, followed| std::mem::take(&mut followed.is_used));
    }

    /// Returns when some `get` would now give another answer.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Records the artifact as last good, so that the server can start while the registry is down.
    pub fn keep(&self, Fetched { reference, artifact, .. }: &Fetched) {
        let store = &self.fetcher.store;
        if store.kept(reference) == Some(artifact.digest) {
            return store.touch(reference);
        }
        match store.keep(reference, artifact) {
            Ok(()) => store.collect(),
            Err(error) => tracing::warn!(%reference, %error, "cannot record the last good version"),
        }
        tracing::info!(%reference, digest = %artifact.digest, "artifact loaded");
    }
}

async fn follow(
    fetcher: Arc<Fetcher>,
    reference: OciRef,
    poll: Option<Duration>,
    latest: watch::Sender<Option<FetchResult>>,
    changed: Arc<Notify>,
) {
    let mut held = None;
    let mut failures = 0;
    let mut told = None;
    loop {
        let outage = match fetcher.fetch(&reference, held.as_ref(), &ProgressBar::hidden()).await {
            Ok(artifact) => {
                held = Some(artifact);
                None
            }
            Err(error) => Some(Arc::new(error)),
        };
        held = held.or_else(|| poll.and_then(|_| fetcher.kept(&reference)));
        failures = if outage.is_some() { failures + 1 } else { 0 };
        let news =
            Some((held.as_ref().map(|held| held.digest), outage.as_ref().map(ToString::to_string)));
        if std::mem::replace(&mut told, news) != told {
            latest.send_replace(match held.clone() {
                Some(artifact) => {
                    Some(Ok(Fetched { reference: reference.clone(), artifact, outage }))
                }
                None => outage.map(Err),
            });
            changed.notify_one();
        }
        let is_settled = reference.digest().is_some() && held.is_some();
        let Some(interval) = poll.filter(|_| !is_settled) else { return };
        fetcher.store.touch(&reference);
        // Retry sooner while there is no artifact to serve.
        let first = if held.is_some() { interval } else { interval.min(FIRST_RETRY) };
        let backed_off =
            first.saturating_mul(2_u32.saturating_pow(u32::saturating_sub(failures, 1)));
        sleep(
            backed_off
                .min(interval.saturating_mul(MAX_BACKOFF))
                .mul_f64(0.9 + 0.2 * fastrand::f64()),
        )
        .await;
    }
}
