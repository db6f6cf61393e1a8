//! The builtins without a sandbox. The peer tests compare their results with `opa eval`.

use serde_json::json;
use tollgate_rego_builtins::fuzz::{self, Clock};
use tollgate_rego_builtins::{call, check};

fn result(name: &str, arguments: &str) -> Option<String> {
    call(name, arguments, &Clock(7)).unwrap()
}

#[test]
fn every_builtin_that_the_language_leaves_to_this_crate_is_here() {
    let names: Vec<_> = tollgate_rego::builtins::rare().collect();
    assert!(names.len() > 50);
    check(names.into_iter()).unwrap();
    let missing = check(["sprintf", "http.send", "nothing"].into_iter()).unwrap_err().to_string();
    assert!(missing.ends_with("lacks: http.send (a policy has no network), nothing"), "{missing}");
}

#[test]
fn a_call_takes_and_gives_rego_values() {
    assert_eq!(result("time.now_ns", "[]").unwrap(), "7");
    assert_eq!(result("sprintf", r#"["%v", [set()]]"#).unwrap(), r#""set()""#);
    assert_eq!(result("net.cidr_expand", r#"["10.0.0.0/32"]"#).unwrap(), r#"{"10.0.0.0"}"#);
    assert_eq!(result("units.parse", r#"["16Ei"]"#).unwrap(), "18446744073709551616");
    assert_eq!(result("hex.encode", "[1]"), None);
    assert!(call("hex.encode", "[", &Clock(0)).is_err());
    assert!(call("nothing", "[]", &Clock(0)).is_err());
}

#[test]
fn deep_nesting_is_a_fault_that_names_its_cause() {
    for (name, start, level) in [
        ("graphql.parse_query", "{a(b:", "["),
        ("graphql.parse_query", "", "{a"),
        ("graphql.parse_schema", "type A {a:", "["),
        ("strings.render_template", "{{", "("),
    ] {
        let arguments = json!([start.to_owned() + &level.repeat(10_000), {}]).to_string();
        let error = call(name, &arguments, &Clock(0)).unwrap_err().to_string();
        assert!(error.contains("64 levels"), "{name}: {error}");
    }
}

#[test]
fn no_builtin_panics_on_arguments_of_any_type() {
    let values = [
        "null",
        "-1",
        "9223372036854775807",
        "1e400",
        r#""""#,
        r#""é""#,
        "[]",
        r#"[1, "a", {}]"#,
        "{1}",
        "{}",
        r#"{1: 2, "Definitions": [1], "Extensions": [[]], "Operations": [{"SelectionSet": [2]}]}"#,
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for name in tollgate_rego::builtins::rare() {
        for _ in 0..60 {
            let arguments: String =
                (0..rng.u8(1..5)).map(|_| format!("{},", rng.choice(values).unwrap())).collect();
            fuzz::call(format!(r#"[{arguments}"{name}"]"#).as_bytes());
        }
    }
}

#[test]
fn graphql_with_tokens_swapped_or_dropped_is_judged_without_a_panic() {
    let schema = r#""A" type Query implements I { a ( x : [ In ! ] = [ { b : 1.5 } ] ) : U i : I }
        interface I { i : I } union U = Query input In { b : Float } extend type Query @ d
        directive @ d repeatable on OBJECT | FIELD"#;
    let query = r#"query Q ( $ v : Float = 1 ) { z : a ( x : { b : $ v } ) @ d { ... F }
        i { ... on Query { __typename } } } fragment F on Query { __type ( name : """é""" ) { name } }"#;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut valid = 0;
    for _ in 0..600 {
        let mut documents = [query, schema].map(|text| Vec::from_iter(text.split_whitespace()));
        let tokens = &mut documents[rng.usize(..2)];
        let at = rng.usize(..tokens.len());
        tokens[at] = if rng.bool() { "" } else { tokens[rng.usize(..tokens.len())] };
        let arguments = json!(documents.map(|tokens| tokens.join(" "))).to_string();
        valid += usize::from(result("graphql.is_valid", &arguments).unwrap() == "true");
    }
    assert!((20..300).contains(&valid), "{valid}");
}
