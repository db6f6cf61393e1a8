//! This module decides whether a policy in `warn` or `audit` mode is safe to enforce.
//!
//! It says so only on evidence of both kinds: the revision has judged requests on every replica and
//! would have refused none lately, and the reports show no stored object that it would refuse.

use jiff::SignedDuration;
use tollgate_api::config::team_of;
use tollgate_cluster::overview::Judged;
use tollgate_cluster::summary::State;
use tollgate_engine::activity::{Activity, Effect, Incident};

use super::html::{counted, minute};
use super::view::{PolicyLine, Scope, Standing, View};

/// How long after its last would-be refusal a revision may count as safe, since the workload may
/// have been mended.
const QUIET: SignedDuration = SignedDuration::from_hours(24);

/// From the most urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Safety {
    WouldRefuse,
    WouldChange,
    Unknown,
    Safe,
}

pub struct Assessment {
    pub safety: Safety,
    /// The main reason, in a few words.
    pub reason: String,
    pub seen: String,
    pub stored: String,
    pub dropped: String,
}

/// `incidents` are those of the policy's revision in which the request passed.
pub fn assess(line: &PolicyLine, incidents: &[&Incident], view: &View) -> Assessment {
    let judged = view.reported.as_ref().and_then(|reported| reported.policies.get(&line.name));
    let (safety, reason) = decide(line, incidents, judged, view);
    Assessment {
        safety,
        reason,
        seen: seen(line.activity.as_ref(), incidents),
        stored: stored(line, judged, view),
        dropped: dropped(line.activity.as_ref(), view),
    }
}

/// The occurrences that would have been refused, and those that would have been changed. Events are
/// written sooner than counts, and counts last longer.
pub fn held_back(activity: Option<&Activity>, incidents: &[&Incident]) -> (u64, u64) {
    let sum = |effects: &[Effect]| {
        let matching = incidents.iter().filter(|it| effects.contains(&it.effect));
        matching.map(|it| it.count).sum::<u64>()
    };
    let counts = activity.map(|it| it.counts).unwrap_or_default();
    let refused = sum(&[Effect::WouldDeny, Effect::FaultWouldDeny]).max(counts.would_deny);
    (refused, sum(&[Effect::WouldPatch]).max(counts.would_patch))
}

fn is_current(judged: &Judged, line: &PolicyLine) -> bool {
    judged.revisions.iter().all(|revision| revision.as_ref() == Some(&line.revision))
}

/// Whether the page knows of every namespace in which the policy judges.
fn covers(scope: &Scope, line: &PolicyLine) -> bool {
    match scope {
        Scope::Cluster => true,
        Scope::Namespace(name) => team_of(&line.name) == Some(name),
        Scope::Replica(_) => false,
    }
}

fn decide(
    line: &PolicyLine,
    incidents: &[&Incident],
    judged: Option<&Judged>,
    view: &View,
) -> (Safety, String) {
    let activity = line.activity.as_ref();
    let last_incident = incidents.iter().map(|it| it.last).max();
    let last_incident = last_incident.max(activity.and_then(|it| it.last_incident));
    let is_quiet = last_incident.is_some_and(|last| {
        view.time.duration_since(last) >= QUIET
            && activity
                .and_then(|it| it.last_matched)
                .is_some_and(|it| it.duration_since(last) >= QUIET)
    });
    let (refused, changed) = if is_quiet { (0, 0) } else { held_back(activity, incidents) };
    let judged = judged.map(|judged| (judged, is_current(judged, line)));
    let failing = judged.filter(|(_, is_current)| *is_current).map_or(0, |(it, _)| it.fail);
    if refused > 0 || failing > 0 {
        let parts = [(refused, "request"), (failing, "stored object")];
        let parts = parts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<_> = parts.map(|(count, noun)| counted(*count, noun)).collect();
        return (Safety::WouldRefuse, format!("it would refuse {}", parts.join(" and ")));
    }
    if changed > 0 {
        return (Safety::WouldChange, format!("it would change {}", counted(changed, "request")));
    }
    let counts = activity.map(|it| it.counts).unwrap_or_default();
    // Only the reports can show that a workload was mended, and those of a stopped audit would not
    // show that it was ever made.
    let written = view.reported.as_ref().and_then(|it| it.written);
    let are_reports_older = is_quiet && written <= last_incident;
    let doubt = match judged {
        _ if matches!(view.scope, Scope::Replica(_)) => "this page knows only one replica",
        _ if !covers(&view.scope, line) => "this page knows only one namespace",
        _ if line.standing != Standing::Served(State::Live) => "this revision is not live",
        _ if activity.is_none() => "it is not counted yet",
        _ if !view.silent_replicas.is_empty() => "a replica does not report its counts",
        _ if counts.matched <= counts.excepted => "it has judged no request",
        _ if !is_quiet && (counts.faults > 0 || !incidents.is_empty()) => "it has faulted",
        None => "no report tells of stored objects",
        Some((_, false)) => "the reports are not yet about this revision",
        Some((judged, _)) if judged.error > 0 => "it faults on stored objects",
        _ if view.reported.as_ref().is_some_and(|it| it.is_incomplete) => {
            "the reports are incomplete"
        }
        _ if are_reports_older => "no report has been written since its last would-be refusal",
        Some((judged, _)) => {
            let requests = match is_quiet {
                true => "the last day's requests".to_owned(),
                false => counted(counts.matched, "request"),
            };
            let stored = counted(judged.pass, "stored object");
            return (Safety::Safe, format!("it would allow {requests} and {stored}"));
        }
    };
    (Safety::Unknown, doubt.into())
}

