//! This module gives an incident its form as an Event, and reads it back.
//!
//! An Event's name follows from what it is about, so every replica counts into the same one.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_api::redact::is_special;
use tollgate_engine::activity::{Effect, History, Incident, Workload};

pub(crate) const LABEL: &str = "tollgate.dev/incident";
const ANNOTATION: &str = "tollgate.dev/incident";
const COMPONENT: &str = "tollgate";
/// The API server takes an Event about a cluster-scoped object only here.
const CLUSTER_NAMESPACE: &str = "default";

/// What an Event has no field for. A command may be older or newer than the replicas, so fields may
/// only be added.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct Details {
    /// `NAMESPACE/NAME` of the installation's Service.
    service: String,
    policy: String,
    revision: String,
    kind: String,
    name: String,
    request: String,
    user: String,
    history: History,
}

/// The Event's reason, and the words between the request and the policy's message.
fn words(effect: Effect) -> (&'static str, &'static str) {
    match effect {
        Effect::Denied => ("PolicyDenied", " was denied: "),
        Effect::FaultDenied => ("PolicyFaultDenied", " was denied: "),
        Effect::WouldDeny => ("PolicyWouldDeny", " would be denied: "),
        Effect::FaultWouldDeny => ("PolicyFaultWouldDeny", " would be denied: "),
        Effect::WouldPatch => ("PolicyWouldPatch", " would be changed: "),
        Effect::FaultIgnored => ("PolicyFaultIgnored", " was not judged: "),
    }
}

pub(crate) fn namespace_of(workload: &Workload) -> &str {
    if workload.namespace.is_empty() { CLUSTER_NAMESPACE } else { &workload.namespace }
}

pub(crate) fn name_of(incident: &Incident, service: &str) -> String {
    let Incident { policy, revision, effect, workload, .. } = incident;
    let Workload { namespace, kind, name } = workload;
    let (reason, _) = words(*effect);
    let identity = json::bytes(&[service, policy, revision, reason, namespace, kind, name]);
    format!("{COMPONENT}.{}", Digest::of(identity).short())
}

/// Writes the incident into `event`, which may be new.
pub(crate) fn fill(event: &mut Event, incident: &Incident, service: &str, about: ObjectReference) {
    let (reason, verb) = words(incident.effect);
    let details = Details {
        service: service.into(),
        policy: incident.policy.clone(),
        revision: incident.revision.clone(),
        kind: one_line(&incident.workload.kind),
        name: one_line(&incident.workload.name),
        request: one_line(&incident.request),
        user: one_line(&incident.user),
        history: incident.history.clone(),
    };
    event.metadata.name = Some(name_of(incident, service));
    event.labels_mut().insert(LABEL.into(), "true".into());
    let text = String::from_utf8_lossy(&json::bytes(&details)).into_owned();
    event.annotations_mut().insert(ANNOTATION.into(), text);
    event.involved_object = about;
    event.reason = Some(reason.into());
    event.message = Some(format!("{}{verb}{}", details.request, one_line(&incident.message)));
    let is_harmless = incident.effect == Effect::WouldPatch;
    event.type_ = Some(if is_harmless { "Normal" } else { "Warning" }.into());
    event.source = Some(EventSource { component: Some(COMPONENT.into()), host: None });
    event.reporting_component = Some(COMPONENT.into());
    event.count = Some(incident.count.try_into().unwrap_or(i32::MAX));
    event.first_timestamp = Some(Time(incident.first));
    event.last_timestamp = Some(Time(incident.last));
}

/// The Service of the installation that wrote the Event, and its incident.
pub(crate) fn read(event: &Event) -> Option<(String, Incident)> {
    let details: Details = serde_json::from_str(event.annotations().get(ANNOTATION)?).ok()?;
    let reason = event.reason.as_deref()?;
    let effect = Effect::ALL.into_iter().find(|effect| words(*effect).0 == reason)?;
    let message = event.message.as_deref()?;
    let message = message.strip_prefix(&details.request)?.strip_prefix(words(effect).1)?;
    let incident = Incident {
        policy: details.policy,
        revision: details.revision,
        effect,
        workload: Workload {
            namespace: event.involved_object.namespace.clone().unwrap_or_default(),
            kind: details.kind,
            name: details.name,
        },
        request: details.request,
        user: details.user,
        message: message.into(),
        count: event.count?.try_into().ok()?,
        first: event.first_timestamp.as_ref()?.0,
        last: event.last_timestamp.as_ref()?.0,
        history: details.history,
    };
    Some((details.service, incident))
}

/// kubectl prints an Event's text as it is, where a line break could forge another Event.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(is_special, " ")
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn each_effect_has_its_own_event_which_reads_back_on_one_line() {
        let mut names = std::collections::BTreeSet::new();
        for effect in Effect::ALL {
            let incident = Incident {
                policy: "limits".into(),
                revision: "1".into(),
                effect,
                workload: Workload { kind: "Node".into(), name: "a".into(), ..Workload::default() },
                request: "CREATE Node a was denied: ".into(),
                user: "ada".into(),
                message: "limits: no\n\u{1b}Warning".into(),
                count: 3,
                first: Timestamp::UNIX_EPOCH,
                last: Timestamp::UNIX_EPOCH,
                history: History::default(),
            };
            let mut event = Event::default();
            fill(&mut event, &incident, "tollgate/tollgate", ObjectReference::default());
            let expected = Incident { message: "limits: no  Warning".into(), ..incident };
            assert_eq!(read(&event), Some(("tollgate/tollgate".into(), expected)));
            assert!(names.insert(event.name_any()));
        }
    }
}
