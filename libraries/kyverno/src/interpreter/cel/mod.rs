//! Rules in CEL, which run on the code of `std:cel` with Kyverno's functions added.

mod functions;

pub use tollgate_admission::Prepared;
use tollgate_admission::{Access, Answer, Match, Request};
use tollgate_cel::{Arena, Value};

use super::cluster::Cluster;
use super::error::{Error, Result, fault, invalid};
use super::json::{self, Json};
use super::scope::Scope;
use super::status::Status;
use crate::document::Cel;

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

pub fn matches(scope: Scope, plan: &[u8], request: Request) -> Result<Match> {
    tollgate_admission::matches(plan, request, &Extended::of(scope)).map_err(fault)
}

/// Audit annotations are added to `annotations`.
pub fn run(
    scope: Scope,
    plan: &[u8],
    request: Request,
    annotations: &mut Vec<(String, String)>,
) -> Result<Status> {
    // Only a test tells a skip from a pass.
    if !scope.test.is_null() && matches!(matches(scope, plan, request)?, Match::No(_)) {
        return Ok(Status::Skip);
    }
    let verdict =
        tollgate_admission::evaluate(plan, request, &Extended::of(scope)).map_err(fault)?;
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
            Status::Changed(object)
        }
    })
}

/// The host, with Kyverno's functions added.
struct Extended<'a> {
    cluster: Cluster<'a>,
    /// See [`Scope::test`].
    test: Value<'a>,
}

impl<'a> Extended<'a> {
    fn of(scope: Scope<'a>) -> Self {
        Self { cluster: *scope.cluster, test: scope.test }
    }
}

impl tollgate_admission::Host for Extended<'_> {
    fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Vec<u8>>, String> {
        self.cluster.host.get(api_version, kind, namespace, name)
    }

    fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Vec<u8>>, String> {
        self.cluster.host.list(api_version, kind, namespace)
    }

    fn find(
        &self,
        api_version: &str,
        kind: &str,
        pointer: &str,
        value: &str,
    ) -> Result<Vec<Vec<u8>>, String> {
        self.cluster.host.find(api_version, kind, pointer, value)
    }

    fn kinds(&self) -> &dyn tollgate_kubernetes::Kinds {
        self.cluster.host.kinds()
    }

    fn authorize(&self, access: &Access) -> Result<Answer, String> {
        self.cluster.host.authorize(access)
    }

    fn call<'a>(
        &self,
        name: &str,
        arguments: &[Value<'a>],
        arena: &'a Arena,
    ) -> tollgate_cel::Result<Value<'a>> {
        functions::call(self.cluster, self.test, name, arguments, arena).map_err(
            |error| match error {
                Error::Fault(why) => tollgate_cel::Error::host(why),
                other => tollgate_cel::Error::invalid(other),
            },
        )
    }
}
