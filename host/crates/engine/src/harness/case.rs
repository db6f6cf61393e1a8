//! This module runs one case of a PolicyTest. A mutated object is run again, and must not change.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tollgate_api::config::{Case, Input, Phase, PolicyTest};
use tollgate_api::document::{self, Document, DocumentError, MAX_FILE_BYTES};
use tollgate_api::redact::Secrets;
use tollgate_api::review::conversion::ConversionReview;
use tollgate_api::review::{Decision, Operation, Outcome};
use tollgate_api::{json, kinds};
use tollgate_files::{Files, ReadError};
use tollgate_plan::Conflict;
use tollgate_sandbox::lookup::OfflineLookups;

use super::cluster::Cluster;
use super::dispatch::{CALL_TIMEOUT, dispatch};
use super::expect::{self, Failure, Observation};
use super::sub_resource;
use super::subject::{Circumstances, Form, Subject, SubjectError};
use crate::chain::{ConvertError, Enforcement};
use crate::exemptions::Exemptions;
use crate::policy::Policy;
use crate::routes::Routes;

/// The case cannot be run, which is not the same as failing.
#[derive(Debug, thiserror::Error)]
pub enum CaseError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{}: {cause}", path.display())]
    Document { path: PathBuf, cause: DocumentError },
    #[error("an inline object is unusable: {}", .0.cause)]
    Inline(DocumentError),
    #[error("an input holds {0} objects, where a case takes one")]
    Count(usize),
    #[error(transparent)]
    Subject(#[from] SubjectError),
    #[error("an object is {0}")]
    Tree(#[from] json::TreeError),
    #[error(transparent)]
    Conflict(#[from] Conflict),
}

/// A PolicyTest with the policies that it names.
pub struct Suite<'a> {
    pub file: &'a Path,
    pub test: &'a PolicyTest,
    pub policies: Vec<Arc<Policy>>,
    /// The PolicyExceptions in the files beside the policies.
    pub exemptions: Exemptions,
}

impl Suite<'_> {
    /// Runs the case as `enforce`, with look-ups answered from its context. Returns its failures,
    /// so an empty list is a pass.
    pub async fn run(&self, case: &Case, files: &mut Files) -> Result<Vec<Failure>, CaseError> {
        let mut context = Vec::new();
        for input in self.test.spec.context.iter().chain(&case.context) {
            context.extend(self.read(input, files)?);
        }
        let mut cluster = Cluster::default();
        cluster.exemptions = self.exemptions.clone();
        context.iter().for_each(|document| cluster.learn(document));
        let snapshot = OfflineLookups::new(context);
        let routes =
            Routes::new(self.policies.iter().map(|policy| Arc::new(policy.rehearsal(&snapshot))))?;

        let mut one = |input: &Option<Input>| {
            input.as_ref().map(|input| self.read_one(input, files)).transpose()
        };
        let object = one(&case.object)?;
        let old_object = one(&case.old_object)?;
        let review = one(&case.review)?;
        let observation = match (review, object.as_ref().or(old_object.as_ref())) {
            (Some(review), _) if review.kind == "ConversionReview" => {
                let request =
                    ConversionReview::parse(&review.json).map_err(SubjectError::from)?.request;
                let [object] = request.objects[..] else {
                    return Err(CaseError::Count(request.objects.len()));
                };
                convert(&routes, object.get().as_bytes(), &request.desired_api_version).await?
            }
            (Some(review), _) => {
                admit(&routes, &cluster, Subject::from_review(review.json)?).await?
            }
            (None, Some(document)) => match &case.desired_api_version {
                Some(desired) => convert(&routes, &document.json, desired).await?,
                None => {
                    admit(
                        &routes,
                        &cluster,
                        subject(case, document, old_object.as_ref(), &cluster, &routes)?,
                    )
                    .await?
                }
            },
            (None, None) => return Err(CaseError::Count(0)),
        };

        let expect = case.expect.clone().unwrap_or_default();
        let expected_object = match expect.object.as_ref().map(|input| self.expected(input, files))
        {
            Some(read) => Some(read?),
            None => None,
        };
        let secrets = observation.secrets.clone();
        let mut failures = expect::compare(&expect, expected_object, observation);
        failures.iter_mut().for_each(|failure| failure.redact(&secrets));
        Ok(failures)
    }

    /// The expected object. Null if its file is missing or empty, so that `--update` can write it.
    fn expected(&self, input: &Input, files: &mut Files) -> Result<Value, CaseError> {
        if let Input::Inline(object) = input {
            return Ok(object.clone().into());
        }
        match self.read_one(input, files) {
            Ok(document) => Ok(json::tree(&document.json)?),
            Err(CaseError::Count(0)) => Ok(Value::Null),
            Err(CaseError::Read(ReadError::Io { cause, .. }))
                if cause.kind() == std::io::ErrorKind::NotFound =>
            {
                Ok(Value::Null)
            }
            Err(error) => Err(error),
        }
    }

    fn read_one(&self, input: &Input, files: &mut Files) -> Result<Document, CaseError> {
        let [document] = self
            .read(input, files)?
            .try_into()
            .map_err(|all: Vec<_>| CaseError::Count(all.len()))?;
        Ok(document)
    }

    fn read(&self, input: &Input, files: &mut Files) -> Result<Vec<Document>, CaseError> {
        match input {
            Input::Inline(object) => {
                document::parse(&json::bytes(object)).map_err(CaseError::Inline)
            }
            Input::File(name) => {
                let path = self.file.with_file_name(name);
                let contents = files.read(&path, MAX_FILE_BYTES)?;
                document::manifests(&contents).map_err(|cause| CaseError::Document { path, cause })
            }
        }
    }
}

