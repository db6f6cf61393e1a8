//! This module runs a `suite.yaml` of Gatekeeper's gator.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use tollgate_api::config::LookupKind;
use tollgate_api::document::{self, Document, MAX_FILE_BYTES};
use tollgate_api::json::{self, or_default};
use tollgate_engine::harness::{self, Failure};
use tollgate_engine::load::{LoadRound, Loader};
use tollgate_engine::policy::Policy;
use tollgate_engine::source::{Contents, SourceError};
use tollgate_foreign::Reason;

use super::Ran;

pub const GROUP: &str = "test.gatekeeper.sh/";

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

impl<'a> Check<'a> {
    fn name(&self) -> &'a str {
        match self {
            Self::Case(case) => &case.name,
            Self::IsInvalid => "is invalid",
            Self::Loads => "loads",
        }
    }
}

pub struct Runner<'a> {
    pub file: &'a Path,
    pub loader: &'a mut Loader,
    pub pass: &'a mut LoadRound,
}

impl Runner<'_> {
    pub async fn run(&mut self, document: &Document, filter: Option<&str>) -> Result<Vec<Ran>> {
        let (Suite { skip, tests }, mut results) =
            (json::typed(&json::tree(&document.json)?)?, Vec::new());
        for test in tests.iter().filter(|test| !skip && !test.skip) {
            ensure!(
                test.expansion.is_none(),
                "test {}: Tollgate has no ExpansionTemplates",
                test.name
            );
            let mut checks: Vec<_> =
                test.cases.iter().filter(|case| !case.skip).map(Check::Case).collect();
            if test.invalid {
                checks.push(Check::IsInvalid);
            } else if test.cases.is_empty() {
                checks.push(Check::Loads);
            }
            for check in checks {
                let name = check.name();
                if filter.is_some_and(|text| !format!("{}/{name}", test.name).contains(text)) {
                    continue;
                }
                let started = Instant::now();
                let Checked { failures, is_unmatched } = match check {
                    Check::Case(case) => self.case(test, case).await,
                    Check::IsInvalid => self.is_invalid(test).await,
                    Check::Loads => self.policy(test, &[]).await.map(|_| Checked::default()),
                }
                .with_context(|| format!("case {}/{name}", test.name))?;
                results.push(Ran {
                    file: self.file.to_owned(),
                    place: (document.line, results.len()),
                    test: test.name.clone(),
                    case: name.to_owned(),
                    expected_file: None,
                    failures: failures.into_iter().map(Failure::Fault).collect(),
                    updated: false,
                    is_unmatched,
                    elapsed: started.elapsed(),
                });
            }
        }
        Ok(results)
    }

    async fn case(&mut self, test: &Test, case: &Case) -> Result<Checked> {
        ensure!(!case.assertions.is_empty(), "it has no assertion");
        let [object] = &self.read(&case.object)?[..] else {
            bail!("{} must hold one object", case.object.display())
        };
        let inventory =
            case.inventory.iter().map(|file| self.read(file)).collect::<Result<Vec<_>>>()?.concat();
        let policy = self.policy(test, &inventory).await?;
        let violations = harness::violations(&policy, object, inventory).await?;
        let mut failures = Vec::new();
        for assertion in &case.assertions {
            failures.extend(assertion.failure(violations.as_deref().unwrap_or_default())?);
        }
        Ok(Checked { is_unmatched: violations.is_none() && failures.is_empty(), failures })
    }

    /// Any other error than the Constraint's own, such as a missing file, makes the test unusable.
    async fn is_invalid(&mut self, test: &Test) -> Result<Checked> {
        let constraint = self.file.with_file_name(&test.constraint);
        let failures = match self.policy(test, &[]).await {
            Ok(_) => vec!["the Constraint loads".into()],
            Err(error) if blames_the_constraint(&error, &constraint) => Vec::new(),
            Err(error) => return Err(error),
        };
        Ok(Checked { failures, is_unmatched: false })
    }

    async fn policy(&mut self, test: &Test, inventory: &[Document]) -> Result<Arc<Policy>> {
        let kind = |it: &Document| LookupKind {
            api_version: it.api_version.clone(),
            kind: it.kind.clone(),
        };
        // With no kind at all, a template that reads the inventory would be refused.
        let kinds = inventory.iter().map(kind).chain([LookupKind::namespaces()]).collect();
        let paths = [&test.template, &test.constraint].map(|name| self.file.with_file_name(name));
        let mut definitions = Vec::new();
        for unit in Contents::of_foreign_test(&paths, kinds, &mut self.pass.reading.files) {
            unit.error.map_or(Ok(()), Err).context(unit.origin)?;
            definitions.extend(unit.definitions);
        }
        let [definition] = &definitions[..] else {
            bail!("{} must hold one Constraint", paths[1].display())
        };
        Ok(self.loader.policy(definition, self.pass).await?)
    }

    fn read(&mut self, name: &Path) -> Result<Vec<Document>> {
        let path = self.file.with_file_name(name);
        document::parse(&self.pass.reading.files.read(&path, MAX_FILE_BYTES)?)
            .with_context(|| path.display().to_string())
    }
}

/// Whether a Constraint is refused for what it says, and not for its template or a missing `opa`.
fn blames_the_constraint(error: &anyhow::Error, constraint: &Path) -> bool {
    let is_in_its_file = error.to_string() == constraint.display().to_string();
    is_in_its_file
        && match error.downcast_ref() {
            Some(SourceError::Untranslated {
                cause: Reason::Shape(_) | Reason::Config(_), ..
            }) => true,
            Some(SourceError::Untranslated { cause: Reason::Unsupported(why), .. }) => {
                why.contains("parameters") && why.contains(" must be ")
            }
            _ => false,
        }
}

impl Assertion {
    fn failure(&self, violations: &[String]) -> Result<Option<String>> {
        let pattern = Regex::new(self.message.as_deref().unwrap_or_default())?;
        let count = violations.iter().filter(|message| pattern.is_match(message)).count();
        // YAML reads an unquoted `yes` as true.
        let (holds, wanted) = match &self.violations {
            Value::Number(wanted) => (wanted.as_u64() == Some(count as u64), wanted.to_string()),
            no if *no == false || no == "no" => (count == 0, "no".into()),
            yes if yes.is_null() || *yes == true || yes == "yes" => (count > 0, "some".into()),
            other => bail!("violations is {other}, and must be yes, no or a number"),
        };
        let matching =
            self.message.as_ref().map(|text| format!(" matching {text}")).unwrap_or_default();
        Ok((!holds).then(|| {
            format!(
                "expected {wanted} violations{matching}, but got {count}\n{}",
                violations.join("\n")
            )
        }))
    }
}
