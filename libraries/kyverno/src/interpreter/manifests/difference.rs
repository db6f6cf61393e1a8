//! This module compares an object with its signed manifest. A field is named by its keys and
//! indexes, joined with dots.

use serde_json::Value;
use tollgate_kubernetes::wildcard::matches;

use crate::document::{IgnoredFields, ObjectPattern};

/// What Kyverno lets differ with no word from the rule, by kind. It is mostly what a cluster adds.
const USUAL: [(&str, &str); 9] = [
    (
        "*",
        "status metadata.namespace metadata.uid metadata.resourceVersion metadata.generation \
         metadata.creationTimestamp metadata.selfLink metadata.managedFields metadata.finalizers \
         metadata.labels.app.kubernetes.io/instance metadata.annotations.namespace \
         metadata.annotations.kubectl.kubernetes.io/last-applied-configuration \
         metadata.annotations.control-plane.alpha.kubernetes.io/leader \
         metadata.annotations.deployment.kubernetes.io/revision \
         metadata.annotations.deprecated.daemonset.template.generation \
         spec.dnsPolicy spec.restartPolicy spec.schedulerName spec.terminationGracePeriodSeconds \
         spec.containers.*.imagePullPolicy spec.containers.*.terminationMessagePath \
         spec.containers.*.terminationMessagePolicy",
    ),
    (
        "Pod",
        "spec.enableServiceLinks spec.preemptionPolicy spec.priority spec.serviceAccount \
         spec.tolerations. spec.containers.*.volumeMounts. spec.volumes.*.name \
         spec.volumes.*.projected. spec.volumes.*.configMap.defaultMode",
    ),
    (
        "Deployment",
        "spec.progressDeadlineSeconds spec.revisionHistoryLimit spec.strategy. \
         spec.securityContext spec.containers.*.resources spec.containers.*.ports.*.protocol",
    ),
    (
        "Service",
        "spec.type spec.clusterIP spec.ipFamilies. spec.ipFamilyPolicy spec.sessionAffinity \
         spec.internalTrafficPolicy spec.ports.*.nodePort",
    ),
    ("ServiceAccount", "secrets.*.name imagePullSecrets.*.name"),
    ("CustomResourceDefinition", "spec.conversion.strategy spec.names.listKind"),
    ("Route", "spec.host"),
    ("ClusterPolicy", OF_POLICIES),
    ("Policy", OF_POLICIES),
];
const OF_POLICIES: &str = "spec.background spec.failurePolicy spec.validationFailureAction \
     metadata.annotations.pod-policies.kyverno.io/autogen-controllers";
const OF_SIGNING: [&str; 5] =
    ["message", "signature", "certificate", "bundle", "resourceBundleRef"];

/// Kyverno looks for [`USUAL`] anywhere in a field's name, so that it ignores a ConfigMap's
/// `data.status` too. Here they count only at these places.
const STARTS: [&str; 4] =
    ["", "spec.template.", "spec.jobTemplate.", "spec.jobTemplate.spec.template."];

/// The fields of one object that may differ, as wildcards.
pub struct Ignored {
    usual: Vec<String>,
    of_the_rule: Vec<String>,
}

impl Ignored {
    pub fn new(object: &Value, of_the_rule: &[IgnoredFields], domain: &str) -> Self {
        let is_openshifts = group_and_version(object).0 == "route.openshift.io";
        let is_for_it = |kind: &str| {
            kind == "*" || object["kind"] == kind && (kind != "Route" || is_openshifts)
        };
        let lists = USUAL.iter().filter(|(kind, _)| is_for_it(kind));
        let fields = lists.flat_map(|(_, fields)| fields.split(' '));
        let mut usual = Vec::from_iter(fields.map(|field| format!("{field}*")));
        usual.extend(OF_SIGNING.map(|name| format!("metadata.annotations.{domain}/{name}*")));

        let entries = of_the_rule.iter().filter(|entry| {
            entry.objects.is_empty() || entry.objects.iter().any(|it| picks(it, object))
        });
        let fields = entries.flat_map(|entry| &entry.fields);
        Self { usual, of_the_rule: fields.map(|field| format!("*{field}*")).collect() }
    }

    fn has(&self, path: &str) -> bool {
        let any_fits = |patterns: &[String], path| patterns.iter().any(|it| matches(it, path));
        let mut within = STARTS.iter().filter_map(|start| path.strip_prefix(start));
        any_fits(&self.of_the_rule, path) || within.any(|path| any_fits(&self.usual, path))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn group_and_version(object: &Value) -> (&str, &str) {
    let api_version = text(&object["apiVersion"]);
    api_version.split_once('/').unwrap_or(("", api_version))
}

fn picks(pattern: &ObjectPattern, object: &Value) -> bool {
    let fits = |choices: &str, value: &str| {
        let is_it = |choice: &str| match choice.strip_suffix('*') {
            Some(start) => value.starts_with(start),
            None => choice == value || choice == "-" && value.is_empty(),
        };
        choices.trim().is_empty() || choices.split(',').map(str::trim).any(is_it)
    };
    let (group, version) = group_and_version(object);
    fits(&pattern.group, group)
        && fits(&pattern.version, version)
        && fits(&pattern.kind, text(&object["kind"]))
        && fits(&pattern.namespace, text(&object["metadata"]["namespace"]))
        && fits(&pattern.name, text(&object["metadata"]["name"]))
}

/// The first field that differs and may not.
pub fn first(signed: &Value, sent: &Value, ignored: &Ignored) -> Option<String> {
    below("", signed, sent, ignored)
}

fn below(path: &str, signed: &Value, sent: &Value, ignored: &Ignored) -> Option<String> {
    let join = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    match (signed, sent) {
        _ if signed == sent => None,
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let of_signed = signed.as_object().into_iter().flatten();
            let added = sent.as_object().into_iter().flatten();
            let added = added.filter(|(key, _)| signed.get(key).is_none());
            of_signed
                .chain(added)
                .find_map(|(key, _)| below(&join(key), &signed[key], &sent[key], ignored))
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            let length = |list: &Value| list.as_array().map_or(0, Vec::len);
            (0..length(signed).max(length(sent))).find_map(|index| {
                let path = join(&index.to_string());
                match (signed.get(index), sent.get(index)) {
                    // An empty item can say much: in a NetworkPolicy it admits everything.
                    (Some(only), None) | (None, Some(only)) if is_hollow(only) => {
                        (!ignored.has(&path)).then_some(path)
                    }
                    _ => below(&path, &signed[index], &sent[index], ignored),
                }
            })
        }
        _ => (!is_respelt(path, signed, sent) && !ignored.has(path)).then(|| path.to_owned()),
    }
}

/// Whether it has no value at any depth.
fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().all(is_hollow),
        Value::Array(items) => items.iter().all(is_hollow),
        scalar => scalar.is_null() || scalar == "",
    }
}

/// Whether the two are one value in different forms.
fn is_respelt(path: &str, signed: &Value, sent: &Value) -> bool {
    match (signed, sent) {
        (Value::Null, Value::String(text)) | (Value::String(text), Value::Null) => text.is_empty(),
        (Value::Number(one), Value::Number(other)) => {
            (one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64()
        }
        (Value::String(short), Value::String(long)) if path.ends_with("image") => {
            [long.strip_prefix("docker.io/"), long.strip_suffix(":latest")].contains(&Some(short))
        }
        _ => false,
    }
}
