//! This module holds what OpenAPI does not say of Kubernetes' Go types: which fields are left out
//! when they are empty, and what stands in the place of one that is absent.
//!
//! `make generated` learns `go-types.json` by sending empty values to a real kube-apiserver.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

/// The fields whose default depends on other fields, so that what the table saw is only one case.
/// `defaults.rs` fills these in. Each type is named without its group and version.
const CONDITIONAL: [(&str, &[&str]); 13] = [
    ("Container", &["imagePullPolicy"]),
    ("DaemonSetUpdateStrategy", &["rollingUpdate"]),
    ("DeploymentStrategy", &["rollingUpdate"]),
    ("DeviceRequest", &["allocationMode", "count"]),
    ("DeviceSubRequest", &["count"]),
    ("EphemeralContainer", &["imagePullPolicy"]),
    ("ExactDeviceRequest", &["count"]),
    ("HPAScalingRules", &["policies"]),
    ("ImageVolumeSource", &["pullPolicy"]),
    ("NetworkPolicySpec", &["policyTypes"]),
    ("ServiceSpec", &["internalTrafficPolicy"]),
    ("StatefulSetUpdateStrategy", &["rollingUpdate", "type"]),
    ("Volume", &["emptyDir"]),
];

/// The fields that get their default when they are absent, but not when they are empty.
/// `defaults.rs` must see them to tell, and then drops an empty one.
const EMPTY_COUNTS: [(&str, &str); 2] =
    [("HPAScalingRules", "policies"), ("NodeStatus", "allocatable")];

static GO_TYPES: LazyLock<HashMap<String, GoType>> = LazyLock::new(|| {
    let types = serde_json::from_slice(include_bytes!("go-types.json"));
    let mut types: HashMap<String, GoType> = types.expect("a test reads the table");
    for (name, go_type) in &mut types {
        let name = short_name(name);
        go_type.omits_zero.retain(|field| !EMPTY_COUNTS.contains(&(name, field.as_str())));
        let conditional = CONDITIONAL.iter().find(|(each, _)| *each == name);
        go_type.absent.retain(|field, _| {
            // The defaults within `rollingUpdate` depend on the strategy's type.
            !name.starts_with("RollingUpdate")
                && conditional.is_none_or(|(_, fields)| !fields.contains(&field.as_str()))
        });
    }
    types
});

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GoType {
    /// The fields for which a zero, `false`, or an empty string, list or map is the same as nothing.
    #[serde(default)]
    pub omits_zero: Vec<String>,
    /// The value of each field that is always there: its default, or else Go's zero value.
    #[serde(default)]
    pub absent: BTreeMap<String, Value>,
}

pub fn get(name: &str) -> Option<&'static GoType> {
    GO_TYPES.get(name)
}

/// Such as `Container`.
pub fn short_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Model;

    #[test]
    fn each_type_of_the_table_is_in_the_model() {
        for name in GO_TYPES.keys() {
            assert!(
                tollgate_kubernetes::is_go_type(name) && Model::default().schema(name).is_some(),
                "{name}"
            );
        }
    }
}
