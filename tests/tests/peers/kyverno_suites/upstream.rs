//! Runs the suites in `test/cli` of kyverno/kyverno, of which `KYVERNO_SOURCE` names a clone. Each
//! that acts at admission, and that Kyverno's own CLI passes, must pass here.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tollgate_tests::{cli::Tollgate, paths, tools};

const TEST_FILE: &str = "kyverno-test.yaml";
/// Kyverno keeps here the suites that ought to fail.
const MEANT_TO_FAIL: &str = "test-fail";

/// Some suites name public registries and services, so neither program gets a network.
fn offline(program: PathBuf) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--map-root-user"]).arg(program);
    unshare
}

fn add_suites(directory: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.ends_with(TEST_FILE) {
            found.push(directory.to_owned());
        } else if path.is_dir() && !path.ends_with(MEANT_TO_FAIL) {
            add_suites(&path, found);
        }
    }
}

fn documents(file: &Path) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(file).unwrap_or_default()).unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Decided from the documents, so that nothing that Tollgate says can take a suite out of the run.
fn acts_at_admission(suite: &Path) -> bool {
    let tests = documents(&suite.join(TEST_FILE));
    let files = tests.iter().flat_map(|test| items(&test["policies"])).filter_map(Value::as_str);
    let is_for_something_else = |policy: Value| {
        let kind = policy["kind"].as_str().unwrap_or_default();
        let spec = &policy["spec"];
        let is_a_controllers =
            |rule: &Value| rule["generate"].is_object() || rule["mutate"]["targets"].is_array();
        kind.ends_with("GeneratingPolicy")
            || kind.ends_with("DeletingPolicy")
            || spec["evaluation"]["mode"].as_str().is_some_and(|mode| mode != "Kubernetes")
            || spec["evaluation"]["mutateExisting"]["enabled"] == true
            || items(&spec["rules"]).any(is_a_controllers)
    };
    !files.flat_map(|file| documents(&suite.join(file))).any(is_for_something_else)
}

#[test]
fn every_suite_for_admission_that_kyvernos_cli_passes_does_so_here() {
    let Some(source) = env::var_os("KYVERNO_SOURCE") else {
        return tools::note_skipped("a clone of kyverno/kyverno in KYVERNO_SOURCE");
    };
    if tools::skip_without(&["kyverno"]) {
        return;
    }
    let root = Path::new(&source).join("test/cli");
    let mut suites = Vec::new();
    add_suites(&root, &mut suites);
    suites.retain(|suite| acts_at_admission(suite));
    suites.sort();

    let mut in_both = 0;
    let mut only_here = 0;
    let mut in_neither = Vec::new();
    let mut only_in_kyverno = Vec::new();
    for suite in &suites {
        let name = suite.strip_prefix(&root).unwrap().display();
        let theirs = offline(tools::path("kyverno")).arg("test").arg(suite).output().unwrap();
        let ours = Tollgate::from_command(offline(paths::binary()), "test");
        let ours = ours.arg(suite.join(TEST_FILE)).run();
        match (theirs.status.success(), ours.code == Some(0)) {
            (true, true) => in_both += 1,
            (false, true) => only_here += 1,
            (false, false) => in_neither.push(name.to_string()),
            (true, false) => {
                only_in_kyverno.push(format!("{name}\n{}{}", ours.stdout, ours.stderr))
            }
        }
    }
    println!(
        "Of {} suites for admission, {in_both} pass in both, {} only in Kyverno's CLI, \
         {only_here} only in Tollgate, and these in neither: {}",
        suites.len(),
        only_in_kyverno.len(),
        in_neither.join(", "),
    );
    assert!(only_in_kyverno.is_empty(), "{}", only_in_kyverno.join("\n"));
    assert!(in_both > 0, "no suite passed; can this user run `unshare --net --map-root-user`?");
}
