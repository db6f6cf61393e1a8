//! This module does to a new pod what the API server's own admission does before any webhook, as
//! far as policies commonly depend on it: it names a service account, and applies LimitRanges.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem};
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::ClusterError;

#[derive(Default)]
pub struct BuiltIn {
    /// The limits for containers, by namespace.
    limits: HashMap<String, Vec<LimitRangeItem>>,
}

impl BuiltIn {
    pub async fn read(client: &Client, namespace: Option<&str>) -> Result<Self, ClusterError> {
        let api: Api<LimitRange> = match namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        };
        let mut built_in = Self::default();
        for range in api.list(&ListParams::default()).await? {
            let items = range.spec.into_iter().flat_map(|spec| spec.limits);
            let own = built_in.limits.entry(range.metadata.namespace.unwrap_or_default());
            own.or_default().extend(items.filter(|item| item.type_ == "Container"));
        }
        Ok(built_in)
    }

    pub fn admit(&self, namespace: &str, pod: &mut Value) {
        let Some(spec) = pod.get_mut("spec").and_then(Value::as_object_mut) else { return };
        let has = |field| spec.get(field).is_some_and(|name| name.is_string() && name != "");
        if !has("serviceAccountName") && !has("serviceAccount") {
            spec.insert("serviceAccountName".into(), "default".into());
        }
        let Some(limits) = self.limits.get(namespace) else { return };
        for list in ["containers", "initContainers"] {
            for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
            {
                apply_limits(container, limits);
            }
        }
    }
}

fn apply_limits(container: &mut Value, items: &[LimitRangeItem]) {
    let own = |part: &str| container["resources"][part].as_object().cloned().unwrap_or_default();
    let mut limits = own("limits");
    let mut requests = own("requests");
    // By then, the container's own limits have become its requests.
    for (resource, limit) in &limits {
        requests.entry(resource).or_insert_with(|| limit.clone());
    }
    for item in items {
        for (map, defaults) in
            [(&mut limits, &item.default), (&mut requests, &item.default_request)]
        {
            for (resource, quantity) in defaults.iter().flatten() {
                map.entry(resource).or_insert_with(|| json!(quantity));
            }
        }
    }
    let mut resources = container["resources"].as_object().cloned().unwrap_or_default();
    resources.insert("limits".into(), limits.into());
    resources.insert("requests".into(), requests.into());
    if let Some(container) = container.as_object_mut() {
        container.insert("resources".into(), resources.into());
    }
}
