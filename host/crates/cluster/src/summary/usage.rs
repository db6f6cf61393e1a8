//! This module reads the ledger for people: what each exception has been good for, and what the
//! counts may lack.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::installation::Installation;
use crate::ledger::{ExceptionActivity, Ledger};

const EXPIRES_SOON: SignedDuration = SignedDuration::from_hours(14 * 24);
const LONG_UNUSED: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExceptionRow {
    #[serde(flatten)]
    pub activity: ExceptionActivity,
    /// Whether it has covered no request since counting began, or none for 30 days.
    pub is_unused: bool,
    /// Whether it ends within 14 days, and has not yet.
    pub expires_soon: bool,
    pub is_expired: bool,
}

impl ExceptionRow {
    fn of(activity: &ExceptionActivity, now: Timestamp) -> Self {
        let left = activity.expires.map(|expiry| expiry.duration_since(now));
        Self {
            activity: activity.clone(),
            is_unused: activity.last_used.is_none_or(|last| now.duration_since(last) > LONG_UNUSED),
            expires_soon: left.is_some_and(|left| left.is_positive() && left <= EXPIRES_SOON),
            is_expired: left.is_some_and(|left| !left.is_positive()),
        }
    }
}

/// Those that need attention come first.
pub(super) fn exceptions(ledger: &Ledger, now: Timestamp) -> Vec<ExceptionRow> {
    let mut rows: Vec<_> = ledger.exceptions().map(|it| ExceptionRow::of(it, now)).collect();
    rows.sort_by_key(|row| (!row.expires_soon, !row.is_expired, !row.is_unused));
    rows
}

/// The replicas that take requests, but whose counts do not reach the ledger.
pub(super) fn silent_replicas(installation: &Installation, ledger: &Ledger) -> Vec<String> {
    let counted = installation.replicas.iter().filter(|replica| replica.announcement.counts());
    let silent =
        counted.filter(|it| it.announcement.is_cut_off || !ledger.writers.contains_key(&it.pod));
    silent.map(|replica| replica.pod.clone()).collect()
}

/// What the counts and the Events may lack.
pub(super) fn caveats(installation: &Installation, ledger: &Ledger, dropped: u64) -> Vec<String> {
    let silent = silent_replicas(installation, ledger).into_iter();
    let mut caveats: Vec<_> =
        silent.map(|pod| format!("replica {pod} does not report its counts")).collect();
    for (pod, writer) in &ledger.writers {
        let problem = writer.events_problem.as_ref();
        caveats.extend(problem.map(|it| format!("replica {pod} writes no Events: {it}")));
    }
    if dropped > 0 {
        caveats.push(format!("{dropped} refusals, would-be refusals or faults are in no Event"));
    }
    if let Some(time) = ledger.last_gap.filter(|gap| ledger.has_counted_since_before(*gap)) {
        caveats.push(format!("a replica had crashed by {time}, and lost its last seconds' counts"));
    }
    if ledger.uncounted > 0 {
        caveats.push(format!("{} policies and exceptions are too many to count", ledger.uncounted));
    }
    caveats
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exception_is_unused_after_30_days_and_expires_soon_within_14() {
        let day = |day: i64| Timestamp::from_second(day * 24 * 3600).unwrap();
        for (last_used, expires, expected) in [
            (None, None, [true, false, false]),
            (Some(69), Some(115), [true, false, false]),
            (Some(70), Some(114), [false, true, false]),
            (Some(99), Some(100), [false, false, true]),
        ] {
            let activity = ExceptionActivity {
                last_used: last_used.map(day),
                expires: expires.map(day),
                ..ExceptionActivity::default()
            };
            let row = ExceptionRow::of(&activity, day(100));
            assert_eq!([row.is_unused, row.expires_soon, row.is_expired], expected);
        }
    }
}
