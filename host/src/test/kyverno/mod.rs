//! This module runs a `kyverno-test.yaml`.

mod expected;
mod given;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use tollgate_api::config::{LookupKind, Phase};
use tollgate_api::document::{self, Document, MAX_FILE_BYTES};
use tollgate_api::json;
use tollgate_engine::harness::{self, Failure, RuleResult};
use tollgate_engine::load::{LoadRound, Loader};
use tollgate_engine::policy::Policy;
use tollgate_engine::source::Contents;

use self::expected::{Expected, names};
use self::given::Given;
use super::Ran;

pub const GROUP: &str = "cli.kyverno.io/";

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
}

/// What one of Kyverno's policies made of one object.
struct Judged<'a> {
    policy: &'a str,
    results: Vec<RuleResult>,
    object: Value,
}

pub struct Runner<'a> {
    pub file: &'a Path,
    pub loader: &'a mut Loader,
    pub pass: &'a mut LoadRound,
}

impl Runner<'_> {
    pub async fn run(&mut self, document: &Document, filter: Option<&str>) -> Result<Vec<Ran>> {
        let test: Test = json::typed(&json::tree(&document.json)?)?;
        ensure!(test.checks.is_empty(), "Tollgate has no `checks`; write them as `results`");
        let title = test.metadata["name"].as_str().unwrap_or("kyverno-test");
        let mut first =
            |file: &Option<PathBuf>| anyhow::Ok(self.read(file.as_slice())?.into_iter().next());
        let given = Given {
            values: first(&test.variables)?.unwrap_or(test.values.clone()),
            context: first(&test.context)?.unwrap_or_default(),
            user: first(&test.userinfo)?.unwrap_or_default(),
        };
        let (objects, written) = (self.read(&test.resources)?, self.read(&test.policies)?);
        let (mut results, file) = (Vec::new(), self.file);
        let mut note = |case: String, failures: Vec<Failure>, is_unmatched, started: Instant| {
            let (file, place, test) =
                (file.to_owned(), (document.line, results.len()), title.to_owned());
            if filter.is_none_or(|text| format!("{title}/{case}").contains(text)) {
                results.push(Ran {
                    file,
                    place,
                    test,
                    case,
                    expected_file: None,
                    failures,
                    updated: false,
                    is_unmatched,
                    elapsed: started.elapsed(),
                });
            }
        };
        // In a whole library, one policy that is refused must not hide the other tests' results.
        let policies = match self.policies(&test, &given).await {
            Ok(policies) => policies,
            Err(error) => {
                note(
                    "its policies load".into(),
                    vec![Failure::Fault(format!("{error:#}"))],
                    false,
                    Instant::now(),
                );
                return Ok(results);
            }
        };
        let mut judged = Vec::new();
        for object in &objects {
            judged.push((object, judge(&policies, &written, &given, object).await?));
        }
        for expected in &test.results {
            let patched = self.read(expected.patched_resources.as_slice())?;
            let is_named = |object: &Value| {
                let [_, namespace, name] = names(object);
                expected.resources.is_empty()
                    || expected
                        .resources
                        .iter()
                        .any(|it| it == name || *it == format!("{namespace}/{name}"))
            };
            let mut chosen: Vec<_> = judged.iter().filter(|(object, _)| is_named(object)).collect();
            if chosen.iter().any(|(object, _)| object["kind"] == *expected.kind)
                && !expected.resources.is_empty()
            {
                chosen.retain(|(object, _)| object["kind"] == *expected.kind);
            }
            let label = [expected.policy_name(), &expected.rule].join(" ");
            if chosen.is_empty() {
                note(
                    format!("{} {}", label.trim(), expected.resources.join(", ")),
                    Vec::new(),
                    true,
                    Instant::now(),
                );
            }
            for (object, all) in chosen {
                let (started, mut failures, mut is_unmatched) = (Instant::now(), Vec::new(), true);
                for own in all.iter().filter(|it| it.policy == expected.policy_name()) {
                    for result in own.results.iter().filter(|it| expected.is_about(&it.rule)) {
                        is_unmatched = false;
                        failures.extend(expected.failure(result, &patched, &own.object));
                    }
                }
                if is_refused(&policies, &written, expected) {
                    failures.push(Failure::Fault(
                        "this rule is refused; `tollgate import` says why".into(),
                    ));
                }
                let is_unmatched = is_unmatched && failures.is_empty();
                note(
                    format!("{} {}", label.trim(), names(object).join("/")),
                    failures,
                    is_unmatched,
                    started,
                );
            }
        }
        Ok(results)
    }

    /// Mutators come first.
    async fn policies(&mut self, test: &Test, given: &Given) -> Result<Vec<Arc<Policy>>> {
        let paths: Vec<_> = test
            .policies
            .iter()
            .chain(&test.exceptions)
            .map(|name| self.file.with_file_name(name))
            .collect();
        let kinds = given
            .objects("default")
            .into_iter()
            .map(|it| LookupKind { api_version: it.api_version, kind: it.kind })
            .collect();
        let mut policies = Vec::new();
        for unit in Contents::of_foreign_test(&paths, kinds, &mut self.pass.reading.files) {
            // A file may hold other objects beside its policies.
            unit.error
                .filter(|_| unit.definitions.is_empty())
                .map_or(Ok(()), Err)
                .context(unit.origin)?;
            for definition in &unit.definitions {
                policies.push(self.loader.policy(definition, self.pass).await?);
            }
        }
        policies.sort_by_key(|policy| policy.spec.phase != Phase::Mutate);
        Ok(policies)
    }

    fn read(&mut self, names: &[PathBuf]) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        for path in names.iter().map(|name| self.file.with_file_name(name)) {
            let values = document::values(&self.pass.reading.files.read(&path, MAX_FILE_BYTES)?);
            all.extend(
                values
                    .with_context(|| path.display().to_string())?
                    .into_iter()
                    .map(|(_, value)| value),
            );
        }
        Ok(all)
    }
}

