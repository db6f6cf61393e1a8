//! This module watches the cluster's resources of `tollgate.dev` and of the engines that are
//! followed, for the engine to load.

mod followed;
pub(crate) mod records;

use std::sync::Arc;

use kube::api::{ApiResource, GroupVersionKind};
use tollgate_api::config::{API_VERSION, LookupKind};
use tollgate_api::kinds;
use tollgate_engine::load::Watched;
use tollgate_engine::load::followed::Followed;
use tollgate_objects::{Objects, Store};

pub use self::followed::unfollowed;
use crate::mirror::{Need, mirror};
use crate::report::Launch;

pub(crate) const POLICY: &str = "Policy";
pub(crate) const TEAM_POLICY: &str = "NamespacedPolicy";
pub(crate) const EXCEPTION: &str = "PolicyException";
pub(crate) const OVERLAY: &str = "PolicyOverlay";

pub(crate) fn api_resource(kind: &str) -> ApiResource {
    let (group, version) = kinds::split(API_VERSION);
    let plural = tollgate_kinds::Model::default().resource(API_VERSION, kind).plural;
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), &plural)
}

/// Stores that follow the resources of `tollgate.dev` for as long as the process runs. The teams'
/// kinds are optional, since an upgrade brings neither their CRDs nor, outside the chart, the right
/// to list them.
pub fn watch() -> Watched {
    stores(true, Followed::default())
}

/// The same for all that a replica with these arguments serves. None if it serves no resource.
pub fn watch_as(launch: &Launch) -> Option<Watched> {
    let service = launch.service.as_ref().and_then(|text| text.parse().ok());
    let has_resources = launch.watches_cluster || !launch.follow.stages.is_empty();
    has_resources
        .then(|| stores(launch.watches_cluster, followed::watch(&launch.follow, service.as_ref())))
}

fn stores(watches_own: bool, followed: Followed) -> Watched {
    let follow = |kind: &str, need| {
        let store =
            Arc::new(Store::new(LookupKind { api_version: API_VERSION.into(), kind: kind.into() }));
        if watches_own {
            let own = store.clone();
            tokio::spawn(async move { mirror(&own, need, || {}).await });
        } else {
            store.fill(Objects::default());
        }
        store
    };
    Watched {
        policies: follow(POLICY, Need::Required),
        team_policies: follow(TEAM_POLICY, Need::Optional),
        exceptions: follow(EXCEPTION, Need::Optional),
        overlays: follow(OVERLAY, Need::Optional),
        followed,
    }
}
