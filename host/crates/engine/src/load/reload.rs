//! Keeping the catalog in step with the sources.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;
use tollgate_api::digest::Digest;
use tollgate_files::{Files, Watcher};
use tollgate_oci::Wait;
use tollgate_sandbox::lookup::Store;

use super::attempt::Attempt;
use super::catalog::Catalog;
use super::compose::{Entry, compose};
use super::gate::{Composition, Tests, compose_tested};
use super::loader::Loader;
use super::resources::{self, Generation, Resource};
use crate::metrics::METRICS;
use crate::routes::Routes;
use crate::source::Source;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{}", .0.join("\n"))]
    Broken(Vec<String>),
    #[error("no policy is loaded: for those that have a gate, set --feature-gates GATE=true")]
    NoPolicy,
}

pub struct Reloader {
    loader: Loader,
    sources: Vec<Source>,
    serving: Vec<Entry>,
    tests: Tests,
    /// The cluster's Policy resources, and their generations as last read.
    resources: Option<(Arc<Store>, Vec<Generation>)>,
    files: Files,
    /// Of each file as last logged.
    digests: HashMap<String, Digest>,
    catalog: watch::Sender<Arc<Catalog>>,
}

impl Reloader {
    pub fn new(loader: Loader, sources: Vec<Source>) -> Self {
        let (serving, tests, files, digests, catalog) = Default::default();
        Self { loader, sources, serving, tests, resources: None, files, digests, catalog }
    }

    /// Also loads the Policy resources in this store.
    pub fn follow_resources(&mut self, store: Arc<Store>) {
        self.resources = Some((store, Vec::new()));
    }

    /// Loads the sources once, refusing any that is broken. Their tests are not run.
    pub async fn load_once(
        mut loader: Loader,
        sources: &[Source],
        resources: Option<&Store>,
    ) -> Result<Routes, StartError> {
        let resources = resources.map(resources::read).unwrap_or_default();
        let (mut attempts, _) = loader.attempt_all(sources, &resources, Wait::UntilFetched).await;
        let (entries, catalog) = compose(&[], &mut attempts);
        check_start(&loader, &attempts, entries.is_empty(), false)?;
        Ok(catalog.routes)
    }

