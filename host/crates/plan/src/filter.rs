//! An entry's match condition, by which the API server leaves out requests that its rules cover but
//! no member would judge. Those cost no call, and go through while the server is down.
//!
//! The condition has one clause on each line, for one rule of one member, and holds if any does. So
//! two conditions are compared and merged as sets of lines. No clause can fail, since the API server
//! would treat that as a failed call for every member.

use std::collections::BTreeSet;

use serde_json::json;
use tollgate_api::config::{Rule, RuleOperation, Scope};

use crate::api_versions;
use crate::coverage::{Coverage, split};
use crate::exclusions::{self, NAMESPACE};
use crate::version::Version;

/// The API server evaluates the condition for every request under the entry's rules.
const MAX_BYTES: usize = 16 << 10;
const SEPARATOR: &str = " ||\n";
const SUB_RESOURCE: &str = r#"(has(request.subResource) ? request.subResource : "")"#;

#[derive(Clone, Debug, PartialEq)]
pub struct Filter(BTreeSet<String>);

impl Filter {
    /// None if the rules say all. `is_selected` says of a member that the entry's namespace selector
    /// already has its namespaces exactly.
    pub(crate) fn of(members: &[&Version], is_selected: impl Fn(&Version) -> bool) -> Option<Self> {
        let (tested, plain): (Vec<&Version>, Vec<&Version>) =
            members.iter().partition(|member| has_tests(member, !is_selected(member)));
        if tested.is_empty() {
            return None;
        }
        let covered = Coverage::of(plain.iter().flat_map(|member| &member.rules));
        if tested.iter().all(|member| covered.includes(&member.rules)) {
            return None;
        }
        let tests_of = |member: &Version| tests(member, !is_selected(member));
        let members: Vec<_> = members.iter().map(|member| (*member, tests_of(member))).collect();
        let keeping = |is_kept: fn(&Rule) -> bool| {
            let clauses = members.iter().flat_map(|(member, tests)| {
                member
                    .rules
                    .iter()
                    .map(move |rule| clause(rule, if is_kept(rule) { tests } else { &[] }))
            });
            Some(Self(clauses.collect())).filter(|filter| filter.size() <= MAX_BYTES)
        };
        // Where there is no room for all, the tests that keep a wildcard in bounds matter most.
        let has_wildcard = |rule: &Rule| rule.resources.iter().any(|it| it.starts_with('*'));
        keeping(|_| true).or_else(|| keeping(has_wildcard))
    }

    /// The filter that lets through all that these rules cover.
    pub(crate) fn passing(rules: &[Rule]) -> Self {
        Self(rules.iter().map(|rule| clause(rule, &[])).collect())
    }

    /// What either lets through. None, which lets everything through, if that is too long.
    pub(crate) fn union(&self, other: &Self) -> Option<Self> {
        Some(Self(&self.0 | &other.0)).filter(|both| both.size() <= 3 * MAX_BYTES)
    }

    /// Whether it lets through every request that the version would judge. `rules` are the entry's.
    pub(crate) fn passes(&self, version: &Version, rules: &[Rule]) -> bool {
        let has = |rule: &Rule, tests: &[String]| self.0.contains(&clause(rule, tests));
        let enough = [tests(version, true), tests(version, false), Vec::new()];
        version.rules.iter().all(|rule| {
            enough.iter().any(|tests| has(rule, tests))
                || Coverage::of(rules.iter().filter(|own| has(own, &[])))
                    .includes(std::slice::from_ref(rule))
        })
    }

    pub(crate) fn expression(&self) -> String {
        Vec::from_iter(self.0.iter().map(String::as_str)).join(SEPARATOR)
    }

    pub(crate) fn read(expression: &str) -> Self {
        Self(expression.split(SEPARATOR).map(String::from).collect())
    }

    fn size(&self) -> usize {
        self.0.iter().map(|clause| clause.len() + SEPARATOR.len()).sum()
    }
}

