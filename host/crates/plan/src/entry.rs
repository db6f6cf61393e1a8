//! One entry of a webhook configuration: a path, and the requests that the API server sends there.
//!
//! An entry may send more than a member is for, since the host matches each request again. Only
//! the namespace selector is left to the API server alone.

use std::collections::BTreeSet;
use std::time::Duration;

use tollgate_api::config::{Phase, Reinvocation, Rule, Selector, TEAM_PATHS, is_shared_path};
use tollgate_api::review::Labels;

use crate::coverage::{Coverage, split, without_overlap};
use crate::filter::{Filter, is_glob};
use crate::version::Version;

/// The path of a detour is this, a digest, and the usual path of its entry.
pub(crate) const DETOUR_PATHS: &str = "/entries/detour/";

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub path: String,
    pub phase: Phase,
    pub rules: Vec<Rule>,
    pub fails_closed: bool,
    pub reinvocation: Reinvocation,
    pub namespace_selector: Selector,
    /// Namespaces that every member leaves out, so that they are free while the server is down.
    pub excluded: BTreeSet<String>,
    /// If there are any, the only namespaces that any member is for.
    pub included: BTreeSet<String>,
    pub object_selector: Selector,
    pub filter: Option<Filter>,
    pub timeout_seconds: u64,
}

impl Entry {
    /// There must be a member.
    pub(crate) fn of(path: &str, members: &[&Version]) -> Self {
        let first = &members[0].spec;
        let is_shared = is_shared_path(path);
        let is_excluded_by_all = |namespace: &&String| {
            !is_glob(namespace)
                && members.iter().all(|member| member.spec.exclude_namespaces.contains(namespace))
        };
        // A mutator can add the label that the next one selects, but only if the first ran.
        let has_one_selector =
            members.iter().all(|member| member.spec.object_selector == first.object_selector);
        let timeouts = members.iter().filter_map(|member| member.spec.limits.timeout().ok());
        let needed: Duration = match first.phase {
            Phase::Mutate if is_shared => timeouts.sum(),
            _ => timeouts.max().unwrap_or_default(),
        };
        let rules = members.iter().flat_map(|member| &member.rules);
        let excluded: BTreeSet<_> =
            first.exclude_namespaces.iter().filter(is_excluded_by_all).cloned().collect();
        let named: Option<Vec<_>> = members.iter().map(|member| only_namespaces(member)).collect();
        let included: BTreeSet<_> = named.into_iter().flatten().flatten().cloned().collect();
        let is_selected = |Version { spec, .. }: &Version| {
            spec.namespaces.iter().collect::<BTreeSet<_>>().into_iter().eq(&included)
                && spec.exclude_namespaces.iter().all(|namespace| excluded.contains(namespace))
        };
        Self {
            filter: Filter::of(members, is_selected),
            path: path.to_owned(),
            phase: first.phase,
            rules: if is_shared { Coverage::of(rules).rules() } else { as_written(rules) },
            fails_closed: members.iter().any(|member| member.fails_closed()),
            reinvocation: first.reinvocation_policy,
            namespace_selector: first.namespace_selector.clone(),
            excluded,
            included,
            object_selector: if has_one_selector {
                first.object_selector.clone()
            } else {
                Selector::default()
            },
            timeout_seconds: (needed.as_secs() + 2).clamp(10, 30),
        }
    }

    /// The namespace whose NamespacedPolicies it serves. None for an entry of the cluster's.
    pub(crate) fn team(&self) -> Option<&str> {
        let namespace = self.namespace_selector.match_labels.get(Labels::NAMESPACE_NAME)?;
        is_team_path(&self.path).then_some(namespace)
    }

    /// Its path, unless it is on a detour, and then the path that it will return to.
    pub fn usual_path(&self) -> &str {
        usual_path(&self.path)
    }

    pub(crate) fn is_detour(&self) -> bool {
        self.usual_path() != self.path
    }