fn seen(activity: Option<&Activity>, incidents: &[&Incident]) -> String {
    let (refused, changed) = held_back(activity, incidents);
    let outcome = format!("It would have refused {refused} and changed {changed}");
    let Some(Activity { since, last_incident, counts, .. }) = activity else {
        return format!("No counts are known. {outcome}, by its Events.");
    };
    let matched = counted(counts.matched.max(refused.saturating_add(changed)), "request");
    let last = last_incident.map(|time| format!(", the last on {}", minute(time)));
    format!(
        "{matched} since {}. {outcome}{}. It faulted on {}, and exceptions covered {}.",
        minute(*since),
        last.unwrap_or_default(),
        counts.faults,
        counts.excepted
    )
}

fn stored(line: &PolicyLine, judged: Option<&Judged>, view: &View) -> String {
    let Some(reported) = &view.reported else {
        return match view.scope {
            Scope::Replica(_) => "A replica does not read the reports. tollgate ui does.".into(),
            _ => "You may not read the reports.".into(),
        };
    };
    let Some(judged @ Judged { pass, fail, error, skip, .. }) = judged else {
        return match reported.reports {
            0 => "There are no reports. tollgate audit --watch keeps them.".into(),
            _ if reported.is_incomplete => "The reports are incomplete, and none names it.".into(),
            _ => {
                "No report names it: it mutates, matches no stored object, or is new. Ask tollgate \
                  audit --rollouts."
                    .into()
            }
        };
    };
    let mut text = format!("{fail} fail, {pass} pass, {error} fault and {skip} are excepted.");
    if !is_current(judged, line) {
        text += " The reports are not yet about this revision.";
    }
    if let Some(written) = reported.written {
        text += &format!(" A report was last written on {}.", minute(written));
    }
    if reported.is_incomplete {
        text += " The reports are incomplete.";
    }
    text
}

