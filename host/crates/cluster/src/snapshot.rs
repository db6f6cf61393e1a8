//! A snapshot is what a check needs to know of a cluster: its kinds, CRDs and Namespaces.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ApiResource;
use tollgate_api::json;
use tollgate_kinds::Model;

use crate::client::ClusterError;
use crate::discovery::Fetched;
use crate::stored::list;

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
