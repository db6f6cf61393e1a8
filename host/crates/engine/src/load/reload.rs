//! `Reloader` loads again whenever a file, an artifact or a resource changes, or a retry is due.
//!
//! Every load reads every source, and reuses the unchanged resources and policies. That costs a
//! parse of each file, and leaves no state that a missed event could put out of step.

use std::collections::{BTreeMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tollgate_api::digest::Digest;
use tollgate_files::{Files, Watcher};
use tollgate_kinds::Model;
use tollgate_objects::{Object, Objects};
use tollgate_oci::Wait;
use tollgate_plan::{Origin, Setup};
use tollgate_sandbox::release_memory;

use super::Watched;
use super::candidates::{Candidates, Occasion, Options, Stored};
use super::followed::{Documents, FollowedResource};
use super::loader::Loader;
use super::overlays::Inputs;
use super::resources::{self, Generation, Resources};
use super::select::Loaded;
use super::start::{self, StartError, Tolerance};
use crate::exemptions::Exemptions;
use crate::health::Health;
use crate::metrics::METRICS;
use crate::source::Source;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// At startup, a file that is open for writing is read anyway once it is unchanged for this long.
const WRITER_PATIENCE: Duration = Duration::from_secs(10);
/// The pause between two checks of the resources, since each write of a status prompts a check.
const RESOURCES_REST: Duration = Duration::from_millis(20);
/// Giving memory back visits the whole heap. A load that was quicker than this has used little.
const LONG_LOAD: Duration = Duration::from_millis(50);

pub struct Reloader {
    loader: Loader,
    sources: Vec<Source>,
    resources: Option<Watched>,
    tolerance: Tolerance,
    /// The cluster's PolicyExceptions as last read.
    stored: Exemptions,
    /// Whether the last load left work for the next.
    has_backlog: bool,
    /// Each resource as last read.
    read: Resources,
    /// The same for the engines that are followed.
    followed: Documents,
    files: Files,
    /// The cluster's model when the last load began.
    model: Model,
    /// The digest of each file or bundle as last logged.
    digests: BTreeMap<Origin, Digest>,
    loaded: watch::Sender<Arc<Loaded>>,
}

impl Reloader {
    /// `resources` holds the cluster's own policies and exceptions, if they are to be served too.
    pub fn new(
        loader: Loader,
        sources: Vec<Source>,
        resources: Option<Watched>,
        tolerance: Tolerance,
    ) -> Self {
        Self {
            loader,
            sources,
            resources,
            tolerance,
            stored: Exemptions::default(),
            has_backlog: false,
            read: Resources::default(),
            followed: Documents::default(),
            files: Files::default(),
            model: Model::default(),
            digests: BTreeMap::new(),
            loaded: watch::Sender::default(),
        }
    }

    /// Names the revisions that other replicas serve, so that a finding does not stop this one from
    /// starting with them.
    pub fn keep_in_force(&mut self, revisions: impl IntoIterator<Item = (String, String)>) {
        self.loader.assessor.in_force.extend(revisions);
    }

    pub fn loaded(&self) -> watch::Receiver<Arc<Loaded>> {
        self.loaded.subscribe()
    }

    /// The replica's setup for the planner. Only a replica with peers computes a real basis,
    /// since that hashes every standard policy.
    pub fn setup(&self, has_peers: bool) -> Setup {
        let follow = self.resources.as_ref().map(|watched| &watched.followed.follow);
        let basis = || format!("{} {:?} {follow:?}", self.loader.basis(), self.sources);
        let basis = Digest::of(has_peers.then(basis).unwrap_or_default()).short();
        Setup { basis, registration: self.loader.registration.clone() }
    }

    pub async fn start(&mut self) -> Result<(), StartError> {
        for store in self.resources.iter().flat_map(Watched::stores) {
            store.filled().await;
        }
        if let Some(watched) = &self.resources {
            watched.followed.filled().await;
        }
        let Err(error) = self.try_start(Wait::UntilFetched, Tolerance::Nothing).await else {
            return Ok(());
        };
        // A bad push must not stop a restart, so try the last good artifacts. The next reload
        // reports the error.
        if self.try_start(Wait::PreferKept, Tolerance::Nothing).await.is_ok() {
            return Ok(());
        }
        match self.tolerance {
            Tolerance::Nothing => Err(error),
            tolerance => self.try_start(Wait::UntilFetched, tolerance).await,
        }
    }

    async fn try_start(&mut self, wait: Wait, tolerance: Tolerance) -> Result<(), StartError> {
        let (mut candidates, mut loaded) = self.load(wait, true).await;
        while self.files.has_open_files() {
            tracing::info!("waiting for a file to be closed by its writer");
            if timeout(WRITER_PATIENCE, Watcher::default().changed(&self.files)).await.is_err() {
                self.files.trust_open_files();
            }
            (candidates, loaded) = self.load(wait, true).await;
        }
        start::check(&self.loader, &loaded, tolerance, self.resources.is_some())?;
        self.publish(loaded, candidates);
        release_memory();
        Ok(())
    }

    /// Reloads on every change, forever. `is_starting` says whether the replica has yet to serve.
    pub async fn run(mut self, health: &Health, is_starting: impl Fn() -> bool) {
        let mut watcher = Watcher::default();
        let mut retry = FIRST_RETRY;
        let mut has_panicked = false;
        // Keeps the compiled modules of a discarded load alive for the next one.
        let mut _discarded = None;
        loop {
            // Any failure may be temporary, so all of them are retried.
            let is_failing = has_panicked
                || !self.loaded.borrow().selection.failures.is_empty()
                || self.loaded.borrow().overlays.has_refusals();
            retry = tokio::select! {
                () = watcher.changed(&self.files) => FIRST_RETRY,
                () = self.resources_changed() => FIRST_RETRY,
                () = self.loader.models().cluster_changed(&self.model) => FIRST_RETRY,
                () = self.loader.cache_filled() => retry,
                () = self.loader.registry.changed() => FIRST_RETRY,
                () = sleep(RESOURCES_REST), if self.has_backlog => retry,
                () = sleep(retry), if is_failing => LONGEST_RETRY.min(retry * 2),
            };
            let started = Instant::now();
            // An input that panics one replica would panic them all, so catch the panic and keep
            // serving.
            let attempt =
                AssertUnwindSafe(self.load(Wait::Briefly, is_starting())).catch_unwind().await;
            has_panicked = attempt.is_err();
            let panic = has_panicked
                .then(|| "loading panicked, and is tried again; the log has the cause".to_owned());
            health.report_while_down("reload", panic);
            let Ok((candidates, loaded)) = attempt else { continue };
            // A file changed during the load, which may have mixed old and new files.
            if self.files.differ() {
                _discarded = Some(candidates);
                continue;
            }
            _discarded = None;
            count(&self.loaded.borrow(), &loaded);
            self.publish(loaded, candidates);
            if started.elapsed() >= LONG_LOAD {
                release_memory();
            }
        }
    }

    async fn load(&mut self, wait: Wait, is_starting: bool) -> (Candidates, Loaded) {
        self.loader.models().describe(&[]).await;
        self.model = self.loader.models().of_cluster();
        let serving = self.loaded.borrow().clone();
        if let Some(watched) = &self.resources {
            self.read.update(watched.policy_objects());
            self.followed = self.followed.refreshed(&watched.followed, &serving.records);
            let exceptions = watched.exceptions.last_known();
            if exceptions.version() != self.stored.version {
                self.stored = Exemptions::stored(&exceptions);
            }
        }
        let occasion = if is_starting { Occasion::Start } else { Occasion::Reload };
        let options = Options { wait, occasion, tolerance: self.tolerance };
        let inputs = Inputs {
            sources: &self.sources,
            stored: Stored {
                resources: &self.read,
                followed: &self.followed,
                remembered: &serving.records,
            },
            overlays: self.resources.as_ref().map(|watched| watched.overlays.last_known()),
            exemptions: &self.stored,
            options,
            serving: &serving,
            files: &|| self.files.for_next_load(),
        };
        let (mut candidates, loaded) = inputs.load(&mut self.loader).await;
        self.has_backlog = candidates.has_backlog;
        self.files = std::mem::take(&mut candidates.files);
        (candidates, loaded)
    }

    /// Returns when a resource differs from the last load. A change of status counts only for a
    /// failing resource, whose status says which version to serve.
    async fn resources_changed(&self) {
        let Some(watched) = &self.resources else { return std::future::pending().await };
        let mut changes = watched.changes();
        let serving = self.loaded.borrow().clone();
        let selection = &serving.selection;
        let has_failed = |it: &FollowedResource| selection.failures.contains_key(&it.origin());
        let mut followed = self.followed.clone();
        let is_as_read = |(name, object): (String, Option<&Object>)| {
            let Some((read, object)) = self.read.get(&name).zip(object) else { return false };
            read.generation == Generation::of(&name, object)
                && (!selection.failures.contains_key(&read.generation.origin())
                    || read.status_digest == resources::status_digest(object))
        };
        let mut checked = None;
        loop {
            let objects = watched.policy_objects();
            followed = followed.refreshed(&watched.followed, &serving.records);
            if !followed.loads_like(&self.followed, has_failed)
                || !objects
                    .changes_since(checked.as_ref().unwrap_or(&self.read.objects))
                    .all(is_as_read)
                || watched
                    .exceptions
                    .read(Objects::version)
                    .is_ok_and(|now| now != self.stored.version)
                || watched
                    .overlays
                    .read(Objects::version)
                    .is_ok_and(|now| now != serving.overlays.version)
            {
                return;
            }
            checked = Some(objects);
            changes().await;
            sleep(RESOURCES_REST).await;
        }
    }

    fn publish(&mut self, loaded: Loaded, candidates: Candidates) {
        let has_failed = |origin: &Origin| loaded.selection.failures.contains_key(origin);
        // An artifact becomes the last good one only if every unit that uses it has loaded.
        let (refused, used): (Vec<_>, Vec<_>) =
            candidates.artifacts.iter().partition(|(origin, _)| has_failed(origin));
        let mut passed: HashSet<_> =
            refused.iter().map(|(_, fetched)| &fetched.reference).collect();
        // Nor while an overlay names a policy that is gone, since a replica may not start with that.
        let is_sound = loaded.overlays.by_holder.values().all(|it| it.shortfall.is_none())
            || self.resources.is_some();
        for (_, fetched) in
            used.iter().filter(|(_, fetched)| is_sound && passed.insert(&fetched.reference))
        {
            self.loader.registry.keep(fetched);
        }
        for (origin, digest) in candidates.digests.iter().filter(|(origin, _)| !has_failed(origin))
        {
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
        let of_sources = loaded.selection.versions.iter().take_while(|(it, _)| !it.is_resource());
        let versions = of_sources.flat_map(|(_, versions)| versions);
        let revisions = versions.map(|it| (it.name.to_string(), it.revision.clone()));
        self.loader.assessor.in_force = revisions.collect();
        self.loaded.send_replace(loaded.into());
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
