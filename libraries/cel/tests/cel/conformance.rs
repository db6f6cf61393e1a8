//! cel-spec's conformance cases, as `scripts/install-peers.sh` fetches them.
//!
//! Cases that need protobuf messages, or libraries that Kubernetes lacks, are left out. Any other
//! that fails must be in `deviations.txt`, and any that is there must fail.

use std::collections::BTreeSet;
use std::io::Write;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use tollgate_cel::{
    Arena, Compiler, Host, Map, POLICY_BUDGET, Program, Result, Scope, Session, Value,
};

const CASES: &str = "../../.tools/peers/share/cel-spec-0.6.1/conformance.json";
const FILES: &str = "basic comparisons conversions fields fp_math integer_math lists logic macros \
                     macros2 namespace network_ext optionals parse plumbing string string_ext timestamps";

#[test]
fn passes_all_but_the_listed_cases() {
    let Ok(cases) = fs::read(CASES) else {
        assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{CASES} is missing");
        // `make test` prints this list at its end.
        let list = fs::File::options().create(true).append(true).open("../../target/skipped-tests");
        return writeln!(list.unwrap(), "CEL's conformance test needs npm").unwrap();
    };
    let cases: Json = serde_json::from_slice(&cases).unwrap();
    let lines = include_str!("deviations.txt").lines();
    let mut listed: BTreeSet<_> =
        lines.filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
    let mut count = 0;
    let mut failed = 0;
    let mut surprises = Vec::new();
    for file in items(&cases["suites"]).filter(|it| FILES.split(' ').any(|name| it["name"] == name))
    {
        for section in items(&file["suites"]) {
            for case in
                items(&section["tests"]).map(|it| &it["original"]).filter(|it| !needs_protobuf(it))
            {
                let name = [file, section, case].map(|it| text(&it["name"])).join("/");
                let outcome = check(case);
                count += 1;
                failed += usize::from(outcome.is_err());
                match (outcome, listed.remove(&*name)) {
                    (Ok(()), true) => surprises.push(format!("{name} is listed, but passes")),
                    (Err(got), false) => {
                        surprises.push(format!("{name}: {} gave {got}", case["expr"]))
                    }
                    _ => {}
                }
            }
        }
    }
    println!("{} of {count} cases pass", count - failed);
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    assert!(listed.is_empty(), "no such cases: {listed:?}");
    assert!(count > 1300, "only {count} cases ran");
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

fn needs_protobuf(case: &Json) -> bool {
    let all = case
        .to_string()
        .replace("google.protobuf.Timestamp", "")
        .replace("google.protobuf.Duration", "");
    ["google.protobuf", "TestAllTypes", "cel.expr.conformance"]
        .iter()
        .any(|name| all.contains(name))
}

struct Bindings<'a>(&'a Json);

impl<'a> Host<'a> for Bindings<'a> {
    fn input(&self, name: &str, arena: &'a Arena) -> Result<Value<'a>> {
        Ok(value(&self.0[name]["value"], arena))
    }
}

fn check(case: &Json) -> Result<(), String> {
    let bindings = case["bindings"].as_object().into_iter().flatten();
    let inputs: Vec<_> = bindings.map(|(name, _)| name.as_str()).collect();
    let wants_error = case.get("evalError").or(case.get("anyEvalErrors")).is_some();
    let mut compiler = Compiler::default();
    if let Err(error) =
        compiler.expression(text(&case["expr"]), Scope { inputs: &inputs, ..Scope::default() })
    {
        let is_syntax = matches!(error.problem, tollgate_cel::Problem::Syntax(_));
        return if wants_error && !is_syntax { Ok(()) } else { Err(error.problem.to_string()) };
    }
    let bytes = compiler.finish().bytes;
    let arena = Arena::new();
    let host = Bindings(&case["bindings"]);
    let wanted = case.get("value").map_or(Value::Bool(true), |it| value(it, &arena));
    match Session::new(Program::new(&bytes).unwrap(), &host, &arena, POLICY_BUDGET).evaluate(0) {
        Err(_) if wants_error => Ok(()),
        Ok(got) if !wants_error && identical(got, wanted) => Ok(()),
        other => Err(format!("{other:?}")),
    }
}

/// Stricter than `==`, to which `1` and `1u` are the same.
fn identical(a: Value, b: Value) -> bool {
    match (a, b) {
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| identical(*a, *b))
        }
        (Value::Map(a), Value::Map(b)) => {
            let is_in_b =
                |&(key, value): &(Value, Value)| b.get(key).is_some_and(|it| identical(value, it));
            a.entries().len() == b.entries().len() && a.entries().iter().all(is_in_b)
        }
        _ => format!("{a:?}") == format!("{b:?}"),
    }
}

/// Reads protobuf's JSON for a `cel.expr.Value`.
fn value<'a>(json: &'a Json, arena: &'a Arena) -> Value<'a> {
    let (kind, inner) = json.as_object().unwrap().iter().next().unwrap();
    match kind.as_str() {
        "nullValue" => Value::Null,
        "boolValue" => Value::Bool(inner == true),
        "int64Value" => Value::Int(text(inner).parse().unwrap()),
        "uint64Value" => Value::Uint(text(inner).parse().unwrap()),
        "doubleValue" => {
            Value::Double(inner.as_f64().unwrap_or_else(|| text(inner).parse().unwrap()))
        }
        "stringValue" => Value::String(text(inner)),
        "typeValue" => Value::Type(text(inner)),
        "bytesValue" => {
            Value::Bytes(arena.alloc_slice_copy(&BASE64_STANDARD.decode(text(inner)).unwrap()))
        }
        "listValue" => {
            let values: Vec<_> = items(&inner["values"]).map(|it| value(it, arena)).collect();
            Value::List(arena.alloc_slice_copy(&values))
        }
        "mapValue" => {
            let entry = |it: &'a Json| (value(&it["key"], arena), value(&it["value"], arena));
            Value::Map(
                Map::new(&items(&inner["entries"]).map(entry).collect::<Vec<_>>(), arena).unwrap(),
            )
        }
        _ => {
            let seconds: f64 = text(&inner["value"]).trim_end_matches('s').parse().unwrap();
            Value::Duration((seconds * 1e9).round() as i64)
        }
    }
}
