//! `std:rego` binds the Rego library, which has all the logic, to the component interfaces.
//!
//! It validates and mutates, and hands the request on as text, which `#[policy]` does not offer.
//! So it implements the WIT itself, and has nothing to build or test natively.

#![cfg(target_arch = "wasm32")]

use std::cell::Cell;

use tollgate_rego::admission::{self, Request, Verdict};
use tollgate_rego::{Host, Kind};
use tollgate_sdk::Level;

use self::bindings::exports::tollgate::policy::{mutator, preparer, settings, validator};
use self::bindings::tollgate::policy::{inventory, types, violations};

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    use super::Policy;

    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package tollgate:rego; world rego {
            import tollgate:policy/inventory@1.0.0;
            import tollgate:policy/violations@1.0.0;
            export tollgate:policy/preparer@1.0.0;
            export tollgate:policy/settings@1.0.0;
            export tollgate:policy/validator@1.0.0;
            export tollgate:policy/mutator@1.0.0;
        }",
        world: "tollgate:rego/rego",
        generate_all,
    });

    export!(Policy);
}

const ABOUT: &str = concat!(
    r#"{"metadataVersion":1,"name":"rego","version":""#,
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
        let prepared = admission::prepare(&text(settings), &text(policy));
        let prepared = prepared.map_err(|error| error.to_string())?;
        Ok(preparer::Preparation { bytes: prepared.bytes, needs: prepared.needs.into() })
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
        judge(request).map(|mutation| mutation.verdict)
    }
}

impl mutator::Guest for Policy {
    fn mutate(request: types::Request) -> Result<types::Mutation, String> {
        judge(request)
    }
}

fn judge(request: types::Request) -> Result<types::Mutation, String> {
    let envelope = text(request.envelope);
    let object = request.object.map(text);
    let old_object = request.old_object.map(text);
    let request = Request {
        envelope: &envelope,
        object: object.as_deref(),
        old_object: old_object.as_deref(),
    };
    let verdict = admission::judge(PREPARED.get(), request, &Imports);
    let Verdict { allowed, message, code, warnings, audit_annotations, patch, violations } =
        verdict.map_err(|error| error.to_string())?;
    if !violations.is_empty() {
        violations::report(&violations);
    }
    let verdict = types::Verdict { allowed, message, code, warnings, audit_annotations };
    Ok(types::Mutation { verdict, patch })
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

    fn now_ns(&self) -> i64 {
        tollgate_sdk::rego::now_ns()
    }

    fn call_builtin(&self, name: &str, arguments: &str) -> Option<String> {
        tollgate_sdk::rego::call(name, arguments.as_bytes()).map(text)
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
