//! This module finds the exception that covers a request, and checks a pod's lineage against the
//! cluster where the request alone cannot prove it.

use serde_json::Value;
use tollgate_api::json;
use tollgate_api::matcher::{Cover, Lineage};
use tollgate_api::review::Request;

use super::Terms;
use crate::policy::Policy;

/// The reason of the first exception that covers the request.
pub(super) async fn reason(policy: &Policy, request: &Request, terms: &Terms) -> Option<String> {
    let honoured = terms.exemptions.iter().filter(|team| {
        team.policies.iter().any(|name| **name == *policy.name)
            && policy.matcher.honours(team).is_ok()
    });
    let mut all = Vec::from_iter(policy.matcher.exemptions());
    all.extend(honoured.map(|team| &team.exemption));
    for exemption in all {
        let is_covered = match exemption.covers(request, terms.is_audit) {
            None => false,
            Some(Cover::Itself) => true,
            Some(Cover::Through(lineage)) => Box::pin(holds(policy, request, &lineage)).await,
        };
        if is_covered {
            return Some(exemption.reason.clone());
        }
    }
    None
}

async fn holds(policy: &Policy, request: &Request, lineage: &Lineage) -> bool {
    let Some((kind, name)) = &lineage.grandparent else { return true };
    let (Some(grants), namespace) = (policy.grants(), &request.attributes.namespace) else {
        return false;
    };
    let answers = tokio::try_join!(
        grants.workload(lineage.parent.kind(), namespace, &lineage.parent.name),
        grants.workload(kind.clone(), namespace, name),
    );
    match answers {
        Ok((Some(parent), Some(grandparent))) => {
            match [parent, grandparent].map(|it| json::tree::<Value>(&it)) {
                // With no cluster to ask, the names are all there is to go by.
                [Ok(Value::Null), _] | [_, Ok(Value::Null)] => true,
                [Ok(parent), Ok(grandparent)] => lineage.is_borne_out(&parent, &grandparent),
                _ => false,
            }
        }
        Ok(_) => false,
        Err(error) => {
            let policy = &*policy.name;
            tracing::warn!(
                policy,
                namespace,
                error,
                "cannot check a pod's owners, so no exception covers it"
            );
            false
        }
    }
}
