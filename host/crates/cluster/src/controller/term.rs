//! A `Term` is the leader's right to write. A Lease cannot stop a deposed leader's late write, so
//! each write is also conditional on the version that was read.

use std::fmt::Debug;

use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::error::{ControllerError, Doing};

const FIELD_MANAGER: &str = "tollgate";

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
        put_by_name(api, object, false).await.doing("write", format_args!("{kind} {name}"))?;
        tracing::info!(kind, name, "written");
        Ok(())
    }
}

/// Replaces an object that was read, on condition that it is unchanged, or creates a new one.
pub async fn put<K>(api: &Api<K>, object: &K, dry_run: bool) -> kube::Result<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) };
    match object.resource_version() {
        Some(_) => api.replace(&object.name_any(), &params, object).await,
        None => api.create(&params, object).await,
    }
}

/// Like [`put`], but it creates by an apply. RBAC can limit that to one name, and cannot limit a POST.
pub async fn put_by_name<K>(api: &Api<K>, object: &K, dry_run: bool) -> kube::Result<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    if object.resource_version().is_none() {
        let mut new = object.clone();
        // No object has this version, so the apply conflicts with one that exists by now.
        new.meta_mut().resource_version = Some("1".into());
        let params = PatchParams { dry_run, ..PatchParams::apply(FIELD_MANAGER) };
        match api.patch(&object.name_any(), &params, &Patch::Apply(new)).await {
            // A role that was written by hand may grant `create` without `patch`.
            Err(kube::Error::Api(status)) if status.code == 403 => {}
            applied => return applied,
        }
    }
    put(api, object, dry_run).await
}
