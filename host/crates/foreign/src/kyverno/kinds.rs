//! This module turns Kyverno's selectors of kinds into webhook rules, and finds those that can
//! select nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tollgate_kinds::{Finding, nearest};
use tollgate_kubernetes::wildcard;
use tollgate_kyverno::document::{KindSelector, Rule, resource_key};

use crate::resources::{Resources, awaited};

/// What the API server is to send one Policy.
pub struct Registration<'a> {
    resources: &'a Resources,
    pub rules: Vec<Value>,
    /// The setting `kinds`, by which the guest knows the kind of a subresource's parent.
    pub kinds: BTreeMap<String, String>,
    /// The kinds that wait for their CRDs.
    pub awaited: BTreeSet<String>,
    /// For each selector, a CEL test that its requests pass.
    tests: BTreeSet<String>,
    /// Whether a rule is for every resource although its selector is not.
    is_too_wide: bool,
}

impl<'a> Registration<'a> {
    pub fn new(resources: &'a Resources) -> Self {
        Self {
            resources,
            rules: Vec::new(),
            kinds: BTreeMap::new(),
            awaited: BTreeSet::new(),
            tests: BTreeSet::new(),
            is_too_wide: false,
        }
    }

    /// A match condition, if the rules alone would have the API server send everything.
    pub fn condition(&self) -> Option<Value> {
        let any = Vec::from_iter(self.tests.iter().map(String::as_str)).join(" || ");
        let is_needed = self.is_too_wide && !self.tests.contains("true");
        is_needed.then(|| json!({"name": "tollgate-kinds", "expression": any}))
    }

    /// Adds the webhook rules for one selector. They may match more than it does, and never less. A
    /// group that the selector leaves open stays open, so that a new CRD's first objects are judged
    /// too. `is_confined` is whether its rule lists namespaces.
    pub fn add(&mut self, selector: &KindSelector, operations: &[&str], is_confined: bool) {
        let [group, kind, sub_resource] = parts(selector);
        let known = self.resources.storing(group, kind);
        let plurals = self.plurals(group, kind);
        let named =
            |plural: &str| format!("{plural}/{sub_resource}").trim_end_matches('/').to_owned();
        let mut resources: Vec<_> = plurals.iter().map(|plural| named(plural)).collect();
        let may_debug = sub_resource.is_empty() && operations.contains(&"UPDATE");
        if !sub_resource.is_empty() {
            for served in &known {
                self.kinds
                    .insert(resource_key(&served.group, &served.resource), served.kind.clone());
            }
        } else if may_debug && plurals.contains("pods") && !known.is_empty() {
            resources.push("pods/ephemeralcontainers".into());
        }
        let mut rule = webhook_rule(group, &resources, operations);
        if is_confined && plurals.contains("*") {
            // Of the objects in no namespace, only a Namespace can fit a list of them.
            if ["*", ""].contains(&group) {
                self.push(webhook_rule("", &[named("namespaces")], operations));
            }
            rule["scope"] = "Namespaced".into();
        }
        self.push(rule);
        // Kyverno's `*` is for pods' debug containers too.
        if kind == "*" && may_debug {
            self.push(webhook_rule("", &["pods/ephemeralcontainers".into()], &["UPDATE"]));
        }
    }

    /// Adds the webhook rule for a resource that is known by its plural.
    pub fn add_resource(&mut self, group: &str, plural: &str, operations: &[&str]) {
        self.push(webhook_rule(group, &[plural.into()], operations));
    }

    /// They are only `*` where nothing narrower is sure to cover the kind.
    fn plurals(&mut self, group: &str, kind: &str) -> BTreeSet<String> {
        let mut plurals = self.resources.plurals(group, kind);
        if plurals.is_empty() && !wildcard::has_any(kind) {
            plurals.extend(self.resources.stand_in(group, kind));
            if self.resources.fault(&[group], kind).is_none() {
                self.awaited.insert(awaited(group, kind));
            }
        }
        if plurals.is_empty() {
            plurals.insert("*".into());
            self.is_too_wide |= group == "*" && kind != "*";
            self.tests.insert(kind_test(kind));
        } else {
            self.tests.insert(format!("request.resource.resource in {}", json!(plurals)));
        }
        plurals
    }

    fn push(&mut self, rule: Value) {
        if !self.rules.contains(&rule) {
            self.rules.push(rule);
        }
    }
}

fn webhook_rule(group: &str, resources: &[String], operations: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "operations": operations})
}

/// The selectors in a rule's `match` and `exclude` that no request will ever fit.
pub fn findings(rule: &Rule, resources: &Resources) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, block) in [("match", &rule.r#match), ("exclude", &rule.exclude)] {
        let mut filters = vec![(name.to_owned(), block)];
        for (list, listed) in [("any", &block.any), ("all", &block.all)] {
            let listed = listed.iter().enumerate();
            filters.extend(listed.map(|(at, filter)| (format!("{name}.{list}[{at}]"), filter)));
        }
        for (field, filter) in filters {
            for (at, selector) in filter.resources.kinds.iter().enumerate() {
                let field = format!("{field}.resources.kinds[{at}]");
                findings.extend(fault(selector, resources).map(|fault| Finding::new(field, fault)));
            }
        }
    }
    findings
}

fn fault(selector: &KindSelector, resources: &Resources) -> Option<String> {
    let [group, kind, sub_resource] = parts(selector);
    let version = selector.parts()[1];
    let known = resources.storing(group, kind);
    if wildcard::has_any(kind) {
        return None;
    } else if known.is_empty() {
        return resources.fault(&[group], kind);
    }
    // Under an open group, a CRD may yet bring the same kind in that version.
    if group != "*" && !wildcard::has_any(version) && known.iter().all(|it| it.version != version) {
        let served = &known[0].version;
        return Some(format!("{kind} is not served as {version}; did you mean {served}?"));
    }
    let of_kind = resources.all().iter().filter(|served| {
        known.iter().any(|own| own.group == served.group && own.resource == served.resource)
    });
    let sub_resources: Vec<_> = of_kind.map(|served| &*served.sub_resource).collect();
    let lack = format!("{kind} has no subresource {sub_resource}");
    match nearest(sub_resource, sub_resources.iter().copied()) {
        _ if sub_resource == "*" || sub_resources.contains(&sub_resource) => None,
        Some(near) => Some(format!("{lack}; did you mean {near}?")),
        None => Some(lack),
    }
}

/// The group, the kind and the subresource. A group or subresource with a wildcard is `*`.
fn parts(selector: &KindSelector) -> [&str; 3] {
    let [group, _, kind, sub_resource] = selector.parts();
    let widened = |part| if wildcard::has_any(part) { "*" } else { part };
    [widened(group), kind, widened(sub_resource)]
}

/// For a glob it tests only the two ends, which is all that the API server needs.
fn kind_test(kind: &str) -> String {
    if !wildcard::has_any(kind) {
        return format!("request.kind.kind == {}", json!(kind));
    }
    let ends = [
        ("startsWith", kind.split(['*', '?']).next()),
        ("endsWith", kind.rsplit(['*', '?']).next()),
    ];
    let tests = ends.into_iter().filter_map(|(test, end)| {
        Some(format!("request.kind.kind.{test}({})", json!(end.filter(|end| !end.is_empty())?)))
    });
    tests.reduce(|first, last| format!("{first} && {last}")).unwrap_or("true".into())
}
