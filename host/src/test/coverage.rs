//! `--coverage` lists the validations and rules that no case made fail.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use tollgate_engine::policy::Policy;
use tollgate_sandbox::Coverage;

use crate::style::{DIM, NOTE, plain};

/// How many of the policies that share their rules a heading names.
const NAMES_SHOWN: usize = 3;

/// The policies of one run, each with the file of a test that uses it.
#[derive(Default)]
pub struct Tally(Vec<(String, Option<PathBuf>, Arc<Coverage>)>);

/// Policies that run the same rules, and so cover them together.
#[derive(Serialize)]
pub struct Group {
    #[serde(skip)]
    identity: String,
    policies: Vec<String>,
    /// The files of their tests.
    tests: Vec<String>,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    label: String,
    /// Whether some case made it fail.
    covered: bool,
}

impl Tally {
    /// It passes over a policy whose module lists no checks.
    pub fn add(&mut self, policy: &Policy, test: Option<&Path>) {
        if let Some(coverage) = policy.coverage().filter(|it| !it.checks.is_empty()) {
            self.0.push((policy.name.to_string(), test.map(Path::to_owned), coverage.clone()));
        }
    }

    pub fn finish(self) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for (name, test, coverage) in self.0 {
            let known = groups.iter().position(|group| group.identity == coverage.identity);
            let index = known.unwrap_or_else(|| {
                groups.push(Group::new(&coverage));
                groups.len() - 1
            });
            let group = &mut groups[index];
            add_once(&mut group.policies, name);
            if let Some(test) = test {
                add_once(&mut group.tests, test.to_string_lossy().into());
            }
            for (check, noted) in group.checks.iter_mut().zip(&coverage.checks) {
                check.covered |= noted.take_failure();
            }
        }
        groups
    }
}

fn add_once(all: &mut Vec<String>, one: String) {
    if !all.contains(&one) {
        all.push(one);
    }
}

impl Group {
    fn new(coverage: &Coverage) -> Self {
        let labels = coverage.checks.iter().map(|check| check.label.clone());
        Self {
            identity: coverage.identity.clone(),
            policies: Vec::new(),
            tests: Vec::new(),
            checks: labels.map(|label| Check { label, covered: false }).collect(),
        }
    }
}

pub fn write(groups: &[Group], out: &mut dyn Write) -> io::Result<()> {
    if groups.is_empty() {
        return writeln!(out, "\nNo policy here has validations or rules in CEL, Rego or Kyverno.");
    }
    for group in groups.iter().filter(|group| group.checks.iter().any(|it| !it.covered)) {
        let mut names = group.policies[..group.policies.len().min(NAMES_SHOWN)].join(", ");
        if group.policies.len() > NAMES_SHOWN {
            names += &format!(" and {} more", group.policies.len() - NAMES_SHOWN);
        }
        let tested = match group.tests.first() {
            Some(file) => format!("tested in {}", plain(file)),
            None => "no test names it".into(),
        };
        writeln!(out, "\n{} {DIM}({tested}){DIM:#}", plain(&names))?;
        for check in group.checks.iter().filter(|check| !check.covered) {
            writeln!(out, "  {NOTE}never failed{NOTE:#}  {}", plain(&check.label))?;
        }
    }
    let checks = groups.iter().flat_map(|group| &group.checks);
    let covered = checks.clone().filter(|check| check.covered).count();
    writeln!(out, "\nCases made {covered} of {} validations and rules fail", checks.count())
}
