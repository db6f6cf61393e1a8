//! This module translates Kyverno's policies, with their exceptions, into Policies on `std:kyverno`.
//!
//! It refuses what is not admission. The rules' own fields and expressions are checked when the Policy loads.

mod autogen;
mod classic;
mod kinds;
mod modern;
mod reach;
mod tree;

use serde_json::{Value, json};
use tollgate_api::config::LookupKind;

use self::kinds::Resources;
use crate::{Input, Part, Reason, Translated, unsupported};

const CLASSIC: &str = "kyverno.io";
const MODERN: &str = "policies.kyverno.io";

/// What a policy's translation needs of the other documents.
pub struct Library<'a> {
    exceptions: Vec<&'a Input>,
    resources: Resources,
    is_test: bool,
}

impl<'a> Library<'a> {
    pub fn of(inputs: &'a [Input], test_inventory: Option<&[LookupKind]>) -> Self {
        let is_exception = |it: &&Input| {
            is_kyverno(it) && it.kind() == "PolicyException" && check_exception(it).is_ok()
        };
        Self {
            exceptions: inputs.iter().filter(is_exception).collect(),
            resources: Resources::of(inputs, test_inventory.unwrap_or_default()),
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

    fn policy(&self, name: &str, fields: Value) -> Translated {
        let mut spec = json!({"module": "std:kyverno"});
        spec.as_object_mut()
            .into_iter()
            .for_each(|all| all.extend(fields.as_object().cloned().unwrap_or_default()));
        spec["settings"]["test"] = json!(self.is_test.then_some(true));
        spec["settings"]
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|_, it| !it.is_null() && *it != json!({})));
        Translated { may_need_others: false, ..Translated::new(name, spec) }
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
    let needed = if is_classic { "match" } else { "matchConditions" };
    if spec[needed].is_null() { unsupported(format!("it needs {needed}")) } else { Ok(()) }
}
