//! Loading again whenever a file, an artifact or a resource changes, or a failure is due a retry.
//!
//! Every load reads everything, and unchanged policies are found in the loader's memory. That costs
//! a parse of each file, and leaves no state that a missed event could put out of step.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tollgate_api::digest::Digest;
use tollgate_files::{Files, Watcher};
use tollgate_oci::Wait;
use tollgate_plan::{Identity, Origin};
use tollgate_sandbox::lookup::Store;

use super::loader::Loader;
use super::resources::{self, Generation};
use super::select::Loaded;
use super::start::{self, StartError, Tolerance};
use super::survey::{Manner, Survey};
use crate::health::Health;
use crate::metrics::METRICS;
use crate::source::Source;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// At the start, a file that is open for writing but has been still for this long is taken as it is.
const WRITER_PATIENCE: Duration = Duration::from_secs(10);
/// Between two looks at the resources, since each write of a status prompts one.
const RESOURCES_REST: Duration = Duration::from_millis(20);

pub struct Reloader {
    loader: Loader,
    sources: Vec<Source>,
    resources: Option<Arc<Store>>,
    tolerance: Tolerance,
    /// Each resource as last read, with a digest of its status.
    read: HashMap<String, (Generation, Digest)>,
    files: Files,
    /// Of each file as last logged.
    digests: BTreeMap<Origin, Digest>,
    loaded: watch::Sender<Arc<Loaded>>,
}

impl Reloader {
    /// `resources` holds the cluster's Policy resources, if they are to be served too.
    pub fn new(
        loader: Loader,
        sources: Vec<Source>,
        resources: Option<Arc<Store>>,
        tolerance: Tolerance,
    ) -> Self {
        let (read, files, digests, loaded) = Default::default();
        Self { loader, sources, resources, tolerance, read, files, digests, loaded }
    }

    pub fn loaded(&self) -> watch::Receiver<Arc<Loaded>> {
        self.loaded.subscribe()
    }

    /// Only a replica with peers needs a true basis, which takes a hash of every standard policy.
    pub fn identity(&self, has_peers: bool) -> Identity {
        let basis =
            || format!("{} {:?} {}", self.loader.basis(), self.sources, self.resources.is_some());
        let basis = Digest::of(has_peers.then(basis).unwrap_or_default()).short();
        Identity { basis, registration: self.loader.registration.clone() }
    }

    pub async fn start(&mut self) -> Result<(), StartError> {
        if let Some(store) = &self.resources {
            store.filled().await;
        }
        let Err(error) = self.try_start(Wait::UntilFetched, Tolerance::Nothing).await else {
            return Ok(());
        };
        // A bad push must not stop a restart. The reload that follows reports it.
        if self.try_start(Wait::PreferKept, Tolerance::Nothing).await.is_ok() {
            return Ok(());
        }
        match self.tolerance {
            Tolerance::Nothing => Err(error),
            tolerance => self.try_start(Wait::UntilFetched, tolerance).await,
        }
    }

    async fn try_start(&mut self, wait: Wait, tolerance: Tolerance) -> Result<(), StartError> {
        let (mut survey, mut loaded) = self.load(wait, true).await;
        while self.files.has_open_files() {
            tracing::info!("waiting for a file to be closed by its writer");
            if timeout(WRITER_PATIENCE, Watcher::default().changed(&self.files)).await.is_err() {
                self.files.trust_open_files();
            }
            (survey, loaded) = self.load(wait, true).await;
        }
        start::check(&self.loader, &loaded, tolerance, self.resources.is_some())?;
        self.publish(loaded, survey);
        Ok(())
    }

    /// `is_starting` says whether the replica has yet to serve.
    pub async fn run(mut self, health: &Health, is_starting: impl Fn() -> bool) {
        let (mut watcher, mut retry, mut has_panicked) = (Watcher::default(), FIRST_RETRY, false);
        // Holds on to what a discarded survey compiled, for the next one.
        let mut _discarded = None;
        loop {
            // Nothing says whether a cause will pass, so every failure is tried again.
            let is_failing = has_panicked || !self.loaded.borrow().selection.failures.is_empty();
            retry = tokio::select! {
                () = watcher.changed(&self.files) => FIRST_RETRY,
                () = self.resources_changed() => FIRST_RETRY,
                () = self.loader.cache_filled() => retry,
                () = self.loader.registry.changed() => FIRST_RETRY,
                () = sleep(retry), if is_failing => LONGEST_RETRY.min(retry * 2),
            };
            // What made one replica panic would end them all, so the last good policies serve on.
            let attempt =
                AssertUnwindSafe(self.load(Wait::Briefly, is_starting())).catch_unwind().await;
            has_panicked = attempt.is_err();
            let panic = has_panicked
                .then(|| "loading panicked, and is tried again; the log has the cause".to_owned());
            health.report_fault("reload", panic);
            let Ok((survey, loaded)) = attempt else { continue };
            // What was read across a change may be half of one version and half of another.
            if self.files.differ() {
                _discarded = Some(survey);
                continue;
            }
            _discarded = None;
            count(&self.loaded.borrow(), &loaded);
            self.publish(loaded, survey);
        }
    }

