//! This module runs a `kyverno-test.yaml`.

mod evidence;
mod expected;
mod given;
mod subjects;

use std::path::PathBuf;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Map, Value};
use tollgate_api::kinds::split;
use tollgate_api::{document, json};

use self::evidence::{Evidence, Row};
use self::expected::Expected;
use self::given::Given;
use self::subjects::Subjects;
use crate::Input;
use crate::suite::{CaseResult, Failure, Run, SuiteError, Suites, invalid, named_files};

/// The fields of a Test that make no difference to a policy that Tollgate runs.
const PASSED_OVER: [&str; 7] = [
    "apiVersion",
    "kind",
    "name",
    "clusterResources",
    "jsonPayload",
    "paramResources",
    "targetResources",
];

pub struct KyvernoTests;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Test {
    metadata: Value,
    policies: Vec<PathBuf>,
    exceptions: Vec<PathBuf>,
    resources: Vec<PathBuf>,
    variables: Option<PathBuf>,
    values: Value,
    context: Option<PathBuf>,
    userinfo: Option<PathBuf>,
    results: Vec<Expected>,
    checks: Vec<Value>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Suites for KyvernoTests {
    fn api_version(&self) -> &'static str {
        "cli.kyverno.io/v1alpha1"
    }

    fn is_test(&self, api_version: &str, kind: &str) -> bool {
        split(api_version).0 == split(self.api_version()).0 && kind == "Test"
    }

    fn file_stem(&self) -> Option<&'static str> {
        Some("kyverno-test")
    }

    fn fixtures<'a>(&self, test: &'a Input) -> Vec<&'a str> {
        let inputs = ["resources", "targetResources", "variables", "context", "userinfo"];
        let mut files = named_files(&test.value, &inputs);
        for result in test.items("/results") {
            files.extend(named_files(result, &["patchedResources", "generatedResource"]));
        }
        let policies = named_files(&test.value, &["policies", "exceptions"]);
        files.retain(|file| !policies.contains(file));
        files
    }

    fn run(&self, test: &Value, run: &mut Run) -> Result<Vec<CaseResult>, SuiteError> {
        let test: Test = json::typed(test)?;
        test.validate()?;
        let mut results = test.results(run)?;
        results.retain(|result| run.wants(&result.test, &result.case));
        Ok(results)
    }
}

impl Test {
    fn validate(&self) -> Result<(), SuiteError> {
        if let Some(field) = self.others.keys().find(|it| !PASSED_OVER.contains(&it.as_str())) {
            return invalid(format!(
                "unknown field `{field}`; a Test has policies, exceptions, resources, variables, \
                 values, context, userinfo and results"
            ));
        } else if !self.checks.is_empty() {
            return invalid("Tollgate has no `checks`; write them as `results`");
        }
        for (index, expected) in self.results.iter().enumerate() {
            expected.validate().map_err(|error| error.within(format!("results[{index}]")))?;
        }
        Ok(())
    }

    fn results(&self, run: &mut Run) -> Result<Vec<CaseResult>, SuiteError> {
        let given = Given {
            values: first(&self.variables, run)?.unwrap_or(self.values.clone()),
            context: first(&self.context, run)?.unwrap_or_default(),
            user: first(&self.userinfo, run)?.unwrap_or_default(),
        };
        let objects = values(&self.resources, run)?;
        let written = values(&self.policies, run)?;
        let files = [&self.policies[..], &self.exceptions[..]].concat();
        let started = Instant::now();
        // In a whole library, one policy that is refused must not hide the other tests' results.
        let subjects = match Subjects::load(&files, &given, run) {
            Ok(subjects) => subjects,
            Err(error) => {
                let failures = vec![Failure::Message(error.to_string())];
                return Ok(vec![self.result("its policies load", failures, false, started)]);
            }
        };
        let mut results = Vec::new();
        if self.results.is_empty() {
            results.push(self.result("has no results", Vec::new(), true, started));
        }
        let judged = objects.iter().map(|object| subjects.judge(object, &given, run));
        let judged = judged.collect::<Result<Vec<_>, _>>()?;
        let evidence =
            Evidence { subjects: &subjects, written: &written, objects: &objects, judged: &judged };
        for expected in &self.results {
            let patched = values(expected.patched_resources.as_slice(), run)?;
            let label = [expected.policy_name(), &expected.rule].join(" ");
            let started = Instant::now();
            for Row { resource, failures, is_unmatched } in evidence.rows(expected, &patched) {
                let case = format!("{} {resource}", label.trim());
                results.push(self.result(case.trim(), failures, is_unmatched, started));
            }
        }
        Ok(results)
    }

    fn result(
        &self,
        case: &str,
        failures: Vec<Failure>,
        is_unmatched: bool,
        started: Instant,
    ) -> CaseResult {
        CaseResult {
            test: self.metadata["name"].as_str().unwrap_or("kyverno-test").to_owned(),
            case: case.to_owned(),
            failures,
            is_unmatched,
            elapsed: started.elapsed(),
        }
    }
}

/// The documents of these files.
fn values(files: &[PathBuf], run: &mut Run) -> Result<Vec<Value>, SuiteError> {
    let mut all = Vec::new();
    for file in files {
        all.extend(run.read(file, document::values)?.into_iter().map(|(_, value)| value));
    }
    Ok(all)
}

fn first(file: &Option<PathBuf>, run: &mut Run) -> Result<Option<Value>, SuiteError> {
    Ok(values(file.as_slice(), run)?.into_iter().next())
}
