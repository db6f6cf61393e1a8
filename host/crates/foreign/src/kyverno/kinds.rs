//! This module turns Kyverno's selectors of kinds into webhook rules, and finds those that can
//! select nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::{Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::kinds::split;
use tollgate_kinds::{Finding, nearest};

use super::tree::{items, texts};
use crate::resources::{Resources, awaited};
use crate::{Reason, unsupported};

static VERSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(v\d+((alpha|beta)\d+)?|\*)$").expect("the pattern is valid"));

/// The model's resources, with the kinds of the objects that a test supplies.
pub struct Selectors {
    pub resources: Arc<Resources>,
    supplied: Vec<LookupKind>,
}

/// What one Policy needs to be told of kinds.
#[derive(Default)]
pub struct Used {
    /// The setting `kinds`.
    pub kinds: BTreeMap<String, String>,
    pub lookups: BTreeSet<LookupKind>,
    /// The kinds that wait for their CRDs.
    pub awaited: BTreeSet<String>,
    /// For each selector, a CEL test that its requests pass.
    tests: BTreeSet<String>,
    /// Whether a rule is for every resource although its selector is not.
    is_too_wide: bool,
}

impl Used {
    /// A match condition, if the rules alone would have the API server send everything.
    pub fn condition(&self) -> Option<Value> {
        let any = Vec::from_iter(self.tests.iter().map(String::as_str)).join(" || ");
        let is_needed = self.is_too_wide && !self.tests.contains("true");
        is_needed.then(|| json!({"name": "tollgate-kinds", "expression": any}))
    }
}

impl Selectors {
    pub fn new(resources: Arc<Resources>, supplied: &[LookupKind]) -> Self {
        Self { resources, supplied: supplied.to_vec() }
    }

    /// The webhook rules for one selector. They may match more than it does, and never less. A group
    /// that the selector leaves open stays open, so that a new CRD's first objects are judged too.
    pub fn rules(&self, selector: &str, operations: &[&str], used: &mut Used) -> Vec<Value> {
        let Some([group, kind, sub_resource]) = parts(selector) else { return Vec::new() };
        let known = self.resources.storing(group, kind);
        let mut plurals = self.resources.plurals(group, kind);
        if plurals.is_empty() && !is_glob(kind) {
            plurals.extend(self.resources.stand_in(group, kind));
            if self.resources.fault(&[group], kind).is_none() {
                used.awaited.insert(awaited(group, kind));
            }
        }
        if plurals.is_empty() {
            plurals.insert("*".into());
            used.is_too_wide |= group == "*" && kind != "*";
            used.tests.insert(kind_test(kind));
        } else {
            used.tests.insert(format!("request.resource.resource in {}", json!(plurals)));
        }
        let named = |plural| format!("{plural}/{sub_resource}").trim_end_matches('/').to_owned();
        let mut resources: Vec<_> = plurals.iter().map(named).collect();
        let may_debug = sub_resource.is_empty() && operations.contains(&"UPDATE");
        if !sub_resource.is_empty() {
            used.kinds
                .extend(known.iter().map(|it| (key(&it.group, &it.resource), it.kind.clone())));
        } else if may_debug && plurals.contains("pods") && !known.is_empty() {
            resources.push("pods/ephemeralcontainers".into());
        }
        let mut rules =
            vec![json!({"apiGroups": [group], "resources": resources, "operations": operations})];
        // Kyverno's `*` is for pods' debug containers too.
        if kind == "*" && may_debug {
            rules.push(json!({"apiGroups": [""], "resources": ["pods/ephemeralcontainers"], "operations": ["UPDATE"]}));
        }
        rules
    }

    /// The selectors in a rule's `match` and `exclude` that no request will ever fit.
    pub fn findings(&self, rule: &Value) -> Vec<Finding> {
        let mut findings = Vec::new();
        for block in ["match", "exclude"] {
            let mut filters = vec![(block.to_owned(), &rule[block])];
            for list in ["any", "all"] {
                let listed = items(&rule[block][list]).iter().enumerate();
                filters.extend(listed.map(|(at, it)| (format!("{block}.{list}[{at}]"), it)));
            }
            for (field, filter) in filters {
                for (at, selector) in texts(&filter["resources"]["kinds"]).enumerate() {
                    let fault = in_full(selector).ok().and_then(|full| self.fault(&full));
                    let field = format!("{field}.resources.kinds[{at}]");
                    findings.extend(fault.map(|fault| Finding::new(field, fault)));
                }
            }
        }
        findings
    }

    fn fault(&self, selector: &str) -> Option<String> {
        let [group, kind, sub_resource] = parts(selector).filter(|[_, kind, _]| !is_glob(kind))?;
        let known = self.resources.storing(group, kind);
        if known.is_empty() {
            return self.resources.fault(&[group], kind);
        }
        let version = selector.split('/').nth(1).filter(|version| !is_glob(version));
        // Under an open group, a CRD may yet bring the same kind in that version.
        if let Some(version) = version.filter(|_| group != "*")
            && known.iter().all(|served| served.version != version)
        {
            return Some(format!(
                "{kind} is not served as {version}; did you mean {}?",
                known[0].version
            ));
        }
        let of_kind = self.resources.all().iter().filter(|served| {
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

    pub fn look_up(&self, api_version: &str, plural: &str, used: &mut Used) -> Result<(), Reason> {
        let group = split(api_version).0;
        let plural = plural.to_lowercase();
        let mut served = self.resources.all().iter().filter(|it| it.sub_resource.is_empty());
        let served =
            served.find(|it| it.group == group && it.resource == plural).map(|it| &it.kind);
        let supplied = self.supplied.iter().filter(|it| split(&it.api_version).0 == group);
        let mut supplied = supplied.map(|it| &it.kind);
        let Some(kind) = served.or_else(|| supplied.find(|it| self.resources.guess(it) == plural))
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

/// The group, the kind and the subresource. A group or subresource with a wildcard is `*`.
fn parts(selector: &str) -> Option<[&str; 3]> {
    let [group, _, kind, sub_resource] = selector.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    let [group, sub_resource] = [group, sub_resource].map(|it| if is_glob(it) { "*" } else { it });
    Some([group, kind, sub_resource])
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// For a glob it tests only the two ends, which is all that the API server needs.
fn kind_test(kind: &str) -> String {
    if !is_glob(kind) {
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

fn key(group: &str, plural: &str) -> String {
    format!("{plural}.{group}").trim_end_matches('.').into()
}

/// One of `kinds`, written out as `GROUP/VERSION/KIND/SUBRESOURCE`.
pub fn in_full(selector: &str) -> Result<String, Reason> {
    let mut parts: Vec<_> = selector.split('/').collect();
    let last = parts.pop().unwrap_or_default();
    parts.extend(last.split('.'));
    let is_version = |part| VERSION.is_match(part);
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
