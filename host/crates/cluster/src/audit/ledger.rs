//! The `Ledger` holds the results of every audited object, and none of the objects.
//!
//! Its totals and indexes are kept up as results come and go, so that neither one change nor
//! making a report visits every object. Equal results are stored once, as a workload's pods have.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use tollgate_api::config::LookupKind;
use tollgate_api::redact;
use tollgate_api::review::Decision;

use super::Audited;
use super::results::{Finding, Heading, Headings, Status};

#[derive(Default)]
pub struct Ledger {
    /// By namespace. Cluster-scoped objects are under `""`.
    sections: BTreeMap<Arc<str>, Section>,
    /// By policy.
    violations: HashMap<Arc<str>, Violations>,
    kinds: Pool<LookupKind>,
    findings: Pool<Finding>,
    passes: Pool<Vec<Arc<Heading>>>,
    /// The new or edited policies that have yet to judge all their objects.
    unfinished: HashSet<Arc<str>>,
    pub(super) changes: Changes,
}

/// Whose results have changed since this was last taken.
#[derive(Default)]
pub(super) struct Changes {
    pub namespaces: BTreeSet<Arc<str>>,
    /// Only those with a change of violations.
    pub policies: HashSet<Arc<str>>,
}

/// The results of one namespace.
#[derive(Default)]
pub(super) struct Section {
    records: BTreeMap<Key, Record>,
    /// By policy.
    pub tallies: BTreeMap<Arc<str>, Tally>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub kind: Arc<LookupKind>,
    pub name: Arc<str>,
}

pub(super) struct Record {
    pub seen: Seen,
    /// None if the object only has passes.
    pub identity: Option<Box<Identity>>,
    passed: Arc<Vec<Arc<Heading>>>,
    findings: Box<[Arc<Finding>]>,
}

#[derive(PartialEq)]
pub(super) struct Identity {
    pub uid: Option<String>,
    /// As `KIND/NAME`.
    pub owner: Option<String>,
}

/// Which copy of an object was judged, for a watch.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub digest: u64,
    /// The number of the last list that had the object.
    pub listing: u32,
}

/// The results of one policy in one namespace.
#[derive(Default)]
pub(super) struct Tally {
    pub passes: u64,
    /// How many results each of the policy's revisions gave.
    revisions: BTreeMap<String, u64>,
    is_unfinished: bool,
    /// For each status, how many results have it, and whose they are.
    statuses: [(u64, BTreeSet<Key>); 3],
}

#[derive(Default)]
struct Violations {
    count: u64,
    namespaces: BTreeSet<Arc<str>>,
}

/// One result, with the object that has it.
pub(super) struct Entry<'a> {
    pub key: &'a Key,
    pub record: &'a Record,
    pub finding: &'a Finding,
}

/// Holds one copy of each value that is in use.
struct Pool<T>(HashSet<Arc<T>>);

impl Ledger {
    pub fn add(&mut self, object: &Audited, decision: &Decision, headings: &Headings) {
        self.put(object, decision, headings, Seen::default());
    }

    /// Replaces the object's results.
    pub(super) fn put(
        &mut self,
        object: &Audited,
        decision: &Decision,
        headings: &Headings,
        seen: Seen,
    ) {
        let kind =
            LookupKind { api_version: object.api_version.clone(), kind: object.kind.clone() };
        let key = Key { kind: self.kinds.share(kind), name: object.name.as_str().into() };
        let record = self.record(object, decision, headings, seen);
        let section = self.sections.get_mut(&*object.namespace);
        if let Some(known) = section.and_then(|section| section.records.get_mut(&key))
            && known.has_the_results_of(&record)
        {
            known.seen = seen;
            return;
        }
        // The new record holds what it shares with the old, so that stays in the pools.
        self.remove(&object.namespace, &key);
        let namespace: Arc<str> = object.namespace.as_str().into();
        self.count(&namespace, &key, &record, 1);
        self.sections.entry(namespace).or_default().records.insert(key, record);
    }

