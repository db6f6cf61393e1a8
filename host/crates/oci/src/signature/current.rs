//! `CurrentRoot` is the server's trusted root as it is now: TUF's last good one, or else the file.
//!
//! Sigstore rotates its logs and authorities. A signature from one that the root does not know is
//! therefore a reason to refresh, and then something for the operator to see.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::tuf::Tuf;
use super::{Root, Signers};
use crate::{Access, RegistryError};

const INTERVAL: Duration = Duration::from_secs(3600);
const RETRY: Duration = Duration::from_secs(60);
/// Anyone who can push a signature can cause a refresh, so those are this far apart.
const SOONEST: Duration = Duration::from_secs(5);
/// How long a signature from an unknown log or authority is reported after it was last seen.
const REMEMBERED: Duration = Duration::from_secs(900);

pub struct CurrentRoot {
    file: Option<PathBuf>,
    tuf: Option<Tuf>,
    /// When the last refresh ended. It is locked during one, so that callers share it.
    refreshed: tokio::sync::Mutex<Option<Instant>>,
    trouble: Mutex<Trouble>,
}

#[derive(Default)]
struct Trouble {
    /// Why the last refresh failed.
    outage: Option<String>,
    unknown: Option<(String, Instant)>,
}

impl CurrentRoot {
    pub(crate) fn new(
        signers: &Signers,
        access: &Access,
        state: &Path,
    ) -> Result<Self, RegistryError> {
        signers.trusted_root.as_deref().map(Root::read).transpose()?;
        Ok(Self {
            file: signers.trusted_root.clone(),
            tuf: signers.tuf.as_ref().map(|it| Tuf::new(it, access, state)).transpose()?,
            refreshed: tokio::sync::Mutex::default(),
            trouble: Mutex::default(),
        })
    }

    /// Reads it anew, so that a changed file needs no restart.
    pub(super) fn read(&self) -> Result<Option<Root>, RegistryError> {
        match self.tuf.as_ref().and_then(Tuf::kept) {
            Some(kept) => Ok(Some(kept)),
            None => self.file.as_deref().map(Root::read).transpose(),
        }
    }

    /// The error for a check that needs a root, when `read` gave none.
    pub(super) fn lacking(&self) -> RegistryError {
        if self.is_followed() { RegistryError::NoRootYet } else { RegistryError::NoRoot }
    }

    /// Whether a root is still to come, if `read` gives none.
    pub(super) fn is_followed(&self) -> bool {
        self.tuf.is_some()
    }

    /// Runs `verify` on a root that is fit for it: after this process's first refresh, and once
    /// more after another if it finds a log or authority unknown, which `unknown_in` says.
    pub(crate) async fn verifying<T: Send + 'static>(
        self: &Arc<Self>,
        verify: impl Fn(&Self) -> Result<T, RegistryError> + Clone + Send + 'static,
        unknown_in: impl Fn(&Result<T, RegistryError>) -> Option<String>,
    ) -> Result<T, RegistryError> {
        let attempt = async || {
            let root = self.clone();
            let verify = verify.clone();
            let verifying = tokio::task::spawn_blocking(move || verify(&root));
            verifying.await.map_err(|error| RegistryError::Failed(error.to_string()))?
        };
        // A later refresh holds the lock, and nobody need wait for that one.
        if self.refreshed.try_lock().is_ok_and(|at| at.is_none()) {
            self.refresh_after(Duration::MAX).await;
        }
        let mut result = attempt().await;
        let has_no_root = matches!(result, Err(RegistryError::NoRootYet));
        if self.tuf.is_some() && (has_no_root || unknown_in(&result).is_some()) {
            self.refresh_after(SOONEST).await;
            result = attempt().await;
        }
        if let Some(unknown) = unknown_in(&result) {
            self.trouble().unknown = Some((unknown, Instant::now()));
        }
        result
    }

    /// Refreshes the root for as long as the server runs.
    pub async fn follow(self: Arc<Self>) {
        while self.tuf.is_some() {
            self.refresh_after(SOONEST).await;
            let pause = if self.trouble().outage.is_some() { RETRY } else { INTERVAL };
            tokio::time::sleep(pause).await;
        }
    }

    /// What an operator must know of. None of it quotes a setting or a request.
    pub fn problems(&self) -> Vec<String> {
        let trouble = self.trouble();
        let unknown = trouble.unknown.iter().filter(|(_, seen)| seen.elapsed() < REMEMBERED);
        trouble.outage.iter().chain(unknown.map(|(problem, _)| problem)).cloned().collect()
    }

    async fn refresh_after(&self, age: Duration) {
        let Some(tuf) = &self.tuf else { return };
        let mut refreshed = self.refreshed.lock().await;
        if refreshed.is_some_and(|at| at.elapsed() < age) {
            return;
        }
        match tuf.refresh().await {
            Ok(true) => {
                tracing::info!("trusted root updated");
                *self.trouble() = Trouble::default();
            }
            Ok(false) => self.trouble().outage = None,
            Err(error) => {
                tracing::warn!(%error, "the trusted root stays as it is");
                self.trouble().outage = Some(error.to_string());
            }
        }
        *refreshed = Some(Instant::now());
    }

    fn trouble(&self) -> MutexGuard<'_, Trouble> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