/// The name of the Kyverno policy that a Policy was made from, to which a translation may have added.
fn origin<'a>(policy: &Policy, written: &'a [Value]) -> &'a str {
    written
        .iter()
        .map(|it| names(it)[2])
        .filter(|name| policy.name.contains(name))
        .max_by_key(|name| name.len())
        .unwrap_or_default()
}

fn is_refused(policies: &[Arc<Policy>], written: &[Value], expected: &Expected) -> bool {
    let has_rule = |spec: &Value| {
        given::items(&spec["rules"])
            .iter()
            .any(|rule| expected.is_about(rule["name"].as_str().unwrap_or_default()))
    };
    let is_written =
        |policy: &Value| policy["spec"]["rules"].is_null() || has_rule(&policy["spec"]);
    let mut own =
        policies.iter().filter(|policy| origin(policy, written) == expected.policy_name());
    written.iter().any(|it| names(it)[2] == expected.policy_name() && is_written(it))
        && !own.any(|policy| has_rule(&serde_json::json!(policy.spec.settings)))
}

/// Each policy sees the object as the mutators before it left it.
async fn judge<'a>(
    policies: &[Arc<Policy>],
    written: &'a [Value],
    given: &Given,
    object: &Value,
) -> Result<Vec<Judged<'a>>> {
    let (mut object, mut judged) = (object.clone(), Vec::new());
    for loaded in policies {
        let policy = origin(loaded, written);
        let (request, values) =
            given.request(policy, &object).with_context(|| names(&object).join("/"))?;
        let results =
            match harness::report(loaded, &request, &values, &given.objects(names(&object)[1]))
                .await
            {
                Ok(report) if loaded.spec.phase == Phase::Mutate && report.object.is_object() => {
                    object = report.object;
                    report.results
                }
                Ok(report) => report.results,
                Err(fault) => vec![RuleResult {
                    rule: String::new(),
                    result: "error".into(),
                    message: fault.to_string(),
                }],
            };
        judged.push(Judged { policy, results, object: object.clone() });
    }
    Ok(judged)
}
