//! The `Ledger` holds an installation's counts, summed over its replicas and across their restarts.
//!
//! It is an annotation of the Lease `SERVICE-counts`, to which every replica adds what it has
//! counted since its last write. That Lease lacks the replicas' label, so no planner sees it.
//! A command may be older or newer than the replicas, so fields may only be added.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use tollgate_api::json;
use tollgate_engine::activity::Activity;

const ANNOTATION: &str = "tollgate.dev/counts";
/// An object's annotations may take 256 KiB. The rest is for the writers.
const MAX_ENTRY_BYTES: usize = 200 << 10;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// The replicas that count, by name.
    pub writers: BTreeMap<String, Writer>,
    /// By `NAME@REVISION`.
    policies: BTreeMap<String, Entry<Activity>>,
    /// By the name of a resource, or by that of the policy and a digest of the exception.
    exceptions: BTreeMap<String, Entry<ExceptionActivity>>,
    /// When a replica was last found to have ended without its last write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_gap: Option<Timestamp>,
    /// How many policies and exceptions there is no room for.
    pub uncounted: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Writer {
    /// Its number in each entry's `served_by`.
    slot: u32,
    /// Tells one process from the next in the same pod.
    run: u32,
    /// The number of the last batch that it added.
    batch: u64,
    pub joined: Timestamp,
    /// Why its Events are not written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub events_problem: Option<String>,
}

/// An entry lasts for as long as some writer serves it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
struct Entry<T> {
    #[serde(rename = "on", default)]
    served_by: BTreeSet<u32>,
    #[serde(flatten)]
    value: T,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ExceptionActivity {
    /// Such as `PolicyException shop/legacy`, or `exceptions[0] of policy limits`.
    pub name: String,
    /// The team whose exception it is. Empty for the cluster's.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    pub since: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_used: Option<Timestamp>,
    pub uses: u64,
}

/// All that one replica serves, with what it has counted since its last batch.
#[derive(Clone, Default)]
pub(crate) struct Batch {
    pub pod: String,
    pub run: u32,
    pub number: u64,
    pub time: Timestamp,
    /// Each with its name and revision.
    pub policies: Vec<(String, String, Activity)>,
    pub exceptions: Vec<(String, ExceptionActivity)>,
    pub events_problem: Option<String>,
}

impl Ledger {
    pub(crate) fn lease_name(service: &str) -> String {
        format!("{service}-counts")
    }

