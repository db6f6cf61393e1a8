//! This module finds the exception that covers a request, and checks a pod's lineage against the
//! cluster where the request alone cannot prove it.

use serde_json::Value;
use tollgate_api::json;
use tollgate_api::matcher::{Cover, Lineage};
use tollgate_api::review::Request;

use super::Terms;
use crate::activity::ENGINE_EXCEPTION;
use crate::policy::Policy;

/// The reason of the first exception that covers the request.
pub(super) async fn reason(policy: &Policy, request: &Request, terms: &Terms) -> Option<String> {
    let honoured = terms.exemptions.iter().filter(|team| {
        team.policies.iter().any(|name| **name == *policy.name)
            && policy.matcher.honours(team).is_ok()
    });
    let mut all = Vec::from_iter(policy.matcher.exemptions());
    all.extend(honoured.map(|team| &team.exemption));
    for (position, exemption) in all.into_iter().enumerate() {
        let is_covered = match exemption.covers(request, terms.is_audit) {
            None => false,
            Some(Cover::Itself) => true,
            Some(Cover::Through(_)) if terms.is_expanded => true,
            Some(Cover::Through(lineage)) => Box::pin(holds(policy, request, &lineage)).await,
        };
        if is_covered {
            if let Some(tally) = policy.tally().filter(|_| !request.is_dry_run()) {
                tally.count_own_exception(position);
            }
            return Some(exemption.reason.clone());
        }
    }
    None
}

/// Takes out the annotations by which `std:kyverno` names the exceptions that it has honoured, and
/// makes a reason of them.
pub(super) fn by_its_engine(
    policy: &Policy,
    annotations: &mut Vec<(String, String)>,
) -> Option<String> {
    if annotations.is_empty() || policy.spec.module != "std:kyverno" {
        return None;
    }
    let honoured = annotations.extract_if(.., |(key, _)| key == "tollgate.dev/excepted");
    let names: Vec<_> = honoured.map(|(_, name)| name).collect();
    (!names.is_empty()).then(|| format!("{ENGINE_EXCEPTION}{}", names.join(", ")))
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
