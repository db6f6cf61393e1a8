//! `std:kyverno` binds `tollgate-kyverno`, which has all the logic, to the component interfaces.
//!
//! Like `std:cel` it implements the WIT itself, and has nothing to build or test natively.
#![cfg(target_arch = "wasm32")]

#[path = "../../cel/src/cluster.rs"]
mod cluster;

use std::cell::Cell;

use tollgate_admission::Request;

use crate::bindings::exports::tollgate::policy::{mutator, preparer, settings, validator};
use crate::bindings::tollgate::policy::types;
use crate::bindings::wasi::clocks::wall_clock;
use crate::bindings::wasi::random::random;
use crate::cluster::Cluster;

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    use super::Policy;

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tollgate:kyverno;
        package wasi:clocks@0.2.0 {
            interface wall-clock {
                record datetime { seconds: u64, nanoseconds: u32 }
                now: func() -> datetime;
            }
        }
        package wasi:random@0.2.0 {
            interface random {
                get-random-u64: func() -> u64;
            }
        }
        world kyverno {
            import wasi:random/random@0.2.0;
            import wasi:clocks/wall-clock@0.2.0;
            import tollgate:policy/lookup@1.0.0;
            import tollgate:policy/index@1.0.0;
            import tollgate:policy/kinds@1.0.0;
            import tollgate:policy/authorizer@1.0.0;
            export tollgate:policy/preparer@1.0.0;
            export tollgate:policy/settings@1.0.0;
            export tollgate:policy/validator@1.0.0;
            export tollgate:policy/mutator@1.0.0;
        }",
        world: "tollgate:kyverno/kyverno",
        generate_all,
    });

    export!(Policy);
}

const ABOUT: &str = concat!(
    r#"{"metadataVersion":1,"name":"kyverno","version":""#,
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

impl tollgate_kyverno::Host for Cluster<'_> {
    fn now(&self) -> i64 {
        wall_clock::now().seconds as i64
    }

    fn random(&self) -> u64 {
        random::get_random_u64()
    }
}

impl preparer::Guest for Policy {
    fn prepare(settings: Vec<u8>, policy: Vec<u8>) -> Result<preparer::Preparation, String> {
        tollgate_sdk::__private::report_panics();
        let policy: serde_json::Value =
            serde_json::from_slice(&policy).map_err(|why| why.to_string())?;
        let usage = tollgate_kyverno::Usage {
            mutates: policy["phase"] == "mutate",
            ignores_errors: policy["failurePolicy"] == "Ignore",
            webhook_rules: &policy["rules"],
        };
        let prepared = tollgate_kyverno::prepare(&settings, usage, &cluster::model());
        let prepared = prepared.map_err(|why| why.to_string())?;
        Ok(preparer::Preparation {
            bytes: prepared.bytes,
            needs: prepared.needs.to_string().into(),
        })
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
        <Self as mutator::Guest>::mutate(request).map(|mutation| mutation.verdict)
    }
}

impl mutator::Guest for Policy {
    fn mutate(
        types::Request { envelope, object, old_object }: types::Request,
    ) -> Result<types::Mutation, String> {
        let request = Request {
            envelope: &envelope,
            object: object.as_deref(),
            old_object: old_object.as_deref(),
        };
        let verdict = tollgate_kyverno::evaluate(PREPARED.get(), request, &Cluster::new(&envelope));
        let tollgate_admission::Verdict { denial, warnings, audit_annotations, patch } =
            verdict.map_err(|why| why.to_string())?;
        let allowed = denial.is_none();
        let message = denial.map(|denial| denial.message);
        Ok(types::Mutation {
            verdict: types::Verdict { allowed, message, code: None, warnings, audit_annotations },
            patch,
        })
    }
}
