//! The test gate: a version that fails a PolicyTest among the sources does not serve.

use std::collections::HashMap;
use std::sync::Arc;

use tollgate_files::Files;

use super::attempt::{Attempt, LoadError};
use super::catalog::Catalog;
use super::compose::{Entry, compose};
use crate::harness::Suite;
use crate::policy::Policy;
use crate::source::TestDocument;

#[derive(Clone, Debug, thiserror::Error)]
pub enum GateError {
    #[error("PolicyTest {test}: case {case:?} fails: {reason}")]
    Case { test: String, case: String, reason: String },
    #[error("PolicyTest {test} names the policy {policy}, which no source defines")]
    UnknownPolicy { test: String, policy: String },
}

/// The tests in force, by the source and origin of their unit. Like a policy, a test stays while
/// its file is broken, or breaking that file would open the gate.
pub type Tests = HashMap<(usize, String), Vec<Arc<TestDocument>>>;

pub struct Composition {
    pub entries: Vec<Entry>,
    pub catalog: Catalog,
    pub tests: Tests,
}

/// Composes, refusing each unit that brings a failing case, until no new one fails.
pub async fn compose_tested(
    serving: &[Entry],
    in_force: &Tests,
    attempts: &mut [Attempt],
    files: &mut Files,
) -> Composition {
    'again: loop {
        let (entries, catalog) = compose(serving, attempts);
        let tests = choose(in_force, attempts);
        for (own, test) in
            tests.iter().flat_map(|(own, tests)| tests.iter().map(move |test| (own, test)))
        {
            let named = &test.test.spec.policies;
            let Some(error) = failure(test, &entries, attempts, files).await else { continue };
            let is_new = |policy: &Arc<Policy>| {
                named.iter().any(|name| **name == *policy.name)
                    && !serving.iter().any(|old| Arc::ptr_eq(&old.policy, policy))
            };
            let mut standing: Vec<_> =
                attempts.iter_mut().filter(|attempt| attempt.error.is_none()).collect();
            // With no new version to blame, it is the test that is new.
            let has_culprit = standing.iter().any(|attempt| attempt.policies.iter().any(is_new));
            standing.retain(|attempt| {
                if has_culprit {
                    attempt.policies.iter().any(is_new)
                } else {
                    (attempt.source, &attempt.origin) == (own.0, &own.1)
                }
            });
            for attempt in &mut standing {
                attempt.error = Some(LoadError::Gate(error.clone()));
                for stand_in in attempt.stand_ins.iter_mut().filter(|policy| is_new(policy)) {
                    *stand_in = Arc::new(Policy::unavailable(stand_in.document()));
                }
            }
            if !standing.is_empty() {
                continue 'again;
            }
        }
        return Composition { entries, catalog, tests };
    }
}

fn choose(in_force: &Tests, attempts: &[Attempt]) -> Tests {
    let mut tests = Tests::new();
    for attempt in attempts {
        let own = (attempt.source, attempt.origin.clone());
        let current =
            if attempt.error.is_none() { Some(&attempt.tests) } else { in_force.get(&own) };
        tests.entry(own).or_default().extend(current.into_iter().flatten().cloned());
    }
    tests
}

async fn failure(
    document: &TestDocument,
    entries: &[Entry],
    attempts: &[Attempt],
    files: &mut Files,
) -> Option<GateError> {
    let TestDocument { file, test, .. } = document;
    let mut suite = Suite { file, test, policies: Vec::new() };
    for name in &test.spec.policies {
        match entries.iter().find(|entry| *entry.policy.name == **name) {
            Some(entry) if entry.policy.module().is_some() => {
                suite.policies.push(entry.policy.clone())
            }
            // It is gated off or has failed already, so there is no version to test.
            Some(_) => return None,
            None if attempts
                .iter()
                .any(|attempt| attempt.error.is_some() || attempt.gated_off.contains(name)) =>
            {
                return None;
            }
            None => {
                return Some(GateError::UnknownPolicy {
                    test: test.name.clone(),
                    policy: name.clone(),
                });
            }
        }
    }
    for case in &test.spec.cases {
        let reason = match suite.run(case, files).await {
            Ok(failures) => failures.first().map(ToString::to_string),
            Err(error) => Some(error.to_string()),
        };
        if let Some(reason) = reason {
            return Some(GateError::Case {
                test: test.name.clone(),
                case: case.name.clone(),
                reason,
            });
        }
    }
    None
}
