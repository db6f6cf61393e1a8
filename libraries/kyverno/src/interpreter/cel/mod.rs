//! Rules in CEL, which run on the code of `std:cel` with Kyverno's functions added.

mod encodings;
mod http;
mod images;
mod math;
mod patterns;
mod resources;

mod functions;

pub use functions::{OF_IMAGE_POLICIES, canonical};
pub use tollgate_admission::Prepared;
use tollgate_admission::{Dialect, Extensions, Match, Policy, Review, apply_patch};
use tollgate_cel::{Arena, Value};

use super::error::{Error, Result, fault, invalid};
use super::json;
use super::scope::Scope;
use super::status::Status;
use crate::document::{Cel, Exception, autogen};

pub fn prepare(cel: &mut Cel) -> Result<Prepared> {
    // Kyverno takes a message of several lines, and Kubernetes does not.
    for message in cel.validations.iter_mut().flat_map(|validation| &mut validation.message) {
        *message = Vec::from_iter(message.split_whitespace()).join(" ");
    }
    let inputs: &[_] = match cel.image_validation {
        Some(_) => &["images", "attestors", "attestations", "ref"],
        None => &["exceptions"],
    };
    let mut settings = cel.tree().map_err(fault)?;
    remove_nulls(&mut settings);
    let dialect = Dialect { functions: functions::ALL, inputs };
    tollgate_admission::prepare_extended(settings.to_string().as_bytes(), dialect).map_err(invalid)
}

fn remove_nulls(value: &mut serde_json::Value) {
    if let Some(members) = value.as_object_mut() {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(remove_nulls);
    }
    value.as_array_mut().into_iter().flatten().for_each(remove_nulls);
}

/// The inputs and the functions that only an ImageValidatingPolicy has.
pub trait ImageLibrary {
    fn input<'v>(&self, name: &str, arena: &'v Arena) -> Result<Value<'v>>;

    fn call<'v>(&self, name: &str, arguments: &[Value<'v>], arena: &'v Arena) -> Result<Value<'v>>;
}

/// Compiled CEL, with all that it can see.
#[derive(Clone, Copy)]
pub struct Program<'a, 'p> {
    pub scope: Scope<'a>,
    pub prepared: &'p [u8],
    pub review: Review<'p>,
    /// Those that cover the request, and leave it to the policy what to do about that.
    pub exceptions: &'p [&'p Exception],
    pub images: Option<&'p dyn ImageLibrary>,
}

impl<'a> Program<'a, '_> {
    pub fn matches(&self) -> Result<Match> {
        self.policy().matches(self.review).map_err(fault)
    }

    /// The value of the auxiliary expression at this place.
    pub fn auxiliary(&self, index: usize) -> Result<Value<'a>> {
        let json = self.policy().auxiliary(self.review, index).map_err(fault)?.map_err(invalid)?;
        json::read_copy(json.as_bytes(), self.scope.arena())
    }

    /// Audit annotations are added to `annotations`.
    pub fn run(&self, annotations: &mut Vec<(String, String)>) -> Result<Status<'a>> {
        let scope = self.scope;
        // Only a test tells a skip from a pass.
        if !matches!(scope.test, Value::Null) && matches!(self.matches()?, Match::No(_)) {
            return Ok(Status::Skip);
        }
        let verdict = self.policy().judge(self.review).map_err(fault)?;
        annotations.extend(verdict.audit_annotations);
        let mutates = scope.cluster.header.mutates;
        Ok(match (verdict.denial, verdict.patch) {
            (Some(denial), _) if mutates => return Err(Error::Invalid(denial.message)),
            (Some(denial), _) => Status::Fail(denial.message),
            (None, None) => Status::Pass,
            (None, Some(patch)) => {
                let Ok(serde_json::Value::Array(operations)) = serde_json::from_slice(&patch)
                else {
                    return Err(fault("a mutation's patch is no list"));
                };
                let object =
                    apply_patch(json::to_tree(scope.object)?, operations).map_err(fault)?;
                let object = object.ok_or_else(|| fault("a mutation's patch does not apply"))?;
                Status::Changed(json::from_tree(&object, scope.arena())?)
            }
        })
    }

    fn policy(&self) -> Policy<'_> {
        Policy { prepared: self.prepared, host: self.scope.cluster.host, extensions: Some(self) }
    }
}

impl Extensions for Program<'_, '_> {
    fn input<'v>(&self, name: &str, arena: &'v Arena) -> tollgate_cel::Result<Value<'v>> {
        if name != "exceptions" {
            let library = self.images.ok_or_else(|| tollgate_cel::Error::unbound(name))?;
            return library.input(name, arena).map_err(for_cel);
        }
        let gathered = |field: fn(&Exception) -> &Vec<String>| {
            let texts = self.exceptions.iter().flat_map(|exception| field(exception));
            json::list(texts.map(|text| json::string(text, arena)), arena)
        };
        let images = gathered(|exception| &exception.images);
        let values = gathered(|exception| &exception.allowed_values);
        Ok(json::map([("allowedImages", images), ("allowedValues", values)], arena))
    }

    fn call<'v>(
        &self,
        name: &str,
        arguments: &[Value<'v>],
        arena: &'v Arena,
    ) -> tollgate_cel::Result<Value<'v>> {
        let result = match self.images {
            Some(library) if OF_IMAGE_POLICIES.contains(&name) => {
                library.call(name, arguments, arena)
            }
            _ => functions::call(self.scope, canonical(name), arguments, arena),
        };
        result.map_err(for_cel)
    }

    fn note_failure(&self, check: std::fmt::Arguments) {
        let rule = autogen::original_name(self.scope.rule.name);
        self.scope.cluster.host.note_failure(format_args!("rule {rule}: {check}"));
    }
}

fn for_cel(error: Error) -> tollgate_cel::Error {
    match error {
        Error::Fault(why) => tollgate_cel::Error::host(why),
        other => tollgate_cel::Error::invalid(other),
    }
}
