//! `Subjects` is the policies under test, loaded so that each rule's result can be seen.

use std::path::PathBuf;

use serde_json::Value;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::kinds::split;
use tollgate_api::review::{Fault, Request};
use tollgate_kyverno::document::resource_key;

use super::bindings::{self, Binding};
use super::expected::{Report, RuleResult, names};
use super::given::{Given, Occasion, items};
use crate::kyverno::MODERN;
use crate::suite::{LoadedPolicy, Run, SuiteError};
use crate::{Input, Part, Translated};

pub struct Subjects {
    /// Mutators come first.
    loaded: Vec<Subject>,
    /// The name of each policy that is refused in whole or in part, and why.
    refusals: Vec<(String, String)>,
}

/// One Policy. A policy of Kyverno's may become several, and so may one with several bindings.
struct Subject {
    /// The name by which the test knows it.
    origin: String,
    rules: Vec<String>,
    mutates: bool,
    /// Whether it is of one of Kyverno's CEL kinds.
    is_cel: bool,
    judge: Judge,
}

enum Judge {
    /// `std:kyverno`, which under a test reports each rule's result.
    Rules(Box<dyn LoadedPolicy>),
    Binding(Binding),
}

/// What one Policy made of one object.
pub struct Judged<'a> {
    pub policy: &'a str,
    pub results: Vec<RuleResult>,
    pub object: Value,
    is_of_bindings: bool,
}

impl Subjects {
    /// `names` are the files of the policies and their exceptions.
    pub fn load(names: &[PathBuf], given: &Given, run: &mut Run) -> Result<Self, SuiteError> {
        let by_file = read(names, given, run)?;
        let counts = Vec::from_iter(by_file.iter().map(Vec::len));
        let inputs = Vec::from_iter(by_file.into_iter().flatten());
        run.harness.learn(&given.stand_ins.model);
        let mut parts = inputs.iter().zip(run.harness.translate(&inputs));
        let mut loaded = Vec::new();
        let mut refusals = Vec::new();
        for (name, count) in names.iter().zip(counts) {
            let earlier = loaded.len();
            let mut first_refusal = None;
            for (input, part) in parts.by_ref().take(count) {
                let policies = match part {
                    Ok(Part::Policies(policies)) => policies,
                    // Only the cases of a rule that is refused fail.
                    Ok(Part::Partly(policies, cause)) => {
                        refusals.push((origin(input).to_owned(), cause.to_string()));
                        policies
                    }
                    Ok(Part::Unbound | Part::Used | Part::Unrelated) => continue,
                    Err(cause) => {
                        refusals.push((origin(input).to_owned(), cause.to_string()));
                        first_refusal.get_or_insert((input, cause));
                        continue;
                    }
                };
                for policy in policies {
                    loaded.push(Subject::load(input, policy, given, run)?);
                }
            }
            // A file may hold other objects beside its policies.
            if let Some((input, cause)) = first_refusal.filter(|_| loaded.len() == earlier) {
                return Err(SuiteError::untranslated(&run.path(name), input, cause));
            }
        }
        loaded.sort_by_key(|subject| !subject.mutates);
        Ok(Self { loaded, refusals })
    }

    /// The names of a policy's rules that loaded.
    pub fn rules_of(&self, policy: &str) -> impl Iterator<Item = &str> {
        let own = self.loaded.iter().filter(move |subject| subject.origin == policy);
        own.flat_map(|subject| &subject.rules).map(String::as_str)
    }

    /// Why a document of this name, or some of its rules, did not load.
    pub fn refusal_of(&self, policy: &str) -> &str {
        let own = self.refusals.iter().find(|(name, _)| name == policy);
        own.map_or("the document of this name is no policy", |(_, why)| why)
    }

