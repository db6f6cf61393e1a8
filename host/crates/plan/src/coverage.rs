//! Rules as a set of the requests that they cover, so that they can be compared and merged.
//!
//! The API server refuses a rule that lists one resource twice over, as `*` beside `pods` does.
//! Rules that come out of here never do.

use std::collections::{BTreeMap, BTreeSet};

use tollgate_api::config::{Rule, RuleOperation, Scope};

const OPERATIONS: [RuleOperation; 4] =
    [RuleOperation::Create, RuleOperation::Update, RuleOperation::Delete, RuleOperation::Connect];
const ALL_OPERATIONS: Operations = 0b1111;

/// One bit for each of [`OPERATIONS`].
type Operations = u8;

/// A group, a version, a resource and a subresource, each of which may be `*`.
type Names<'a> = [&'a str; 4];

type Target<'a> = (Names<'a>, Scope);

/// One bit for each of a target's names that is `*`, and a fifth if it has any scope.
type Wildcards = u8;

pub struct Coverage<'a> {
    targets: BTreeMap<Target<'a>, Operations>,
    /// Those that any of the targets has.
    wildcards: Wildcards,
}

impl<'a> Coverage<'a> {
    pub fn of(rules: impl IntoIterator<Item = &'a Rule>) -> Self {
        let mut targets = BTreeMap::new();
        // The members of an entry mostly repeat a few rules, so one that was just seen is skipped.
        let mut recent = [None; 2];
        for rule in rules {
            if let Some(position) = recent.iter().position(|seen| *seen == Some(rule)) {
                recent.swap(0, position);
                continue;
            }
            recent = [Some(rule), recent[0]];
            for target in targets_of(rule) {
                *targets.entry(target).or_default() |= bits(&rule.operations);
            }
        }
        let wildcards = targets.keys().map(wildcards_of).fold(0, |all, each| all | each);
        Self { targets, wildcards }
    }

    pub fn includes(&self, rules: &[Rule]) -> bool {
        rules.iter().all(|rule| {
            let wanted = bits(&rule.operations);
            let is_enough = |operations: Operations| operations & wanted == wanted;
            targets_of(rule).all(|target| {
                let own = self.targets.get(&target).copied().unwrap_or_default();
                // Looking through the wildcards is slow, and seldom needed.
                is_enough(own) || is_enough(own | self.through_wildcards(target))
            })
        })
    }

    /// Few rules that cover the same, in an order that does not depend on the input's.
    pub fn rules(&self) -> Vec<Rule> {
        let mut resources: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
        for (&target, &operations) in &self.targets {
            let ([group, version, resource, sub_resource], scope) = target;
            if operations & !self.through_wildcards(target) != 0 {
                let name = format!("{resource}/{sub_resource}").trim_end_matches('/').to_owned();
                resources.entry((group, version, scope, operations)).or_default().insert(name);
            }
        }
        let mut versions: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for ((group, version, scope, operations), resources) in resources {
            versions.entry((group, resources, scope, operations)).or_default().push(version.into());
        }
        let rules =
            versions.into_iter().map(|((group, resources, scope, operations), api_versions)| {
                Rule {
                    api_groups: vec![group.into()],
                    api_versions,
                    resources: resources.into_iter().collect(),
                    operations: operations_of(operations),
                    scope,
                }
            });
        rules.collect()
    }

    /// The operations on a target that wider targets cover.
    fn through_wildcards(&self, (names, scope): Target<'_>) -> Operations {
        let widened = |stars: Wildcards| {
            let is_starred = |position: usize| stars & 1 << position != 0;
            let names: Names =
                std::array::from_fn(|at| if is_starred(at) { "*" } else { names[at] });
            (names, if is_starred(4) { Scope::Any } else { scope })
        };
        let possible = self.wildcards & !wildcards_of(&(names, scope));
        let wider = (1..=possible).filter(|stars| stars & !possible == 0).map(widened);
        wider.filter_map(|wider| self.targets.get(&wider).copied()).fold(0, |all, each| all | each)
    }
}

fn targets_of(rule: &Rule) -> impl Iterator<Item = Target<'_>> {
    rule.api_groups.iter().flat_map(move |group| {
        rule.api_versions.iter().flat_map(move |version| {
            rule.resources.iter().map(move |resource| {
                let (resource, sub_resource) = split(resource);
                ([group.as_str(), version, resource, sub_resource], rule.scope)
            })
        })
    })
}

fn wildcards_of((names, scope): &Target) -> Wildcards {
    let stars = names.iter().map(|name| *name == "*").chain([*scope == Scope::Any]);
    stars.enumerate().map(|(position, is_star)| u8::from(is_star) << position).sum()
}

