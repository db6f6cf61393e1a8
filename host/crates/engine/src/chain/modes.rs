//! This module finds the mode that a policy has for one request.

use std::time::Duration;

use tokio::time::timeout;
use tollgate_api::config::Mode;
use tollgate_api::review::{Labels, Request};

use crate::policy::Policy;

/// How long a request waits for its namespace's labels.
const LABELS_PATIENCE: Duration = Duration::from_secs(2);

/// If the namespace's labels decide and cannot be had, it is the strictest that they could give.
pub(super) async fn in_force(policy: &Policy, request: &Request) -> Mode {
    if let Ok(mode) = policy.spec.mode_in(&request.attributes.namespace, None) {
        return mode;
    }
    let labels = if request.attributes.is_core("namespaces") {
        request.object.as_ref().or(request.old_object.as_ref()).and_then(|it| Labels::of(it))
    } else if let Some(known) = &request.namespace_labels {
        Some(Labels::clone(known))
    } else {
        Box::pin(namespace_labels(policy, request)).await
    };
    let mode = policy.spec.mode_in(&request.attributes.namespace, labels.as_ref());
    mode.unwrap_or_else(|strictest| strictest)
}

pub(super) async fn namespace_labels(policy: &Policy, request: &Request) -> Option<Labels> {
    let name = &request.attributes.namespace;
    match timeout(LABELS_PATIENCE, policy.grants()?.namespace(name)).await {
        Ok(Ok(found)) => Labels::of(&found?),
        Ok(Err(_)) | Err(_) => {
            tracing::debug!(namespace = name, "its labels are not known");
            None
        }
    }
}
