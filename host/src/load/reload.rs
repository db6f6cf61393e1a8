//! Keeping the catalog in step with the sources.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use super::catalog::Catalog;
use super::compose::{Entry, compose};
use super::loader::{Attempt, Loader};
use crate::digest::Digest;
use crate::metrics::METRICS;
use crate::routes::Routes;
use crate::source::Source;
use crate::watch::{Files, Watcher};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{}", .0.join("\n"))]
    Broken(Vec<String>),
    #[error("no policy is loaded: each has a gate that is off; set --feature-gates GATE=true")]
    NoPolicy,
}

pub struct Reloader {
    loader: Loader,
    sources: Vec<Source>,
    serving: Vec<Entry>,
    files: Files,
    /// Of each file as last logged.
    digests: HashMap<String, Digest>,
    catalog: watch::Sender<Arc<Catalog>>,
}

impl Reloader {
    pub fn new(loader: Loader, sources: Vec<Source>) -> Self {
        let (serving, files, digests, catalog) = Default::default();
        Self { loader, sources, serving, files, digests, catalog }
    }

    /// Loads the sources once, refusing any that is broken.
    pub async fn load_once(loader: Loader, sources: Vec<Source>) -> Result<Routes, StartError> {
        let mut reloader = Self::new(loader, sources);
        reloader.start(false).await?;
        Ok(reloader.catalog.borrow().routes.clone())
    }

    pub fn catalog(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    pub async fn start(&mut self, keep_going: bool) -> Result<(), StartError> {
        let (mut attempts, files) = self.loader.attempt_all(&self.sources).await;
        self.files = files;
        if keep_going {
            attempts.iter_mut().for_each(Attempt::keep_going);
        }
        let (entries, catalog) = compose(&self.serving, &mut attempts);
        if !keep_going && !catalog.errors.is_empty() {
            return Err(StartError::Broken(catalog.errors));
        }
        for gate in self.loader.idle_gates() {
            tracing::warn!(gate, "no policy has this feature gate");
        }
        if entries.is_empty() && catalog.errors.is_empty() {
            return Err(StartError::NoPolicy);
        }
        self.publish(entries, catalog, &attempts);
        release_memory();
        Ok(())
    }

    pub async fn run(mut self) {
        let mut watcher = Watcher::new();
        // Holds on to what a discarded reading compiled, for the next one.
        let mut _discarded = Vec::new();
        loop {
            watcher.changed(&self.files).await;
            let (mut attempts, files) = self.loader.attempt_all(&self.sources).await;
            self.files = files;
            // What was read across a change may be half of one version and half of another.
            if self.files.differ() {
                _discarded = attempts;
                continue;
            }
            let (entries, catalog) = compose(&self.serving, &mut attempts);
            let Published { swapped, newly_failed } = self.publish(entries, catalog, &attempts);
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

    fn publish(
        &mut self,
        entries: Vec<Entry>,
        mut catalog: Catalog,
        attempts: &[Attempt],
    ) -> Published {
        let previous = self.catalog.borrow().clone();
        catalog.routes = catalog.routes.succeeding(&previous.routes, Instant::now());
        let catalog = Arc::new(catalog);
        self.catalog.send_replace(catalog.clone());
        self.serving = entries;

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
