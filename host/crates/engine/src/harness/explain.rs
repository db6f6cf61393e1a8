//! This module says of every policy why a request did not reach it, or else what it did.

use std::collections::HashMap;
use std::sync::Arc;

use json_patch::PatchOperation;
use serde::Serialize;
use tollgate_api::config::{Mode, Phase};
use tollgate_api::review::{Decision, Outcome};

use super::cluster::Cluster;
use super::dispatch::{dispatch, prepared};
use super::subject::Subject;
use crate::chain::{Journal, Terms, Turn};
use crate::routes::Routes;

#[derive(Serialize)]
pub struct Explanation {
    pub policy: Arc<str>,
    pub matched: bool,
    /// The first condition that did not match, or else the verdict in words.
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub patch: Vec<PatchOperation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub microseconds: Option<u128>,
}

impl Explanation {
    /// For a policy that gave no verdict.
    pub fn unrun(policy: &str, matched: bool, reason: impl ToString) -> Self {
        let policy = policy.into();
        let reason = reason.to_string();
        Self { policy, matched, reason, outcome: None, patch: Vec::new(), microseconds: None }
    }
}

/// Judges the request. The explanations are in the order in which the policies had their turns.
pub async fn explain(
    routes: &Routes,
    cluster: &Cluster,
    subject: &Subject,
) -> (Decision, Vec<Explanation>) {
    let journal = Arc::new(Journal::default());
    let terms = Terms { journal: Some(journal.clone()), ..Terms::default() };
    let decision = dispatch(routes, cluster, subject, terms).await;
    let mut explanations = Vec::new();
    let mut turns = HashMap::<_, Vec<Turn>>::new();
    let mut order = Vec::new();
    for turn in journal.take() {
        let own = turns.entry(turn.policy.name.clone()).or_default();
        order.extend(own.is_empty().then(|| turn.policy.name.clone()));
        own.push(turn);
    }
    explanations.extend(order.iter().map(|name| of_turns(&turns[name], &decision)));
    for (_, chain) in routes.chains() {
        for policy in chain.members.iter().filter(|policy| !turns.contains_key(&policy.name)) {
            let request = prepared(chain, Some(cluster), &subject.request);
            explanations.push(match policy.matcher.check(&request) {
                _ if chain.phase == Phase::Convert => {
                    Explanation::unrun(&policy.name, false, "it only converts")
                }
                Err(mismatch) => Explanation::unrun(&policy.name, false, mismatch),
                Ok(()) => Explanation::unrun(
                    &policy.name,
                    true,
                    "not run, since a mutator refused the request first",
                ),
            });
        }
    }
    explanations.extend(
        routes
            .gated_off
            .iter()
            .map(|name| Explanation::unrun(name, false, "its feature gate is off")),
    );
    (decision, explanations)
}

fn of_turns(turns: &[Turn], decision: &Decision) -> Explanation {
    let policy = &turns[0].policy;
    let Some(said) = decision.outcomes.iter().find(|each| each.policy == policy.name) else {
        if let Ok(outcome) = &turns[0].result {
            let reason = format!(
                "as a member, {}: {}",
                outcome.name(),
                outcome.message().unwrap_or_default()
            );
            return Explanation::unrun(&policy.name, true, reason.trim_end_matches([':', ' ']));
        }
        return Explanation::unrun(
            &policy.name,
            false,
            turns[0].result.as_ref().err().map_or("", String::as_str),
        );
    };
    Explanation {
        outcome: Some(said.outcome.name()),
        patch: if let Outcome::Patched(patch) = &said.outcome { patch.clone() } else { Vec::new() },
        microseconds: Some(turns.iter().map(|turn| turn.elapsed.as_micros()).sum()),
        ..Explanation::unrun(
            &policy.name,
            true,
            [vec![in_words(said.mode, &said.outcome, said.denies)], policy.spec.local_notes()]
                .concat()
                .join("; "),
        )
    }
}

fn in_words(mode: Mode, outcome: &Outcome, denies: bool) -> String {
    let message = outcome.message().unwrap_or_default();
    match (outcome, mode == Mode::Enforce) {
        (Outcome::Allowed, _) => "allowed".into(),
        (Outcome::Excepted(_), _) => format!("excepted: {message}"),
        (Outcome::Denied { .. }, true) => format!("denied: {message}"),
        (Outcome::Denied { .. }, false) => format!("would deny, but its mode is {mode}: {message}"),
        (Outcome::Patched(_), true) => format!("changed {}", outcome.paths().join(", ")),
        (Outcome::Patched(_), false) => {
            format!("would change {}, but its mode is {mode}", outcome.paths().join(", "))
        }
        (Outcome::Fault(_), _) if denies => format!("failed, which denies: {message}"),
        (Outcome::Fault(_), _) => format!("failed, which does not deny: {message}"),
    }
}
