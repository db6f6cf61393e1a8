//! Kyverno, as one of the engines.

use tollgate_api::config::PolicySpec;

use super::suite::KyvernoTests;
use crate::classification::classified;
use crate::engine::{Context, Engine, Kinds, Library};
use crate::suite::Suites;
use crate::{Input, Part, Reason};

pub struct Kyverno;

impl Engine for Kyverno {
    fn name(&self) -> &'static str {
        "kyverno"
    }

    fn kinds(&self) -> Kinds {
        &[
            ("kyverno.io/v1", &["ClusterPolicy", "Policy"]),
            (
                "policies.kyverno.io/v1",
                &[
                    "ValidatingPolicy",
                    "MutatingPolicy",
                    "NamespacedValidatingPolicy",
                    "NamespacedMutatingPolicy",
                    "ImageValidatingPolicy",
                    "NamespacedImageValidatingPolicy",
                ],
            ),
        ]
    }

    fn is_a_policy(&self, input: &Input) -> bool {
        ["kyverno.io", "policies.kyverno.io"].contains(&input.group())
            && input.kind().ends_with("Policy")
    }

    fn library<'a>(&self, context: &Context<'a>) -> Box<dyn Library + 'a> {
        Box::new(super::Library::of(context))
    }

    fn is_imported(&self, spec: &PolicySpec, _abi: &str) -> bool {
        spec.module == "std:kyverno"
    }

    /// A mutator with a path of its own may be in a chain, whose members must agree.
    fn runs_once(&self, spec: &PolicySpec) -> bool {
        spec.module == "std:kyverno" && spec.path.is_none()
    }

    fn exception_traces(&self) -> &'static [&'static str] {
        &["xception", "policyRefs", "ruleNames"]
    }

    fn suites(&self) -> Option<&'static dyn Suites> {
        Some(&KyvernoTests)
    }
}

impl Library for super::Library<'_> {
    fn translate(&self, input: &Input) -> Result<Part, Reason> {
        if !super::is_kyverno(input) {
            Ok(Part::Unrelated)
        } else if KyvernoTests.is_test(input.api_version(), input.kind()) {
            Ok(Part::Used)
        } else {
            Ok(classified(self.translate(input)?, input, "policies.kyverno.io/"))
        }
    }
}
