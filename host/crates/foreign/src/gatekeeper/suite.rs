//! This module runs a `suite.yaml` of Gatekeeper's gator.

use std::path::{Path, PathBuf};
use std::time::Instant;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::document::{self, Document};
use tollgate_api::json::{self, or_default};
use tollgate_api::kinds::split;
use tollgate_api::review::{Operation, Request, Verdict, assemble};

use super::constraint::{Constraint, Point};
use crate::suite::{
    CaseResult, Failure, LoadedPolicy, Run, Submission, SuiteError, Suites, invalid, named_files,
};
use crate::{Input, Part, Reason, Translated};

pub struct GatorSuites;

#[derive(Deserialize)]
struct Suite {
    #[serde(default)]
    skip: bool,
    tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Test {
    name: String,
    template: PathBuf,
    constraint: PathBuf,
    expansion: Option<PathBuf>,
    #[serde(default, deserialize_with = "or_default")]
    cases: Vec<Case>,
    #[serde(default)]
    invalid: bool,
    #[serde(default)]
    skip: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    object: PathBuf,
    #[serde(default, deserialize_with = "or_default")]
    inventory: Vec<PathBuf>,
    assertions: Vec<Assertion>,
    #[serde(default)]
    skip: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Assertion {
    #[serde(default)]
    violations: Value,
    message: Option<String>,
}

/// One line of a suite's report.
enum Check<'a> {
    Case(&'a Case),
    IsInvalid,
    /// All that a test with no cases can show.
    Loads,
}

#[derive(Default)]
struct Checked {
    failures: Vec<String>,
    is_unmatched: bool,
}

/// A test's Constraint, as the Policies that it becomes.
struct Loaded {
    /// Each with whether it judges generated objects.
    policies: Vec<(Box<dyn LoadedPolicy>, bool)>,
    /// False if its actions are scoped to other enforcement points than gator.
    is_in_scope: bool,
}

impl Loaded {
    /// None if nothing matches the request. gator expands a manifest, but not a review.
    fn violations(
        &self,
        request: &Request,
        is_review: bool,
        inventory: &[Document],
    ) -> Result<Option<Vec<String>>, SuiteError> {
        if !self.is_in_scope {
            return Ok(Some(Vec::new()));
        }
        let mut violations: Option<Vec<String>> = None;
        for (policy, _) in self.policies.iter().filter(|(_, expands)| !(is_review && *expands)) {
            if let Some(verdict) = policy.judge(request, inventory)? {
                violations.get_or_insert_default().extend(messages(verdict));
            }
        }
        Ok(violations)
    }
}

impl Suites for GatorSuites {
    fn api_version(&self) -> &'static str {
        "test.gatekeeper.sh/v1alpha1"
    }

    fn is_test(&self, api_version: &str, _kind: &str) -> bool {
        split(api_version).0 == split(self.api_version()).0
    }

    fn fixtures<'a>(&self, suite: &'a Input) -> Vec<&'a str> {
        let cases = suite.items("/tests").iter().filter_map(|test| test["cases"].as_array());
        cases.flatten().flat_map(|case| named_files(case, &["object", "inventory"])).collect()
    }

    fn run(&self, suite: &Value, run: &mut Run) -> Result<Vec<CaseResult>, SuiteError> {
        let suite: Suite = json::typed(suite)?;
        let mut results = Vec::new();
        for test in suite.tests.iter().filter(|test| !suite.skip && !test.skip) {
            for check in test.checks() {
                let name = check.name();
                if !run.wants(&test.name, name) {
                    continue;
                }
                let started = Instant::now();
                let checked = match check {
                    Check::Case(case) => test.case(case, run),
                    Check::IsInvalid => test.is_invalid(run),
                    Check::Loads => test.load(&[], run).map(|_| Checked::default()),
                };
                let Checked { failures, is_unmatched } =
                    checked.map_err(|error| error.within(format!("case {}/{name}", test.name)))?;
                results.push(CaseResult {
                    test: test.name.clone(),
                    case: name.to_owned(),
                    failures: failures.into_iter().map(Failure::Message).collect(),
                    is_unmatched,
                    elapsed: started.elapsed(),
                });
            }
        }
        Ok(results)
    }
}

