use std::fs;

use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    folder::Folder,
    markdown, paths, projects,
    review::Review,
    server::Server,
    tools,
};

#[test]
fn a_new_mutator_and_a_new_converter_share_one_sdk_and_pass_their_tests() {
    let work = Folder::default();
    for (kind, flags) in [("mutator", "--sdk tollgate-sdk"), ("converter", "")] {
        let script = format!(
            "tollgate new my-{kind} --kind {kind} {flags} && cd my-{kind} && cargo test && tollgate build && tollgate test ."
        );
        assert_contains!(
            projects::run(markdown::shell(&script, work.path())).exits(0).stdout,
            "1 passed"
        );
        assert!(!work.join(&format!("my-{kind}/sdk")).exists());
    }
}

#[test]
fn a_new_mutator_in_cel_and_the_cookbook_pass_their_tests() {
    let work = Folder::default();
    let script = "tollgate new mine --language cel --kind mutator && tollgate test mine";
    assert_contains!(
        projects::run(markdown::shell(script, work.path())).exits(0).stdout,
        "1 passed"
    );
    let converter =
        Tollgate::new("new").arg("a").flag("--language", "cel").flag("--kind", "converter");
    assert_contains!(converter.run().exits(2).stderr, "--language rust");
    assert_contains!(
        Tollgate::new("test").arg(paths::root("examples/cookbook")).run().exits(0).stdout,
        "47 passed"
    );
}

#[test]
fn the_readmes_first_policy_does_what_it_says() {
    let work = Folder::default();
    let blocks = markdown::blocks("README.md");
    let script = blocks.iter().find(|block| block.contains("std:cel")).unwrap();
    let deployment = |replicas| {
        format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: r{replicas}}}\nspec: {{replicas: {replicas}}}\n---\n"
        )
    };
    work.write("manifests/all.yaml", deployment(1) + &deployment(2));
    let (offline, _) = script.split_once("tollgate serve").unwrap();
    let output = projects::run(markdown::shell(offline, work.path())).exits(1).stdout;
    assert_contains!(output, "1 allowed, 1 denied", "at least two replicas");
}

#[test]
fn new_and_build_name_the_fix() {
    assert_contains!(Tollgate::new("new").arg("My_Policy").run().exits(2).stderr, "lower-case");
    let taken = Tollgate::new("new").arg("taken");
    taken.work.write("taken/notes", "mine");
    assert_contains!(taken.run().exits(2).stderr, "already exists");
    assert_contains!(Tollgate::new("build").run().exits(2).stderr, "tollgate new");

    // `echo` names a library folder that does not exist, as rustc does for a missing target.
    let build = Tollgate::new("build").env("RUSTC", "echo");
    build.work.write("Cargo.toml", "");
    assert_contains!(build.run().exits(2).stderr, "rustup target add wasm32-unknown-unknown");
}

#[test]
fn inspect_and_completions_describe_what_there_is() {
    let inspected =
        Tollgate::new("inspect").arg("std:trusted-images").flag("-o", "json").run().exits(0).json();
    assert_eq!(inspected["name"], "trusted-images");
    assert!(inspected["settingsSchema"]["properties"]["registries"].is_object());
    assert_contains!(inspected["imports"].to_string(), "tollgate:policy/");
    assert_contains!(
        Tollgate::new("inspect").file("a.wasm", "text").run().exits(2).stderr,
        "a.wasm",
        "not WebAssembly"
    );
    for shell in ["bash", "zsh", "fish"] {
        assert_contains!(
            Tollgate::new("completions").arg(shell).run().exits(0).stdout,
            "shutdown-delay"
        );
    }
}

#[test]
fn a_policy_in_python_is_built_tested_and_served() {
    if tools::skip_without(&["componentize-py"]) {
        return;
    }
    let work = Folder::default();
    for file in [
        "wit/policy.wit",
        "examples/python/policy.py",
        "examples/python/policy.yaml",
        "examples/python/tests.yaml",
    ] {
        work.write(file, fs::read(paths::root(file)).unwrap());
    }
    let example = work.join("examples/python");
    let script = &markdown::blocks("examples/python/README.md")[0];
    assert_contains!(projects::run(markdown::shell(script, &example)).exits(0).stdout, "2 passed");

    let server = Server::start_probed(
        cli::serve().arg(&example).flag("--state-dir", example.join(".state")),
    );
    let service = Review::pod().with("resource/resource", "services");
    server.admit("/validate/service-types", &service).assert_passed();
    server
        .admit("/validate/service-types", &service.with("object/spec/type", "NodePort"))
        .assert_denied("NodePort");
}
