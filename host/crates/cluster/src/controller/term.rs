//! A `Term` is the leader's right to write. A Lease cannot stop a deposed leader's late write, so
//! each write is also conditional on the version that was read.

use std::fmt::Debug;

use kube::api::PostParams;
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::error::{ControllerError, Doing};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Undecided,
    Follower,
    LeaderUntil(Instant),
}

/// Holds None without an election, and the term then never ends.
#[derive(Clone)]
pub struct Term(Option<watch::Receiver<Standing>>);

impl Term {
    pub fn new(standing: watch::Receiver<Standing>) -> Self {
        Self(Some(standing))
    }

    pub fn unlimited() -> Self {
        Self(None)
    }

    fn end(&self) -> Option<Instant> {
        match *self.0.as_ref()?.borrow() {
            Standing::LeaderUntil(end) if Instant::now() < end => Some(end),
            _ => None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.0.is_none() || self.end().is_some()
    }

    pub async fn decided(&mut self) {
        if let Some(standing) = &mut self.0 {
            standing.wait_for(|standing| *standing != Standing::Undecided).await.ok();
        }
    }

    pub async fn begun(&mut self) {
        while !self.is_running() {
            self.changed().await;
        }
    }

    pub async fn ended(&mut self) {
        while self.is_running() {
            match self.end() {
                Some(end) => drop(timeout_at(end, self.changed()).await),
                None if self.0.is_none() => std::future::pending().await,
                None => {}
            }
        }
    }

    async fn changed(&mut self) {
        let Some(standing) = &mut self.0 else { return };
        if standing.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Fails if the term is over. Call it just before each write, since the process may have been
    /// suspended after its read.
    pub fn check(&self) -> Result<(), ControllerError> {
        self.is_running().then_some(()).ok_or(ControllerError::Deposed)
    }

    pub async fn write<K>(
        &self,
        api: &Api<K>,
        kind: &str,
        object: &K,
    ) -> Result<(), ControllerError>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned,
    {
        self.check()?;
        let name = object.name_any();
        put(api, object, false).await.doing("write", format_args!("{kind} {name}"))?;
        tracing::info!(kind, name, "written");
        Ok(())
    }
}

/// Replaces an object that was read, on condition that it is unchanged, or creates a new one.
pub async fn put<K>(api: &Api<K>, object: &K, dry_run: bool) -> kube::Result<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let params = PostParams { dry_run, field_manager: Some("tollgate".into()) };
    match object.resource_version() {
        Some(_) => api.replace(&object.name_any(), &params, object).await,
        None => api.create(&params, object).await,
    }
}
