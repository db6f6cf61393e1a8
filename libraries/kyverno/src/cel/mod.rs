//! Rules in CEL, which run on the code of `std:cel` with Kyverno's functions added.

mod functions;

use tollgate_admission::{Access, Answer, Match, Prepared, Request};
use tollgate_cel::{Arena, Value};

use crate::cluster::Cluster;
use crate::error::{Error, Result, fault, invalid};
use crate::json::{self, Json};
use crate::scope::Scope;
use crate::status::Status;

/// `settings` are those of `std:cel`.
pub fn prepare(settings: Value) -> Result<Prepared> {
    tollgate_admission::prepare_extended(
        settings.to_json().map_err(fault)?.as_bytes(),
        functions::ALL,
    )
    .map_err(invalid)
}

pub fn matches(scope: Scope, plan: &[u8], request: Request) -> Result<Match> {
    tollgate_admission::matches(plan, request, &Extended(*scope.cluster, scope.test)).map_err(fault)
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
        tollgate_admission::evaluate(plan, request, &Extended(*scope.cluster, scope.test))
            .map_err(fault)?;
    annotations.extend(verdict.audit_annotations);
    let mutates = scope.rule.at("cel").field("mutations").is_some();
    Ok(match (verdict.denial, verdict.patch) {
        (Some(denial), _) if mutates => return Err(Error::Invalid(denial.message)),
        (Some(denial), _) => Status::Fail(denial.message),
        (None, None) => Status::Pass,
        (None, Some(patch)) => {
            let (mut object, patch) = (
                json::to_tree(scope.object)?,
                serde_json::from_slice::<json_patch::Patch>(&patch).map_err(fault)?,
            );
            json_patch::patch(&mut object, &patch).map_err(fault)?;
            Status::Changed(object)
        }
    })
}

/// The cluster, and what a test gives in its place.
struct Extended<'a>(Cluster<'a>, Value<'a>);

impl tollgate_admission::Host for Extended<'_> {
    fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Vec<u8>>, String> {
        self.0.host.get(api_version, kind, namespace, name)
    }

    fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Vec<u8>>, String> {
        self.0.host.list(api_version, kind, namespace)
    }

    fn find(
        &self,
        api_version: &str,
        kind: &str,
        pointer: &str,
        value: &str,
    ) -> Result<Vec<Vec<u8>>, String> {
        self.0.host.find(api_version, kind, pointer, value)
    }

    fn kinds(&self) -> &dyn tollgate_kubernetes::Kinds {
        self.0.host.kinds()
    }

    fn authorize(&self, access: &Access) -> Result<Answer, String> {
        self.0.host.authorize(access)
    }

    fn call<'a>(
        &self,
        name: &str,
        arguments: &[Value<'a>],
        arena: &'a Arena,
    ) -> tollgate_cel::Result<Value<'a>> {
        functions::call(self.0, self.1, name, arguments, arena).map_err(|error| match error {
            Error::Fault(why) => tollgate_cel::Error::host(why),
            other => tollgate_cel::Error::invalid(other),
        })
    }
}
