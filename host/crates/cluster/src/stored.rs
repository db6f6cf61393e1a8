//! This module reads what a cluster stores, once, for a command that then ends.

use std::collections::BTreeMap;

use kube::Api;
use kube::api::ApiResource;
use kube::core::Version;
use serde_json::Value;
use tollgate_api::json;
use tollgate_kinds::{Discovery, ModelError, Served};

use crate::audit::Pages;
use crate::client::{ClusterError, client};
use crate::discovery::Fetched;
use crate::raw::Raw;

/// It repeats the whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The cluster's kinds, without their schemas.
pub async fn discovery() -> Result<Discovery, ClusterError> {
    let mut fetched = Fetched::default();
    fetched.refresh_resources().await?;
    Ok(fetched.discovery())
}

/// Each resource once, in its newest and most stable version, ordered by group and kind.
pub fn most_stable<'a>(served: impl Iterator<Item = &'a Served>) -> Vec<&'a Served> {
    let mut all = Vec::from_iter(served.filter(|it| it.sub_resource.is_empty()));
    all.sort_by_key(|served| Version::parse(&served.version).priority());
    let mut by_kind = BTreeMap::new();
    for served in all {
        by_kind.insert((&served.group, &served.kind), served);
    }
    by_kind.into_values().collect()
}

/// Those in all namespaces.
pub async fn objects(served: &Served) -> Result<Vec<Value>, ClusterError> {
    list(&api_resource(served)).await
}

/// The namespace is empty for a cluster-scoped kind.
pub async fn object(
    served: &Served,
    namespace: &str,
    name: &str,
) -> Result<Option<Value>, ClusterError> {
    let resource = api_resource(served);
    let api: Api<Raw> = match namespace {
        "" => Api::all_with(client().await?, &resource),
        _ => Api::namespaced_with(client().await?, namespace, &resource),
    };
    api.get_opt(name).await?.map(|raw| steady(&raw, &resource)).transpose()
}

pub(crate) async fn list(resource: &ApiResource) -> Result<Vec<Value>, ClusterError> {
    let mut pages = Pages::new(&client().await?, resource, None, "");
    let mut objects = Vec::new();
    while let Some(page) = pages.next().await? {
        for raw in page {
            objects.push(steady(&raw, resource)?);
        }
    }
    Ok(objects)
}

fn api_resource(served: &Served) -> ApiResource {
    ApiResource {
        group: served.group.clone(),
        version: served.version.clone(),
        api_version: served.api_version(),
        kind: served.kind.clone(),
        plural: served.resource.clone(),
    }
}

/// The object without what changes by itself, so that two readings differ only where it was edited.
fn steady(raw: &Raw, resource: &ApiResource) -> Result<Value, ClusterError> {
    let mut object: Value = json::tree(&raw.document(resource))
        .map_err(|error| ModelError::Discovery(error.to_string()))?;
    remove(&mut object, "", &["status"]);
    remove(&mut object, "/metadata", &["managedFields", "resourceVersion"]);
    remove(&mut object, "/metadata/annotations", &[LAST_APPLIED]);
    Ok(object)
}

fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
