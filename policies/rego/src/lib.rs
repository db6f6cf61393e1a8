//! `std:rego` binds the Rego library, which has all the logic, to the component interfaces.
//!
//! It has nothing to build or test natively.

#![cfg(target_arch = "wasm32")]

use tollgate_rego::admission::{self, Request, Session};
use tollgate_rego::{Host, Kind, Provider};
use tollgate_sdk::interpreter::{self, Checks, Interpreter, Mutation, Preparation, Verdict};
use tollgate_sdk::serde_json::Value;
use tollgate_sdk::{Level, Result};

use self::bindings::tollgate::policy::{external_data, inventory, violations};

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tollgate:rego; world rego {
            import tollgate:policy/external-data@1.0.0;
            import tollgate:policy/inventory@1.0.0;
            import tollgate:policy/violations@1.0.0;
        }",
        world: "tollgate:rego/rego",
        generate_all,
    });
}

tollgate_sdk::export_interpreter!(
    Rego,
    r#","settingsSchema":"#,
    include_str!("../settings.schema.json")
);

struct Rego(Session<'static>);

impl Interpreter for Rego {
    fn prepare(settings: Vec<u8>, policy: Vec<u8>) -> Result<Preparation> {
        let prepared = admission::prepare(&text(settings), &text(policy))?;
        Ok(Preparation { bytes: prepared.bytes, needs: prepared.needs.into() })
    }

    fn checks(settings: &Value) -> Result<Checks> {
        let mut checks = Checks::of(&[&settings["source"], &settings["libs"]]);
        for (index, check) in admission::list_checks(&settings.to_string())?.iter().enumerate() {
            checks.add(&index.to_string(), &format!("source:{}", check.line), &check.text);
        }
        Ok(checks)
    }

    fn open(request: interpreter::Request) -> Result<Self> {
        let kept = |json| &*text(json).leak();
        Ok(Self(Session::new(Request {
            envelope: kept(request.envelope),
            object: request.object.map(kept),
            old_object: request.old_object.map(kept),
        })))
    }

    fn judge(&mut self, prepared: Vec<u8>, _mutates: bool) -> Result<Mutation> {
        let prepared: &'static [u8] = prepared.leak();
        let judged = self.0.judge(prepared, &Imports)?;
        if !judged.violations.is_empty() {
            violations::report(&judged.violations);
        }
        let admission::Verdict { allowed, message, code, warnings, audit_annotations, .. } = judged;
        let verdict = Verdict { allowed, message, code, warnings, audit_annotations };
        Ok(Mutation { verdict, patch: judged.patch })
    }
}

/// As in Go, bytes that are not UTF-8 become U+FFFD.
fn text(json: Vec<u8>) -> String {
    String::from_utf8(json).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into())
}

struct Imports;

impl Host for Imports {
    fn print(&self, line: &str) {
        tollgate_sdk::log(Level::Info, line);
    }

    fn note_failure(&self, check: usize) {
        interpreter::note_failure(format_args!("{check}"));
    }

    fn now_ns(&self) -> i64 {
        tollgate_sdk::rego::now_ns()
    }

    fn call_builtin(&self, name: &str, arguments: &str) -> Option<String> {
        tollgate_sdk::rego::call(name, arguments.as_bytes()).map(text)
    }

    fn ask_provider(&self, provider: &Provider, keys: &[String]) -> String {
        let provider = external_data::Provider {
            url: provider.url.into(),
            ca_bundle: provider.ca_bundle.map(String::from),
            timeout_ms: provider.timeout_seconds.map(|seconds| seconds.saturating_mul(1000)),
        };
        text(external_data::ask(&provider, keys, true))
    }

    fn kinds(&self) -> Vec<Kind> {
        let kind = |inventory::GrantedKind { api_version, kind, plural }| Kind {
            api_version,
            kind,
            plural,
        };
        inventory::kinds().into_iter().map(kind).collect()
    }

    fn namespaces(&self, kind: &Kind) -> Vec<String> {
        inventory::namespaces(&kind.api_version, &kind.kind)
    }

    fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Option<String> {
        inventory::get(&kind.api_version, &kind.kind, namespace, name).map(text)
    }

    fn page(&self, kind: &Kind, namespace: &str, after: &str) -> (Vec<(String, String)>, bool) {
        let (page, has_more) = inventory::page(&kind.api_version, &kind.kind, namespace, after);
        (page.into_iter().map(|(name, json)| (name, text(json))).collect(), has_more)
    }
}
