//! This module watches the cluster's Policy resources, for the engine to load.

use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use tollgate_api::config::{API_VERSION, LookupKind};
use tollgate_api::kinds;
use tollgate_sandbox::lookup::Store;

use super::mirror::mirror;

pub fn api_resource() -> ApiResource {
    let (group, version) = kinds::split(API_VERSION);
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, "Policy"), "policies")
}

/// A store that follows the Policy resources for as long as the process runs.
pub fn watch() -> Arc<Store> {
    let store =
        Arc::new(Store::new(LookupKind { api_version: API_VERSION.into(), kind: "Policy".into() }));
    let own = store.clone();
    tokio::spawn(async move { mirror(&own, || {}).await });
    store
}