impl<'a> Check<'a> {
    fn name(&self) -> &'a str {
        match self {
            Self::Case(case) => &case.name,
            Self::IsInvalid => "is invalid",
            Self::Loads => "loads",
        }
    }
}

impl Test {
    fn checks(&self) -> Vec<Check<'_>> {
        let mut checks: Vec<_> = self.cases.iter().filter(|it| !it.skip).map(Check::Case).collect();
        if self.invalid {
            checks.push(Check::IsInvalid);
        } else if self.cases.is_empty() {
            checks.push(Check::Loads);
        }
        checks
    }

    fn case(&self, case: &Case, run: &mut Run) -> Result<Checked, SuiteError> {
        if case.assertions.is_empty() {
            return invalid("it has no assertion");
        }
        let [object] = &run.read(&case.object, document::parse)?[..] else {
            return invalid(format!("{} must hold one object", case.object.display()));
        };
        let mut inventory = Vec::new();
        for file in &case.inventory {
            inventory.extend(run.read(file, document::parse)?);
        }
        let loaded = self.load(&inventory, run)?;
        let request = request(object, &inventory, run)?;
        let violations =
            loaded.violations(&request, object.kind == "AdmissionReview", &inventory)?;
        let mut failures = Vec::new();
        for assertion in &case.assertions {
            failures.extend(assertion.failure(violations.as_deref().unwrap_or_default())?);
        }
        let secrets = request.secrets();
        let failures: Vec<_> = failures.iter().map(|it| secrets.text(it).into_owned()).collect();
        Ok(Checked { is_unmatched: violations.is_none() && failures.is_empty(), failures })
    }

    /// Any other error than the Constraint's own, such as a missing file, makes the test unusable.
    fn is_invalid(&self, run: &mut Run) -> Result<Checked, SuiteError> {
        let failures = match self.load(&[], run) {
            Ok(_) => vec!["the Constraint loads".into()],
            Err(error) if blames_the_constraint(&error, &run.path(&self.constraint)) => Vec::new(),
            Err(error) => return Err(error),
        };
        Ok(Checked { failures, is_unmatched: false })
    }

    fn load(&self, inventory: &[Document], run: &mut Run) -> Result<Loaded, SuiteError> {
        let mut inputs = Vec::new();
        let mut files = Vec::new();
        for name in [&self.template, &self.constraint].into_iter().chain(&self.expansion) {
            inputs.extend(run.inputs(name)?);
            files.resize(inputs.len(), run.path(name));
        }
        inputs.extend(surroundings(inventory));
        let parts = run.harness.translate(&inputs);
        let mut policies = Vec::new();
        for ((file, input), part) in files.iter().zip(&inputs).zip(parts) {
            let part = part.map_err(|cause| SuiteError::untranslated(file, input, cause))?;
            if let Part::Policies(own) = part {
                policies.extend(own);
            }
        }
        let judging: Vec<_> = inputs.iter().filter(|it| crate::is_a_policy(it)).collect();
        let Some(Ok(constraint)) =
            judging.first().filter(|_| judging.len() == 1).map(|it| Constraint::of(it))
        else {
            let file = run.path(&self.constraint);
            return invalid(format!("{} must hold one Constraint", file.display()));
        };
        let is_in_scope = constraint.action_at(Point::Gator).is_some();
        let load = |policy: Translated| {
            let expands = policy.spec["expansion"].is_object();
            Ok((run.harness.load(policy)?, expands))
        };
        let policies = policies.into_iter().map(load).collect::<Result<_, SuiteError>>()?;
        Ok(Loaded { policies, is_in_scope })
    }
}

/// The documents of a Gatekeeper that behaves as gator does. It is sent every operation, and syncs
/// the kinds of the inventory.
fn surroundings(inventory: &[Document]) -> [Input; 2] {
    let namespaces = LookupKind::namespaces();
    let supplied = inventory.iter().map(|it| (&it.api_version, &it.kind));
    // With no kind at all, a template that reads the inventory would be refused.
    let kinds = supplied.chain([(&namespaces.api_version, &namespaces.kind)]);
    let synced = kinds.map(|(api_version, kind)| {
        let (group, version) = split(api_version);
        json!({"group": group, "version": version, "kind": kind})
    });
    let sync_set = json!({
        "apiVersion": "syncset.gatekeeper.sh/v1alpha1",
        "kind": "SyncSet",
        "spec": {"gvks": synced.collect::<Value>()},
    });
    let webhooks = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "webhooks": [{"name": "validation.gatekeeper.sh", "rules": [{"operations": ["*"]}]}],
    });
    [sync_set, webhooks].map(|value| Input::new(1, value))
}