pub(crate) fn is_glob(namespace: &str) -> bool {
    namespace.contains(['*', '?'])
}

/// Whether a request must meet more than the rules. A team adds nothing for the API server to
/// evaluate.
fn has_tests(version: &Version, with_namespaces: bool) -> bool {
    let spec = &version.spec;
    let names_namespaces = !spec.namespaces.is_empty() || !spec.exclude_namespaces.is_empty();
    version.team().is_none()
        && ((with_namespaces && names_namespaces)
            || spec.tenant.is_some()
            || !version.preconditions.is_empty())
}

/// What a request must meet beyond the rules.
fn tests(version: &Version, with_namespaces: bool) -> Vec<String> {
    if !has_tests(version, with_namespaces) {
        return Vec::new();
    }
    let namespaces = namespace_test(version).filter(|_| with_namespaces);
    // A tenant shares the cluster's entries, so only its own clauses can leave these out.
    let of_a_tenant = version.spec.tenant.as_ref().map(|_| exclusions::for_a_team(&version.rules));
    let preconditions = version.preconditions.iter().map(|it| format!("({it})"));
    namespaces.into_iter().chain(of_a_tenant).chain(preconditions).collect()
}

/// As in the `Matcher`, an object in no namespace is never left out.
fn namespace_test(version: &Version) -> Option<String> {
    let among = |globs: &[String]| {
        // A glob holds nothing else that a regular expression would read as an operator.
        let patterns = globs.iter().map(|glob| glob.replace('?', ".").replace('*', ".*"));
        let pattern = format!("^({})$", patterns.collect::<Vec<_>>().join("|"));
        (!globs.is_empty()).then(|| match globs.iter().any(|glob| is_glob(glob)) {
            true => format!("{NAMESPACE}.matches({})", json!(pattern)),
            false => format!("{NAMESPACE} in {}", json!(globs)),
        })
    };
    let excluded = among(&version.spec.exclude_namespaces).map(|test| format!("!({test})"));
    let both: Vec<_> = among(&version.spec.namespaces).into_iter().chain(excluded).collect();
    (!both.is_empty()).then(|| format!(r#"({NAMESPACE} == "" || {})"#, both.join(" && ")))
}

/// Versions are left to the entry's rules.
fn clause(rule: &Rule, tests: &[String]) -> String {
    let among = |value: &str, names: BTreeSet<&str>| {
        (!names.contains("*")).then(|| format!("{value} in {}", json!(names)))
    };
    let has_operations = !rule.operations.contains(&RuleOperation::Any);
    let operations =
        has_operations.then(|| format!("request.operation in {}", json!(rule.operations)));
    let (resources, sub_resources) = rule.resources.iter().map(|each| split(each)).unzip();
    let of_rule = [
        operations,
        // A condition sees the group that the user wrote to, before any conversion.
        among("request.resource.group", api_versions::equivalent_groups(rule)),
        among("request.resource.resource", resources),
        among(SUB_RESOURCE, sub_resources),
        // A Namespace is cluster-scoped, although its request names it as the namespace.
        match rule.scope {
            Scope::Any => None,
            Scope::Namespaced => Some(format!(r#"{NAMESPACE} != """#)),
            Scope::Cluster => {
                Some(format!(r#"({NAMESPACE} == "" || request.resource.resource == "namespaces")"#))
            }
        },
    ];
    let all: Vec<_> = of_rule.into_iter().flatten().chain(tests.iter().cloned()).collect();
    if all.is_empty() { "true".into() } else { all.join(" && ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_has_the_lines_of_both_unless_that_is_too_long() {
        let with_line = |bytes: usize| Filter::read("a").union(&Filter::read(&"b".repeat(bytes)));
        assert_eq!(with_line(1).unwrap().expression(), "a ||\nb");
        let room = (48 << 10) - 1 - 2 * SEPARATOR.len();
        assert!(with_line(room).is_some() && with_line(room + 1).is_none());
    }
}
