//! Admits only images that the wanted signers signed. The host verifies, and this module decides.
//!
//! It validates and mutates, which `#[policy]` does not offer. So it implements the WIT itself, and
//! has nothing to build or test natively.

#![cfg(target_arch = "wasm32")]

mod judge;
mod pattern;
mod prepare;
mod rule;
mod settings;
mod signers;
mod sites;

use std::cell::Cell;

use self::bindings::exports::tollgate::policy::settings::Guest as Configure;
use self::bindings::exports::tollgate::policy::{mutator, preparer, validator};
use self::bindings::tollgate::policy::types;

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    use super::Policy;

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tollgate:verify-images; world verify-images {
            export tollgate:policy/preparer@1.0.0;
            export tollgate:policy/settings@1.0.0;
            export tollgate:policy/validator@1.0.0;
            export tollgate:policy/mutator@1.0.0;
        }",
        world: "tollgate:verify-images/verify-images",
        generate_all,
    });

    export!(Policy);
}

const ABOUT: &str = concat!(
    r#"{"metadataVersion":1,"name":"verify-images","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#"","description":""#,
    env!("CARGO_PKG_DESCRIPTION"),
    r#"","settingsSchema":"#,
    include_str!("../settings.schema.json"),
    "}"
);

#[allow(dead_code, reason = "the host reads the section")]
#[unsafe(link_section = "tollgate.metadata")]
static METADATA: [u8; ABOUT.len()] = *ABOUT.as_bytes().first_chunk().unwrap();

thread_local! {
    static PREPARED: Cell<&'static [u8]> = const { Cell::new(&[]) };
}

struct Policy;

impl preparer::Guest for Policy {
    fn prepare(settings: Vec<u8>, _policy: Vec<u8>) -> Result<preparer::Preparation, String> {
        tollgate_sdk::__private::report_panics();
        let (bytes, needs) = prepare::prepare(&settings).map_err(|why| why.to_string())?;
        Ok(preparer::Preparation { bytes, needs: needs.to_string().into() })
    }
}

impl Configure for Policy {
    fn configure(prepared: Vec<u8>) -> Result<(), String> {
        tollgate_sdk::__private::report_panics();
        PREPARED.set(prepared.leak());
        Ok(())
    }
}

impl validator::Guest for Policy {
    fn validate(request: types::Request) -> Result<types::Verdict, String> {
        admit(&request, false).map(|mutation| mutation.verdict).map_err(|why| why.to_string())
    }
}

impl mutator::Guest for Policy {
    fn mutate(request: types::Request) -> Result<types::Mutation, String> {
        admit(&request, true).map_err(|why| why.to_string())
    }
}

fn admit(request: &types::Request, pins: bool) -> tollgate_sdk::Result<types::Mutation> {
    let (settings, program) = prepare::unpack(PREPARED.get())?;
    let sites = sites::new_in(request.object.as_deref(), request.old_object.as_deref())?;
    let judge::Judgement { violations, patch } = judge::judge(&settings, program, &sites, pins)?;
    let allowed = violations.is_empty();
    let verdict = types::Verdict {
        allowed,
        message: (!allowed).then(|| violations.join("; ")),
        code: None,
        warnings: Vec::new(),
        audit_annotations: Vec::new(),
    };
    let patch = (allowed && !patch.is_empty()).then(|| serde_json::to_vec(&patch)).transpose()?;
    Ok(types::Mutation { verdict, patch })
}