/// `document` is a manifest or an AdmissionReview. gator takes a review that lacks most fields, so
/// the rest are made from its object.
fn request(document: &Document, inventory: &[Document], run: &Run) -> Result<Request, SuiteError> {
    if document.kind != "AdmissionReview" {
        return creating(document, inventory, run);
    }
    let given = json::member(&document.json, "request").unwrap_or_default();
    let objects = ["object", "oldObject"].map(|field| json::member(given, field));
    let parsed = objects[0].or(objects[1]).map(document::parse).transpose()?.unwrap_or_default();
    let Some(object) = parsed.first() else { return invalid("its review holds no object") };
    let mut fields: Map<String, Value> = json::tree(given)?;
    fields.retain(|key, value| !value.is_null() && key != "object" && key != "oldObject");
    let mut envelope: Map<String, Value> = json::tree(&creating(object, inventory, run)?.envelope)?;
    envelope.extend(fields);
    Ok(Request::scan(&assemble(&json::bytes(&envelope), objects), None)?)
}

/// gator implies no namespace.
fn creating(document: &Document, inventory: &[Document], run: &Run) -> Result<Request, SuiteError> {
    if tollgate_kinds::is_misspelt(&document.api_version, &document.kind) {
        return invalid(format!("{:?} is not how Kubernetes spells a kind", document.kind));
    }
    run.harness.request(Submission {
        document,
        object: Some(&document.json),
        old_object: None,
        operation: Operation::Create,
        namespace: "",
        user_info: None,
        sub_resource: None,
        resource: None,
        context: inventory,
    })
}

/// The message of each violation. `std:cel` gives them as the lines of one message.
fn messages(verdict: Verdict) -> Vec<String> {
    match verdict.violations.is_empty() {
        true => verdict.message.iter().flat_map(|text| text.lines()).map(str::to_owned).collect(),
        false => verdict.violations,
    }
}

/// Whether a Constraint is refused for what it says itself, and not for its template.
fn blames_the_constraint(error: &SuiteError, constraint: &Path) -> bool {
    let SuiteError::Untranslated { file, cause, .. } = error else { return false };
    file == constraint
        && matches!(**cause, Reason::Shape(_) | Reason::Config(_) | Reason::Invalid(_))
}

impl Assertion {
    fn failure(&self, violations: &[String]) -> Result<Option<String>, SuiteError> {
        let pattern = Regex::new(self.message.as_deref().unwrap_or_default())
            .or_else(|error| invalid(error.to_string()))?;
        let count = violations.iter().filter(|message| pattern.is_match(message)).count();
        // YAML reads an unquoted `yes` as true.
        let (holds, wanted) = match &self.violations {
            Value::Number(wanted) => (wanted.as_u64() == Some(count as u64), wanted.to_string()),
            no if *no == false || no == "no" => (count == 0, "no".into()),
            yes if yes.is_null() || *yes == true || yes == "yes" => (count > 0, "some".into()),
            other => {
                return invalid(format!("violations is {other}, and must be yes, no or a number"));
            }
        };
        let matching =
            self.message.as_ref().map(|text| format!(" matching {text}")).unwrap_or_default();
        let found = violations.join("\n");
        Ok((!holds)
            .then(|| format!("expected {wanted} violations{matching}, but got {count}\n{found}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assertion_counts_the_violations_that_its_message_matches() {
        let violations = ["no owner".to_owned(), "no team".to_owned()];
        for (assertion, holds) in [
            (json!({}), true),
            (json!({"violations": true}), true),
            (json!({"violations": "no"}), false),
            (json!({"violations": 2}), true),
            (json!({"violations": 2, "message": "team$"}), false),
            (json!({"violations": false, "message": "^team"}), true),
        ] {
            let failure = json::typed::<Assertion>(&assertion).unwrap().failure(&violations);
            assert_eq!(failure.unwrap().is_none(), holds, "{assertion}");
        }
        let vague: Assertion = json::typed(&json!({"violations": "some"})).unwrap();
        assert!(vague.failure(&violations).is_err());
    }
}
