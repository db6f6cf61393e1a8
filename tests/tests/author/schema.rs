//! `tollgate schema` takes what Tollgate takes, and marks typos. OPA's validator is the judge.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;
use tollgate_tests::{paths, rego, tools};

fn schema() -> Value {
    Tollgate::new("schema").run().exits(0).json()
}

/// The errors in each document. A schema that is itself invalid leaves none in the list.
fn errors(schema: &Value, documents: &[Value]) -> Vec<Vec<String>> {
    let query = "[[it.error | some it in errors] | some document in input.documents; \
                 [_, errors] := json.match_schema(document, input.schema)]";
    let input = json!({"schema": schema, "documents": documents});
    let found: Vec<_> = serde_json::from_value(rego::evaluate("package p", query, &input)).unwrap();
    assert_eq!(found.len(), documents.len());
    found
}

/// The documents in the YAML files below a folder, and in the YAML blocks of its pages.
fn documents_below(folder: &Path, found: &mut Vec<Value>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let text = || fs::read_to_string(&path).unwrap();
        let texts = match path.extension().and_then(|it| it.to_str()) {
            _ if path.ends_with("target") || path.ends_with("node_modules") => continue,
            _ if path.is_dir() => {
                documents_below(&path, found);
                continue;
            }
            Some("yaml") => vec![text()],
            Some("md") => {
                // A page has documents in blocks of YAML, and in a shell's here-documents.
                let page = text();
                let between = |start: &str, end: &str| -> Vec<String> {
                    let until_end = |rest: &str| rest.split(end).next().unwrap().to_owned();
                    page.split(start).skip(1).map(until_end).collect()
                };
                [between("```yaml\n", "```"), between("<<END\n", "\nEND")].concat()
            }
            _ => continue,
        };
        for text in texts {
            let documents: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap_or_default();
            found.extend(documents.into_iter().filter(|it| it["apiVersion"].is_string()));
        }
    }
}

fn repository_documents() -> Vec<Value> {
    let mut found = Vec::new();
    for folder in ["docs", "examples", "guest-sdk", "policies", "tests/stored"] {
        documents_below(&paths::root(folder), &mut found);
    }
    found
}

#[test]
fn every_document_in_the_repository_fits() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let documents = repository_documents();
    let count = |kind: &str| documents.iter().filter(|it| it["kind"] == kind).count();
    assert!(count("Policy") > 30 && count("PolicyTest") > 15 && count("NamespacedPolicy") > 0);
    for (document, errors) in documents.iter().zip(errors(&schema(), &documents)) {
        assert!(errors.is_empty(), "{errors:?} in {document}");
    }
}

#[test]
fn a_typo_is_marked_at_any_level() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let on = |module: &str, settings: Value| Policy::new("p", module).with("settings", settings);
    let plain = Policy::no_privileged;
    let edited = |mut document: Value, pointer: &str, value: &str| {
        *document.pointer_mut(pointer).unwrap() = value.into();
        document
    };
    let case = |case: Value| {
        let spec = json!({"policies": ["p"], "cases": [case]});
        json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": spec})
    };
    let mut exception = Policy::exception("shop", "e", "p").0;
    exception["spec"]["user"] = json!(["me"]);
    let shadow = json!({"module": "std:pod-security", "settings": {"level": "strict"}});
    let cases = [
        (plain().with("mod", "audit").0, "mod is not allowed"),
        (plain().with("mode", "adit").0, "spec.mode"),
        (plain().with("limits", json!({"memory": true})).0, "spec.limits.memory"),
        (plain().with("settings", json!({"level": "baseline"})).0, "level is not allowed"),
        (plain().with("shadow", shadow).0, "spec.shadow.settings.level"),
        (plain().with("shadow", json!({"settings": {"a": 1}})).0, "a is not allowed"),
        (plain().with("gate", "G").of_team("shop").0, "spec.gate"),
        (edited(plain().0, "/kind", "Polcy"), "kind"),
        (edited(plain().0, "/apiVersion", "tollgate.dev/v2"), "apiVersion"),
        (edited(plain().0, "/spec/module", "std:no-priviliged"), "spec.module"),
        (Policy::new("p", "std:pod-security").0, "settings is required"),
        (on("std:cel", json!({"validations": [{"expresion": "true"}]})).0, "expresion"),
        (on("std:rego", json!({"source": "", "version": "1"})).0, "spec.settings.version"),
        (on("std:kyverno", json!({"rules": [{"validat": {}}]})).0, "validat"),
        (on("std:assign", json!({"kind": "Assign", "parameters": {}})).0, "location is required"),
        (exception, "user is not allowed"),
        (case(json!({"name": "c", "expect": {"alowed": true}})), "alowed"),
        (case(json!({"name": "c", "operation": "create"})), "operation"),
        (on("own.wasm", json!({"anything": 1})).0, ""),
        (plain().with("rules", Value::Null).with("mode", Value::Null).0, ""),
        (json!({"apiVersion": "kyverno.io/v1", "kind": "Policy", "spec": {"a": 1}}), ""),
    ];
    let documents: Vec<_> = cases.iter().map(|(document, _)| document.clone()).collect();
    for ((document, wanted), errors) in cases.iter().zip(errors(&schema(), &documents)) {
        let is_right = errors.is_empty() == wanted.is_empty() && errors.join("\n").contains(wanted);
        assert!(is_right, "{errors:?} for {document}");
    }
}

