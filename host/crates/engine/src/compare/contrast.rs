//! This module holds Tollgate's decision against the peer's answer, policy by policy where the
//! peer names its policies, and as a whole where it does not.

use std::sync::Arc;

use serde::Serialize;
use tollgate_api::config::Mode;
use tollgate_api::review::{Decision, Fault, Outcome, PolicyOutcome};
use tollgate_foreign::messages::Statement;

use super::names::Names;
use super::objects::Pair;
use super::peer::Answer;
use super::{Cause, Doubt};

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub kind: DifferenceKind,
    /// Tollgate's name for the policy, or else the peer's. None if no answer tells.
    pub policy: Option<String>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    OnlyTollgateDenies,
    OnlyPeerDenies,
    DifferentObject,
    OnlyTollgateWarns,
    OnlyPeerWarns,
}

/// What one input shows of one policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Allowed,
    Denied,
    Changed,
    Warned,
    /// It objected in `audit` mode, which no answer shows.
    Audited,
    Differs,
    Unproven,
}

/// Tollgate's decision, with what is needed to read it.
pub struct Ours<'a> {
    pub decision: &'a Decision,
    /// Whether a mutator's denial kept the request from the validators.
    pub has_stopped_early: bool,
    pub names: &'a Names,
}

impl DifferenceKind {
    pub fn words(self) -> &'static str {
        match self {
            Self::OnlyTollgateDenies => "only Tollgate denies",
            Self::OnlyPeerDenies => "only the peer denies",
            Self::DifferentObject => "the objects differ",
            Self::OnlyTollgateWarns => "only Tollgate warns",
            Self::OnlyPeerWarns => "only the peer warns",
        }
    }
}

