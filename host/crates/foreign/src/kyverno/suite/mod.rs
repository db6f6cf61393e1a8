//! This module runs a `kyverno-test.yaml`.

mod bindings;
mod evidence;
mod expected;
mod given;
mod stand_ins;
mod subjects;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Map, Value};
use tollgate_api::json;
use tollgate_api::kinds::split;

use self::evidence::{Evidence, Row};
use self::expected::Expected;
use self::given::Given;
use self::stand_ins::{GlobalEntry, MockCall, StandIns};
use self::subjects::Subjects;
use crate::Input;
use crate::suite::{CaseResult, Failure, Run, SuiteError, Suites, invalid, named_files};

/// The fields of a Test that make no difference to a policy that Tollgate runs.
const PASSED_OVER: [&str; 3] = ["apiVersion", "kind", "targetResources"];

/// The fields that give something other than a Kubernetes object to judge, and what that is.
const PAYLOADS: [(&str, &str); 4] = [
    ("jsonPayload", "a JSON document"),
    ("jsonPayloads", "JSON documents"),
    ("httpPayloads", "an HTTP server's requests"),
    ("envoyPayloads", "an Envoy proxy's requests"),
];

pub struct KyvernoTests;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Test {
    metadata: Value,
    /// The older place of `metadata.name`.
    name: Option<String>,
    policies: Vec<PathBuf>,
    exceptions: Vec<PathBuf>,
    resources: Vec<PathBuf>,
    param_resources: Vec<PathBuf>,
    cluster_resources: Vec<PathBuf>,
    api_call_responses: Vec<MockCall>,
    global_context_entries: Vec<GlobalEntry>,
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
        // Older tests have the group of Kyverno's policies.
        ["cli.kyverno.io", "kyverno.io"].contains(&split(api_version).0) && kind == "Test"
    }

    fn file_stem(&self) -> Option<&'static str> {
        Some("kyverno-test")
    }

    fn fixtures<'a>(&self, test: &'a Input) -> Vec<&'a str> {
        let inputs = ["resources", "targetResources", "variables", "context", "userinfo"];
        let mut files = named_files(&test.value, &inputs);
        for result in test.items("/results") {
            let outputs = ["patchedResources", "generatedResource", "generatedResources"];
            files.extend(named_files(result, &outputs));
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
        let is_known = |field: &str| {
            PASSED_OVER.contains(&field) || PAYLOADS.iter().any(|(payload, _)| *payload == field)
        };
        if let Some(field) = self.others.keys().find(|field| !is_known(field)) {
            return invalid(format!(
                "unknown field `{field}`; a Test has policies, exceptions, resources, \
                 paramResources, clusterResources, apiCallResponses, globalContextEntries, \
                 variables, values, context, userinfo and results"
            ));
        } else if !self.checks.is_empty() {
            return invalid(
                "`checks` are assertion trees, which Tollgate does not evaluate; \
                 write them as `results`",
            );
        }
        for (index, expected) in self.results.iter().enumerate() {
            expected.validate().map_err(|error| error.within(format!("results[{index}]")))?;
        }
        Ok(())
    }

    fn results(&self, run: &mut Run) -> Result<Vec<CaseResult>, SuiteError> {
        let started = Instant::now();
        // In a whole library, one test that is refused must not hide the other tests' results.
        let refusal = |case: &str, why: String| {
            Ok(vec![self.result(case, vec![Failure::Message(why)], false, started)])
        };
        if let Some(why) = self.other_payload() {
            return refusal("it is for admission", why);
        }
        let objects = run.values(&self.resources)?;
        let given = self.given(&objects, run)?;
        let written = run.values(&self.policies)?;
        let files = [&self.policies[..], &self.exceptions[..]].concat();
        let subjects = match Subjects::load(&files, &given, run) {
            Ok(subjects) => subjects,
            Err(error) => return refusal("its policies load", error.to_string()),
        };
        if self.results.is_empty() {
            return Ok(vec![self.result("has no results", Vec::new(), true, started)]);
        }
        let mut by_operation = BTreeMap::new();
        for operation in BTreeSet::from_iter(self.results.iter().map(Expected::operation)) {
            let judged = objects.iter().map(|it| subjects.judge(it, operation, &given, run));
            by_operation.insert(operation, judged.collect::<Result<Vec<_>, _>>()?);
        }
        let mut results = Vec::new();
        for expected in &self.results {
            let evidence = Evidence {
                subjects: &subjects,
                written: &written,
                objects: &objects,
                judged: &by_operation[&expected.operation()],
            };
            let patched = run.values(expected.patched_resources.as_slice())?;
            let started = Instant::now();
            for Row { resource, failures, is_unmatched } in evidence.rows(expected, &patched) {
                let case = expected.case_name(&resource);
                results.push(self.result(&case, failures, is_unmatched, started));
            }
        }
        Ok(results)
    }

    /// Why it is refused, if it has nothing to judge but payloads.
    fn other_payload(&self) -> Option<String> {
        let (field, what) = PAYLOADS.iter().find(|(field, _)| self.others.contains_key(*field))?;
        self.resources.is_empty().then(|| {
            format!("with {field} it tests {what}, and Tollgate judges only Kubernetes' requests")
        })
    }

    fn given(&self, objects: &[Value], run: &mut Run) -> Result<Given, SuiteError> {
        let mut stand_ins = StandIns::default();
        stand_ins.objects = run.values(&self.param_resources)?;
        if !self.cluster_resources.is_empty() {
            stand_ins.add_cluster(&self.cluster_resources, objects, run)?;
        }
        stand_ins.add_calls(&self.api_call_responses)?;
        stand_ins.add_global_entries(&self.global_context_entries, run)?;
        Ok(Given {
            values: first(&self.variables, run)?.unwrap_or(self.values.clone()),
            context: first(&self.context, run)?.unwrap_or_default(),
            user: first(&self.userinfo, run)?.unwrap_or_default(),
            stand_ins,
        })
    }

    fn result(
        &self,
        case: &str,
        failures: Vec<Failure>,
        is_unmatched: bool,
        started: Instant,
    ) -> CaseResult {
        let name = self.metadata["name"].as_str().or(self.name.as_deref());
        CaseResult {
            test: name.unwrap_or("kyverno-test").to_owned(),
            case: case.to_owned(),
            failures,
            is_unmatched,
            elapsed: started.elapsed(),
        }
    }
}

fn first(file: &Option<PathBuf>, run: &mut Run) -> Result<Option<Value>, SuiteError> {
    Ok(run.values(file.as_slice())?.into_iter().next())
}
