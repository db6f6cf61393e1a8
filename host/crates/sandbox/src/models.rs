//! `Models` is a handle on the API model, which changes as CRDs arrive in the cluster or among the
//! sources.

use std::sync::{Arc, PoisonError, RwLock};

use futures_util::future::BoxFuture;
use tollgate_kinds::Model;

/// Follows what a cluster says of its kinds.
pub trait Discoverer: Send + Sync {
    /// As last heard. Until the cluster has answered, it knows only the built-in kinds.
    fn current(&self) -> Model;

    /// Waits a bounded time until the model has the cluster's resources, and its schemas for these
    /// groups. Returns false if the cluster does not answer.
    fn describe<'a>(&'a self, groups: &'a [String]) -> BoxFuture<'a, bool>;

    /// Asks the cluster again now, and waits a bounded time for its answer.
    fn refresh(&self) -> BoxFuture<'_, ()>;

    /// Returns once [`Self::current`] is not `known`.
    fn changed<'a>(&'a self, known: &'a Model) -> BoxFuture<'a, ()>;
}

#[derive(Clone, Default)]
pub struct Models(Arc<Sources>);

#[derive(Default)]
struct Sources {
    cluster: Option<Arc<dyn Discoverer>>,
    files: RwLock<Model>,
}

impl Models {
    pub fn new(cluster: Option<Arc<dyn Discoverer>>, files: Model) -> Self {
        Self(Arc::new(Sources { cluster, files: files.into() }))
    }

    pub fn current(&self) -> Model {
        self.of_cluster().with_files_of(&self.of_files())
    }

    /// The model as it would be with no cluster.
    pub fn of_files(&self) -> Model {
        self.0.files.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The model as it would be with no files.
    pub fn of_cluster(&self) -> Model {
        self.0.cluster.as_ref().map(|cluster| cluster.current()).unwrap_or_default()
    }

    pub fn set_files(&self, files: Model) {
        *self.0.files.write().unwrap_or_else(PoisonError::into_inner) = files;
    }

    /// See [`Discoverer::describe`]. With no cluster there is nothing to wait for.
    pub async fn describe(&self, groups: &[String]) -> bool {
        match &self.0.cluster {
            Some(cluster) => cluster.describe(groups).await,
            None => true,
        }
    }

    /// See [`Discoverer::refresh`].
    pub async fn refresh(&self) {
        if let Some(cluster) = &self.0.cluster {
            cluster.refresh().await;
        }
    }

    /// Returns once [`Self::of_cluster`] is not `known`.
    pub async fn cluster_changed(&self, known: &Model) {
        match &self.0.cluster {
            Some(cluster) => cluster.changed(known).await,
            None => std::future::pending().await,
        }
    }
}