    fn record(
        &mut self,
        object: &Audited,
        decision: &Decision,
        headings: &Headings,
        seen: Seen,
    ) -> Record {
        let is_confidential = redact::is_confidential(&object.kind);
        let mut passed = Vec::new();
        let mut findings = Vec::new();
        for each in &decision.outcomes {
            let Some(heading) = headings.get(each) else { continue };
            let own = heading.findings(each, is_confidential);
            passed.extend(own.is_empty().then(|| heading.clone()));
            findings.extend(own.into_iter().map(|finding| self.findings.share(finding)));
        }
        let identity = || Identity {
            uid: object.uid.clone(),
            owner: object.owner.as_ref().map(|owner| format!("{}/{}", owner.kind, owner.name)),
        };
        Record {
            seen,
            identity: (!findings.is_empty()).then(|| identity().into()),
            passed: self.passes.share(passed),
            findings: findings.into(),
        }
    }

    pub(super) fn remove(&mut self, namespace: &str, key: &Key) {
        let section = self.sections.get_mut(namespace);
        let Some(record) = section.and_then(|section| section.records.remove(key)) else { return };
        self.count(&namespace.into(), key, &record, -1);
        if self.sections[namespace].records.is_empty() {
            self.sections.remove(namespace);
        }
        self.passes.release(record.passed);
        record.findings.into_iter().for_each(|finding| self.findings.release(finding));
    }

    /// Removes the objects of a kind that `keep` does not want.
    pub(super) fn retain(&mut self, kind: &Arc<LookupKind>, keep: impl Fn(Seen) -> bool) {
        let mut gone = Vec::new();
        for (namespace, section) in &self.sections {
            let unwanted = section.of_kind(kind).filter(|(_, record)| !keep(record.seen));
            gone.extend(unwanted.map(|(key, _)| (namespace.clone(), key.clone())));
        }
        gone.iter().for_each(|(namespace, key)| self.remove(namespace, key));
    }

    /// Adds a record to the totals and indexes, or with a `step` of -1 takes it out.
    fn count(&mut self, namespace: &Arc<str>, key: &Key, record: &Record, step: i64) {
        let advance = |count: &mut u64, by: i64| *count = count.saturating_add_signed(by * step);
        let tallies = &mut self.sections.entry(namespace.clone()).or_default().tallies;
        let passes = record.passed.iter().map(|heading| (heading, None));
        let findings = record.findings.iter().map(|finding| (&finding.heading, Some(finding)));
        for (heading, finding) in passes.chain(findings) {
            let tally = tallies.entry(heading.policy.clone()).or_default();
            tally.is_unfinished = self.unfinished.contains(&heading.policy);
            advance(tally.revisions.entry(heading.revision.clone()).or_default(), 1);
            tally.revisions.retain(|_, count| *count > 0);
            match finding {
                None => advance(&mut tally.passes, 1),
                Some(finding) => {
                    let (count, keys) = &mut tally.statuses[finding.status as usize];
                    advance(count, 1);
                    set_member(keys, key, step > 0);
                }
            }
            if let Some(finding) = finding.filter(|finding| finding.status == Status::Fail) {
                let violations = self.violations.entry(heading.policy.clone()).or_default();
                advance(&mut violations.count, finding.violations.len().max(1) as i64);
                set_member(&mut violations.namespaces, namespace, tally.count(Status::Fail) > 0);
                if violations.count == 0 {
                    self.violations.remove(&heading.policy);
                }
                self.changes.policies.insert(heading.policy.clone());
            }
            if tally.revisions.is_empty() {
                tallies.remove(&heading.policy);
            }
            self.changes.namespaces.insert(namespace.clone());
        }
    }

    /// Until it is finished, a policy's counts must not be taken for those of the whole cluster.
    pub(super) fn begin_policy(&mut self, policy: Arc<str>) {
        self.unfinished.insert(policy);
    }