    /// One that does not parse counts as empty, and every `since` then starts again.
    pub(crate) fn read(lease: &Lease) -> Self {
        let text = lease.annotations().get(ANNOTATION);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(crate) fn store(&self, lease: &mut Lease) {
        let text = String::from_utf8_lossy(&json::bytes(self)).into_owned();
        lease.annotations_mut().insert(ANNOTATION.into(), text);
    }

    pub fn policy(&self, name: &str, revision: &str) -> Option<&Activity> {
        self.policies.get(&format!("{name}@{revision}")).map(|entry| &entry.value)
    }

    pub fn exception(&self, key: &str) -> Option<&ExceptionActivity> {
        self.exceptions.get(key).map(|entry| &entry.value)
    }

    pub fn exceptions(&self) -> impl Iterator<Item = &ExceptionActivity> {
        self.exceptions.values().map(|entry| &entry.value)
    }

    /// Whether some policy's counts reach back to this time.
    pub fn has_counted_since_before(&self, time: Timestamp) -> bool {
        self.policies.values().any(|entry| entry.value.since <= time)
    }

    /// Adds the batch, unless a write whose answer was lost has done so. `is_gone` says which of
    /// the other writers have ended. If nothing is new, the ledger stays exactly as it is.
    pub(crate) fn add(&mut self, batch: &Batch, is_gone: impl Fn(&str, &Writer) -> bool) {
        let own = self.writers.get(&batch.pod).filter(|own| own.run == batch.run);
        if own.is_some_and(|own| own.batch >= batch.number) {
            return;
        }
        let before = self.clone();
        self.writers.retain(|pod, writer| match *pod == batch.pod {
            true => writer.run == batch.run,
            false => !is_gone(pod, writer),
        });
        if self.writers.len() < before.writers.len() {
            self.last_gap = Some(batch.time);
        }
        let mut others: HashSet<_> = self.writers.values().map(|writer| writer.slot).collect();
        let free = (0..).find(|slot| !others.contains(slot)).unwrap_or_default();
        let joining =
            Writer { slot: free, run: batch.run, joined: batch.time, ..Writer::default() };
        let own = self.writers.entry(batch.pod.clone()).or_insert(joining);
        own.events_problem.clone_from(&batch.events_problem);
        let slot = own.slot;
        others.remove(&slot);

        let policies = batch.policies.iter();
        let policies = policies.map(|(name, revision, it)| (format!("{name}@{revision}"), it));
        merge(&mut self.policies, policies, slot, &others, Activity::add);
        let exceptions = batch.exceptions.iter().map(|(key, it)| (key.clone(), it));
        merge(&mut self.exceptions, exceptions, slot, &others, ExceptionActivity::add);
        self.fit();
        if *self != before
            && let Some(own) = self.writers.get_mut(&batch.pod)
        {
            own.batch = batch.number;
        }
    }

    /// Notes that a replica has added its last batch. Its entries stay until another writes, so
    /// that they outlast a restart of every replica.
    pub(crate) fn sign_off(&mut self, pod: &str) {
        self.writers.remove(pod);
    }

    /// Leaves out what does not fit. The cluster's entries come first, and then the teams take turns.
    fn fit(&mut self) {
        let policies = self.policies.iter().map(|(key, entry)| {
            let team = tollgate_api::config::team_of(key).unwrap_or_default();
            (team, key, json::bytes(entry).len())
        });
        let exceptions = (self.exceptions.iter())
            .map(|(key, entry)| (entry.value.namespace.as_str(), key, json::bytes(entry).len()));
        let mut turns = HashMap::<&str, usize>::new();
        let mut ranked = Vec::new();
        for (team, key, bytes) in policies.chain(exceptions) {
            let turn = turns.entry(team).or_default();
            *turn += usize::from(!team.is_empty());
            ranked.push((*turn, key, json::bytes(key).len() + bytes + 2));
        }
        ranked.sort_by_key(|(turn, ..)| *turn);
        let mut total = 0;
        let beyond = ranked.into_iter().skip_while(|(.., bytes)| {
            total += bytes;
            total <= MAX_ENTRY_BYTES
        });
        let beyond: HashSet<String> = beyond.map(|(_, key, _)| key.clone()).collect();
        self.policies.retain(|key, _| !beyond.contains(key));
        self.exceptions.retain(|key, _| !beyond.contains(key));
        self.uncounted = beyond.len();
    }
}

impl ExceptionActivity {
    fn add(&mut self, later: &Self) {
        self.name.clone_from(&later.name);
        self.expires = later.expires;
        self.since = self.since.min(later.since);
        self.last_used = self.last_used.max(later.last_used);
        self.uses = self.uses.saturating_add(later.uses);
    }
}

/// Adds what the writer in `slot` serves, and removes what neither it nor the `others` serve.
fn merge<'a, T: Clone + 'a>(
    entries: &mut BTreeMap<String, Entry<T>>,
    served: impl Iterator<Item = (String, &'a T)>,
    slot: u32,
    others: &HashSet<u32>,
    add: fn(&mut T, &T),
) {
    for entry in entries.values_mut() {
        entry.served_by.retain(|slot| others.contains(slot));
    }
    for (key, value) in served {
        let entry = entries.entry(key).and_modify(|entry| add(&mut entry.value, value));
        let new = || Entry { served_by: BTreeSet::new(), value: value.clone() };
        entry.or_insert_with(new).served_by.insert(slot);
    }
    entries.retain(|_, entry| !entry.served_by.is_empty());
}

#[cfg(test)]
mod tests {
    use tollgate_api::config::Counts;

    use super::*;

    fn batch(pod: &str, number: u64, policies: &[(&str, &str, u64)]) -> Batch {
        let time = Timestamp::from_second(number as i64).unwrap();
        let policy = |(name, revision, matched): &(&str, &str, u64)| {
            let counts = Counts { matched: *matched, ..Counts::default() };
            let activity = Activity { since: time, counts, ..Activity::default() };
            (name.to_string(), revision.to_string(), activity)
        };
        let policies = policies.iter().map(policy).collect();
        Batch { pod: pod.into(), number, time, policies, ..Batch::default() }
    }

    /// Through its stored form, as every write goes.
    fn add(ledger: &mut Ledger, batch: &Batch) {
        ledger.add(batch, |_, _| false);
        let mut lease = Lease::default();
        ledger.store(&mut lease);
        assert_eq!(Ledger::read(&lease), *ledger);
    }

    fn matched(ledger: &Ledger, revision: &str) -> Option<u64> {
        ledger.policy("p", revision).map(|it| it.counts.matched)
    }

    #[test]
    fn replicas_add_up_once_each_and_an_idle_one_changes_nothing() {
        let mut ledger = Ledger::default();
        for batch in [batch("a", 1, &[("p", "1", 2)]), batch("b", 2, &[("p", "1", 3)])] {
            add(&mut ledger, &batch);
            add(&mut ledger, &batch);
        }
        assert_eq!(matched(&ledger, "1"), Some(5));
        assert_eq!(ledger.policy("p", "1").unwrap().since.as_second(), 1);
        let before = ledger.clone();
        add(&mut ledger, &batch("a", 3, &[("p", "1", 0)]));
        assert_eq!(ledger, before);
    }

    #[test]
    fn a_revision_keeps_its_own_counts_until_no_replica_serves_it() {
        let mut ledger = Ledger::default();
        add(&mut ledger, &batch("a", 1, &[("p", "1", 2)]));
        add(&mut ledger, &batch("b", 1, &[("p", "1", 0)]));
        add(&mut ledger, &batch("a", 2, &[("p", "2", 1)]));
        assert_eq!([matched(&ledger, "1"), matched(&ledger, "2")], [Some(2), Some(1)]);
        add(&mut ledger, &batch("b", 2, &[("p", "2", 0)]));
        assert_eq!([matched(&ledger, "1"), matched(&ledger, "2")], [None, Some(1)]);
    }

    #[test]
    fn counts_outlast_every_replica_and_only_one_that_crashes_leaves_a_gap() {
        let mut ledger = Ledger::default();
        add(&mut ledger, &batch("a", 1, &[("p", "1", 2), ("deleted", "1", 1)]));
        ledger.sign_off("a");
        add(&mut ledger, &batch("b", 2, &[("p", "1", 1)]));
        assert!(ledger.last_gap.is_none() && ledger.policy("deleted", "1").is_none());

        let restarted = Batch { run: 7, ..batch("b", 1, &[("p", "1", 1)]) };
        add(&mut ledger, &restarted);
        assert_eq!(ledger.last_gap, Some(restarted.time));
        let replacement = batch("c", 9, &[("p", "1", 1)]);
        ledger.add(&replacement, |pod, _| pod == "b");
        assert_eq!(ledger.last_gap, Some(replacement.time));
        assert_eq!(matched(&ledger, "1"), Some(5));
    }

    #[test]
    fn a_team_with_too_many_policies_crowds_out_only_its_own() {
        let names: Vec<_> = (0..3000).map(|number| format!("busy/{number:0100}")).collect();
        let mut policies: Vec<_> = names.iter().map(|name| (name.as_str(), "1", 1)).collect();
        policies.extend([("p", "1", 1), ("quiet/p", "1", 1)]);
        let mut ledger = Ledger::default();
        add(&mut ledger, &batch("a", 1, &policies));
        assert!(json::bytes(&ledger).len() < 201 << 10 && ledger.uncounted > 1000);
        assert!(matched(&ledger, "1").is_some() && ledger.policy("quiet/p", "1").is_some());
    }
}
