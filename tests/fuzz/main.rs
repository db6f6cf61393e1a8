//! libFuzzer's entry point: `make fuzz`.

#![no_main]

mod host;

use std::env;
use std::sync::LazyLock;

use tollgate_sdk::{Image, Quantity};

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match env::var("TOLLGATE_FUZZ_TARGET").unwrap_or_default().as_str() {
        "review" => host::review,
        "patch" => host::patch,
        "document" => host::document,
        "record" => host::record,
        "url" => host::url,
        "bundle" => host::bundle,
        "registry" => tollgate_oci::fuzz::registry,
        "term" => host::term,
        "quantity" => prints_as_it_parses::<Quantity>,
        "image" => prints_as_it_parses::<Image>,
        "cel-expression" => tollgate_cel::fuzz::expression,
        "cel-program" => tollgate_cel::fuzz::program,
        "cel-json" => tollgate_cel::fuzz::json,
        "cel-pattern" => tollgate_cel::fuzz::pattern,
        "json" => tollgate_json::fuzz::document,
        "rego-module" => tollgate_rego::fuzz::module,
        "rego-value" => tollgate_rego::fuzz::value,
        "jmespath" => tollgate_kyverno::fuzz::expression,
        "cel-scalar" => tollgate_cel::fuzz::scalar,
        other => panic!("TOLLGATE_FUZZ_TARGET is {other:?}; see scripts/fuzz.sh"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

fn prints_as_it_parses<T: std::str::FromStr + ToString + PartialEq>(input: &[u8]) {
    if let Ok(parsed) = String::from_utf8_lossy(input).trim_end().parse::<T>() {
        let printed = parsed.to_string();
        assert!(printed.parse::<T>().is_ok_and(|again| again == parsed), "{printed}");
    }
}
