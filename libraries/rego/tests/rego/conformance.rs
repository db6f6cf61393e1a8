//! OPA's own language cases. `OPA_CASES` names their folder, which is `v1/test/cases/testdata` in
//! OPA's source.
//!
//! A case that fails must be in `deviations.txt`, and any that is there must fail. Those that call
//! a builtin that is refused at load are only counted. So are those that sign or verify with a key,
//! unless `make debug` has built the binary, in which those calls are made.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use serde_json::{Value as Json, json};
use tollgate_rego::{Error, Version};

use crate::support::{Cluster, skip, term_as_json, value_of, yaml_files};

enum Outcome {
    Passed,
    NeedsKeys,
    Refused,
    Failed(String),
}

#[test]
fn passes_all_but_the_listed_cases() {
    let Some(folder) = env::var_os("OPA_CASES") else {
        return skip("Rego's conformance test needs OPA_CASES");
    };
    let lines = include_str!("deviations.txt").lines();
    let listed: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let mut counts = BTreeMap::<_, usize>::new();
    let mut surprises = Vec::new();
    for (name, version) in [("v0", Version::V0), ("v1", Version::V1)] {
        for file in yaml_files(&Path::new(&folder).join(name)) {
            let cases: Json = serde_saphyr::from_str(&fs::read_to_string(&file).unwrap())
                .unwrap_or_else(|error| panic!("{file:?}: {error}"));
            for case in cases["cases"].as_array().unwrap() {
                let note = case["note"].as_str().unwrap();
                let outcome = match run(case, version) {
                    Outcome::Failed(_) if listed.contains(&note) => "deviate",
                    Outcome::Failed(why) => {
                        surprises.push(format!("{name} {note}: {why}"));
                        "fail"
                    }
                    _ if listed.contains(&note) => {
                        surprises.push(format!("{name} {note} is listed, and does not fail"));
                        "fail"
                    }
                    Outcome::Passed => "pass",
                    Outcome::NeedsKeys => "need the binary",
                    Outcome::Refused => "call a refused builtin",
                };
                *counts.entry(outcome).or_default() += 1;
            }
        }
    }
    println!("{counts:?}");
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    assert!(counts["pass"] > 3600, "{counts:?}");
}

fn run(case: &Json, version: Version) -> Outcome {
    let cluster = Cluster::default();
    let results = match results(case, version, &cluster) {
        _ if cluster.needed_keys.get() => return Outcome::NeedsKeys,
        Err(Error::Compile(why)) if why.contains("cannot be used: ") => return Outcome::Refused,
        Err(Error::Conflict(_)) if case["want_error_code"] == "eval_conflict_error" => {
            return Outcome::Passed;
        }
        Err(error) => return Outcome::Failed(error.to_string()),
        Ok(_) if case["want_error_code"] == "eval_conflict_error" => {
            return Outcome::Failed("there is no conflict".into());
        }
        Ok(results) => results,
    };
    // A builtin's error is undefined here, as it is in OPA unless it is asked to be strict.
    let wanted = case.get("want_result").filter(|it| !it.is_null()).cloned().unwrap_or(json!([]));
    let depth = if case["sort_bindings"] == true { 3 } else { 1 };
    match normal(&results, depth) == normal(&wanted, depth) {
        true => Outcome::Passed,
        false => Outcome::Failed(format!("got {results}, wanted {wanted}")),
    }
}

/// The query's bindings, through a rule that has it as its body.
fn results(case: &Json, version: Version, cluster: &Cluster) -> Result<Json, Error> {
    let mut input = case.get("input").map(Json::to_string);
    if let Some(term) = case["input_term"].as_str() {
        let module = format!("package input_term\nvalue := {term}");
        input = value_of((&[&module], version), "input_term.value", (None, "{}"), cluster)?;
    }
    let data = case.get("data").filter(|it| it.is_object()).unwrap_or(&json!({})).to_string();
    let given = (input.as_deref(), data.as_str());
    let modules = case["modules"].as_array().into_iter().flatten();
    let mut modules: Vec<_> = modules.filter_map(Json::as_str).collect();
    let query = case["query"].as_str().unwrap();
    if query == "data = x" {
        // A rule that read all of `data` would be recursive.
        let made = value_of((&modules, version), "", given, cluster)?;
        return Ok(json!([{"x": made.as_deref().map(term_as_json)}]));
    }
    let names = case["want_result"][0].as_object().into_iter().flatten();
    let bindings: Vec<_> = names.map(|(name, _)| format!("{name:?}: {name}")).collect();
    let bindings = bindings.join(", ");
    let module = format!("package the_query\nresults := [{{{bindings}}} |\n{query}\n]");
    modules.push(&module);
    let results = value_of((&modules, version), "the_query.results", given, cluster)?;
    Ok(term_as_json(&results.unwrap()))
}

/// With numbers as floats, and the arrays in the first `sorted` levels in order.
fn normal(value: &Json, sorted: usize) -> Json {
    let below = |value| normal(value, sorted.saturating_sub(1));
    match value {
        Json::Number(number) => number.as_f64().into(),
        Json::Array(items) => {
            let mut items: Vec<_> = items.iter().map(below).collect();
            if sorted > 0 {
                items.sort_by_key(Json::to_string);
            }
            items.into()
        }
        Json::Object(fields) => {
            let fields: BTreeMap<_, _> = fields.iter().map(|(key, it)| (key, below(it))).collect();
            json!(fields)
        }
        _ => value.clone(),
    }
}
