//! TypeScript's own part of `new` and `build`, and its engine in the real host. The SDK is tested
//! natively, and by `languages.rs`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli::Tollgate, folder::Folder, markdown, paths, process::Output, projects,
    review::pod_manifest,
};

const RUNTIME: &str = "tests/languages/typescript/runtime";

fn run(script: &str, work: &Folder) -> Output {
    projects::run(markdown::shell(script, work.path()))
}

/// A folder whose projects find the repository's packages. The tutorial's test installs its own.
fn workspace() -> Folder {
    let work = Folder::default();
    symlink(paths::root("node_modules"), work.join("node_modules")).unwrap();
    work
}

#[test]
fn a_new_mutator_and_a_new_converter_pass_their_tests() {
    if projects::skip_without_node() {
        return;
    }
    let work = workspace();
    for kind in ["mutator", "converter"] {
        let script = format!(
            "tollgate new my-{kind} --language typescript --kind {kind} && cd my-{kind} && \
             tollgate build && tollgate test ."
        );
        assert_contains!(run(&script, &work).exits(0).stdout, "1 passed");
    }
}

#[test]
fn a_folder_with_a_tsconfig_is_a_source() {
    let work = Folder::default();
    run("tollgate new mine --language cel", &work).exits(0);
    work.write("mine/tsconfig.json", r#"{"compilerOptions": {"module": "preserve"}}"#);
    work.write("mine/tsconfig.test.json", "// A comment\n{}");
    let check = Tollgate::new("check").flag("-p", work.join("mine"));
    let denied = check.file("pod.json", pod_manifest("web", false).to_string()).run().exits(1);
    assert_contains!(denied.stdout, "the label \"owner\" is missing");
}

#[test]
fn a_misspelt_field_stops_the_build() {
    if projects::skip_without_node() {
        return;
    }
    let work = workspace();
    run("tollgate new mine --language typescript", &work).exits(0);
    let source = fs::read_to_string(work.join("mine/src/policy.ts")).unwrap();
    work.write("mine/src/policy.ts", source.replace("?.labels", "?.lables"));
    assert_contains!(run("tollgate build mine", &work).exits(2).stderr, "src/policy.ts", "lables");
    assert!(!work.join("mine/mine.wasm").exists());
}

#[test]
fn build_says_what_to_install() {
    let work = Folder::default();
    work.write("package.json", r#"{"name": "a"}"#);
    let refusal = || {
        let build = Tollgate::new("build").arg(work.path()).env("PATH", work.join("bin"));
        build.run().exits(2).stderr
    };
    let install_node = |version: &str| {
        let node = work.write("bin/node", format!("#!/bin/sh\necho {version}\n"));
        fs::set_permissions(node, Permissions::from_mode(0o755)).unwrap();
    };
    assert_contains!(refusal(), "cannot run node; install Node.js 20.6");
    install_node("v20.5.1");
    assert_contains!(refusal(), "Node.js 20.5.1 is too old; install Node.js 20.6");
    install_node("v20.6.0");
    assert_contains!(refusal(), "cannot run npm; install it");
}

/// Puts the policy that probes the engine in the command's folder.
fn with_runtime(command: Tollgate) -> Tollgate {
    static MODULE: LazyLock<Vec<u8>> = LazyLock::new(|| projects::build(&paths::root(RUNTIME)));
    command.work.write("runtime.wasm", &*MODULE);
    command.work.write("policy.yaml", runtime_file("policy.yaml"));
    command
}

fn test_runtime() -> Tollgate {
    with_runtime(Tollgate::new("test").arg("."))
}

/// Its object nests 512 levels, which is as many as an edit is promised.
fn deepest_review() -> String {
    let review = json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "request": {
            "uid": "1", "operation": "CREATE",
            "kind": {"group": "example.com", "version": "v1", "kind": "Probe"},
            "resource": {"group": "example.com", "version": "v1", "resource": "probes"},
            "object": {"spec": {"action": "edit-deeply", "nested": []}},
        },
    });
    review.to_string().replace("[]", &("[".repeat(510) + &"]".repeat(510)))
}

fn runtime_file(name: &str) -> String {
    fs::read_to_string(paths::root(RUNTIME).join(name)).unwrap()
}

/// A PolicyTest with a case for each action, which expects an allow.
fn cases(actions: &[&str]) -> String {
    let case = |action: &&str| {
        let object = json!({
            "apiVersion": "example.com/v1", "kind": "Probe", "metadata": {"name": "a"},
            "spec": {"action": action, "text": "not a version"},
        });
        json!({"name": action, "object": object, "expect": {"allowed": true}})
    };
    let cases: Vec<_> = actions.iter().map(case).collect();
    let test = json!({
        "apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "actions"},
        "spec": {"policies": ["runtime"], "cases": cases},
    });
    test.to_string()
}

/// The first frame in the policy's own file, as its function and the text of its line.
fn innermost(result: &Value) -> (String, String) {
    let stack = result["guests"][0]["stack"].as_array().unwrap_or_else(|| panic!("{result}"));
    let frame = stack.iter().find(|frame| frame["file"] == "policy.ts");
    let frame = frame.unwrap_or_else(|| panic!("{result}"));
    let source = runtime_file("policy.ts");
    let line = source.lines().nth(frame["line"].as_u64().unwrap() as usize - 1).unwrap();
    (frame["function"].as_str().unwrap().to_owned(), line.to_owned())
}

/// One test, so that the module is compiled once.
#[test]
fn the_engine_runs_packages_and_shows_where_a_script_failed() {
    if projects::skip_without_node() {
        return;
    }
    let test = test_runtime();
    test.work.write("tests.yaml", runtime_file("tests.yaml"));
    assert_contains!(test.run().exits(0).stdout, "7 passed");

    let check = with_runtime(Tollgate::new("check").flag("-p", "policy.yaml").arg("deep.json"));
    check.work.write("deep.json", deepest_review());
    assert_contains!(check.run().exits(0).stdout, "1 mutated", "9223372036854775807");

    // Each has an action, the function and code where it fails, and words of the report.
    let failures = [
        ("recurse", "recurse", "recurse(depth + 1)", "Maximum call stack size exceeded"),
        ("recurse-in-engine", "act", "JSON.parse(", "Maximum call stack size exceeded"),
        ("backtrack", "act", "(a+)+", "1s"),
        ("hoard", "hoard", "kept.push(", "memory"),
        ("forget", "failLater", "throw new Error(", "nobody waited for this"),
        ("fetch", "act", "fetch(text)", "fetch is not available in a policy"),
        ("misparse", "act", "new semver.SemVer(", "node_modules/semver/classes/semver.js"),
    ];
    let test = test_runtime().flag("-o", "json");
    test.work.write("tests.yaml", cases(&failures.map(|(action, ..)| action)));
    let report = test.run().exits(1).json();
    for (index, (action, function, code, words)) in failures.into_iter().enumerate() {
        let result = &report["results"][index];
        assert_eq!(result["case"], action);
        assert_contains!(result.to_string(), words);
        let (found, line) = innermost(result);
        assert_eq!(found, function, "{result}");
        assert_contains!(line, code);
    }

    for (setting, refusal) in [("range: 1", "range: Invalid input"), ("range: x!", "not a range")] {
        let test = test_runtime();
        test.work.write("policy.yaml", runtime_file("policy.yaml").replace("range: ^1.2", setting));
        test.work.write("tests.yaml", runtime_file("tests.yaml"));
        assert_contains!(test.run().exits(2).stderr, refusal);
    }
}
