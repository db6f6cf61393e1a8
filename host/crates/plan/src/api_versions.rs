//! Whether policies can be sent the same version of an object.
//!
//! One call brings one version, which the API server picks from all the rules of the entry. A
//! policy that wants another would misread the object and allow it, so the two must not share a call.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tollgate_api::config::Rule;
use tollgate_kinds::Model;

use crate::coverage::{Coverage, split};

/// The groups between which the API server converts Events as it does between versions, in order.
///
/// This module asks only the built-in model. An entry's path depends on the answers, and must be the
/// same on every replica whatever each has discovered.
static EVENT_GROUPS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let model = Model::default();
    let groups = model.equivalents("", "events").into_iter().map(|served| served.group.clone());
    Vec::from_iter(groups.collect::<BTreeSet<_>>())
});

/// Sets of rules with equal keys can share an entry.
pub fn key<'a>(rules: impl Iterator<Item = &'a Rule> + Clone) -> Value {
    let lists: BTreeSet<_> = rules.clone().map(versions).collect();
    let is_covered = |group: &String| rules.clone().any(|rule| covers_events(rule, group));
    let events: Vec<_> = EVENT_GROUPS.iter().map(is_covered).collect();
    let lone_event_group = (events.contains(&true) && events.contains(&false)).then_some(events);
    match lists.first() {
        None => json!([["*"], null]),
        Some(only) if lists.len() == 1 => json!([only, lone_event_group]),
        Some(_) => json!(Coverage::of(rules).rules()),
    }
}

/// A resource that both sets of rules cover, but in different versions.
pub fn clash<'a>(first: &'a [Rule], second: &'a [Rule]) -> Option<&'a str> {
    let differs = |group: &str, resource: &str| {
        let one = wanted(first, group, resource);
        let other = wanted(second, group, resource);
        let is_v1 = |set: &BTreeSet<&str>| set.contains("*") || set.contains("v1");
        one != other && !(is_v1(&one) && is_v1(&other) && has_only_v1(group, resource))
    };
    for (one, other) in first.iter().flat_map(|one| second.iter().map(move |other| (one, other))) {
        for group in common(&one.api_groups, &other.api_groups, narrower) {
            let mut resources = common(&one.resources, &other.resources, narrower_resource);
            if let Some(resource) = resources.find(|resource| differs(group, resource)) {
                return Some(resource);
            }
        }
    }
    None
}

/// The rule's groups, with those from which the API server converts objects to them.
pub fn equivalent_groups(rule: &Rule) -> BTreeSet<&str> {
    let has_events = EVENT_GROUPS.iter().any(|group| covers_events(rule, group));
    let converted = EVENT_GROUPS.iter().filter(|_| has_events);
    rule.api_groups.iter().chain(converted).map(String::as_str).collect()
}

/// Whether `v1` and `*` mean the same for a resource. A CRD may gain a version at any time.
fn has_only_v1(group: &str, pattern: &str) -> bool {
    let model = Model::default();
    let name = split(pattern).0;
    let mut served = model.resources_of(group).filter(|it| name == "*" || it.resource == name);
    Model::is_built_in(group) && served.all(|it| it.version == "v1")
}

fn versions(rule: &Rule) -> BTreeSet<&str> {
    rule.api_versions.iter().map(String::as_str).collect()
}

/// The versions in which the rules ask for a resource.
fn wanted<'a>(rules: &'a [Rule], group: &str, resource: &str) -> BTreeSet<&'a str> {
    let covers = |rule: &&Rule| {
        rule.covers_group(group)
            && rule.resources.iter().any(|each| narrower_resource(each, resource).is_some())
    };
    let all: BTreeSet<_> = rules.iter().filter(covers).flat_map(versions).collect();
    if all.contains("*") { ["*"].into() } else { all }
}

fn covers_events(rule: &Rule, group: &str) -> bool {
    rule.covers_group(group)
        && rule.resources.iter().any(|each| narrower_resource(each, "events").is_some())
}

fn common<'a>(
    first: &'a [String],
    second: &'a [String],
    overlap: fn(&'a str, &'a str) -> Option<&'a str>,
) -> impl Iterator<Item = &'a str> {
    first.iter().flat_map(move |one| second.iter().filter_map(move |other| overlap(one, other)))
}

/// None if no name fits both patterns.
fn narrower<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    if one == "*" { Some(other) } else { (other == "*" || one == other).then_some(one) }
}

fn narrower_resource<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    let (name, sub) = split(one);
    let (other_name, other_sub) = split(other);
    narrower(name, other_name).and(narrower(sub, other_sub))?;
    Some(if name == "*" { other } else { one })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(group: &str, version: &str, resource: &str) -> Vec<Rule> {
        let rule = json!({"apiGroups": [group], "apiVersions": [version], "resources": [resource], "operations": ["*"]});
        vec![serde_json::from_value(rule).unwrap()]
    }

    #[test]
    fn a_named_version_clashes_with_any_other_way_to_ask_for_the_resource() {
        let named = rules("example.com", "v1", "widgets");
        for other in [
            rules("example.com", "*", "widgets"),
            rules("*", "*", "*"),
            rules("example.com", "v2", "widgets/*"),
        ] {
            assert!(clash(&named, &other).is_some() && clash(&other, &named).is_some());
            assert_ne!(key(named.iter()), key(other.iter()));
        }
        assert_eq!(clash(&named, &rules("example.com", "*", "gadgets")), None);
        assert_eq!(clash(&rules("", "v1", "pods"), &rules("", "*", "pods")), None);
    }

    #[test]
    fn events_of_one_group_share_no_entry_with_those_of_the_other() {
        let keys =
            [rules("", "*", "events"), rules("events.k8s.io", "*", "events"), rules("*", "*", "*")];
        let keys: BTreeSet<_> = keys.iter().map(|rules| key(rules.iter()).to_string()).collect();
        assert_eq!(keys.len(), 3);
    }
}
