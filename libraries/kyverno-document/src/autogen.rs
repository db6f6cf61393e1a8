//! Autogen: a rule for Pods gains copies for the workloads that make them.
//!
//! This module decides which copies there are and what they match, which the host needs for its
//! webhook rules. The prepare step then points each copy's expressions into the pod's template.

use super::matching::{KindSelector, Match};
use super::rule::Rule;

/// The annotation by which a ClusterPolicy chooses its workloads.
pub const ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";
const MAX_NAME_CHARS: usize = 63;

/// The workloads that keep their pod in one place.
pub struct Family {
    prefix: &'static str,
    /// The keys that lead to the pod.
    pub template: &'static [&'static str],
    /// Each with its group and its plural.
    pub kinds: &'static [Workload],
}

pub struct Workload {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

const fn workload(group: &'static str, kind: &'static str, plural: &'static str) -> Workload {
    Workload { group, kind, plural }
}

pub static FAMILIES: [Family; 2] = [
    Family {
        prefix: "autogen-",
        template: &["spec", "template"],
        kinds: &[
            workload("apps", "DaemonSet", "daemonsets"),
            workload("apps", "Deployment", "deployments"),
            workload("batch", "Job", "jobs"),
            workload("apps", "ReplicaSet", "replicasets"),
            workload("", "ReplicationController", "replicationcontrollers"),
            workload("apps", "StatefulSet", "statefulsets"),
        ],
    },
    Family {
        prefix: "autogen-cronjob-",
        template: &["spec", "jobTemplate", "spec", "template"],
        kinds: &[workload("batch", "CronJob", "cronjobs")],
    },
];

pub fn workloads() -> impl Iterator<Item = &'static Workload> {
    FAMILIES.iter().flat_map(|family| family.kinds)
}

/// The keys that lead to the pod in an object of this kind.
pub fn template_of(kind: &str) -> Option<&'static [&'static str]> {
    let family = FAMILIES.iter().find(|family| family.has(kind));
    family.map(|family| family.template).or((kind == "Pod").then_some(&[]))
}

#[inline]
pub fn is_copy(rule_name: &str) -> bool {
    rule_name.starts_with(FAMILIES[0].prefix)
}

/// The name of the rule that this one is a copy of, or else its own.
pub fn original_name(rule_name: &str) -> &str {
    let mut originals = FAMILIES.iter().rev().filter_map(|it| rule_name.strip_prefix(it.prefix));
    originals.next().unwrap_or(rule_name)
}

/// The workloads of a ClusterPolicy with these rules, and this value of the [`ANNOTATION`].
pub fn chosen<'a>(
    mut rules: impl Iterator<Item = &'a Rule>,
    annotation: Option<&str>,
) -> Vec<KindSelector> {
    if rules.any(turns_it_off) {
        return Vec::new();
    }
    let is_chosen = |workload: &&Workload| {
        annotation.is_none_or(|list| list.split(',').any(|it| it == workload.kind || it == "all"))
    };
    workloads().filter(is_chosen).map(|it| KindSelector::new(["*", "*", it.kind, ""])).collect()
}

/// One such rule leaves its whole policy without copies.
fn turns_it_off(rule: &Rule) -> bool {
    let is_particular = |filter: &Match| {
        let kinds = &filter.resources.kinds;
        filter.resources.picks_objects()
            || (kinds.len() > 1 && kinds.iter().any(KindSelector::is_pod))
    };
    rule.generate.is_some()
        || rule.mutate.as_ref().is_some_and(|mutation| mutation.has_json_patch())
        || rule.r#match.filters().iter().chain(rule.exclude.filters()).any(is_particular)
}

/// The rule's copies for these workloads. Each has its own name and kinds, and is otherwise the same.
pub fn copies(rule: &Rule, workloads: &[KindSelector]) -> Vec<(&'static Family, Rule)> {
    let excludes_others =
        rule.exclude.kinds().next().is_some() && !rule.exclude.kinds().any(KindSelector::is_pod);
    // A signature is of one whole object, and says nothing of a template within another.
    let is_of_manifests = rule.validate.as_ref().is_some_and(|it| it.manifests.is_some());
    if excludes_others || is_of_manifests || !rule.r#match.kinds().any(KindSelector::is_pod) {
        return Vec::new();
    }
    let mut copies = Vec::new();
    for family in &FAMILIES {
        let mut kinds = workloads.to_vec();
        kinds.retain(|selector| family.has(selector.parts()[2]));
        if kinds.is_empty() {
            continue;
        }
        let mut copy = rule.clone();
        copy.name = family.prefix.chars().chain(rule.name.chars()).take(MAX_NAME_CHARS).collect();
        retarget(&mut copy.r#match, &kinds);
        retarget(&mut copy.exclude, &kinds);
        copies.push((family, copy));
    }
    copies
}

/// The copy of a rule for Pods that is run on the pod templates within these custom workloads.
pub fn custom_copy(rule: &Rule, workloads: &[KindSelector]) -> Option<Rule> {
    if workloads.is_empty() || !rule.r#match.kinds().any(KindSelector::is_pod) {
        return None;
    }
    let mut copy = rule.clone();
    copy.name.insert_str(0, FAMILIES[0].prefix);
    retarget(&mut copy.r#match, workloads);
    Some(copy)
}

fn retarget(block: &mut Match, workloads: &[KindSelector]) {
    if block.resources.kinds.iter().any(KindSelector::is_pod) {
        block.resources.kinds = workloads.to_vec();
    }
    block.any.iter_mut().chain(&mut block.all).for_each(|filter| retarget(filter, workloads));
}

impl Family {
    fn has(&self, kind: &str) -> bool {
        self.kinds.iter().any(|workload| workload.kind == kind)
    }
}