#[test]
fn a_module_of_ones_own_brings_its_settings() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let settings =
        json!({"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}});
    let metadata = json!({"metadataVersion": 1, "settingsSchema": settings});
    let section = format!("\x11tollgate.metadata{metadata}");
    let length = [section.len() as u8 | 0x80, (section.len() >> 7) as u8];
    let wasm = [b"\0asm\x01\0\0\0\0", &length[..], section.as_bytes()].concat();
    let schema = Tollgate::new("schema").file("own.wasm", wasm).run().exits(0).json();
    let policies =
        [("build/own.wasm", json!(1)), ("own.wasm", json!("1")), ("grown.wasm", json!("1"))];
    let documents =
        policies.map(|(module, n)| Policy::new("p", module).with("settings", json!({"n": n})).0);
    let is_valid: Vec<_> = errors(&schema, &documents).iter().map(Vec::is_empty).collect();
    assert_eq!(is_valid, [true, false, true]);
}

/// Each closed object in a schema: the fields that it lists, and settings with a stray field there.
fn strays(schema: &Value, wrap: &dyn Fn(Value) -> Value, found: &mut Vec<(Vec<String>, Value)>) {
    if schema["items"].is_object() {
        strays(&schema["items"], &|item| wrap(json!([item])), found);
    }
    let Some(fields) = schema["properties"].as_object() else { return };
    if schema["additionalProperties"] == false {
        found.push((fields.keys().cloned().collect(), wrap(json!({"zzzzzz": 1}))));
    }
    for (name, field) in fields {
        strays(field, &|value| wrap(json!({name: value})), found);
    }
}

/// These schemas are written by hand. A module that meets an unknown field lists those it knows.
#[test]
fn an_interpreters_schema_has_the_fields_that_its_module_takes() {
    for name in ["assign", "cel", "kyverno", "rego"] {
        let file = paths::root(&format!("policies/{name}/settings.schema.json"));
        let schema: Value = fs::read_to_string(file).unwrap().parse().unwrap();
        let mut found = Vec::new();
        strays(&schema, &|settings| settings, &mut found);
        assert!(!found.is_empty());
        for (mut fields, settings) in found {
            let phase = if name == "assign" { "mutate" } else { "validate" };
            let policy = Policy::new("p", &format!("std:{name}")).with("phase", phase);
            let check = cli::check(&[policy.with("settings", settings)]);
            let said = check.file("pod.json", Review::pod().0.to_string()).run().exits(2).stderr;
            let starts = ["expected one of ", "expected ", "it knows ", "the fields are "];
            let (_, list) = starts.iter().find_map(|it| said.split_once(it)).expect(&said);
            let list = list.lines().next().unwrap().split(" at line").next().unwrap();
            let words = list.split(|it: char| !it.is_alphanumeric());
            let mut known: Vec<_> = words.filter(|it| !["", "or"].contains(it)).collect();
            known.sort_unstable();
            fields.sort_unstable();
            assert_eq!(known, fields, "{said}");
        }
    }
}