    /// Each policy sees the object as the mutators before it left it.
    pub fn judge(
        &self,
        object: &Value,
        operation: Option<&str>,
        given: &Given,
        run: &Run,
    ) -> Result<Vec<Judged<'_>>, SuiteError> {
        let mut object = object.clone();
        let mut all = Vec::new();
        for subject in &self.loaded {
            let policy = &subject.origin;
            let context = given.objects(names(&object)[1], subject.is_cel);
            let request =
                given.request(Occasion { policy, object: &object, operation }, &context, run);
            let request = request.map_err(|error| error.within(names(&object).join("/")))?;
            let mut report = subject.report(&request, &object, &context).unwrap_or_else(|fault| {
                let results = vec![RuleResult::unnamed("error", fault.to_string())];
                Report { results, object: Value::Null }
            });
            // A failure quotes them.
            for RuleResult { message, .. } in &mut report.results {
                *message = request.secrets().text(message).into();
            }
            if subject.mutates && report.object.is_object() {
                object = report.object;
            }
            let is_of_bindings = matches!(subject.judge, Judge::Binding(_));
            let results = report.results;
            add(&mut all, Judged { policy, results, object: object.clone(), is_of_bindings });
        }
        Ok(all)
    }
}

/// A policy with several bindings has one result, which is the gravest of theirs.
fn add<'a>(all: &mut Vec<Judged<'a>>, judged: Judged<'a>) {
    let is_sibling = |it: &&mut Judged| it.is_of_bindings && it.policy == judged.policy;
    match all.iter_mut().find(is_sibling).filter(|_| judged.is_of_bindings) {
        Some(earlier) => {
            let results = earlier.results.drain(..).chain(judged.results);
            earlier.results = Vec::from_iter(results.max_by_key(RuleResult::gravity));
            earlier.object = judged.object;
        }
        None => all.push(judged),
    }
}

/// The documents of each file, as the test is to run them.
fn read(names: &[PathBuf], given: &Given, run: &mut Run) -> Result<Vec<Vec<Input>>, SuiteError> {
    let mut by_file = names.iter().map(|name| run.inputs(name)).collect::<Result<Vec<_>, _>>()?;
    let all = Vec::from_iter(by_file.iter().flatten());
    let missing_from = |own: &Vec<Input>| {
        Vec::from_iter(own.iter().filter_map(|input| bindings::missing_binding(input, &all)))
    };
    let missing = Vec::from_iter(by_file.iter().map(missing_from));
    for (own, missing) in by_file.iter_mut().zip(missing) {
        own.extend(missing);
        for input in own {
            given.stand_ins.settle_lookups(&mut input.value);
            bindings::complete(input);
        }
    }
    Ok(by_file)
}

/// A test names one of Kubernetes' policies, and not its bindings.
fn origin(input: &Input) -> &str {
    let bound = input.text("/spec/policyName").filter(|_| bindings::is_a_binding(input));
    bound.unwrap_or(input.name())
}

impl Subject {
    fn load(
        input: &Input,
        mut policy: Translated,
        given: &Given,
        run: &mut Run,
    ) -> Result<Self, SuiteError> {
        let origin = origin(input).to_owned();
        let mutates = policy.spec["phase"] == "mutate";
        let is_cel = input.group() == MODERN;
        if bindings::is_a_binding(input) {
            let judge = Judge::Binding(Binding::load(policy, &given.stand_ins.objects, run)?);
            return Ok(Self { origin, rules: vec![String::new()], mutates, is_cel, judge });
        }
        let settings = &mut policy.spec["settings"];
        settings["test"] = true.into();
        // `resource.Get` names a plural, and the test may have no CRD to say of which kind.
        for Document { api_version, kind, .. } in given.objects("default", is_cel) {
            let plural = given.stand_ins.model.resource(&api_version, &kind).plural;
            settings["kinds"][resource_key(split(&api_version).0, &plural)] = kind.into();
        }
        let name = |rule: &Value| rule["name"].as_str().unwrap_or_default().to_owned();
        let rules = items(&settings["rules"]).iter().map(name).collect();
        Ok(Self { origin, rules, mutates, is_cel, judge: Judge::Rules(run.harness.load(policy)?) })
    }

    fn report(
        &self,
        request: &Request,
        object: &Value,
        context: &[Document],
    ) -> Result<Report, Fault> {
        let rules = match &self.judge {
            Judge::Binding(binding) => return binding.report(request, object, context),
            Judge::Rules(rules) => rules,
        };
        let Some(verdict) = rules.judge(request, context)? else { return Ok(Report::default()) };
        json::tree(verdict.message.unwrap_or_default().as_bytes())
            .map_err(|_| Fault::Output("it is no Kyverno policy".into()))
    }
}