impl Ours<'_> {
    /// An error in a policy's own expression is its answer, as it would be in the peer. Any other
    /// fault might not happen in a cluster.
    pub fn doubt(&self) -> Option<Doubt> {
        self.decision.outcomes.iter().find_map(|each| {
            let Outcome::Fault(fault) = &each.outcome else { return None };
            let has_lookups = self.names.policy(&each.policy)?.check_lookups().is_ok();
            let is_answer = matches!(fault, Fault::Error(_) | Fault::Patch(_)) && has_lookups;
            let detail = || format!("policy {} failed: {fault}", each.policy);
            (!is_answer).then(|| Doubt::new(Cause::Fault, detail()))
        })
    }

    pub fn differences(&self, theirs: &Answer, objects: &Pair) -> Vec<Difference> {
        let mut differences = self.of_denials(theirs);
        if self.compares_objects(theirs) {
            differences.extend(self.of_objects(objects));
        }
        // Some servers drop their warnings when they deny.
        if self.decision.allowed() && theirs.denials.is_empty() {
            differences.extend(self.of_warnings(&theirs.warnings));
        }
        differences
    }

    fn compares_objects(&self, theirs: &Answer) -> bool {
        theirs.is_mutation_whole && !self.has_stopped_early
    }

    /// A change that was not compared shows nothing of its policy, and is left out.
    pub fn effects(
        &self,
        theirs: &Answer,
        differences: &[Difference],
        is_doubted: bool,
    ) -> Vec<(Arc<str>, Effect)> {
        let effect = |each: &PolicyOutcome| match &each.outcome {
            _ if differences.iter().any(|it| it.policy.as_deref() == Some(&each.policy)) => {
                Effect::Differs
            }
            _ if is_doubted => Effect::Unproven,
            _ if each.denies => Effect::Denied,
            _ if each.object.is_some() => Effect::Changed,
            _ if self.warns(each) => Effect::Warned,
            Outcome::Denied { .. } | Outcome::Patched(_) => Effect::Audited,
            _ => Effect::Allowed,
        };
        let effects = self.decision.outcomes.iter().map(|each| (each.policy.clone(), effect(each)));
        let compares_objects = self.compares_objects(theirs);
        effects.filter(|(_, effect)| compares_objects || *effect != Effect::Changed).collect()
    }

    fn warns(&self, each: &PolicyOutcome) -> bool {
        each.mode == Mode::Warn && !matches!(each.outcome, Outcome::Allowed | Outcome::Excepted(_))
    }

    fn of_denials(&self, theirs: &Answer) -> Vec<Difference> {
        let denying: Vec<_> = self.decision.outcomes.iter().filter(|each| each.denies).collect();
        let mut differences = Vec::new();
        // A denial that names no policy may be for any of ours.
        if !theirs.has_stopped_early && theirs.denials.iter().all(|it| it.policy.is_some()) {
            let kind = DifferenceKind::OnlyTollgateDenies;
            differences.extend(self.only_ours(kind, &denying, &theirs.denials));
        }
        if !self.has_stopped_early {
            let kind = DifferenceKind::OnlyPeerDenies;
            differences.extend(self.only_theirs(kind, &denying, &theirs.denials));
        }
        differences
    }

    fn of_warnings(&self, theirs: &[Statement]) -> Vec<Difference> {
        let outcomes = &self.decision.outcomes;
        let warning: Vec<_> = outcomes.iter().filter(|each| self.warns(each)).collect();
        // An ignored fault has a warning of Tollgate's own, which is not the policy's.
        let is_ignored_fault = |each: &&PolicyOutcome| {
            matches!(each.outcome, Outcome::Fault(_)) && each.mode == Mode::Enforce
        };
        let explained = warning.len() + outcomes.iter().filter(is_ignored_fault).count();
        let warnings = self.decision.warnings();
        // A policy that allows may add warnings, and the decision does not say which policy did.
        if warnings.len() > explained {
            let only_ours = theirs.is_empty().then(|| Difference {
                kind: DifferenceKind::OnlyTollgateWarns,
                policy: None,
                detail: warnings.join("; "),
            });
            return only_ours.into_iter().collect();
        }
        let mut differences = self.only_theirs(DifferenceKind::OnlyPeerWarns, &warning, theirs);
        if theirs.iter().all(|it| it.policy.is_some()) {
            differences.extend(self.only_ours(DifferenceKind::OnlyTollgateWarns, &warning, theirs));
        }
        differences
    }

    fn only_ours(
        &self,
        kind: DifferenceKind,
        ours: &[&PolicyOutcome],
        theirs: &[Statement],
    ) -> Vec<Difference> {
        let is_alone = |each: &&&PolicyOutcome| {
            let mut named = theirs.iter().filter_map(|it| it.policy.as_deref());
            !named.any(|name| self.names.are_same(&each.policy, name))
        };
        let difference = |each: &&PolicyOutcome| {
            let message = each.outcome.message().unwrap_or_else(|| "it would patch".into());
            let detail = match each.outcome {
                Outcome::Fault(_) => format!("it failed: {message}"),
                _ => message,
            };
            Difference { kind, policy: Some(each.policy.to_string()), detail }
        };
        ours.iter().filter(is_alone).map(difference).collect()
    }

    fn only_theirs(
        &self,
        kind: DifferenceKind,
        ours: &[&PolicyOutcome],
        theirs: &[Statement],
    ) -> Vec<Difference> {
        let mut differences: Vec<Difference> = Vec::new();
        for Statement { policy: name, text } in theirs {
            let is_matched = match name {
                Some(name) => ours.iter().any(|each| self.names.are_same(&each.policy, name)),
                None => !ours.is_empty(),
            };
            if is_matched {
                continue;
            }
            let policy = name.as_deref().map(|name| self.names.ours(name).unwrap_or(name));
            // Gatekeeper has a line for each violation.
            match differences.iter_mut().find(|it| it.policy.as_deref() == policy) {
                Some(earlier) => earlier.detail.extend(["; ", text]),
                None => {
                    let detail = format!("{}{text}", policy.map_or("", |it| self.why_silent(it)));
                    differences.push(Difference { kind, policy: policy.map(Into::into), detail });
                }
            }
        }
        differences
    }

    /// What goes before the peer's message, where Tollgate's policy had no say.
    fn why_silent(&self, policy: &str) -> &'static str {
        let outcome = self.decision.outcomes.iter().find(|each| *each.policy == *policy);
        match outcome.map(|each| &each.outcome) {
            None if self.names.policy(policy).is_none() => "(Tollgate has no such policy) ",
            None => "(Tollgate's policy does not match) ",
            Some(Outcome::Excepted(_)) => "(an exception covers it in Tollgate) ",
            Some(Outcome::Denied { .. }) => "(Tollgate's policy objects in another mode) ",
            Some(Outcome::Fault(_)) => "(Tollgate's policy failed, which it ignores) ",
            Some(Outcome::Allowed | Outcome::Patched(_)) => "",
        }
    }

    /// The difference is put down to each policy that wrote at, above or below a field that differs.
    fn of_objects(&self, objects: &Pair) -> Vec<Difference> {
        let fields = objects.differing_fields();
        if fields.is_empty() {
            return Vec::new();
        }
        let is_involved = |each: &&PolicyOutcome| {
            let paths = each.outcome.paths();
            let overlaps = |path: &&str| fields.iter().any(|field| overlap(path, field.as_str()));
            each.object.is_some() && paths.iter().any(overlaps)
        };
        let involved = self.decision.outcomes.iter().filter(is_involved);
        let mut policies: Vec<_> = involved.map(|each| Some(each.policy.to_string())).collect();
        if policies.is_empty() {
            policies.push(None);
        }
        let kind = DifferenceKind::DifferentObject;
        let detail = objects.describe();
        policies
            .into_iter()
            .map(|policy| Difference { kind, policy, detail: detail.clone() })
            .collect()
    }
}