    pub(super) fn finish_policies(&mut self, is_finished: impl Fn(&str) -> bool) {
        for policy in self.unfinished.extract_if(|policy| is_finished(policy)) {
            for (namespace, section) in &mut self.sections {
                if let Some(tally) = section.tallies.get_mut(&policy) {
                    tally.is_unfinished = false;
                    self.changes.namespaces.insert(namespace.clone());
                }
            }
        }
    }

    pub(super) fn seen(&mut self, namespace: &str, key: &Key) -> Option<&mut Seen> {
        Some(&mut self.sections.get_mut(namespace)?.records.get_mut(key)?.seen)
    }

    pub(super) fn objects(&self) -> usize {
        self.sections.values().map(|section| section.records.len()).sum()
    }

    /// Every namespace that has an object, whether or not a policy matches it.
    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.sections.keys()
    }

    pub(super) fn has_any(&self, namespace: &str, kind: &Arc<LookupKind>) -> bool {
        self.sections.get(namespace).is_some_and(|section| section.of_kind(kind).next().is_some())
    }

    /// None if the namespace has no result.
    pub(super) fn section(&self, namespace: &str) -> Option<&Section> {
        self.sections.get(namespace).filter(|section| !section.tallies.is_empty())
    }

    /// Each part of a message counts, as in Gatekeeper.
    pub(super) fn violation_count(&self, policy: &str) -> u64 {
        self.violations.get(policy).map_or(0, |violations| violations.count)
    }

    /// A policy's failing results with their namespaces, in order of those.
    pub(super) fn violations<'a>(
        &'a self,
        policy: &'a str,
    ) -> impl Iterator<Item = (&'a str, Entry<'a>)> {
        let namespaces = self.violations.get(policy).into_iter().flat_map(|it| &it.namespaces);
        namespaces.flat_map(move |namespace| {
            let entries = self.sections[namespace].entries(policy, Status::Fail);
            entries.map(move |entry| (&**namespace, entry))
        })
    }
}

impl Section {
    /// A policy's results of one status, in order of kind and name.
    pub fn entries<'a>(
        &'a self,
        policy: &'a str,
        status: Status,
    ) -> impl Iterator<Item = Entry<'a>> {
        let tally = self.tallies.get(policy).into_iter();
        tally.flat_map(move |tally| &tally.statuses[status as usize].1).flat_map(move |key| {
            let record = &self.records[key];
            let findings = record.findings.iter();
            let own =
                findings.filter(move |it| *it.heading.policy == *policy && it.status == status);
            own.map(move |finding| Entry { key, record, finding })
        })
    }

    fn of_kind(&self, kind: &Arc<LookupKind>) -> impl Iterator<Item = (&Key, &Record)> {
        let first = Key { kind: kind.clone(), name: "".into() };
        self.records.range(first..).take_while(move |(key, _)| key.kind == *kind)
    }
}

impl Record {
    fn has_the_results_of(&self, other: &Self) -> bool {
        self.passed == other.passed
            && self.findings == other.findings
            && self.identity == other.identity
    }
}

impl Tally {
    /// The revision that gave all the results. None while objects are still being judged.
    pub fn revision(&self) -> Option<&String> {
        self.revisions.keys().next().filter(|_| self.revisions.len() == 1 && !self.is_unfinished)
    }

    pub fn count(&self, status: Status) -> u64 {
        self.statuses[status as usize].0
    }
}

fn set_member<T: Ord + Clone>(set: &mut BTreeSet<T>, value: &T, is_member: bool) {
    if is_member {
        set.insert(value.clone());
    } else {
        set.remove(value);
    }
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(HashSet::new())
    }
}

impl<T: Eq + Hash> Pool<T> {
    fn share(&mut self, value: T) -> Arc<T> {
        if let Some(known) = self.0.get(&value) {
            return known.clone();
        }
        let value = Arc::new(value);
        self.0.insert(value.clone());
        value
    }

