//! This module runs a `kyverno-test.yaml`.

mod evidence;
mod expected;
mod given;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use tollgate_api::config::{LookupKind, Phase};
use tollgate_api::document::{self, Document, MAX_FILE_BYTES};
use tollgate_api::json;
use tollgate_engine::harness::{self, Failure, RuleResult};
use tollgate_engine::load::{LoadRound, Loader};
use tollgate_engine::policy::Policy;
use tollgate_engine::source::Contents;

use self::evidence::{Evidence, Row};
use self::expected::{Expected, names};
use self::given::Given;
use super::Ran;

pub const GROUP: &str = "cli.kyverno.io/";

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

impl Test {
    fn validate(&self) -> Result<()> {
        if let Some(field) = self.others.keys().find(|it| !PASSED_OVER.contains(&it.as_str())) {
            bail!(
                "unknown field `{field}`; a Test has policies, exceptions, resources, variables, \
                 values, context, userinfo and results"
            );
        }
        ensure!(self.checks.is_empty(), "Tollgate has no `checks`; write them as `results`");
        for (index, expected) in self.results.iter().enumerate() {
            expected.validate().with_context(|| format!("results[{index}]"))?;
        }
        Ok(())
    }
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
        test.validate()?;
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
        if test.results.is_empty() {
            note("has no results".into(), Vec::new(), true, Instant::now());
        }
        let mut judged = Vec::new();
        for object in &objects {
            judged.push(judge(&policies, &written, &given, object).await?);
        }
        let evidence =
            Evidence { policies: &policies, written: &written, objects: &objects, judged: &judged };
        for expected in &test.results {
            let patched = self.read(expected.patched_resources.as_slice())?;
            let label = [expected.policy_name(), &expected.rule].join(" ");
            let started = Instant::now();
            for Row { resource, failures, is_unmatched } in evidence.rows(expected, &patched) {
                let case = format!("{} {resource}", label.trim());
                note(case.trim().to_owned(), failures, is_unmatched, started);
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
