//! `std:cel` binds `tollgate-admission`, which has all the logic, to the component interfaces.
//!
//! It has nothing to build or test natively.

#![cfg(target_arch = "wasm32")]

mod cluster;
mod prepare;
mod review;

use tollgate_admission::{Match, Policy, Review};
use tollgate_sdk::Result;
use tollgate_sdk::interpreter::{self, Checks, Interpreter, Mutation, Preparation, Verdict};

use self::bindings::tollgate::policy::status;
use self::cluster::Cluster;
use self::prepare::ONLY_MATCHES;

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tollgate:cel; world cel {
            import tollgate:policy/lookup@1.0.0;
            import tollgate:policy/index@1.0.0;
            import tollgate:policy/kinds@1.0.0;
            import tollgate:policy/authorizer@1.0.0;
            import tollgate:policy/status@1.0.0;
        }",
        world: "tollgate:cel/cel",
        generate_all,
    });
}

tollgate_sdk::export_interpreter!(
    Cel,
    r#","settingsSchema":"#,
    include_str!("../settings.schema.json")
);

struct Cel(Review<'static>);

impl Interpreter for Cel {
    fn prepare(settings: Vec<u8>, policy: Vec<u8>) -> Result<Preparation> {
        let (bytes, needs) = prepare::prepare(&settings, &policy)?;
        Ok(Preparation { bytes, needs: needs.to_string().into() })
    }

    fn checks(settings: &serde_json::Value) -> Result<Checks> {
        let validations = &settings["validations"];
        let mut checks = Checks::of(&[validations, &settings["variables"]]);
        checks.add_validations("", "", validations.as_array().map_or(&[], Vec::as_slice));
        Ok(checks)
    }

    fn open(request: interpreter::Request) -> Result<Self> {
        Ok(Self(review::open(request)))
    }

    fn judge(&mut self, prepared: Vec<u8>, _mutates: bool) -> Result<Mutation> {
        let (&purpose, plan) = prepared.split_last().ok_or("the policy was not prepared")?;
        let policy = Policy { prepared: plan, host: &Cluster::new(self.0), extensions: None };
        if purpose == ONLY_MATCHES {
            // The host reads a denial as "skip the policy", and its message as the condition's name.
            return match policy.matches(self.0)? {
                Match::Yes => Ok(lower(Default::default(), None)),
                Match::No(name) => Ok(lower(Default::default(), Some((name, 403)))),
                Match::Error(why) => Err(format!("matchConditions: {why}").into()),
            };
        }
        let mut verdict = policy.judge(self.0)?;
        let denial = verdict.denial.take();
        if let Some(denial) = &denial {
            status::set_reason(denial.reason.as_str());
        }
        Ok(lower(verdict, denial.map(|denial| (denial.message, denial.code))))
    }
}

fn lower(rest: tollgate_admission::Verdict, denial: Option<(String, u16)>) -> Mutation {
    let tollgate_admission::Verdict { warnings, audit_annotations, patch, .. } = rest;
    let allowed = denial.is_none();
    let (message, code) = denial.unzip();
    Mutation { verdict: Verdict { allowed, message, code, warnings, audit_annotations }, patch }
}