    /// Whether it sends every request that the version is for, and fails as the version would.
    /// `coverage` is that of its own rules.
    pub(crate) fn serves(&self, coverage: &Coverage, version: &Version) -> bool {
        let spec = &version.spec;
        self.phase == spec.phase
            && (self.fails_closed || !version.fails_closed())
            && self.namespace_selector == spec.namespace_selector
            && self.excluded.iter().all(|namespace| spec.exclude_namespaces.contains(namespace))
            && (self.object_selector.is_empty() || self.object_selector == spec.object_selector)
            && (self.included.is_empty()
                || only_namespaces(version)
                    .is_some_and(|all| all.iter().all(|each| self.included.contains(each))))
            && coverage.includes(&version.rules)
            && self.filter.as_ref().is_none_or(|filter| filter.passes(version, &self.rules))
    }

    /// This entry, made to send all that `earlier` sends as well.
    pub(crate) fn widened_by(mut self, earlier: &Self) -> Self {
        let gains_filter = self.filter.is_none() && earlier.filter.is_some();
        if self.filter.is_some() || earlier.filter.is_some() {
            self.filter = self.filter_or_rules().union(&earlier.filter_or_rules());
        }
        if self.included.is_empty() || earlier.included.is_empty() {
            self.included.clear();
        } else {
            self.included.extend(earlier.included.iter().cloned());
        }
        if gains_filter {
            // The filter names its own rules as they stand, so they are not merged with the others.
            self.rules = as_written(self.rules.iter().chain(&earlier.rules));
        } else if Coverage::of(&self.rules).includes(&earlier.rules) {
            // Its own rules will do.
        } else if Coverage::of(&earlier.rules).includes(&self.rules) {
            self.rules = earlier.rules.clone();
        } else {
            self.rules = Coverage::of(self.rules.iter().chain(&earlier.rules)).rules();
        }
        if self.object_selector != earlier.object_selector {
            self.object_selector = Selector::default();
        }
        self.excluded.retain(|namespace| earlier.excluded.contains(namespace));
        self.fails_closed |= earlier.fails_closed;
        self.timeout_seconds = self.timeout_seconds.max(earlier.timeout_seconds);
        self
    }

    fn filter_or_rules(&self) -> Filter {
        self.filter.clone().unwrap_or_else(|| Filter::passing(&self.rules))
    }
}

/// The path that a detour will return to. Any other path is its own usual path.
pub fn usual_path(path: &str) -> &str {
    let after_prefix = path.strip_prefix(DETOUR_PATHS).filter(|_| is_shared_path(path));
    after_prefix.and_then(|rest| Some(&rest[rest.find('/')?..])).unwrap_or(path)
}

pub(crate) fn is_team_path(path: &str) -> bool {
    usual_path(path).starts_with(TEAM_PATHS)
}

/// The namespaces outside which a selector may leave the version out. A team has a selector already.
///
/// To a selector a new Namespace is what its own labels say, and one with a `generateName` has no
/// name yet. So a policy that may be sent Namespaces is narrowed by the filter instead.
fn only_namespaces(version: &Version) -> Option<&[String]> {
    let namespaces = &version.spec.namespaces;
    let mut resources = version.rules.iter().flat_map(|rule| &rule.resources);
    let is_literal = !namespaces.is_empty() && !namespaces.iter().any(|each| is_glob(each));
    let sees_namespaces = resources.any(|each| ["*", "namespaces"].contains(&split(each).0));
    (is_literal && !sees_namespaces && version.team().is_none()).then_some(namespaces)
}

fn as_written<'a>(rules: impl Iterator<Item = &'a Rule>) -> Vec<Rule> {
    let mut distinct = Vec::new();
    for rule in rules.map(without_overlap) {
        if !distinct.contains(&rule) {
            distinct.push(rule);
        }
    }
    distinct
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tollgate_api::config::PolicyDocument;

    use super::*;

    fn entry_for(resource: &str) -> Entry {
        let rule = json!({"apiGroups": [""], "resources": [resource], "operations": ["CREATE"]});
        let document = PolicyDocument::named("a", &json!({"module": "std:a", "rules": [rule]}));
        Entry::of("/a", &[&Version::unavailable(document.unwrap(), &[])])
    }

    #[test]
    fn an_entry_that_covers_another_gains_no_rule_by_it() {
        assert_eq!(entry_for("*").widened_by(&entry_for("pods")), entry_for("*"));
        assert_eq!(entry_for("pods").widened_by(&entry_for("*")), entry_for("*"));
    }
}
