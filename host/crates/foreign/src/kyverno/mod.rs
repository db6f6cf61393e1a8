//! This module translates Kyverno's policies, with their exceptions, into Policies on `std:kyverno`.
//!
//! It refuses what is not admission. The rules' own fields and expressions are checked when the Policy loads.

mod autogen;
mod classic;
mod engine;
mod kinds;
mod modern;
mod namespaces;
mod reach;
mod suite;
mod tree;

use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_api::config::LookupKind;

pub use self::engine::Kyverno;
use self::kinds::{Selectors, Used};
use crate::resources::Resources;
use crate::{Dependence, Input, Part, Reason, Translated, unsupported};

const CLASSIC: &str = "kyverno.io";
const MODERN: &str = "policies.kyverno.io";

/// What a policy's translation needs of the other documents.
pub struct Library<'a> {
    exceptions: Vec<&'a Input>,
    selectors: Selectors,
    default_namespace: String,
    is_test: bool,
}

impl<'a> Library<'a> {
    pub fn of(
        inputs: &'a [Input],
        resources: Arc<Resources>,
        default_namespace: &str,
        test_inventory: Option<&[LookupKind]>,
    ) -> Self {
        let is_exception = |it: &&Input| {
            is_kyverno(it) && it.kind() == "PolicyException" && check_exception(it).is_ok()
        };
        Self {
            exceptions: inputs.iter().filter(is_exception).collect(),
            selectors: Selectors::new(resources, test_inventory.unwrap_or_default()),
            default_namespace: default_namespace.to_owned(),
            is_test: test_inventory.is_some(),
        }
    }

    pub fn translate(&self, input: &Input) -> Result<Part, Reason> {
        match (input.group(), input.kind().trim_start_matches("Namespaced")) {
            (CLASSIC, "ClusterPolicy" | "Policy") => classic::translate(input, self),
            (MODERN, "ValidatingPolicy" | "MutatingPolicy") => modern::translate(input, self),
            (CLASSIC | MODERN, "PolicyException") => check_exception(input).map(|()| Part::Used),
            (MODERN, "ImageValidatingPolicy") => {
                unsupported("write it as a Policy on std:verify-images")
            }
            (CLASSIC | MODERN, _) => unsupported("it is not for admission"),
            _ => Ok(Part::Used),
        }
    }

    fn namespace_of<'b>(&'b self, input: &'b Input) -> &'b str {
        let own = input.text("/metadata/namespace").filter(|namespace| !namespace.is_empty());
        own.unwrap_or(&self.default_namespace)
    }

    fn policy(&self, name: &str, fields: Value, used: &Used) -> Translated {
        let mut spec = json!({"module": "std:kyverno"});
        spec.as_object_mut()
            .into_iter()
            .for_each(|all| all.extend(fields.as_object().cloned().unwrap_or_default()));
        spec["settings"]["test"] = json!(self.is_test.then_some(true));
        spec["settings"]
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|_, it| !it.is_null() && *it != json!({})));
        Translated {
            depends_on: Dependence::Nothing,
            takes_exceptions: true,
            awaited: used.awaited.iter().cloned().collect(),
            ..Translated::new(name, spec)
        }
    }
}

/// The CLI's own documents count, so that a directory may hold them beside its policies.
pub fn is_kyverno(input: &Input) -> bool {
    [CLASSIC, MODERN, "cli.kyverno.io"].contains(&input.group())
}

fn check_exception(input: &Input) -> Result<(), Reason> {
    let (spec, is_classic) = (&input.value["spec"], input.group() == CLASSIC);
    tree::only(
        spec,
        if is_classic {
            "exceptions match conditions podSecurity background"
        } else {
            "policyRefs matchConditions reportResult"
        },
    )?;
    let (list, fields) = match is_classic {
        true => ("exceptions", ["policyName", "ruleNames"]),
        false => ("policyRefs", ["name", "kind"]),
    };
    for entry in tree::items(&spec[list]) {
        tree::only(entry, &fields.join(" "))?;
    }
    let needed = if is_classic { "match" } else { "matchConditions" };
    if spec[needed].is_null() { unsupported(format!("it needs {needed}")) } else { Ok(()) }
}
