//! Rules in CEL, which run on the code of `std:cel` with Kyverno's functions added.

mod functions;

pub use tollgate_admission::Prepared;
use tollgate_admission::{Extensions, Match, Policy, Review};
use tollgate_cel::{Arena, Value};

use super::error::{Error, Result, fault, invalid};
use super::json::{self, Json};
use super::scope::Scope;
use super::status::Status;
use crate::document::{Cel, autogen};

pub fn prepare(cel: &mut Cel) -> Result<Prepared> {
    // Kyverno takes a message of several lines, and Kubernetes does not.
    for message in cel.validations.iter_mut().flat_map(|validation| &mut validation.message) {
        *message = Vec::from_iter(message.split_whitespace()).join(" ");
    }
    let mut settings = serde_json::to_value(&*cel).map_err(fault)?;
    remove_nulls(&mut settings);
    tollgate_admission::prepare_extended(settings.to_string().as_bytes(), functions::ALL)
        .map_err(invalid)
}

fn remove_nulls(value: &mut serde_json::Value) {
    if let Some(members) = value.as_object_mut() {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(remove_nulls);
    }
    value.as_array_mut().into_iter().flatten().for_each(remove_nulls);
}

pub fn matches(scope: Scope, prepared: &[u8], review: Review) -> Result<Match> {
    let extensions = Some(&Extended(scope) as _);
    Policy { prepared, host: scope.cluster.host, extensions }.matches(review).map_err(fault)
}

/// Audit annotations are added to `annotations`.
pub fn run<'a>(
    scope: Scope<'a>,
    prepared: &[u8],
    review: Review,
    annotations: &mut Vec<(String, String)>,
) -> Result<Status<'a>> {
    // Only a test tells a skip from a pass.
    if !scope.test.is_null() && matches!(matches(scope, prepared, review)?, Match::No(_)) {
        return Ok(Status::Skip);
    }
    let extensions = Some(&Extended(scope) as _);
    let policy = Policy { prepared, host: scope.cluster.host, extensions };
    let verdict = policy.judge(review).map_err(fault)?;
    annotations.extend(verdict.audit_annotations);
    let mutates = scope.cluster.header.mutates;
    Ok(match (verdict.denial, verdict.patch) {
        (Some(denial), _) if mutates => return Err(Error::Invalid(denial.message)),
        (Some(denial), _) => Status::Fail(denial.message),
        (None, None) => Status::Pass,
        (None, Some(patch)) => {
            let mut object = json::to_tree(scope.object)?;
            let patch = serde_json::from_slice::<json_patch::Patch>(&patch).map_err(fault)?;
            json_patch::patch(&mut object, &patch).map_err(fault)?;
            Status::Changed(json::from_tree(&object, scope.arena())?)
        }
    })
}

/// What Kyverno adds to CEL, for the rule of this scope.
struct Extended<'a>(Scope<'a>);

impl Extensions for Extended<'_> {
    fn call<'a>(
        &self,
        name: &str,
        arguments: &[Value<'a>],
        arena: &'a Arena,
    ) -> tollgate_cel::Result<Value<'a>> {
        let Self(scope) = self;
        let result = functions::call(*scope.cluster, scope.test, name, arguments, arena);
        result.map_err(|error| match error {
            Error::Fault(why) => tollgate_cel::Error::host(why),
            other => tollgate_cel::Error::invalid(other),
        })
    }

    fn note_failure(&self, check: std::fmt::Arguments) {
        let rule = autogen::original_name(self.0.rule.name);
        self.0.cluster.host.note_failure(format_args!("rule {rule}: {check}"));
    }
}
