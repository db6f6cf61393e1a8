//! A `Breakage` is one policy's objection to an owner's next rollout. This module also says which of
//! them a change would bring.

use tollgate_api::review::PolicyOutcome;

#[derive(Clone)]
pub struct Breakage {
    /// A denial or a fault, about the first of `kinds`.
    pub verdict: PolicyOutcome,
    /// Whether it is the policy's shadow that objects.
    pub is_shadow: bool,
    /// The stored object that the rollout starts from, as `KIND/NAME`.
    pub object: String,
    /// The kinds of the objects that it objects to, such as Deployment, ReplicaSet and Pod.
    pub kinds: Vec<String>,
}

impl Breakage {
    /// Adds it to a list that has one for each policy, and one for each shadow.
    pub(super) fn add_to(self, list: &mut Vec<Self>) {
        let is_same = |other: &&mut Self| {
            other.verdict.policy == self.verdict.policy && other.is_shadow == self.is_shadow
        };
        let Some(known) = list.iter_mut().find(is_same) else { return list.push(self) };
        known.verdict.denies |= self.verdict.denies;
        for kind in self.kinds {
            if !known.kinds.contains(&kind) {
                known.kinds.push(kind);
            }
        }
    }

    /// Whether the same rollout lacked it before a change. One that only `audit` or `warn` had is new
    /// once it is enforced. `is_gone` says whether the change removes a policy, as a rename does.
    pub(super) fn is_new(&self, before: &[Self], is_gone: impl Fn(&str) -> bool) -> bool {
        let new = &self.verdict;
        !before.iter().map(|each| &each.verdict).any(|old| {
            let is_renamed = is_gone(&old.policy) && old.outcome.message() == new.outcome.message();
            (old.policy == new.policy || is_renamed) && (old.denies || !new.denies)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::ledger::tests::{decision, denied};

    fn breakage((policy, message, denies): (&str, &str, bool)) -> Breakage {
        let mut verdict = decision([denied(message)]).outcomes.remove(0);
        verdict.policy = policy.into();
        verdict.denies = denies;
        let object = "Pod/web".into();
        Breakage { verdict, is_shadow: false, object, kinds: Vec::new() }
    }

    #[test]
    fn a_breakage_is_new_unless_it_was_there_and_as_strict() {
        for (before, after, is_new) in [
            (("p", "no", true), ("p", "other words", true), false),
            (("p", "no", true), ("p", "no", false), false),
            (("p", "no", false), ("p", "no", false), false),
            (("p", "no", false), ("p", "no", true), true),
            (("kept", "no", true), ("p", "no", true), true),
            (("gone", "no", true), ("p", "no", true), false),
            (("gone", "no", true), ("p", "other words", true), true),
        ] {
            let found = breakage(after).is_new(&[breakage(before)], |name| name == "gone");
            assert_eq!(found, is_new, "{before:?} {after:?}");
        }
    }
}
