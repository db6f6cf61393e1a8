//! This module watches the cluster's resources of `tollgate.dev`, for the engine to load.

use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use tollgate_api::config::{API_VERSION, LookupKind};
use tollgate_api::kinds;
use tollgate_engine::load::Watched;
use tollgate_objects::Store;

use super::mirror::{Need, mirror};

pub(crate) const POLICY: &str = "Policy";
pub(crate) const TEAM_POLICY: &str = "NamespacedPolicy";
pub(crate) const EXCEPTION: &str = "PolicyException";

pub(crate) fn api_resource(kind: &str) -> ApiResource {
    let (group, version) = kinds::split(API_VERSION);
    let plural = tollgate_kinds::Model::default().resource(API_VERSION, kind).plural;
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), &plural)
}

/// Stores that follow the resources for as long as the process runs. The teams' kinds are optional,
/// since an upgrade brings neither their CRDs nor, outside the chart, the right to list them.
pub fn watch() -> Watched {
    let follow = |kind: &str, need| {
        let store =
            Arc::new(Store::new(LookupKind { api_version: API_VERSION.into(), kind: kind.into() }));
        let own = store.clone();
        tokio::spawn(async move { mirror(&own, need, || {}).await });
        store
    };
    Watched {
        policies: follow(POLICY, Need::Required),
        team_policies: follow(TEAM_POLICY, Need::Optional),
        exceptions: follow(EXCEPTION, Need::Optional),
    }
}
