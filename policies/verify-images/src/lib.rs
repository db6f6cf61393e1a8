//! Admits only images that the wanted signers signed. The host verifies, and this module decides.
//!
//! It has nothing to build or test natively.

#![cfg(target_arch = "wasm32")]

mod judge;
mod pattern;
mod prepare;
mod rule;
mod settings;
mod signers;
mod sites;

use tollgate_sdk::Result;
use tollgate_sdk::interpreter::{Checks, Interpreter, Mutation, Preparation, Request, Verdict};
use tollgate_sdk::serde_json::Value;

tollgate_sdk::export_interpreter!(
    VerifyImages,
    r#","settingsSchema":"#,
    include_str!("../settings.schema.json")
);

struct VerifyImages(Request);

impl Interpreter for VerifyImages {
    fn prepare(settings: Vec<u8>, _policy: Vec<u8>) -> Result<Preparation> {
        let (bytes, needs) = prepare::prepare(&settings)?;
        Ok(Preparation { bytes, needs: needs.to_string().into() })
    }

    /// Coverage is measured for validations and rules, and it has neither.
    fn checks(settings: &Value) -> Result<Checks> {
        Ok(Checks::of(&[settings]))
    }

    fn open(request: Request) -> Result<Self> {
        Ok(Self(request))
    }

    /// As a mutator, it also pins each image to the digest that it verified.
    fn judge(&mut self, prepared: Vec<u8>, pins: bool) -> Result<Mutation> {
        let prepared: &'static [u8] = prepared.leak();
        let (settings, program) = prepare::unpack(prepared)?;
        let sites = sites::new_in(self.0.object.as_deref(), self.0.old_object.as_deref())?;
        let judge::Judgement { violations, patch } =
            judge::judge(&settings, program, &sites, pins)?;
        let allowed = violations.is_empty();
        let verdict = Verdict {
            allowed,
            message: (!allowed).then(|| violations.join("; ")),
            code: None,
            warnings: Vec::new(),
            audit_annotations: Vec::new(),
        };
        let patch = (allowed && !patch.is_empty()).then(|| serde_json::to_vec(&patch));
        Ok(Mutation { verdict, patch: patch.transpose()? })
    }
}
