//! This module makes the content of one namespace's report. Its size is bounded, since reports can
//! otherwise fill etcd, and so is the work of making it.

use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value, json};
use tollgate_api::json;

use super::ledger::{Entry, Section, Tally};
use super::results::Status;

/// The name of each report, the source of its results, and the value of its label.
pub const NAME: &str = "tollgate";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

const OMITTED: &str = "tollgate.dev/omitted-results";
pub const POLICIES: &str = "tollgate.dev/policies";
pub const INCOMPLETE: &str = "tollgate.dev/incomplete";

const MAX_RESULT_BYTES: usize = 256 << 10;
/// Half of what an object's annotations may hold.
const MAX_TOTALS_BYTES: usize = 128 << 10;
const STATUSES: [Status; 3] = [Status::Fail, Status::Error, Status::Skip];

/// All but the `apiVersion` and the `kind`. `now` is in seconds since 1970.
pub fn content(namespace: &str, section: Option<&Section>, is_complete: bool, now: i64) -> Value {
    let empty = Section::default();
    let section = section.unwrap_or(&empty);
    let total = |status| section.tallies.values().map(|tally| tally.count(status)).sum::<u64>();
    let passes: u64 = section.tallies.values().map(|tally| tally.passes).sum();
    let [fail, error, skip] = STATUSES.map(total);
    let results = results(namespace, section, now);
    let omitted = fail + error + skip - results.len() as u64;
    let mut annotations = json!({OMITTED: omitted.to_string(), POLICIES: totals(section)});
    // The causes could quote a policy's settings, which the report's readers may not see.
    if !is_complete {
        annotations[INCOMPLETE] = "true".into();
    }
    json!({
        "metadata": {"name": NAME, "labels": {MANAGED_BY: NAME}, "annotations": annotations},
        "summary": {"pass": passes, "fail": fail, "warn": 0, "error": error, "skip": skip},
        "results": results,
    })
}

/// Failures come first. The policies take turns, so that one with many results hides no other.
fn results(namespace: &str, section: &Section, now: i64) -> Vec<Value> {
    let mut results = Vec::new();
    let mut bytes = 0;
    for status in STATUSES {
        let policies = section.tallies.keys();
        let mut turns: VecDeque<_> = policies.map(|it| section.entries(it, status)).collect();
        while let Some(mut entries) = turns.pop_front() {
            let Some(entry) = entries.next() else { continue };
            let result = result(namespace, &entry, now);
            bytes += json::bytes(&result).len() + 1;
            if bytes > MAX_RESULT_BYTES {
                return results;
            }
            results.push(result);
            turns.push_back(entries);
        }
    }
    results
}

fn result(namespace: &str, Entry { key, record, finding }: &Entry, now: i64) -> Value {
    let heading = &finding.heading;
    let identity = record.identity.as_deref();
    let object = json!({
        "apiVersion": key.kind.api_version,
        "kind": key.kind.kind,
        "namespace": namespace,
        "name": key.name,
        "uid": identity.map(|it| &it.uid),
    });
    let properties = json!({
        "policy": heading.policy,
        "mode": finding.mode,
        "owner": identity.map(|it| &it.owner),
    });
    let mut result = without_blanks(json!({
        "source": NAME,
        "policy": heading.title,
        "rule": finding.rule,
        "result": finding.status.word(),
        "severity": heading.severity,
        "category": heading.category,
        "scored": true,
        "timestamp": {"seconds": now, "nanos": 0},
        "resources": [without_blanks(object)],
        "properties": without_blanks(properties),
    }));
    result["message"] = finding.message.as_str().into();
    result
}

/// Each policy's counts as JSON text. They stay true where results are omitted.
fn totals(section: &Section) -> String {
    let has_failures = |tally: &Tally| tally.count(Status::Fail) + tally.count(Status::Error) > 0;
    let mut tallies = Vec::from_iter(&section.tallies);
    tallies.sort_by_key(|(_, tally)| !has_failures(tally));
    let mut totals = Map::new();
    let mut bytes = 0;
    for (policy, tally) in tallies {
        let revision = tally.revision();
        let mut counts = without_blanks(json!({"revision": revision, "pass": tally.passes}));
        for status in STATUSES {
            counts[status.word()] = tally.count(status).into();
        }
        bytes += json::bytes(&(policy, &counts)).len();
        if bytes > MAX_TOTALS_BYTES {
            break;
        }
        totals.insert(policy.to_string(), counts);
    }
    Value::Object(totals).to_string()
}