    async fn load(&mut self, wait: Wait, is_starting: bool) -> (Survey, Loaded) {
        // As last seen, since losing the API server must not remove a policy.
        let resources = self
            .resources
            .as_ref()
            .map(|store| resources::read(&store.last_known()))
            .unwrap_or_default();
        let read = resources.iter().map(|each| {
            (each.generation.name.clone(), (each.generation.clone(), each.status_digest))
        });
        self.read = read.collect();
        let serving = self.loaded.borrow().clone();
        let manner = Manner {
            wait,
            is_starting,
            keeps_going: self.tolerance == Tolerance::Everything,
            is_serving: true,
        };
        let files = self.files.for_next_load();
        let mut survey = Survey::take(
            &mut self.loader,
            &self.sources,
            &resources,
            manner,
            serving.pool(),
            files,
        )
        .await;
        survey.hold_back_unfinished_files(&serving.selection);
        let loaded = serving.next(&mut survey, is_starting).await;
        self.files = std::mem::take(&mut survey.files);
        (survey, loaded)
    }

    /// A change of status counts only for a resource that fails, where it says what is to serve.
    async fn resources_changed(&self) {
        let Some(store) = &self.resources else { return std::future::pending().await };
        let (mut changes, selection) = (store.changes(), self.loaded.borrow().selection.clone());
        let is_as_read = |(_, name, json): (&str, &str, &bytes::Bytes)| {
            self.read.get(name).is_some_and(|(generation, status)| {
                *generation == Generation::of(name, json)
                    && (!selection.failures.contains_key(&generation.origin())
                        || *status == resources::status_digest(json))
            })
        };
        loop {
            let objects = store.last_known();
            if objects.iter(None).count() != self.read.len() || !objects.iter(None).all(is_as_read)
            {
                return;
            }
            changes.changed().await.ok();
            sleep(RESOURCES_REST).await;
        }
    }

    fn publish(&mut self, loaded: Loaded, survey: Survey) {
        let has_failed = |origin: &Origin| loaded.selection.failures.contains_key(origin);
        // An artifact is good once all that use it have loaded.
        let (refused, used): (Vec<_>, Vec<_>) =
            survey.artifacts.iter().partition(|(origin, _)| has_failed(origin));
        let mut passed: HashSet<_> =
            refused.iter().map(|(_, fetched)| &fetched.reference).collect();
        for (_, fetched) in used.iter().filter(|(_, fetched)| passed.insert(&fetched.reference)) {
            self.loader.registry.keep(fetched);
        }
        for (origin, digest) in survey.digests.iter().filter(|(origin, _)| !has_failed(origin)) {
            if self.digests.insert(origin.clone(), *digest) != Some(*digest) {
                tracing::info!(file = origin.to_string(), %digest, "configuration loaded");
            }
        }
        self.digests.retain(|origin, _| loaded.selection.tests.contains_key(origin));
        for error in
            loaded.errors.iter().filter(|error| !self.loaded.borrow().errors.contains(error))
        {
            tracing::error!(error, "cannot load; what was serving stays");
        }
        self.loaded.send_replace(loaded.into());
        drop(survey);
        release_memory();
    }
}

fn count(before: &Loaded, after: &Loaded) {
    if !before
        .policies
        .iter()
        .map(|each| &each.version)
        .eq(after.policies.iter().map(|each| &each.version))
    {
        METRICS.reloaded("policies", true);
    }
    if after.errors.iter().any(|error| !before.errors.contains(error)) {
        METRICS.reloaded("policies", false);
    }
}

/// glibc would otherwise keep the hundred or so MiB that compiling has freed.
fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: malloc_trim has no preconditions and is thread-safe.
    unsafe {
        libc::malloc_trim(0);
    }
}
