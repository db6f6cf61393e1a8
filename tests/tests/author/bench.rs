//! `tollgate bench`. The policies differ so much that their order holds on any machine.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    documents::{Policy, rule},
    folder::Folder,
    review::pod_manifest,
};

fn working(name: &str, rounds: u64) -> Policy {
    Policy::guest(name, "crashing")
        .for_everything()
        .with("settings", json!({"work": rounds}))
        .with("limits", json!({"timeout": "25s"}))
}

fn bench(policies: &[Policy], pod: &str) -> Tollgate {
    let bench = Tollgate::new("bench").arg("-p").policies(policies);
    bench.file("pod.json", pod_manifest(pod, false).to_string())
}

#[test]
fn the_dearest_comes_first_and_each_has_its_own_memory() {
    let large = Policy::validator("large", json!({"act": {"allocateMebibytes": 8}}))
        .for_everything()
        .with("limits", json!({"timeout": "25s"}));
    let unmatched = working("unmatched", 0).with("rules", json!([rule("CREATE", "", "services")]));
    let labeller = Policy::inject("labeller", json!({"labels": {"team": "shop"}}));
    let policies = [working("cheap", 0), working("dear", 200_000_000), large, unmatched, labeller];
    let report = bench(&policies, "web").flag("-o", "json").run().exits(0).json();

    let rows = report["policies"].as_array().unwrap();
    let place = |name: &str| rows.iter().position(|row| row["policy"] == name).unwrap();
    assert_eq!(rows.len(), 4);
    assert!(place("dear") < place("cheap").min(place("labeller")), "{report}");
    let mebibytes = |name| rows[place(name)]["memoryBytes"].as_u64().unwrap() >> 20;
    assert!(mebibytes("large") >= 8 && (1..8).contains(&mebibytes("cheap")), "{report}");
    assert_eq!(rows[0]["slowestObject"], "pod.json:1");
    assert_eq!(report["unmatched"], json!(["unmatched"]));
    assert_eq!(report["together"]["objects"], 1);
}

#[test]
fn a_fault_or_no_match_is_not_taken_for_a_measurement() {
    let failed = bench(&[working("p", 0)], "panic").flag("--time", "0s").run().exits(1);
    assert_contains!(failed.stdout, "POLICY", "MiB", "p failed on pod.json:1: it trapped");
    assert_eq!(failed.stderr, "");
    let unmatched = working("p", 0).with("rules", json!([rule("CREATE", "", "services")]));
    assert_contains!(bench(&[unmatched], "web").run().exits(2).stderr, "nothing was measured");
}

/// Each sample of a thread, as the locations from its root to its leaf.
fn samples(thread: &Value) -> Vec<Vec<&str>> {
    let cell = |table: &str, row: &Value, column: &str| {
        let column = thread[table]["schema"][column].as_u64().unwrap() as usize;
        &thread[table]["data"][row.as_u64().unwrap() as usize][column]
    };
    let locations = |sample: usize| {
        let mut locations = Vec::new();
        let mut stack = cell("samples", &sample.into(), "stack");
        while !stack.is_null() {
            let location = cell("frameTable", cell("stackTable", stack, "frame"), "location");
            let location = &thread["stringTable"][location.as_u64().unwrap() as usize];
            locations.insert(0, location.as_str().unwrap());
            stack = cell("stackTable", stack, "prefix");
        }
        locations
    };
    (0..thread["samples"]["data"].as_array().unwrap().len()).map(locations).collect()
}

/// The samples of the only policy.
fn profile(bench: Tollgate) -> Vec<String> {
    let folder = Folder::default();
    bench.flag("--profile", folder.join("profile.json")).run().exits(0);
    let profile: Value =
        serde_json::from_slice(&fs::read(folder.join("profile.json")).unwrap()).unwrap();
    samples(&profile["threads"][0]).iter().map(|sample| sample.join(" > ")).collect()
}

#[test]
fn a_profile_names_the_function_that_takes_the_time() {
    let samples = profile(bench(&[working("dear", 200_000_000)], "web"));
    let is_working = |it: &&String| it.starts_with("dear > ") && it.contains("crashing::work (");
    assert!(2 * samples.iter().filter(is_working).count() > samples.len(), "{samples:?}");
}

#[test]
fn a_profile_of_cel_names_the_expression_and_not_the_interpreter() {
    let settings = json!({
        "variables": [{"name": "slow", "expression": "params.all.all(a, params.all.all(b, a == b))"}],
        "validations": [{"expression": "object != null"}, {"expression": "variables.slow"}],
        "params": {"all": vec![1; 300]},
    });
    let policy = Policy::new("p", "std:cel").for_everything().with("settings", settings);
    let samples = profile(bench(&[policy], "web").flag("--time", "500ms"));
    let slow = "p > validations[1]: variables.slow > variables.slow";
    assert!(2 * samples.iter().filter(|it| *it == slow).count() > samples.len(), "{samples:?}");
}