    pub fn catalog(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    pub async fn start(&mut self, keep_going: bool) -> Result<(), StartError> {
        if let Some((store, _)) = &self.resources {
            store.filled().await;
        }
        let Err(error) = self.try_start(Wait::UntilFetched, false).await else { return Ok(()) };
        // A bad push must not stop a restart. The reload that follows reports it.
        if self.try_start(Wait::PreferKept, false).await.is_ok() {
            return Ok(());
        }
        if keep_going { self.try_start(Wait::UntilFetched, true).await } else { Err(error) }
    }

    async fn try_start(&mut self, wait: Wait, keep_going: bool) -> Result<(), StartError> {
        let mut attempts = self.attempt_all(wait).await;
        if keep_going {
            attempts
                .iter_mut()
                .filter(|each| each.resource.is_none())
                .for_each(Attempt::keep_going);
        }
        let outcome =
            compose_tested(&self.serving, &self.tests, &mut attempts, &mut self.files).await;
        check_start(
            &self.loader,
            &attempts,
            outcome.entries.is_empty() && self.resources.is_none(),
            keep_going,
        )?;
        self.publish(outcome, &attempts);
        release_memory();
        Ok(())
    }

    pub async fn run(mut self) {
        let mut watcher = Watcher::default();
        // Holds on to what a discarded reading compiled, for the next one.
        let mut _discarded = Vec::new();
        loop {
            tokio::select! {
                () = watcher.changed(&self.files) => {}
                () = self.resources_changed() => {}
                () = self.loader.cache_filled() => {}
                () = self.loader.registry.changed() => {}
            }
            let mut attempts = self.attempt_all(Wait::Briefly).await;
            let outcome =
                compose_tested(&self.serving, &self.tests, &mut attempts, &mut self.files).await;
            // What was read across a change may be half of one version and half of another.
            if self.files.differ() {
                _discarded = attempts;
                continue;
            }
            let Published { swapped, newly_failed } = self.publish(outcome, &attempts);
            for (happened, succeeded) in [(swapped, true), (newly_failed, false)] {
                if happened {
                    METRICS.reloaded("policies", succeeded);
                }
            }
            _discarded = Vec::new();
            drop(attempts);
            release_memory();
        }
    }

    async fn attempt_all(&mut self, wait: Wait) -> Vec<Attempt> {
        let mut resources: Vec<Resource> = Vec::new();
        if let Some((store, generations)) = &mut self.resources {
            resources = resources::read(store);
            *generations = resources.iter().map(|resource| resource.generation.clone()).collect();
        }
        let (attempts, files) = self.loader.attempt_all(&self.sources, &resources, wait).await;
        self.files = files;
        attempts
    }

    /// A change of status alone is no change.
    async fn resources_changed(&self) {
        let Some((store, read)) = &self.resources else { return std::future::pending().await };
        store
            .holds(|objects| {
                let now: Vec<_> =
                    objects.iter(None).map(|(_, name, json)| Generation::of(name, json)).collect();
                now.len() != read.len() || now.iter().any(|generation| !read.contains(generation))
            })
            .await;
    }

    /// An artifact is good once all that use it have loaded.
    fn keep_artifacts(&self, attempts: &[Attempt]) {
        let used_by = |failed: bool| {
            let attempts = attempts.iter().filter(move |each| each.error.is_some() == failed);
            attempts.flat_map(|each| &each.artifacts).map(|(_, fetched)| fetched)
        };
        let mut passed: HashSet<_> = used_by(true).map(|fetched| &fetched.reference).collect();
        for fetched in used_by(false).filter(|fetched| passed.insert(&fetched.reference)) {
            self.loader.registry.keep(fetched);
        }
    }

    fn publish(&mut self, outcome: Composition, attempts: &[Attempt]) -> Published {
        let Composition { entries, mut catalog, tests } = outcome;
        self.tests = tests;
        let previous = self.catalog.borrow().clone();
        catalog.routes = catalog.routes.succeeding(&previous.routes, Instant::now());
        let catalog = Arc::new(catalog);
        self.catalog.send_replace(catalog.clone());
        self.serving = entries;
        self.keep_artifacts(attempts);

        for Attempt { origin, digest, .. } in attempts.iter().filter(|each| each.error.is_none()) {
            if let Some(digest) = *digest
                && self.digests.insert(origin.clone(), digest) != Some(digest)
            {
                tracing::info!(file = origin, %digest, "configuration loaded");
            }
        }
        self.digests.retain(|origin, _| attempts.iter().any(|each| each.origin == *origin));
        let new_errors = catalog.errors.iter().filter(|error| !previous.errors.contains(error));
        let logged =
            new_errors.map(|error| tracing::error!(error, "cannot load; what was serving stays"));
        Published {
            newly_failed: logged.count() > 0,
            swapped: log_swaps(&previous.routes, &catalog.routes),
        }
    }
}

/// A broken resource never stops a start: it is for the cluster's users to mend.
fn check_start(
    loader: &Loader,
    attempts: &[Attempt],
    has_no_policy: bool,
    keep_going: bool,
) -> Result<(), StartError> {
    let errors: Vec<_> = attempts
        .iter()
        .filter(|each| each.resource.is_none())
        .filter_map(Attempt::message)
        .collect();
    for gate in loader.idle_gates().filter(|_| errors.is_empty()) {
        tracing::warn!(gate, "no policy has this feature gate");
    }
    match errors.is_empty() {
        false if !keep_going => Err(StartError::Broken(errors)),
        true if has_no_policy => Err(StartError::NoPolicy),
        _ => Ok(()),
    }
}

struct Published {
    swapped: bool,
    newly_failed: bool,
}

/// Returns whether there were any.
fn log_swaps(before: &Routes, after: &Routes) -> bool {
    let versions: HashSet<_> = before.policies().map(Arc::as_ptr).collect();
    let names: HashSet<_> = after.policies().map(|policy| &policy.name).collect();
    let mut swapped = false;
    for policy in after.policies().filter(|policy| !versions.contains(&Arc::as_ptr(policy))) {
        if let Some(module) = policy.module() {
            let (path, revision) = (&policy.path, &policy.revision);
            tracing::info!(policy = &*policy.name, path, digest = %module.digest, revision, "policy loaded");
        }
        swapped = true;
    }
    for policy in before.policies().filter(|policy| !names.contains(&policy.name)) {
        tracing::info!(policy = &*policy.name, path = policy.path, "policy removed");
        swapped = true;
    }
    swapped
}

/// glibc would otherwise keep the hundred or so MiB that compiling has freed.
fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: malloc_trim has no preconditions and is thread-safe.
    unsafe {
        libc::malloc_trim(0);
    }
}