fn dropped(activity: Option<&Activity>, view: &View) -> String {
    if matches!(view.scope, Scope::Replica(_)) {
        return "All that other replicas saw, and all before this one started.".into();
    }
    let Some(activity) = activity else { return "Not known.".into() };
    let mut losses = Vec::new();
    if activity.counts.events_dropped > 0 {
        let requests = counted(activity.counts.events_dropped, "request");
        losses.push(format!("The Events for {requests}, which are counted all the same."));
    }
    if !view.silent_replicas.is_empty() {
        losses.push(format!("The counts of {}.", view.silent_replicas.join(", ")));
    }
    if let Some(gap) = view.last_gap.filter(|gap| *gap >= activity.since) {
        losses.push(format!("The last seconds of a replica that had crashed by {}.", minute(gap)));
    }
    if losses.is_empty() { "Nothing.".into() } else { losses.join(" ") }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use tollgate_api::config::Counts;
    use tollgate_cluster::overview::Reported;

    use super::*;

    fn hour(hour: i64) -> Timestamp {
        Timestamp::from_second(hour * 3600).unwrap()
    }

    struct Case {
        line: PolicyLine,
        view: View,
    }

    impl Case {
        fn safe() -> Self {
            let activity = Activity {
                last_matched: Some(hour(100)),
                counts: Counts { matched: 5, ..Counts::default() },
                ..Activity::default()
            };
            let line = PolicyLine {
                name: "p".into(),
                revision: "2".into(),
                standing: Standing::Served(State::Live),
                activity: Some(activity),
                ..PolicyLine::default()
            };
            let judged =
                Judged { revisions: [Some("2".into())].into(), pass: 3, ..Judged::default() };
            let reported = Reported {
                reports: 1,
                written: Some(hour(90)),
                is_incomplete: false,
                policies: [("p".into(), judged)].into(),
            };
            Self {
                line,
                view: View { time: hour(100), reported: Some(reported), ..View::default() },
            }
        }

        fn activity(&mut self) -> &mut Activity {
            self.line.activity.as_mut().unwrap()
        }

        fn reported(&mut self) -> &mut Reported {
            self.view.reported.as_mut().unwrap()
        }

        fn judged(&mut self) -> &mut Judged {
            self.reported().policies.get_mut("p").unwrap()
        }

        fn would_deny_at(&mut self, time: i64) {
            self.activity().counts.would_deny = 1;
            self.activity().last_incident = Some(hour(time));
        }
    }

    #[test]
    fn a_policy_is_safe_only_on_evidence_from_every_replica_and_from_the_reports() {
        use Safety::*;
        type Change = fn(&mut Case);
        let cases: [(Change, Safety, &str); 18] = [
            (|_| {}, Safe, "5 requests and 3 stored objects"),
            (|it| it.would_deny_at(77), WouldRefuse, "1 request"),
            (|it| it.would_deny_at(76), Safe, "the last day's"),
            (
                |it| {
                    it.would_deny_at(1);
                    it.activity().last_matched = Some(hour(2));
                },
                WouldRefuse,
                "1 request",
            ),
            (
                |it| {
                    it.would_deny_at(76);
                    it.reported().written = Some(hour(75));
                },
                Unknown,
                "no report has been written since",
            ),
            (|it| it.judged().fail = 2, WouldRefuse, "2 stored objects"),
            (|it| it.activity().counts.would_patch = 1, WouldChange, "1 request"),
            (|it| it.activity().counts.excepted = 5, Unknown, "no request"),
            (|it| it.activity().counts.faults = 1, Unknown, "faulted"),
            (|it| it.line.activity = None, Unknown, "not counted"),
            (|it| it.line.standing = Standing::Served(State::Differs), Unknown, "not live"),
            (|it| it.view.silent_replicas.push("b".into()), Unknown, "does not report"),
            (|it| it.view.scope = Scope::Namespace("shop".into()), Unknown, "one namespace"),
            (|it| it.view.scope = Scope::Replica("a".into()), Unknown, "one replica"),
            (|it| it.view.reported = None, Unknown, "no report"),
            (|it| it.judged().revisions.extend([Some("1".into())]), Unknown, "not yet about"),
            (|it| it.judged().error = 1, Unknown, "faults on stored"),
            (|it| it.reported().is_incomplete = true, Unknown, "incomplete"),
        ];
        for (change, safety, reason) in cases {
            let mut case = Case::safe();
            change(&mut case);
            let assessment = assess(&case.line, &[], &case.view);
            assert_eq!(assessment.safety, safety, "{reason}: {}", assessment.reason);
            assert!(assessment.reason.contains(reason), "{reason}: {}", assessment.reason);
        }
    }

    #[test]
    fn one_namespace_is_evidence_enough_for_its_own_policy() {
        let mut case = Case::safe();
        let judged = case.reported().policies.remove("p").unwrap();
        case.line.name = "shop/p".into();
        case.reported().policies.insert("shop/p".into(), judged);
        for (namespace, safety) in [("shop", Safety::Safe), ("lab", Safety::Unknown)] {
            case.view.scope = Scope::Namespace(namespace.into());
            assert_eq!(assess(&case.line, &[], &case.view).safety, safety);
        }
    }

    #[test]
    fn what_was_dropped_is_told_even_of_a_safe_policy() {
        let mut case = Case::safe();
        assert_eq!(assess(&case.line, &[], &case.view).dropped, "Nothing.");
        case.view.last_gap = Some(hour(1));
        case.activity().counts.events_dropped = 7;
        let dropped = assess(&case.line, &[], &case.view).dropped;
        assert!(dropped.contains("7 requests") && dropped.contains("crashed"), "{dropped}");
    }
}