/// The rule as written, less each resource that the API server would refuse as a repetition.
pub fn without_overlap(rule: &Rule) -> Rule {
    let is_repeated = |resource: &str| {
        let (name, sub) = split(resource);
        rule.resources.iter().filter(|other| *other != resource).any(|other| match split(other) {
            ("*", "*") => true,
            ("*", other_sub) => other_sub == sub,
            (other_name, other_sub) => other_name == name && other_sub == "*" && !sub.is_empty(),
        })
    };
    let mut kept = Vec::new();
    for resource in rule.resources.iter().filter(|resource| !is_repeated(resource)) {
        if !kept.contains(resource) {
            kept.push(resource.clone());
        }
    }
    Rule { resources: kept, ..rule.clone() }
}

/// A resource and its subresource, which is empty if it names none.
pub fn split(resource: &str) -> (&str, &str) {
    resource.split_once('/').unwrap_or((resource, ""))
}

fn bits(operations: &[RuleOperation]) -> Operations {
    let bit = |operation| OPERATIONS.iter().position(|each| each == operation);
    let bits = operations.iter().map(|each| bit(each).map_or(ALL_OPERATIONS, |at| 1 << at));
    bits.fold(0, |all, each| all | each)
}

fn operations_of(bits: Operations) -> Vec<RuleOperation> {
    if bits == ALL_OPERATIONS {
        return vec![RuleOperation::Any];
    }
    (0..).zip(OPERATIONS).filter(|(at, _)| bits & 1 << at != 0).map(|(_, each)| each).collect()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{from_value, json};
    use tollgate_api::review::Attributes;

    use super::*;

    fn random_rule(rng: &mut Rng) -> Rule {
        let mut some = |from: &[&'static str]| {
            let count = rng.usize(1..=2);
            rng.choose_multiple(from.iter().copied(), count)
        };
        let rule = json!({
            "apiGroups": [some(&["", "apps", "*"])[0]],
            "resources": some(&["pods", "jobs", "*", "pods/*", "pods/exec", "*/exec", "*/*"]),
            "operations": [some(&["CREATE", "DELETE", "*"])[0]],
            "scope": some(&["Cluster", "Namespaced", "*"])[0],
        });
        from_value(rule).unwrap()
    }

    fn rule(everything_else: &str, resources: &[&str], operations: &[&str]) -> Rule {
        let scope = if everything_else == "*" { "*" } else { "Namespaced" };
        let rule = json!({
            "apiGroups": [everything_else],
            "apiVersions": [everything_else],
            "resources": resources,
            "operations": operations,
            "scope": scope,
        });
        from_value(rule).unwrap()
    }

    #[test]
    fn a_rule_and_a_wildcard_cover_what_either_does() {
        let both = ["CREATE", "DELETE"];
        let own = [rule("a", &["pods"], &["CREATE", "CREATE"]), rule("*", &["*/*"], &both)];
        assert!(Coverage::of(&own).includes(&[rule("a", &["pods"], &both)]));
        assert!(Coverage::of(&own[..1]).includes(&[rule("a", &["pods"], &["CREATE"])]));
        assert!(!Coverage::of(&own[..1]).includes(&[rule("a", &["pods"], &both)]));
    }

    #[test]
    fn a_resource_is_dropped_only_where_the_api_server_calls_it_a_repetition() {
        let overlapping = rule("a", &["pods", "pods/exec", "pods/*", "pods"], &["CREATE"]);
        assert_eq!(without_overlap(&overlapping).resources, ["pods", "pods/*"]);
    }

    #[test]
    fn merged_rules_match_exactly_what_the_originals_do() {
        let mut requests: Vec<Attributes> = Vec::new();
        for n in 0..3 * 3 * 3 * 3 * 2 {
            let pick = |from: [&'static str; 3], digit| from[n / 3_usize.pow(digit) % 3];
            let request = json!({
                "uid": "", "kind": {"kind": ""},
                "resource": {"group": pick(["", "apps", "other"], 0), "resource": pick(["pods", "jobs", "other"], 1)},
                "subResource": pick(["", "exec", "other"], 2),
                "operation": pick(["CREATE", "DELETE", "UPDATE"], 3),
                "namespace": pick(["", "shop", ""], 4),
            });
            requests.push(from_value(request).unwrap());
        }
        let matched = |rules: &[Rule]| -> Vec<bool> {
            requests.iter().map(|request| rules.iter().any(|rule| rule.matches(request))).collect()
        };
        for seed in 0..500 {
            let mut rng = Rng::with_seed(seed);
            let rules: Vec<_> = (0..rng.usize(1..5)).map(|_| random_rule(&mut rng)).collect();
            let merged = Coverage::of(&rules).rules();
            let trimmed: Vec<_> = rules.iter().map(without_overlap).collect();
            assert_eq!(matched(&merged), matched(&rules), "seed {seed}");
            assert_eq!(matched(&trimmed), matched(&rules), "seed {seed}");
            assert!(merged.iter().all(|rule| without_overlap(rule) == *rule), "seed {seed}");
            assert!(Coverage::of(&merged).includes(&rules), "seed {seed}");
            let other = [random_rule(&mut rng)];
            if Coverage::of(&merged).includes(&other) {
                assert_eq!(
                    matched(&[&merged[..], &other].concat()),
                    matched(&rules),
                    "seed {seed}"
                );
            }
        }
    }
}
