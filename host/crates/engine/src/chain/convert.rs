//! This module runs a chain of converters on the objects of a ConversionReview.

use std::sync::Arc;

use serde_json::value::RawValue;
use tokio::time::Instant;
use tollgate_api::redact::Secrets;
use tollgate_api::review::conversion::{ConversionRequest, ObjectIdentity};
use tollgate_api::review::{Fault, Outcome};

use super::Chain;

#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error("the object has no readable apiVersion, kind and metadata")]
    Object,
    #[error("no policy on this path converts {kind} of {api_version}")]
    NoConverter { api_version: String, kind: String },
    #[error("policy {policy} failed: {fault}")]
    Fault { policy: Arc<str>, fault: Fault },
}

impl Chain {
    pub async fn convert_all(
        &self,
        request: &ConversionRequest<'_>,
        deadline: Instant,
    ) -> Result<Vec<Box<RawValue>>, ConvertError> {
        let mut converted = Vec::new();
        for object in &request.objects {
            converted.push(self.convert(object, &request.desired_api_version, deadline).await?);
        }
        Ok(converted)
    }

    /// Converts with the first member that takes the object's group and kind.
    pub async fn convert(
        &self,
        object: &RawValue,
        desired_api_version: &str,
        deadline: Instant,
    ) -> Result<Box<RawValue>, ConvertError> {
        let before: ObjectIdentity =
            serde_json::from_str(object.get()).map_err(|_| ConvertError::Object)?;
        if before.api_version == desired_api_version {
            return Ok(object.to_owned());
        }
        let (group, _) = tollgate_api::kinds::split(&before.api_version);
        for policy in self.members.iter().filter(|policy| policy.matcher.covers_group(group)) {
            let started = Instant::now();
            let converted =
                policy.convert(object.get().as_bytes(), desired_api_version, deadline).await;
            let Some(converted) = converted.transpose() else { continue };
            let checked = converted.and_then(|json| check(json, &before, desired_api_version));
            let outcome =
                checked.as_ref().map_or_else(|f| Outcome::Fault(f.clone()), |_| Outcome::Allowed);
            policy.observe(&outcome, policy.spec.mode, started.elapsed());
            if let Some(tally) = policy.tally() {
                tally.count(policy, policy.spec.mode, &outcome, false);
            }
            return checked.map_err(|fault| {
                let secrets = Secrets::of(&before.kind, [object.get().as_bytes()]);
                tracing::warn!(
                    policy = &*policy.name,
                    kind = before.kind,
                    name = before.metadata.name,
                    cause = fault.cause(),
                    reason = outcome.redacted(&secrets).message(),
                    "fault"
                );
                ConvertError::Fault { policy: policy.name.clone(), fault }
            });
        }
        Err(ConvertError::NoConverter { api_version: before.api_version, kind: before.kind })
    }
}

/// Checks the converted object as the API server would, so that the error can name the policy.
fn check(json: Vec<u8>, before: &ObjectIdentity, desired: &str) -> Result<Box<RawValue>, Fault> {
    let invalid = |error: serde_json::Error| Fault::Output(error.to_string());
    let converted: Box<RawValue> = serde_json::from_slice(&json).map_err(invalid)?;
    let after: ObjectIdentity = serde_json::from_str(converted.get()).map_err(invalid)?;
    if after.api_version != desired {
        return Err(Fault::Output(format!("it returned {}, not {desired}", after.api_version)));
    }
    if (&after.kind, &after.metadata) != (&before.kind, &before.metadata) {
        return Err(Fault::Output("it changed the kind, name, namespace or uid".into()));
    }
    Ok(converted)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tollgate_api::json;

    use super::*;

    #[test]
    fn a_conversion_may_change_only_the_version_of_what_identifies_an_object() {
        let object = |version, kind, name| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
        let before = json::bytes(&object("a.example/v1", "Widget", "w"));
        let before: ObjectIdentity = serde_json::from_slice(&before).unwrap();
        for (after, is_taken) in [
            (object("a.example/v2", "Widget", "w"), true),
            (object("a.example/v1", "Widget", "w"), false),
            (object("a.example/v2", "Gadget", "w"), false),
            (object("a.example/v2", "Widget", "other"), false),
            (json!([]), false),
        ] {
            assert_eq!(
                check(json::bytes(&after), &before, "a.example/v2").is_ok(),
                is_taken,
                "{after}"
            );
        }
    }
}
