//! `Subjects` is the policies under test, loaded so that `std:kyverno` reports each rule's result.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use tollgate_api::config::LookupKind;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::kinds::split;
use tollgate_api::review::{Fault, Request};
use tollgate_kinds::Model;
use tollgate_kyverno::document::resource_key;

use super::expected::{RuleResult, names};
use super::given::{Given, items};
use crate::suite::{LoadedPolicy, Run, SuiteError};
use crate::{Part, Translated};

const LOOKUPS: [&str; 4] = ["configMap", "apiCall", "imageRegistry", "globalReference"];

/// Mutators come first.
pub struct Subjects(Vec<Subject>);

/// One Policy. A policy of Kyverno's may become several.
struct Subject {
    /// The name of the policy of Kyverno's that it was made from.
    origin: String,
    rules: Vec<String>,
    mutates: bool,
    loaded: Box<dyn LoadedPolicy>,
}

/// What one Policy made of one object.
pub struct Judged<'a> {
    pub policy: &'a str,
    pub results: Vec<RuleResult>,
    pub object: Value,
}

/// The message of `std:kyverno` under a test.
#[derive(Default, Deserialize)]
struct Report {
    results: Vec<RuleResult>,
    /// As the rules left it. Null if the policy did not run.
    object: Value,
}

impl Subjects {
    /// `names` are the files of the policies and their exceptions.
    pub fn load(names: &[PathBuf], given: &Given, run: &mut Run) -> Result<Self, SuiteError> {
        let mut inputs = Vec::new();
        let mut counts = Vec::new();
        for name in names {
            let own = run.inputs(name)?;
            counts.push(own.len());
            inputs.extend(own);
        }
        inputs.iter_mut().for_each(|input| remove_lookups(&mut input.value));
        let kind = |it: Document| LookupKind { api_version: it.api_version, kind: it.kind };
        let inventory: Vec<_> = given.objects("default").into_iter().map(kind).collect();
        let mut parts = inputs.iter().zip(run.harness.translate(&inputs));
        let mut subjects = Vec::new();
        for (name, count) in names.iter().zip(counts) {
            let earlier = subjects.len();
            let mut refusal = None;
            for (input, part) in parts.by_ref().take(count) {
                match part {
                    // Only the cases of a rule that is refused fail.
                    Ok(Part::Policies(policies) | Part::Partly(policies, _)) => {
                        for policy in policies {
                            subjects.push(Subject::load(input.name(), policy, &inventory, run)?);
                        }
                    }
                    Ok(Part::Unbound | Part::Used | Part::Unrelated) => {}
                    Err(cause) => refusal = refusal.or(Some((input, cause))),
                }
            }
            // A file may hold other objects beside its policies.
            if let Some((input, cause)) = refusal.filter(|_| subjects.len() == earlier) {
                return Err(SuiteError::untranslated(&run.path(name), input, cause));
            }
        }
        subjects.sort_by_key(|subject| !subject.mutates);
        Ok(Self(subjects))
    }

    /// The names of a policy's rules that loaded.
    pub fn rules_of(&self, policy: &str) -> impl Iterator<Item = &str> {
        let own = self.0.iter().filter(move |subject| subject.origin == policy);
        own.flat_map(|subject| &subject.rules).map(String::as_str)
    }

    /// Each policy sees the object as the mutators before it left it.
    pub fn judge(
        &self,
        object: &Value,
        given: &Given,
        run: &Run,
    ) -> Result<Vec<Judged<'_>>, SuiteError> {
        let mut object = object.clone();
        let mut judged = Vec::new();
        for subject in &self.0 {
            let request = given.request(&subject.origin, &object, run);
            let request = request.map_err(|error| error.within(names(&object).join("/")))?;
            let context = given.objects(names(&object)[1]);
            let mut report = subject.report(&request, &context).unwrap_or_else(Report::of_fault);
            // A failure quotes them.
            for RuleResult { message, .. } in &mut report.results {
                *message = request.secrets().text(message).into();
            }
            if subject.mutates && report.object.is_object() {
                object = report.object;
            }
            let policy = &subject.origin;
            judged.push(Judged { policy, results: report.results, object: object.clone() });
        }
        Ok(judged)
    }
}

/// A test's values stand for what its rules would look up, so those entries of each `context` go.
fn remove_lookups(holder: &mut Value) {
    if let Some(Value::Array(entries)) = holder.get_mut("context") {
        entries.retain(|entry| LOOKUPS.iter().all(|source| entry[source].is_null()));
    }
    for field in ["spec", "rules", "validate", "mutate", "foreach"] {
        match holder.get_mut(field) {
            Some(Value::Array(all)) => all.iter_mut().for_each(remove_lookups),
            Some(one) => remove_lookups(one),
            None => {}
        }
    }
}

impl Subject {
    fn load(
        origin: &str,
        mut policy: Translated,
        inventory: &[LookupKind],
        run: &mut Run,
    ) -> Result<Self, SuiteError> {
        let settings = &mut policy.spec["settings"];
        settings["test"] = true.into();
        // `resource.Get` names a plural, and the test has no CRD to say of which kind.
        for LookupKind { api_version, kind } in inventory {
            let plural = Model::default().resource(api_version, kind).plural;
            settings["kinds"][resource_key(split(api_version).0, &plural)] = kind.as_str().into();
        }
        let name = |rule: &Value| rule["name"].as_str().unwrap_or_default().to_owned();
        Ok(Self {
            origin: origin.to_owned(),
            rules: items(&settings["rules"]).iter().map(name).collect(),
            mutates: policy.spec["phase"] == "mutate",
            loaded: run.harness.load(policy)?,
        })
    }

    fn report(&self, request: &Request, context: &[Document]) -> Result<Report, Fault> {
        let Some(verdict) = self.loaded.judge(request, context)? else {
            return Ok(Report::default());
        };
        json::tree(verdict.message.unwrap_or_default().as_bytes())
            .map_err(|_| Fault::Output("it is no Kyverno policy".into()))
    }
}

impl Report {
    fn of_fault(fault: Fault) -> Self {
        let message = fault.to_string();
        let result = RuleResult { rule: String::new(), result: "error".into(), message };
        Self { results: vec![result], object: Value::Null }
    }
}
