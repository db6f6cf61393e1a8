//! `std:kyverno` binds `tollgate-kyverno`, which has all the logic, to the component interfaces.
//!
//! It has nothing to build or test natively.

#![cfg(target_arch = "wasm32")]

mod checks;
#[path = "../../cel/src/cluster.rs"]
mod cluster;
#[path = "../../cel/src/review.rs"]
mod review;

use tollgate_admission::Review;
use tollgate_sdk::Result;
use tollgate_sdk::interpreter::{self, Checks, Interpreter, Mutation, Preparation, Verdict};

use crate::bindings::wasi::clocks::wall_clock;
use crate::bindings::wasi::random::random;
use crate::cluster::Cluster;

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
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
        }",
        world: "tollgate:kyverno/kyverno",
        generate_all,
    });
}

impl tollgate_kyverno::Host for Cluster<'_> {
    fn now(&self) -> i64 {
        wall_clock::now().seconds as i64
    }

    fn random(&self) -> u64 {
        random::get_random_u64()
    }
}

tollgate_sdk::export_interpreter!(
    Kyverno,
    r#","settingsSchema":"#,
    include_str!("../settings.schema.json")
);

struct Kyverno(Review<'static>);

impl Interpreter for Kyverno {
    fn prepare(settings: Vec<u8>, policy: Vec<u8>) -> Result<Preparation> {
        let policy: serde_json::Value = serde_json::from_slice(&policy)?;
        let usage = tollgate_kyverno::Usage {
            mutates: policy["phase"] == "mutate",
            ignores_errors: policy["failurePolicy"] == "Ignore",
            webhook_rules: &policy["rules"],
        };
        let prepared = tollgate_kyverno::prepare(&settings, usage, &cluster::model())?;
        Ok(Preparation { bytes: prepared.bytes, needs: prepared.needs.to_string().into() })
    }

    fn checks(settings: &serde_json::Value) -> Result<Checks> {
        Ok(checks::of(settings))
    }

    fn open(request: interpreter::Request) -> Result<Self> {
        Ok(Self(review::open(request)))
    }

    fn judge(&mut self, prepared: Vec<u8>, _mutates: bool) -> Result<Mutation> {
        let tollgate_admission::Verdict { denial, warnings, audit_annotations, patch } =
            tollgate_kyverno::judge(&prepared, self.0, &Cluster::new(self.0))?;
        let allowed = denial.is_none();
        let message = denial.map(|denial| denial.message);
        let verdict = Verdict { allowed, message, code: None, warnings, audit_annotations };
        Ok(Mutation { verdict, patch })
    }
}
