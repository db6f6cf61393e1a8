//! This module turns the kinds and name that a Constraint matches into a Policy's rules.
//!
//! Rules match only resources. Where they cannot be exact they are made wider, and a filter that is
//! compiled into the module does the rest.

use serde_json::{Value, json};
use tollgate_api::kinds::Kinds;

use super::constraint::{KindMatch, Match};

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

pub struct Targets {
    pub rules: Vec<Value>,
    /// The input of `filter.rego`, if the rules match more than the Constraint does.
    pub filter: Option<Value>,
}

impl Targets {
    pub fn of(matching: &Match, known: &Kinds) -> Self {
        let mut entries = matching.kinds.clone().unwrap_or_default();
        if entries.is_empty() {
            entries.push(KindMatch::default());
        }
        let name = matching.name.as_deref().filter(|name| !name.is_empty());
        let (mut rules, mut is_exact) = (Vec::new(), name.is_none());
        let mut add = |group: &str, resources: Vec<String>, operations: &[&str]| {
            let mut rule = json!({"apiGroups": [group], "resources": resources});
            rule["operations"] = operations.into();
            if let Some(scope) = matching.scope {
                rule["scope"] = json!(scope);
            }
            if !resources.is_empty() && !rules.contains(&rule) {
                rules.push(rule);
            }
        };
        for entry in &mut entries {
            widen(&mut entry.api_groups);
            widen(&mut entry.kinds);
            for group in &entry.api_groups {
                let plurals: Option<Vec<_>> =
                    entry.kinds.iter().map(|kind| plural(known, group, kind)).collect();
                is_exact &= plurals.is_some();
                add(group, plurals.unwrap_or(vec!["*".into()]), &["CREATE", "UPDATE"]);
                for (kind, parent_group, resource) in subresources(group, &entry.kinds) {
                    let connects = kind.ends_with("Options");
                    let operations: &[_] =
                        if connects { &["CONNECT"] } else { &["CREATE", "UPDATE"] };
                    add(parent_group, vec![resource.into()], operations);
                }
            }
        }
        let kinds = entries.iter().map(|each| json!([each.api_groups, each.kinds]));
        let filter = json!({"kinds": kinds.collect::<Value>(), "name": name.unwrap_or("*")});
        Self { rules, filter: (!is_exact).then_some(filter) }
    }
}

fn widen(list: &mut Vec<String>) {
    if list.is_empty() || list.iter().any(|entry| entry == "*") {
        *list = vec!["*".into()];
    }
}

/// None if the plural would be a guess, since a wrong guess would match nothing.
fn plural(known: &Kinds, group: &str, kind: &str) -> Option<String> {
    let api_version = format!("{group}/v1");
    let is_sure = match group {
        _ if kind == "*" => return Some("*".into()),
        "*" => WELL_KNOWN.contains(&kind),
        _ => !group.contains('.') || group.ends_with(".k8s.io") || known.has(group, kind),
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
