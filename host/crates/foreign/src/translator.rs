//! `Translator` hands each document to its engine's translation, and gives the results distinct names.

use std::collections::HashSet;

use serde_json::json;
use tollgate_api::config::{LookupKind, PolicyDocument};
use tollgate_kinds::Model;

use crate::admission::AdmissionPolicies;
use crate::{Input, Part, Reason, Translated, gatekeeper, kubewarden, kyverno, unsupported};

/// All the documents of one source, since a policy and what it depends on may be in different files.
pub struct Translator<'a> {
    inputs: &'a [Input],
    options: Options,
    admission: AdmissionPolicies<'a>,
    gatekeeper: gatekeeper::Library<'a>,
    kyverno: kyverno::Library<'a>,
    names: HashSet<String>,
}

pub struct Options {
    /// Whether Tollgate has one of Kubewarden's host capabilities.
    pub has_capability: fn(&str) -> bool,
    /// For a test of gator's or Kyverno's, the kinds of the objects that it supplies.
    pub test_inventory: Option<Vec<LookupKind>>,
    pub model: Model,
}

impl<'a> Translator<'a> {
    pub fn new(inputs: &'a [Input], options: Options) -> Self {
        let gatekeeper = gatekeeper::Library::of(inputs, options.test_inventory.clone());
        Self {
            kyverno: kyverno::Library::of(inputs, options.test_inventory.as_deref()),
            inputs,
            options,
            admission: AdmissionPolicies::of(inputs),
            gatekeeper,
            names: HashSet::new(),
        }
    }

    pub fn translate(&mut self, input: &Input) -> Result<Part, Reason> {
        let mut part = match self.admission.translate(input)? {
            Part::Unrelated if input.group() == kubewarden::GROUP => {
                kubewarden::translate(input, self.inputs, self.options.has_capability)?
            }
            Part::Unrelated if kyverno::is_kyverno(input) => self.kyverno.translate(input)?,
            Part::Unrelated => self.gatekeeper.translate(input)?,
            part => part,
        };
        if let Part::Policies(policies) | Part::Partly(policies, _) = &mut part {
            self.finish(input, policies)?;
        }
        Ok(part)
    }

    /// A name that is taken gets the namespace or the kind before it.
    fn finish(&mut self, input: &Input, policies: &mut [Translated]) -> Result<(), Reason> {
        let qualifier = input.text("/metadata/namespace").unwrap_or(input.kind()).to_lowercase();
        let is_free = |prefix: &String| {
            policies.iter().all(|it| !self.names.contains(&format!("{prefix}{}", it.name)))
        };
        let Some(prefix) = [String::new(), format!("{qualifier}-")].into_iter().find(is_free)
        else {
            return unsupported("another policy has its name");
        };
        let deciding = format!("/validate/{prefix}{}", policies[0].name);
        for Translated { name, spec, .. } in policies.iter_mut() {
            name.insert_str(0, &prefix);
            if spec["member"].is_string() {
                spec["path"] = deciding.as_str().into();
            }
            if let Some(fields) = spec.as_object_mut() {
                fields.retain(|_, value| ![json!(null), json!([]), json!({})].contains(value));
            }
            // Parsing also proves that the name is safe to use as a file name.
            PolicyDocument::named(name, spec)?;
        }
        self.names.extend(policies.iter().map(|it| it.name.clone()));
        Ok(())
    }
}
