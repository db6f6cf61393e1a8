//! Kyverno asks the API server which resource a kind is. A translation has a table, and the CRDs
//! among the files.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::{Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::kinds::split;
use tollgate_kinds::Model;

use crate::{Input, Reason, unsupported};

const BUILT_IN: [(&str, &str); 14] = [
    (
        "",
        "ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume PersistentVolumeClaim Pod PodTemplate \
          ReplicationController ResourceQuota Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io",
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("batch", "CronJob Job"),
    ("certificates.k8s.io", "CertificateSigningRequest"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("networking.k8s.io", "Ingress IngressClass NetworkPolicy"),
    ("node.k8s.io", "RuntimeClass"),
    ("policy", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "CSIDriver CSINode StorageClass VolumeAttachment"),
];

/// The group, the kind and the plural of every resource that is known.
pub struct Resources(Vec<[String; 3]>);

/// What one Policy needs to be told of kinds.
#[derive(Default)]
pub struct Used {
    /// The setting `kinds`.
    pub kinds: BTreeMap<String, String>,
    pub lookups: BTreeSet<LookupKind>,
}

impl Resources {
    pub fn of(inputs: &[Input], more: &[LookupKind]) -> Self {
        let built_in = BUILT_IN
            .iter()
            .flat_map(|(group, kinds)| kinds.split(' ').map(move |kind| (*group, kind)));
        let more = more.iter().map(|it| (split(&it.api_version).0, &*it.kind));
        let guessed = built_in.chain(more).map(|(group, kind)| {
            [
                group.into(),
                kind.into(),
                Model::default().resource(&format!("{group}/v1"), kind).plural,
            ]
        });
        let definitions = inputs.iter().filter(|it| it.kind() == "CustomResourceDefinition");
        let defined = definitions.map(|it| {
            ["/spec/group", "/spec/names/kind", "/spec/names/plural"]
                .map(|field| it.text(field).unwrap_or_default().to_owned())
        });
        Self(defined.chain(guessed).collect())
    }

    /// The webhook rules for one selector. They may match more than it does, and never less.
    pub fn rules(&self, selector: &str, operations: &[&str], used: &mut Used) -> Vec<Value> {
        let [group, _, kind, sub_resource] = selector.split('/').collect::<Vec<_>>()[..] else {
            return Vec::new();
        };
        let any_if_open = |part: &'_ str| {
            if part.contains(['*', '?']) { "*".to_owned() } else { part.to_owned() }
        };
        let (group, sub_resource) = (any_if_open(group), any_if_open(sub_resource));
        let known: Vec<_> = self
            .0
            .iter()
            .filter(|[own, name, _]| name == kind && (group == "*" || *own == group))
            .collect();
        let mut plurals: BTreeSet<_> = known.iter().map(|[.., plural]| plural.as_str()).collect();
        if plurals.is_empty() {
            plurals.insert("*");
        }
        let mut resources: Vec<_> = plurals
            .iter()
            .map(|plural| format!("{plural}/{sub_resource}").trim_end_matches('/').to_owned())
            .collect();
        if !sub_resource.is_empty() {
            used.kinds.extend(
                known.iter().map(|[group, kind, plural]| (key(group, plural), kind.clone())),
            );
        } else if plurals.contains("pods") {
            resources.push("pods/ephemeralcontainers".into());
        }
        let mut rules =
            vec![json!({"apiGroups": [group], "resources": resources, "operations": operations})];
        // Kyverno's `*` is for pods' debug containers too.
        if kind == "*" && sub_resource.is_empty() && operations.contains(&"UPDATE") {
            rules.push(json!({"apiGroups": [""], "resources": ["pods/ephemeralcontainers"], "operations": ["UPDATE"]}));
        }
        rules
    }

    pub fn look_up(&self, api_version: &str, plural: &str, used: &mut Used) -> Result<(), Reason> {
        let (group, plural) = (split(api_version).0, plural.to_lowercase());
        let Some([_, kind, _]) =
            self.0.iter().find(|[own, _, name]| own == group && *name == plural)
        else {
            return unsupported(format!(
                "it reads {plural} of {api_version}, whose kind is not known; name the resource literally, and put its CRD among the files"
            ));
        };
        used.kinds.insert(key(group, &plural), kind.clone());
        used.lookups.insert(LookupKind { api_version: api_version.into(), kind: kind.clone() });
        Ok(())
    }
}

fn key(group: &str, plural: &str) -> String {
    format!("{plural}.{group}").trim_end_matches('.').into()
}

/// One of `kinds`, written out as `GROUP/VERSION/KIND/SUBRESOURCE`.
pub fn in_full(selector: &str) -> Result<String, Reason> {
    let mut parts: Vec<_> = selector.split('/').collect();
    let last = parts.pop().unwrap_or_default();
    parts.extend(last.split('.'));
    let is_version = |part| {
        Regex::new(r"^(v\d+((alpha|beta)\d+)?|\*)$").expect("the pattern is valid").is_match(part)
    };
    let full = match parts[..] {
        [kind] => ["*", "*", kind, ""],
        ["*", sub_resource] if sub_resource == sub_resource.to_lowercase() => {
            ["*", "*", "*", sub_resource]
        }
        [version, kind] if is_version(version) => ["*", version, kind, ""],
        [kind, sub_resource] => ["*", "*", kind, sub_resource],
        [version, kind, sub_resource]
            if is_version(version) && sub_resource == sub_resource.to_lowercase() =>
        {
            ["*", version, kind, sub_resource]
        }
        [group, version, kind] => [group, version, kind, ""],
        [group, version, kind, sub_resource] => [group, version, kind, sub_resource],
        _ => return unsupported(format!("{selector:?} is no kind")),
    };
    Ok(full.join("/"))
}