/// Whether one JSON Pointer leads into the other. The end of a list stands for any index.
fn overlap(written: &str, field: &str) -> bool {
    written.split('/').zip(field.split('/')).all(|(one, other)| one == other || one == "-")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{patch, policy};

    fn names() -> Names {
        let enforced = ["a", "b"].map(|name| policy(name, json!({})));
        let others = [policy("w", json!({"mode": "warn"})), policy("q", json!({"mode": "audit"}))];
        Names::of(enforced.iter().chain(&others))
    }

    /// The decision where these policies object.
    fn objecting(policies: &str) -> Decision {
        let mut decision = Decision::default();
        for policy in policies.split_whitespace() {
            let denies = ["a", "b"].contains(&policy);
            if denies {
                decision.deny(403, None, "no");
            } else if policy == "w" {
                decision.warn("w: no");
            }
            let outcome = Outcome::denied(None, None, None);
            decision.outcomes.push(PolicyOutcome {
                policy: policy.into(),
                outcome,
                mode: if denies {
                    Mode::Enforce
                } else if policy == "w" {
                    Mode::Warn
                } else {
                    Mode::Audit
                },
                denies,
                object: None,
            });
        }
        decision
    }

    /// `?` is a statement that names no policy.
    fn statements(policies: &str) -> Vec<Statement> {
        let statement = |name: &str| Statement {
            policy: (name != "?").then(|| name.into()),
            text: "no".into(),
        };
        policies.split_whitespace().map(statement).collect()
    }

    fn differences(decision: &Decision, theirs: &Answer, objects: &Pair) -> String {
        let ours = Ours { decision, has_stopped_early: false, names: &names() };
        let show = |it: Difference| format!("{:?} {}", it.kind, it.policy.unwrap_or("?".into()));
        Vec::from_iter(ours.differences(theirs, objects).into_iter().map(show)).join(", ")
    }

    #[test]
    fn denials_and_warnings_agree_by_policy_where_the_peer_names_one() {
        for (ours, denials, warnings, expected) in [
            ("", "", "", ""),
            ("a b", "b a a", "", ""),
            ("a", "", "", "OnlyTollgateDenies a"),
            ("", "a a", "", "OnlyPeerDenies a"),
            ("a", "b", "", "OnlyTollgateDenies a, OnlyPeerDenies b"),
            ("a", "a other", "", "OnlyPeerDenies other"),
            ("a b", "?", "", ""),
            ("", "?", "", "OnlyPeerDenies ?"),
            ("q", "", "", ""),
            ("q", "q", "", "OnlyPeerDenies q"),
            ("w", "", "w", ""),
            ("w", "", "?", ""),
            ("w", "", "", "OnlyTollgateWarns w"),
            ("w", "w", "", "OnlyPeerDenies w"),
            ("", "", "?", "OnlyPeerWarns ?"),
            ("a w", "a", "", ""),
        ] {
            let theirs = Answer {
                denials: statements(denials),
                warnings: statements(warnings),
                ..Answer::default()
            };
            let found = differences(&objecting(ours), &theirs, &Pair::default());
            assert_eq!(found, expected, "{ours:?} {denials:?} {warnings:?}");
        }
    }

    #[test]
    fn a_difference_between_objects_goes_to_the_policy_that_wrote_there() {
        let mut decision = Decision::default();
        for (policy, path) in [("a", "/spec/list/-"), ("b", "/spec/other")] {
            let outcome = Outcome::Patched(patch(json!([{"op": "add", "path": path, "value": 1}])));
            let object = Some(Default::default());
            decision.outcomes.push(PolicyOutcome {
                policy: policy.into(),
                outcome,
                mode: Mode::Enforce,
                denies: false,
                object,
            });
        }
        let theirs = Answer { is_mutation_whole: true, ..Answer::default() };
        let ours = json!({"spec": {"list": [1], "other": 1}});
        for (object, expected) in [
            (json!({"spec": {"other": 1, "list": [1]}}), ""),
            (json!({"spec": {"list": [2], "other": 1}}), "DifferentObject a"),
            (json!({"spec": {"list": [1], "other": 1, "more": 1}}), "DifferentObject ?"),
        ] {
            let objects = Pair { ours: ours.clone(), theirs: object };
            assert_eq!(differences(&decision, &theirs, &objects), expected);
        }
    }

    #[test]
    fn a_fault_that_a_cluster_might_not_have_proves_nothing() {
        for (fault, is_doubted) in [
            (Fault::Error("no such key".into()), false),
            (Fault::Deadline, true),
            (Fault::Unavailable("no registry".into()), true),
        ] {
            let mut decision = objecting("a");
            decision.outcomes[0].outcome = Outcome::Fault(fault);
            let ours = Ours { decision: &decision, has_stopped_early: false, names: &names() };
            assert_eq!(ours.doubt().is_some(), is_doubted);
        }
    }
}