pub fn without_blanks(mut map: Value) -> Value {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != "");
    }
    map
}

/// Gives each result that the stored report has too the time at which it was first reported.
pub fn keep_times(content: &mut Value, stored: &Value) {
    let identity = |result: &Value| {
        let parts = ["policy", "rule", "result", "resources"].map(|field| &result[field]);
        let mut parts = json!(parts);
        parts.sort_all_objects();
        parts.to_string()
    };
    let timed = items(stored).iter().filter_map(|it| Some((identity(it), it.get("timestamp")?)));
    let times: HashMap<_, _> = timed.collect();
    for result in content["results"].as_array_mut().into_iter().flatten() {
        if let Some(time) = times.get(&identity(result)) {
            result["timestamp"] = (*time).clone();
        }
    }
}

/// Whether the stored report says all that the content does. Others' annotations do not count.
pub fn is_current(stored: &Value, content: &Value) -> bool {
    let annotations = [stored, content].map(|report| &report["metadata"]["annotations"]);
    [OMITTED, POLICIES, INCOMPLETE].iter().all(|key| annotations[0][key] == annotations[1][key])
        && stored["summary"] == content["summary"]
        && items(stored) == items(content)
}

fn items(report: &Value) -> &[Value] {
    report["results"].as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use tollgate_api::review::Outcome;

    use super::*;
    use crate::audit::Ledger;
    use crate::audit::ledger::tests::{decision, denied, headings, pod};

    #[test]
    fn a_policy_with_many_failures_hides_no_other_and_the_totals_stay_true() {
        let headings = headings("one");
        let mut ledger = Ledger::default();
        for number in 0..2000 {
            let of_b = if number == 1999 { denied("rare") } else { Outcome::Allowed };
            let decision = decision([denied(&"long ".repeat(300)), of_b]);
            ledger.add(&pod("shop", &format!("pod-{number}")), &decision, &headings);
        }
        let report = content("shop", ledger.section("shop"), true, 1);
        assert!(report["results"].to_string().len() <= MAX_RESULT_BYTES + 1);
        assert_eq!(report["results"][1]["message"], "rare");
        assert_eq!(report["summary"]["fail"], 2001);
        let annotations = &report["metadata"]["annotations"];
        assert_eq!(annotations[OMITTED], (2001 - items(&report).len()).to_string());
        let totals: Value = serde_json::from_str(annotations[POLICIES].as_str().unwrap()).unwrap();
        assert_eq!([&totals["a"]["fail"], &totals["b"]["pass"]], [2000, 1999]);
    }

    #[test]
    fn a_policy_has_a_revision_only_once_that_has_judged_everything() {
        let has_revision =
            |ledger: &Ledger| totals(ledger.section("shop").unwrap()).contains("revision");
        let passing = decision([Outcome::Allowed]);
        let mut ledger = Ledger::default();
        ledger.begin_policy("a".into());
        for name in ["first", "second"] {
            ledger.add(&pod("shop", name), &passing, &headings("one"));
        }
        ledger.finish_policies(|_| false);
        assert!(!has_revision(&ledger));
        ledger.changes = Default::default();
        ledger.finish_policies(|_| true);
        assert!(has_revision(&ledger));
        assert!(ledger.changes.namespaces.contains("shop"));

        ledger.add(&pod("shop", "first"), &passing, &headings("two"));
        assert!(!has_revision(&ledger));
        ledger.add(&pod("shop", "second"), &passing, &headings("two"));
        assert!(has_revision(&ledger));
    }

    #[test]
    fn a_result_keeps_the_time_at_which_it_was_first_reported() {
        let headings = headings("one");
        let mut ledger = Ledger::default();
        ledger.add(&pod("shop", "old"), &decision([denied("no")]), &headings);
        let mut stored = content("shop", ledger.section("shop"), true, 1);
        stored.sort_all_objects();
        let later = |ledger: &Ledger| {
            let mut report = content("shop", ledger.section("shop"), true, 2);
            keep_times(&mut report, &stored);
            report
        };
        assert!(is_current(&stored, &later(&ledger)));
        ledger.add(&pod("shop", "new"), &decision([denied("no")]), &headings);
        let report = later(&ledger);
        assert!(!is_current(&stored, &report));
        let times = items(&report).iter().map(|result| &result["timestamp"]["seconds"]);
        assert_eq!(Vec::from_iter(times), [2, 1]);
    }
}
