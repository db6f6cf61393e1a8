//! This module turns the kinds and name that a Constraint matches into a Policy's rules.
//!
//! Rules match only resources. Where they cannot be exact they are made wider, and match
//! conditions do the rest.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tollgate_api::config::{RuleOperation, Scope};
use tollgate_api::kinds::split;
use tollgate_kinds::{Finding, Model, Served};

use super::constraint::KindMatch;
use crate::resources::{Resources, awaited};

/// The subresources that Gatekeeper's own webhook is registered for.
const SUBRESOURCES: [&str; 15] = [
    "pods/ephemeralcontainers",
    "pods/resize",
    "services/status",
    "pods/binding",
    "pods/eviction",
    "replicationcontrollers/scale",
    "deployments/scale",
    "replicasets/scale",
    "statefulsets/scale",
    "pods/attach",
    "pods/exec",
    "pods/portforward",
    "pods/proxy",
    "nodes/proxy",
    "services/proxy",
];

#[derive(Default)]
pub struct Selection {
    pub rules: Vec<Value>,
    /// Whether the rules may match other kinds too.
    pub is_too_wide: bool,
    pub awaited: Vec<String>,
    /// Their fields start at the list of entries, as `[0].kinds[1]` does.
    pub findings: Vec<Finding>,
}

impl Selection {
    pub fn of(
        entries: &[KindMatch],
        scope: Option<Scope>,
        operations: &[RuleOperation],
        resources: &Resources,
    ) -> Self {
        let mut selection = Self::default();
        for (position, entry) in entries.iter().enumerate() {
            selection.add_entry(position, entry, operations, resources);
        }
        if let Some(scope) = scope {
            selection.rules.iter_mut().for_each(|rule| rule["scope"] = json!(scope));
        }
        selection
    }

    /// An entry is a cross product, so a kind needs to be in only one of its groups.
    fn add_entry(
        &mut self,
        position: usize,
        entry: &KindMatch,
        operations: &[RuleOperation],
        resources: &Resources,
    ) {
        let groups: Vec<_> = entry.api_groups.iter().map(String::as_str).collect();
        let mut plurals = BTreeSet::new();
        // The groups in which some kind could have any plural.
        let mut open = BTreeSet::new();
        let mut carriers = Vec::new();
        for (index, kind) in entry.kinds.iter().enumerate() {
            let carrying = subresources(&groups, kind, resources);
            let is_known = kind == "*"
                || !carrying.is_empty()
                || groups.iter().any(|group| !resources.storing(group, kind).is_empty());
            let fault = if is_known { None } else { resources.fault(&groups, kind) };
            for group in &groups {
                let known = resources.plurals(group, kind);
                let is_custom = Model::is_custom(group);
                if kind == "*" {
                    plurals.insert("*".to_owned());
                } else if !known.is_empty() {
                    plurals.extend(known);
                } else if is_custom || !is_known {
                    self.is_too_wide = true;
                    match resources.stand_in(group, kind) {
                        Some(plural) => plurals.insert(plural),
                        None => open.insert(*group),
                    };
                    if !is_known && fault.is_none() && (is_custom || *group == "*") {
                        self.awaited.push(awaited(group, kind));
                    }
                }
            }
            let field = format!("[{position}].kinds[{index}]");
            self.findings.extend(fault.map(|fault| Finding::new(field, fault)));
            carriers.extend(carrying);
        }
        let closed: Vec<_> = groups.iter().copied().filter(|group| !open.contains(group)).collect();
        self.add(&closed, Vec::from_iter(plurals), operations);
        self.add(&Vec::from_iter(open), vec!["*".into()], operations);
        for served in carriers {
            let operations = if connects(served) { &[RuleOperation::Connect] } else { operations };
            self.add(&[&served.group], vec![served.name()], operations);
        }
    }

    fn add(&mut self, groups: &[&str], resources: Vec<String>, operations: &[RuleOperation]) {
        let rule = json!({"apiGroups": groups, "resources": resources, "operations": operations});
        if !groups.is_empty() && !resources.is_empty() && !self.rules.contains(&rule) {
            self.rules.push(rule);
        }
    }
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

/// The subresources that are sent a kind of these groups. Gatekeeper sees a CONNECT only if told to,
/// so only a Constraint that names its kind gets one.
fn subresources<'a>(groups: &[&str], kind: &str, resources: &'a Resources) -> Vec<&'a Served> {
    let is_sent = |served: &&Served| {
        (served.kind == kind || kind == "*" && !connects(served))
            && !served.sub_resource.is_empty()
            && groups.iter().any(|group| *group == "*" || *group == split(&served.kind_version).0)
            && Model::is_built_in(&served.group)
            && SUBRESOURCES.contains(&served.name().as_str())
    };
    resources.all().iter().filter(is_sent).collect()
}

fn connects(served: &Served) -> bool {
    served.operations() == [RuleOperation::Connect]
}
