//! A snapshot is what a check needs to know of a cluster: its kinds, CRDs and Namespaces.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ApiResource;
use serde_json::Value;
use tollgate_api::json;
use tollgate_kinds::Model;

use crate::audit::Pages;
use crate::client::{ClusterError, client};
use crate::discovery::Fetched;

/// It repeats the whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The JSON of each document: the APIModel, then the CRDs, then the Namespaces.
pub async fn take() -> Result<Vec<Vec<u8>>, ClusterError> {
    let definitions = list(&ApiResource::erase::<CustomResourceDefinition>(&())).await?;
    let namespaces = list(&ApiResource::erase::<Namespace>(&())).await?;

    // A CRD brings its own schema, and a newer one among a check's files then replaces it.
    let defined: BTreeSet<_> = definitions.iter().map(|it| it["spec"]["group"].as_str()).collect();
    let mut fetched = Fetched::default();
    fetched.refresh_resources().await?;
    let mut groups = fetched.groups();
    groups.retain(|group| Model::is_built_in(group) || !defined.contains(&Some(group)));
    fetched.refresh_schemas(&groups).await?;

    let objects = definitions.iter().chain(&namespaces).map(json::bytes);
    Ok([fetched.discovery().snapshot()].into_iter().chain(objects).collect())
}

/// Without what changes by itself, so that two snapshots differ only where the cluster does.
async fn list(resource: &ApiResource) -> Result<Vec<Value>, ClusterError> {
    let mut pages = Pages::new(&client().await?, resource, None, "");
    let mut objects = Vec::new();
    while let Some(page) = pages.next().await? {
        for raw in page {
            let mut object: Value = json::tree(&raw.document(resource))
                .map_err(|error| tollgate_kinds::ModelError::Discovery(error.to_string()))?;
            remove(&mut object, "", &["status"]);
            remove(&mut object, "/metadata", &["managedFields", "resourceVersion"]);
            remove(&mut object, "/metadata/annotations", &[LAST_APPLIED]);
            objects.push(object);
        }
    }
    Ok(objects)
}

fn remove(object: &mut Value, pointer: &str, keys: &[&str]) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
