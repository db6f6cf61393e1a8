//! A PolicyServer is mostly about running Kubewarden's own pods. This module finds the few fields
//! that bear on what its policies decide.

use super::GROUP;
use crate::{Input, Reason, unsupported};

/// Leaving out one of these makes no policy weaker.
const HARMLESS: [&str; 19] = [
    "affinity",
    "annotations",
    "env",
    "hostNetwork",
    "image",
    "imagePullSecret",
    "insecureSources",
    "labels",
    "limits",
    "maxUnavailable",
    "minAvailable",
    "namespacedPoliciesCapabilities",
    "priorityClassName",
    "replicas",
    "requests",
    "securityContexts",
    "serviceAccountName",
    "sourceAuthorities",
    "tolerations",
];

pub fn of<'a>(policy: &Input, name: Option<&str>, all: &'a [Input]) -> Option<&'a Input> {
    let named = all.iter().filter(|it| {
        it.group() == GROUP && it.kind() == "PolicyServer" && it.name() == name.unwrap_or("default")
    });
    policy.closest(named).first().copied()
}

pub fn check(server: &Input) -> Result<(), Reason> {
    let mut fields = server.value["spec"].as_object().into_iter().flatten();
    let unknown = fields
        .find(|(key, value)| !value.is_null() && *value != "" && !HARMLESS.contains(&key.as_str()));
    let is_verifying = |variable: &serde_json::Value| {
        variable["name"].as_str().is_some_and(|name| name.contains("VERIFICATION"))
    };
    match unknown.map(|(key, _)| key.as_str()) {
        Some("verificationConfig") => unsupported(
            "verificationConfig has no translation; give its signers with --verify-key, or --verify-issuer and \
             --verify-subject, and then remove the field",
        ),
        Some("sigstoreTrustConfig") => unsupported(
            "sigstoreTrustConfig has no translation; give --trusted-root, and then remove the field",
        ),
        Some(other) => unsupported(format!("its field {other} is not understood")),
        None if server.items("/spec/env").iter().any(is_verifying) => {
            unsupported("its env sets up verification, which has no translation")
        }
        None => Ok(()),
    }
}

pub fn namespaced_capabilities(server: &Input) -> Option<Vec<String>> {
    tollgate_api::json::typed(&server.value["spec"]["namespacedPoliciesCapabilities"]).ok()
}
