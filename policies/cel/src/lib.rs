//! `std:cel` binds `tollgate-admission`, which has all the logic, to the component interfaces.
//!
//! It validates and mutates, and hands the request on as bytes, which `#[policy]` does not offer.
//! So it implements the WIT itself, and has nothing to build or test natively.

#![cfg(target_arch = "wasm32")]

mod cluster;
mod prepare;

use std::cell::Cell;

use tollgate_admission::{Match, Request};

use self::bindings::exports::tollgate::policy::{mutator, preparer, settings, validator};
use self::bindings::tollgate::policy::{status, types};
use self::cluster::Cluster;
use self::prepare::ONLY_MATCHES;

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    use super::Policy;

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tollgate:cel; world cel {
            import tollgate:policy/lookup@1.0.0;
            import tollgate:policy/index@1.0.0;
            import tollgate:policy/kinds@1.0.0;
            import tollgate:policy/authorizer@1.0.0;
            import tollgate:policy/status@1.0.0;
            export tollgate:policy/preparer@1.0.0;
            export tollgate:policy/settings@1.0.0;
            export tollgate:policy/validator@1.0.0;
            export tollgate:policy/mutator@1.0.0;
        }",
        world: "tollgate:cel/cel",
        generate_all,
    });

    export!(Policy);
}

const ABOUT: &str = concat!(
    r#"{"metadataVersion":1,"name":"cel","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#"","description":""#,
    env!("CARGO_PKG_DESCRIPTION"),
    r#""}"#
);

#[allow(dead_code, reason = "the host reads the section")]
#[unsafe(link_section = "tollgate.metadata")]
static METADATA: [u8; ABOUT.len()] = *ABOUT.as_bytes().first_chunk().unwrap();

thread_local! {
    static PREPARED: Cell<&'static [u8]> = const { Cell::new(&[]) };
}

struct Policy;

impl preparer::Guest for Policy {
    fn prepare(settings: Vec<u8>, policy: Vec<u8>) -> Result<preparer::Preparation, String> {
        tollgate_sdk::__private::report_panics();
        let (bytes, needs) = prepare::prepare(&settings, &policy).map_err(|why| why.to_string())?;
        Ok(preparer::Preparation { bytes, needs: needs.to_string().into() })
    }
}

impl settings::Guest for Policy {
    fn configure(prepared: Vec<u8>) -> Result<(), String> {
        tollgate_sdk::__private::report_panics();
        PREPARED.set(prepared.leak());
        Ok(())
    }
}

impl validator::Guest for Policy {
    fn validate(request: types::Request) -> Result<types::Verdict, String> {
        judge(&request).map(|mutation| mutation.verdict)
    }
}

impl mutator::Guest for Policy {
    fn mutate(request: types::Request) -> Result<types::Mutation, String> {
        judge(&request)
    }
}

fn judge(request: &types::Request) -> Result<types::Mutation, String> {
    let (&purpose, plan) = PREPARED.get().split_last().ok_or("the policy was not prepared")?;
    let request = Request {
        envelope: &request.envelope,
        object: request.object.as_deref(),
        old_object: request.old_object.as_deref(),
    };
    let cluster = Cluster::new(request.envelope);
    if purpose == ONLY_MATCHES {
        // The host reads a denial as "skip the policy", and its message as the condition's name.
        return match tollgate_admission::matches(plan, request, &cluster)
            .map_err(|it| it.to_string())?
        {
            Match::Yes => Ok(lower(Default::default(), None)),
            Match::No(name) => Ok(lower(Default::default(), Some((name, 403)))),
            Match::Error(why) => Err(format!("matchConditions: {why}")),
        };
    }
    let mut verdict =
        tollgate_admission::evaluate(plan, request, &cluster).map_err(|it| it.to_string())?;
    let denial = verdict.denial.take().inspect(|denial| status::set_reason(denial.reason.as_str()));
    Ok(lower(verdict, denial.map(|denial| (denial.message, denial.code))))
}

fn lower(rest: tollgate_admission::Verdict, denial: Option<(String, u16)>) -> types::Mutation {
    let tollgate_admission::Verdict { warnings, audit_annotations, patch, .. } = rest;
    let allowed = denial.is_none();
    let (message, code) = denial.unzip();
    types::Mutation {
        verdict: types::Verdict { allowed, message, code, warnings, audit_annotations },
        patch,
    }
}
