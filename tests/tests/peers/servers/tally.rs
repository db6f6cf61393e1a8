//! `Tally` adds up the reports of one run, and keeps each in `target/oracle`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use tollgate_tests::paths;

use super::{items, text};

pub struct Tally {
    folder: PathBuf,
    reports: usize,
    /// By what became of them.
    inputs: BTreeMap<String, u64>,
    /// One for each policy that an input reached, by its effect.
    verdicts: BTreeMap<String, u64>,
    reached: BTreeSet<String>,
    /// The policies that denied or changed some input on both sides.
    effective: BTreeSet<String>,
    unreached: BTreeSet<String>,
    /// How often each thing kept an input from agreeing, with the first example.
    shortfalls: BTreeMap<String, (u64, String)>,
}

impl Tally {
    pub fn new(run: &str) -> Self {
        let folder = paths::root("target/oracle").join(run);
        fs::remove_dir_all(&folder).ok();
        fs::create_dir_all(&folder).unwrap();
        Self {
            folder,
            reports: 0,
            inputs: BTreeMap::new(),
            verdicts: BTreeMap::new(),
            reached: BTreeSet::new(),
            effective: BTreeSet::new(),
            unreached: BTreeSet::new(),
            shortfalls: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, report: &Value) {
        self.reports += 1;
        fs::write(self.folder.join(format!("{}.json", self.reports)), report.to_string()).unwrap();
        println!("report {}: {}", self.reports, report["inputs"]);
        add_counts(&mut self.inputs, &report["inputs"]);
        for (policy, effects) in report["policies"].as_object().unwrap() {
            add_counts(&mut self.verdicts, effects);
            self.reached.insert(policy.clone());
            if effects["denied"] != 0 || effects["changed"] != 0 {
                self.effective.insert(policy.clone());
            }
        }
        self.unreached.extend(items(&report["unreached"]).iter().map(|it| text(it, "").into()));
        for input in items(&report["differing"]) {
            let [operation, kind, name] =
                ["/operation", "/kind", "/name"].map(|it| text(input, it));
            for difference in items(&input["differences"]) {
                let [policy, how, detail] =
                    ["/policy", "/kind", "/detail"].map(|it| text(difference, it));
                self.fall_short(
                    &format!("{operation} {policy} {how}"),
                    1,
                    &format!("{kind} {name}: {detail}"),
                );
            }
        }
        for reason in items(&report["unproven"]) {
            let count = reason["count"].as_u64().unwrap();
            self.fall_short(text(reason, "/detail"), count, text(reason, "/first/name"));
        }
        for problem in items(&report["problems"]) {
            self.fall_short(text(problem, ""), 1, "");
        }
    }

    fn fall_short(&mut self, what: &str, count: u64, example: &str) {
        let first = || (0, format!("report {}: {example}", self.reports));
        self.shortfalls.entry(what.into()).or_insert_with(first).0 += count;
    }

    /// Prints the figures, and asserts that all agree but where one of `known` is named.
    pub fn assert_agreement(self, known: &[&str]) {
        println!("inputs: {:?}\nverdicts: {:?}", self.inputs, self.verdicts);
        let unreached = self.unreached.difference(&self.reached).count();
        let reached = self.reached.len();
        let effective = self.effective.len();
        println!(
            "policies: {reached} reached, {effective} denied or changed, {unreached} unreached"
        );
        let mut unknown = 0;
        for (what, (count, example)) in &self.shortfalls {
            let is_known = known.iter().any(|words| what.contains(words));
            unknown += usize::from(!is_known);
            let label = if is_known { "known" } else { "NEW" };
            println!("{label}, {count} times: {what:.400}\n    {example:.500}");
        }
        assert_eq!(unknown, 0, "the reports are in {}", self.folder.display());
        assert!(effective > 0, "no policy denied or changed anything");
    }
}

fn add_counts(sums: &mut BTreeMap<String, u64>, counts: &Value) {
    for (name, count) in counts.as_object().unwrap() {
        *sums.entry(name.clone()).or_default() += count.as_u64().unwrap();
    }
}
