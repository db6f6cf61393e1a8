//! This module translates Kyverno's policies, with their exceptions, into Policies on `std:kyverno`.
//!
//! It reads only envelopes: what a rule matches, its phase and its action. The rules go into the
//! settings as they were written. The guest makes autogen's copies, checks the expressions, and
//! works out what they need.

mod exceptions;
mod globals;
mod kinds;
mod namespaces;

mod workloads;

mod classic;
mod modern;

mod engine;
mod suite;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_kyverno::document::{self, Document, Refusal};

pub use self::engine::Kyverno;
use self::exceptions::Exceptions;
use self::globals::Globals;
use self::kinds::Registration;
use crate::engine::Context;
use crate::resources::Resources;
use crate::translated::not_admission;
use crate::{Dependence, Input, Part, Reason, Translated};

const CLASSIC: &str = "kyverno.io";
const MODERN: &str = "policies.kyverno.io";
/// Images are pinned after every other mutation, as in Kyverno.
const PIN_ORDER: i32 = 1000;

/// What a policy's translation needs of the other documents.
pub struct Library<'a> {
    exceptions: Exceptions<'a>,
    globals: Globals<'a>,
    resources: Arc<Resources>,
    default_namespace: String,
}

impl<'a> Library<'a> {
    pub fn of(context: &Context<'a>) -> Self {
        Self {
            exceptions: Exceptions::of(context),
            globals: Globals::among(context.inputs),
            resources: context.resources.clone(),
            default_namespace: context.default_namespace().to_owned(),
        }
    }

    pub fn translate(&self, input: &Input) -> Result<Part, Reason> {
        match (input.group(), input.kind().trim_start_matches("Namespaced")) {
            (CLASSIC, "ClusterPolicy" | "Policy") => classic::translate(input, self),
            (MODERN, "ValidatingPolicy" | "MutatingPolicy" | "ImageValidatingPolicy") => {
                modern::translate(input, self)
            }
            (CLASSIC | MODERN, "PolicyException") => exceptions::check(input).map(|()| Part::Used),
            (CLASSIC, globals::KIND) => globals::check(input).map(|()| Part::Used),
            (MODERN, "GeneratingPolicy") => {
                Err(not_admission("it generates objects, which is a controller's work"))
            }
            (CLASSIC, "CleanupPolicy" | "ClusterCleanupPolicy") | (MODERN, "DeletingPolicy") => {
                Err(not_admission("it deletes objects on a schedule, which is a controller's work"))
            }
            (CLASSIC | MODERN, _) => Err(not_admission(
                "it is none of Kyverno's kinds for admission, such as ClusterPolicy, \
                 ValidatingPolicy or PolicyException; check how its kind is spelt",
            )),
            _ => Ok(Part::Used),
        }
    }

    /// The namespace of a namespaced policy, whose author is a tenant.
    fn tenant_of<'b>(&'b self, input: &'b Input) -> Option<&'b str> {
        let is_namespaced = input.kind() == "Policy" || input.kind().starts_with("Namespaced");
        is_namespaced.then(|| namespace_of(input).unwrap_or(&self.default_namespace))
    }

    /// Completes `spec` with what every one of Kyverno's policies has.
    fn policy(&self, name: &str, input: &Input, mut spec: Value, sent: Registration) -> Translated {
        spec["module"] = "std:kyverno".into();
        spec["rules"] = sent.rules.into();
        spec["settings"]["kinds"] = json!(sent.kinds);
        if spec["phase"] == "mutate" {
            spec["reinvocationPolicy"] = "Never".into();
        }
        let mut depends_on = Dependence::Nothing;
        if let Some(namespace) = self.tenant_of(input) {
            spec["tenant"] = namespace.into();
            spec["namespaces"] = json!([namespace]);
            spec["settings"]["namespace"] = namespace.into();
            for rule in spec["rules"].as_array_mut().into_iter().flatten() {
                rule["scope"] = "Namespaced".into();
            }
        } else if let Some(entries) = self.globals.for_settings(&spec["settings"]) {
            spec["settings"]["globalContext"] = entries.into();
            depends_on = Dependence::AnySource;
        }
        remove_blanks(&mut spec["settings"]);
        Translated {
            depends_on,
            takes_exceptions: true,
            awaited: sent.awaited.into_iter().collect(),
            ..Translated::new(name, spec)
        }
    }
}

/// The CLI's own documents count, so that a directory may hold them beside its policies.
pub fn is_kyverno(input: &Input) -> bool {
    [CLASSIC, MODERN, "cli.kyverno.io"].contains(&input.group())
}

fn namespace_of(input: &Input) -> Option<&str> {
    input.text("/metadata/namespace").filter(|namespace| !namespace.is_empty())
}

fn spec_of<Spec: DeserializeOwned>(input: &Input) -> Result<Spec, Reason> {
    document::read(&input.value).map(|whole: Document<Spec>| whole.spec).map_err(refused)
}

fn refused(refusal: Refusal) -> Reason {
    Reason::Unsupported(refusal.to_string())
}

/// Removes the fields of a map that say nothing.
fn remove_blanks(map: &mut Value) {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, value| ![json!(null), json!([]), json!({})].contains(value));
    }
}