fn subject(
    case: &Case,
    document: &Document,
    old: Option<&Document>,
    cluster: &Cluster,
    routes: &Routes,
) -> Result<Subject, CaseError> {
    let of_kind = cluster.kinds.parent(kinds::split(&document.api_version).0, &document.kind);
    let scale = (document.kind == "Scale").then_some("scale");
    let name = case.sub_resource.as_deref().or(of_kind.map(|(_, name)| name)).or(scale);
    let usual = name.filter(|_| case.object.is_some()).and_then(sub_resource::operation);
    let mut circumstances = Circumstances {
        operation: case.operation.or(usual).unwrap_or(case.operation()),
        sub_resource: name.map(str::to_owned),
        ..Circumstances::default()
    };
    if let Some(user_info) = &case.user_info {
        circumstances.user_info = user_info.clone().into();
    }
    let mut document = document.clone();
    let mut old = old.cloned();
    if name == Some("scale") {
        circumstances.resource = Some(sub_resource::scaled(&document, &cluster.kinds, routes));
        document = sub_resource::as_scale(&document)?;
        old = old.as_ref().map(sub_resource::as_scale).transpose()?;
    }
    let old = old.filter(|_| circumstances.operation == Operation::Update);
    let build = |circumstances: &Circumstances| match &old {
        Some(old) => {
            let objects = [Some(&*document.json), Some(&*old.json)];
            Subject::from_objects(&document, objects, circumstances, cluster)
        }
        None => Subject::new(&document, circumstances, cluster),
    };
    let expect = case.expect.as_ref();
    let expects_denial =
        expect.is_some_and(|it| it.allowed.map_or(it.message.is_some(), |allowed| !allowed));
    Ok(match build(&circumstances) {
        // A cluster would refuse it too. The case shows that the policy does not count on that.
        Err(SubjectError::Sent(_)) if expects_denial => {
            build(&Circumstances { form: Form::Verbatim, ..circumstances })?
        }
        built => built?,
    })
}

async fn admit(
    routes: &Routes,
    cluster: &Cluster,
    subject: Subject,
) -> Result<Observation, CaseError> {
    let decision = dispatch(routes, cluster, &subject, Enforcement::Strict.into()).await;
    let mut failures = faults(&decision);
    let result = decision
        .mutated_object()
        .or(subject.request.object.as_ref())
        .filter(|_| decision.allowed());
    let object: Option<Value> =
        result.map(|json| json::tree(&subject.as_written(json))).transpose()?;
    // A mutator that is never reinvoked need not be idempotent.
    let routes = &routes.only(|_, chain| chain.phase != Phase::Mutate || !chain.runs_once());
    if let (Some(mutated), Some(once)) = (decision.mutated_object(), &object) {
        let subject = subject.resubmitted(mutated);
        let again = dispatch(routes, cluster, &subject, Enforcement::Strict.into()).await;
        if let Some((_, message)) = again.denial() {
            failures.push(Failure::SecondPassDenied(message.to_owned()));
        } else if let Some(twice) = again.mutated_object() {
            failures.push(Failure::NotIdempotent {
                once: once.clone(),
                twice: json::tree(&subject.as_written(twice))?,
            });
        }
    }
    let secrets = subject.request.secrets_after(&decision).into();
    Ok(Observation { decision, object, failures, secrets })
}

fn faults(decision: &Decision) -> Vec<Failure> {
    let faults = decision.outcomes.iter().filter_map(|each| match &each.outcome {
        Outcome::Fault(fault) => {
            Some(Failure::Fault(format!("policy {} failed: {fault}", each.policy)))
        }
        _ => None,
    });
    faults.collect()
}

async fn convert(routes: &Routes, object: &[u8], desired: &str) -> Result<Observation, CaseError> {
    let secrets = Arc::new(Secrets::of("", [object]));
    let object: &RawValue = serde_json::from_slice(object).map_err(json::TreeError::from)?;
    let mut failure = "the test names no policy with `phase: convert`".to_owned();
    for (_, chain) in routes.chains().filter(|(_, chain)| chain.phase == Phase::Convert) {
        match chain.convert(object, desired, Instant::now() + CALL_TIMEOUT).await {
            Ok(converted) => {
                let object = Some(json::tree(converted.get().as_bytes())?);
                return Ok(Observation {
                    decision: Decision::default(),
                    object,
                    failures: Vec::new(),
                    secrets,
                });
            }
            Err(error) => {
                failure = error.to_string();
                if !matches!(error, ConvertError::NoConverter { .. }) {
                    break;
                }
            }
        }
    }
    Ok(Observation {
        decision: Decision::default(),
        object: None,
        failures: vec![Failure::Fault(failure)],
        secrets,
    })
}
