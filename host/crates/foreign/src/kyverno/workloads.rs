//! This module decides which workloads a policy of one of the CEL kinds also judges, by autogen.

use serde_json::{Value, json};
use tollgate_kinds::{Finding, nearest};
use tollgate_kyverno::document::{CelPolicySpec, KindSelector, autogen};

use super::kinds::Registration;
use crate::resources::{Resources, awaited};

#[derive(Default)]
pub struct Workloads<'a> {
    /// Whether the policy is for Pods alone. Only such a policy has autogen.
    pub has_autogen: bool,
    pub built_in: Vec<KindSelector>,
    /// Those whose pod templates are found by their shape.
    custom: Vec<Custom<'a>>,
    operations: Vec<&'a str>,
    pub findings: Vec<Finding>,
}

struct Custom<'a> {
    group: &'a str,
    plural: &'a str,
    /// None until its CRD arrives.
    kind: Option<&'a str>,
}

impl<'a> Workloads<'a> {
    pub fn of(spec: &'a CelPolicySpec, resources: &'a Resources) -> Self {
        let constraints = &spec.match_constraints;
        if !is_for_pods_alone(constraints) {
            return Self::default();
        }
        let operations = constraints["resourceRules"][0]["operations"].as_array();
        let operations = operations.into_iter().flatten().filter_map(Value::as_str).collect();
        let mut workloads = Self { has_autogen: true, operations, ..Self::default() };
        let chosen = spec.autogen.pod_controllers.controllers.as_deref();
        for workload in usual() {
            if chosen.is_none_or(|names| names.iter().any(|name| name == workload.plural)) {
                let selector = KindSelector::new([workload.group, "v1", workload.kind, ""]);
                workloads.built_in.push(selector);
            }
        }
        for (index, name) in chosen.into_iter().flatten().enumerate() {
            // Many policies write `none`, which Kyverno passes over as it does any unknown name.
            if name == "none" || usual().any(|it| it.plural == name) {
                continue;
            }
            match Custom::named(name, resources) {
                Some(custom) => workloads.custom.push(custom),
                None => workloads.findings.push(unknown(index, name)),
            }
        }
        workloads
    }

    pub fn register_built_in(&self, sent: &mut Registration) {
        for workload in &self.built_in {
            sent.add(workload, &self.operations, false);
        }
    }

    /// Gives the setting `customAutogen`.
    pub fn register_custom(&self, sent: &mut Registration) -> Vec<KindSelector> {
        let mut selectors = Vec::new();
        for Custom { group, plural, kind } in &self.custom {
            sent.add_resource(group, plural, &self.operations);
            sent.awaited.extend(kind.is_none().then(|| awaited(group, plural)));
            selectors.push(KindSelector::new([group, "*", kind.unwrap_or("*"), ""]));
        }
        selectors
    }
}

impl<'a> Custom<'a> {
    /// The name is `PLURAL.VERSION.GROUP`, or a plural that only one group has.
    fn named(name: &'a str, resources: &'a Resources) -> Option<Self> {
        let stored = || resources.all().iter().filter(|served| served.sub_resource.is_empty());
        if let [plural, _, group] = Vec::from_iter(name.splitn(3, '.'))[..] {
            let served = stored().find(|it| it.group == group && it.resource == plural);
            return Some(Self { group, plural, kind: served.map(|it| it.kind.as_str()) });
        }
        let mut all = stored().filter(|served| served.resource == name);
        let first = all.next()?;
        let custom = Self { group: &first.group, plural: name, kind: Some(&first.kind) };
        all.all(|other| other.group == first.group).then_some(custom)
    }
}

/// Unlike a ClusterPolicy's, they leave out ReplicationControllers.
fn usual() -> impl Iterator<Item = &'static autogen::Workload> {
    autogen::workloads().filter(|it| it.kind != "ReplicationController")
}

fn unknown(index: usize, name: &str) -> Finding {
    let hint = match nearest(&name.to_lowercase(), usual().map(|it| it.plural)) {
        Some(near) => format!("did you mean {near}?"),
        None => "write it as PLURAL.VERSION.GROUP".into(),
    };
    let field = format!("spec.autogen.podControllers.controllers[{index}]");
    Finding::new(field, format!("{name} is not the plural of one known resource; {hint}"))
}

fn is_for_pods_alone(constraints: &Value) -> bool {
    let Some([rule]) = constraints["resourceRules"].as_array().map(Vec::as_slice) else {
        return false;
    };
    let narrowings = [
        &rule["resourceNames"],
        &constraints["excludeResourceRules"],
        &constraints["objectSelector"]["matchLabels"],
        &constraints["objectSelector"]["matchExpressions"],
    ];
    rule["apiGroups"] == json!([""])
        && rule["apiVersions"] == json!(["v1"])
        && rule["resources"] == json!(["pods"])
        && narrowings.into_iter().all(|it| [json!(null), json!({}), json!([])].contains(it))
}