    fn release(&mut self, value: Arc<T>) {
        /// The pool's reference, and the caller's.
        const LAST_REFERENCES: usize = 2;
        if Arc::strong_count(&value) == LAST_REFERENCES {
            self.0.remove(&value);
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use fastrand::Rng;
    use serde_json::json;
    use tollgate_api::config::PolicyDocument;
    use tollgate_api::review::{Fault, Outcome, PolicyOutcome};
    use tollgate_plan::Version;

    use super::*;
    use crate::audit::report;

    /// For the policies `a` and `b`. Each category makes another revision.
    pub fn headings(category: &str) -> Headings {
        let spec = json!({"module": "std:cel", "mode": "audit", "category": category});
        let version = |name| Version::unavailable(PolicyDocument::named(name, &spec).unwrap(), &[]);
        ["a", "b"].map(version).iter().map(Arc::as_ref).collect()
    }

    pub fn pod(namespace: &str, name: &str) -> Audited {
        Audited {
            api_version: "v1".into(),
            kind: "Pod".into(),
            namespace: namespace.into(),
            name: name.into(),
            uid: Some(format!("uid-{name}")),
            owner: None,
        }
    }

    pub fn denied(message: &str) -> Outcome {
        Outcome::denied(None, None, Some(message.into()))
    }

    /// Takes the outcomes of `a` and then `b`.
    pub fn decision(outcomes: impl IntoIterator<Item = Outcome>) -> Decision {
        let mut decision = Decision::default();
        for (policy, outcome) in ["a", "b"].into_iter().zip(outcomes) {
            let policy = policy.into();
            decision.outcomes.push(PolicyOutcome {
                policy,
                outcome,
                mode: Default::default(),
                denies: false,
                object: None,
            });
        }
        decision
    }

    fn any_outcome(rng: &mut Rng) -> Outcome {
        match rng.u8(..5) {
            0 => Outcome::Allowed,
            1 => Outcome::Fault(Fault::Stack),
            2 => Outcome::Excepted("legacy".into()),
            3 => denied("x; y").with_violations(&["x".into(), "y".into()]),
            _ => denied(&rng.u8(..3).to_string()),
        }
    }

    fn all_it_says(ledger: &Ledger) -> String {
        let reports = ["", "shop"].map(|it| report::content(it, ledger.section(it), true, 0));
        let violations = ["a", "b"].map(|policy| {
            let names = ledger.violations(policy).map(|(space, it)| (space, &*it.key.name));
            (ledger.violation_count(policy), Vec::from_iter(names))
        });
        let pooled = [ledger.findings.0.len(), ledger.passes.0.len()];
        json!([reports, violations, pooled, ledger.objects()]).to_string()
    }

    #[test]
    fn after_any_changes_it_equals_one_that_is_made_afresh() {
        let revisions = [headings("one"), headings("two")];
        let kind = Arc::new(LookupKind::new("", "v1", "Pod"));
        for seed in 0..100 {
            let rng = &mut Rng::with_seed(seed);
            let mut ledger = Ledger::default();
            let mut latest = BTreeMap::new();
            for _ in 0..60 {
                let namespace = ["", "shop"][rng.usize(..2)];
                let name = rng.u8(..4).to_string();
                if rng.u8(..3) == 0 {
                    ledger.remove(namespace, &Key { kind: kind.clone(), name: name[..].into() });
                    latest.remove(&(namespace, name));
                    continue;
                }
                let headings = &revisions[rng.usize(..2)];
                let decision = decision(Vec::from_iter((0..rng.u8(..3)).map(|_| any_outcome(rng))));
                ledger.add(&pod(namespace, &name), &decision, headings);
                ledger.changes = Changes::default();
                ledger.add(&pod(namespace, &name), &decision, headings);
                assert!(ledger.changes.namespaces.is_empty(), "seed {seed}");
                latest.insert((namespace, name), (decision, headings));
            }
            let mut fresh = Ledger::default();
            for ((namespace, name), (decision, headings)) in &latest {
                fresh.add(&pod(namespace, name), decision, headings);
            }
            assert_eq!(all_it_says(&ledger), all_it_says(&fresh), "seed {seed}");
            ledger.retain(&kind, |_| false);
            assert_eq!(all_it_says(&ledger), all_it_says(&Ledger::default()), "seed {seed}");
        }
    }
}
