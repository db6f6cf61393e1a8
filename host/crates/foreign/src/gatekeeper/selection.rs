//! This module turns the kinds and name that a Constraint matches into a Policy's rules.
//!
//! Rules match only resources. Where they cannot be exact they are made wider, and match
//! conditions do the rest.

use serde_json::{Value, json};
use tollgate_api::config::Scope;
use tollgate_kinds::Model;

use super::constraint::KindMatch;

/// The subresources that Gatekeeper registers for: the kind sent, the group, the resource.
const SUBRESOURCES: [(&str, &str, &str); 15] = [
    ("Pod", "", "pods/ephemeralcontainers"),
    ("Pod", "", "pods/resize"),
    ("Service", "", "services/status"),
    ("Binding", "", "pods/binding"),
    ("Eviction", "", "pods/eviction"),
    ("Scale", "", "replicationcontrollers/scale"),
    ("Scale", "apps", "deployments/scale"),
    ("Scale", "apps", "replicasets/scale"),
    ("Scale", "apps", "statefulsets/scale"),
    ("PodAttachOptions", "", "pods/attach"),
    ("PodExecOptions", "", "pods/exec"),
    ("PodPortForwardOptions", "", "pods/portforward"),
    ("PodProxyOptions", "", "pods/proxy"),
    ("NodeProxyOptions", "", "nodes/proxy"),
    ("ServiceProxyOptions", "", "services/proxy"),
];

/// Kinds that are often named with `apiGroups: ["*"]`, and have one plural in any group.
const WELL_KNOWN: [&str; 12] = [
    "ConfigMap",
    "CronJob",
    "DaemonSet",
    "Deployment",
    "Ingress",
    "Job",
    "Namespace",
    "Pod",
    "ReplicaSet",
    "Secret",
    "Service",
    "StatefulSet",
];

/// The rules for these kinds, and whether they match nothing else.
pub fn rules(
    entries: &[KindMatch],
    scope: Option<Scope>,
    operations: &[&str],
    known: &Model,
) -> (Vec<Value>, bool) {
    let (mut rules, mut is_exact) = (Vec::new(), true);
    let mut add = |group: &str, resources: Vec<String>, operations: &[&str]| {
        let mut rule =
            json!({"apiGroups": [group], "resources": resources, "operations": operations});
        if let Some(scope) = scope {
            rule["scope"] = json!(scope);
        }
        if !resources.is_empty() && !rules.contains(&rule) {
            rules.push(rule);
        }
    };
    for entry in entries {
        for group in &entry.api_groups {
            let plurals: Option<Vec<_>> =
                entry.kinds.iter().map(|kind| plural(known, group, kind)).collect();
            is_exact &= plurals.is_some();
            add(group, plurals.unwrap_or(vec!["*".into()]), operations);
            for (kind, parent_group, resource) in subresources(group, &entry.kinds) {
                add(
                    parent_group,
                    vec![resource.into()],
                    if kind.ends_with("Options") { &["CONNECT"] } else { operations },
                );
            }
        }
    }
    (rules, is_exact)
}

pub fn kind_condition(entries: &[KindMatch]) -> String {
    let among = |field: &str, list: &[String]| match list == ["*"] {
        true => "true".to_owned(),
        false => format!("request.kind.{field} in {}", json!(list)),
    };
    let each = entries
        .iter()
        .map(|it| format!("({} && {})", among("group", &it.api_groups), among("kind", &it.kinds)));
    each.collect::<Vec<_>>().join(" || ")
}

/// A `*` may start or end the name. A `generateName` counts only if the name's end is open.
pub fn name_condition(name: &str) -> Option<String> {
    let literal = Some(name.trim_matches('*')).filter(|it| !it.is_empty())?;
    let (fields, test) = match (name.starts_with('*'), name.ends_with('*')) {
        (true, true) => ("['name', 'generateName']", ".contains"),
        (false, true) => ("['name', 'generateName']", ".startsWith"),
        (true, false) => ("['name']", ".endsWith"),
        (false, false) => ("['name']", " == "),
    };
    Some(format!(
        "[object, oldObject].exists(it, it != null && has(it.metadata) && \
         {fields}.exists(field, field in it.metadata && it.metadata[field]{test}({})))",
        json!(literal)
    ))
}

/// None if the plural would be a guess, since a wrong guess would match nothing.
fn plural(known: &Model, group: &str, kind: &str) -> Option<String> {
    let api_version = format!("{group}/v1");
    let is_sure = match group {
        _ if kind == "*" => return Some("*".into()),
        "*" => WELL_KNOWN.contains(&kind),
        _ => {
            !group.contains('.')
                || group.ends_with(".k8s.io")
                || !known.resource(&api_version, kind).is_guess
        }
    };
    is_sure.then(|| known.resource(&api_version, kind).plural)
}

/// Gatekeeper sees a CONNECT only if told to, so only a Constraint that names its kind gets one.
fn subresources<'a>(
    group: &'a str,
    kinds: &'a [String],
) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> + 'a {
    SUBRESOURCES.into_iter().filter(move |(kind, ..)| {
        let own_group = match *kind {
            "Scale" => "autoscaling",
            "Eviction" => "policy",
            _ => "",
        };
        (group == "*" || group == own_group)
            && kinds.iter().any(|each| each == kind || (each == "*" && !kind.ends_with("Options")))
    })
}
