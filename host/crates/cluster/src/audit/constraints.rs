//! Where Tollgate has replaced Gatekeeper, this module writes each Constraint's violations into its
//! status. It patches only the fields of Gatekeeper's audit, since the leader writes the rest.

use std::sync::Arc;

use jiff::{Timestamp, Unit};
use kube::api::{ApiResource, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tollgate_api::kinds;
use tollgate_api::review::clip;

use super::Ledger;
use super::reports::{CALL_TIMEOUT, stored};
use crate::ClusterError;
use crate::follow::within;

/// Gatekeeper's own limits.
const MAX_VIOLATIONS: usize = 20;
const MAX_MESSAGE_BYTES: usize = 256;

#[derive(Clone, PartialEq)]
pub struct Constraint {
    pub resource: ApiResource,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// The policies that are served for it.
    pub policies: Vec<Arc<str>>,
}

impl Constraint {
    /// Writes the status, unless it is current. `is_complete` says whether all the objects that the
    /// Constraint judges could be listed.
    pub async fn write(
        &self,
        client: &Client,
        ledger: &Ledger,
        is_complete: bool,
    ) -> Result<(), ClusterError> {
        let api = Api::all_with(client.clone(), &self.resource);
        let Some(stored) = stored(&api, &self.name).await? else { return Ok(()) };
        let mut status = self.status(&stored.data["spec"], ledger, is_complete);
        let is_stored = |field: &&str| stored.data["status"][field] == status[field];
        if ["totalViolations", "violations"].iter().all(is_stored) {
            return Ok(());
        }
        let now = Timestamp::now().round(Unit::Second).ok();
        status["auditTimestamp"] = json!(now.filter(|_| !status["totalViolations"].is_null()));
        let patch = Patch::Merge(json!({"status": status}));
        let params = PatchParams::default();
        within(CALL_TIMEOUT, api.patch_status(&self.name, &params, &patch)).await.map(drop)
    }

    /// A null removes its field.
    fn status(&self, spec: &Value, ledger: &Ledger, is_complete: bool) -> Value {
        let total: u64 = self.policies.iter().map(|policy| ledger.violation_count(policy)).sum();
        let action = spec["enforcementAction"].as_str().unwrap_or("deny");
        let entries = self.policies.iter().flat_map(|policy| ledger.violations(policy));
        let violations = entries.flat_map(|(namespace, entry)| {
            let messages = match &entry.finding.violations[..] {
                [] => std::slice::from_ref(&entry.finding.message),
                parts => parts,
            };
            let (group, version) = kinds::split(&entry.key.kind.api_version);
            messages.iter().map(move |message| {
                let mut violation = json!({
                    "group": group,
                    "version": version,
                    "kind": entry.key.kind.kind,
                    "name": entry.key.name,
                    "message": clip(message, MAX_MESSAGE_BYTES),
                    "enforcementAction": action,
                });
                if !namespace.is_empty() {
                    violation["namespace"] = namespace.into();
                }
                if action == "scoped" {
                    violation["enforcementActions"] = actions_in_an_audit(spec).into();
                }
                violation
            })
        });
        let violations: Vec<_> = violations.take(MAX_VIOLATIONS).collect();
        json!({
            // A zero would say that all is well with objects that were never seen.
            "totalViolations": (total > 0 || is_complete).then_some(total),
            "violations": (total > 0).then_some(violations),
        })
    }
}

fn actions_in_an_audit(spec: &Value) -> Vec<Value> {
    let is_audit = |point: &Value| point["name"] == "audit.gatekeeper.sh" || point["name"] == "*";
    let scoped = spec["scopedEnforcementActions"].as_array().into_iter().flatten();
    let in_an_audit = scoped.filter(|each| {
        each["enforcementPoints"].as_array().is_some_and(|it| it.iter().any(is_audit))
    });
    in_an_audit.map(|each| each["action"].clone()).collect()
}

#[cfg(test)]
mod tests {
    use kube::api::GroupVersionKind;

    use super::*;
    use crate::audit::ledger::tests::{decision, denied, headings, pod};

    #[test]
    fn each_violation_is_counted_and_the_first_twenty_are_listed() {
        let kind = GroupVersionKind::gvk("constraints.gatekeeper.sh", "v1beta1", "Labels");
        let constraint = Constraint {
            resource: ApiResource::from_gvk(&kind),
            name: "labels".into(),
            uid: "1".into(),
            generation: 1,
            policies: vec!["a".into()],
        };
        let mut ledger = Ledger::default();
        for (is_complete, total) in [(true, json!(0)), (false, json!(null))] {
            let status = constraint.status(&json!({}), &ledger, is_complete);
            assert_eq!(status, json!({"totalViolations": total, "violations": null}));
        }
        let both = denied("x; y").with_violations(&["x".into(), "y".into()]);
        for number in 10..25 {
            let decision = decision([both.clone(), denied("another policy's")]);
            ledger.add(&pod("shop", &number.to_string()), &decision, &headings("one"));
        }
        let scoped =
            |action, point| json!({"action": action, "enforcementPoints": [{"name": point}]});
        let actions = [scoped("deny", "validation.gatekeeper.sh"), scoped("warn", "*")];
        let spec = json!({"enforcementAction": "scoped", "scopedEnforcementActions": actions});
        let status = constraint.status(&spec, &ledger, true);
        assert_eq!(status["totalViolations"], 30);
        assert_eq!(status["violations"].as_array().unwrap().len(), 20);
        let expected = json!({
            "group": "", "version": "v1", "kind": "Pod", "namespace": "shop", "name": "10",
            "message": "y", "enforcementAction": "scoped", "enforcementActions": ["warn"],
        });
        assert_eq!(status["violations"][1], expected);
    }
}
