//! `Turns` rations one load among the teams, so that none can hold up the others' changes or
//! the cluster's.

use std::collections::HashMap;
use std::time::Duration;

use tollgate_api::config::TeamBounds;
use tollgate_plan::{Cause, Failure};

/// A namespace starts on no further policy once it has had this long. The next load goes on from there.
const TIME_FOR_A_NAMESPACE: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Turns {
    /// Each namespace's number of policies, and the time that loading them has taken.
    namespaces: HashMap<String, (usize, Duration)>,
    count: usize,
}

impl Turns {
    /// Counts one more policy, and fails if it is past the bounds.
    pub fn count(&mut self, namespace: &str, bounds: &TeamBounds) -> Result<(), Failure> {
        let (own, _) = self.namespaces.entry(namespace.to_owned()).or_default();
        let message = if *own >= bounds.in_a_namespace {
            format!(
                "a namespace may have {} namespaced policies (--team-policies)",
                bounds.in_a_namespace
            )
        } else if self.count >= bounds.in_all {
            format!(
                "the cluster may have {} namespaced policies (--team-policies-in-all)",
                bounds.in_all
            )
        } else {
            *own += 1;
            self.count += 1;
            return Ok(());
        };
        Err(Failure::invalid(message))
    }

    /// Fails if the namespace has had its time.
    pub fn check_time(&self, namespace: &str) -> Result<(), Failure> {
        if self.namespaces.get(namespace).is_none_or(|(_, spent)| *spent < TIME_FOR_A_NAMESPACE) {
            return Ok(());
        }
        Err(Failure::new("it waits for its turn to load", Cause::Pending))
    }

    pub fn spend(&mut self, namespace: &str, time: Duration) {
        self.namespaces.entry(namespace.to_owned()).or_default().1 += time;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_past_either_bound_is_refused_and_uses_no_place() {
        let bounds = TeamBounds { in_a_namespace: 2, in_all: 3, ..TeamBounds::default() };
        let mut turns = Turns::default();
        for (namespace, flag) in [
            ("a", None),
            ("a", None),
            ("a", Some("(--team-policies)")),
            ("b", None),
            ("c", Some("(--team-policies-in-all)")),
        ] {
            let refusal = turns.count(namespace, &bounds).err().map(|it| it.message);
            assert_eq!(refusal.as_ref().and_then(|it| it.split(' ').next_back()), flag);
        }
    }

    #[test]
    fn a_slow_namespace_holds_up_only_itself() {
        let mut turns = Turns::default();
        turns.spend("slow", TIME_FOR_A_NAMESPACE / 2);
        assert!(turns.check_time("slow").is_ok());
        turns.spend("slow", TIME_FOR_A_NAMESPACE / 2);
        assert!(turns.check_time("slow").is_err_and(|it| it.cause == Cause::Pending));
        assert!(turns.check_time("other").is_ok());
    }
}
