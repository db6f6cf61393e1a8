//! Go's own part of `new` and `build`. The SDK is tested natively, and by `languages.rs`.

use std::fs;

use serde_json::json;
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    folder::Folder,
    markdown, paths,
    process::Output,
    projects,
    review::Review,
    server::Server,
    tools,
};

fn run(script: &str, work: &Folder) -> Output {
    projects::run(markdown::shell(script, work.path()))
}

#[test]
fn a_new_mutator_and_a_new_converter_share_one_sdk_and_pass_their_tests() {
    if tools::skip_without(&["go"]) {
        return;
    }
    let work = Folder::default();
    // The path of the SDK goes into go.mod, which must quote a space.
    for kind in ["mutator", "converter"] {
        let script = format!(
            "tollgate new my-{kind} --language go --kind {kind} --sdk 'our sdk' && cd my-{kind} && \
             test -z \"$(gofmt -l .)\" && go test && tollgate build && tollgate test ."
        );
        assert_contains!(run(&script, &work).exits(0).stdout, "1 passed");
        assert!(!work.join(&format!("my-{kind}/sdk")).exists());
    }

    // Editors are pointed to a schema, which has gained the module's own settings.
    let read = |file: &str| fs::read_to_string(work.join("my-mutator").join(file)).unwrap();
    for document in ["policy.yaml", "tests.yaml"] {
        assert!(
            read(document).starts_with("# yaml-language-server: $schema=.tollgate/schema.json\n")
        );
    }
    assert_contains!(read(".tollgate/schema.json"), "my-mutator", "\"owner\": {");
}

#[test]
fn build_says_what_to_install() {
    let build = Tollgate::new("build").env("PATH", "/nowhere");
    build.work.write("go.mod", "module a");
    assert_contains!(build.run().exits(2).stderr, "install Go 1.26");
}

#[test]
fn build_refuses_a_program_that_is_no_policy_or_that_draws_a_secret_as_it_starts() {
    if tools::skip_without(&["go"]) {
        return;
    }
    let work = Folder::default();
    run("tollgate new mine --language go", &work).exits(0);
    let secret = "package main\nimport \"crypto/rand\"\nvar key = rand.Text()";
    work.write("mine/key.go", secret);
    let refusal = run("tollgate build mine", &work).exits(2).stderr;
    assert_contains!(refusal, "it reads crypto/rand from `init` or `main`", "in main.init");

    work.write("mine/main.go", "package main\nfunc main() {}");
    assert_contains!(run("tollgate build mine", &work).exits(2).stderr, "call tollgate.Run");
}

#[test]
fn the_webhook_from_controller_runtime_is_built_tested_and_served() {
    if tools::skip_without(&["go"]) {
        return;
    }
    let work = Folder::default();
    let example = paths::root("examples/controller-runtime");
    work.write("pod-webhook.wasm", projects::build(&example));
    for file in ["policy.yaml", "tests.yaml"] {
        work.write(file, fs::read(example.join(file)).unwrap());
    }
    assert_contains!(projects::test(work.path()).exits(0).stdout, "3 passed");

    let server = Server::start_probed(cli::serve().arg(work.join("policy.yaml")));
    let latest = json!([{"name": "web", "image": "web:latest"}]);
    let latest = Review::pod().with("object/spec/containers", latest);
    assert_eq!(server.admit("/validate/pod-validator", &latest).code, Some(422));

    // A field that a later Kubernetes might add stays, and its own generator of names is reseeded.
    let review = Review::captured("pod-create-typical-restricted")
        .with("object/spec/fromTheFuture", json!({"big": i64::MAX}))
        .with("object/metadata/annotations", json!({"example.com/trace": "generate"}));
    let [first, second] = [(); 2].map(|()| {
        let mut patched = server.admit("/mutate/pod-defaulter", &review).patched(&review);
        let trace = &mut patched["metadata"]["annotations"]["example.com/trace"];
        let drawn = std::mem::replace(trace, "generate".into());
        assert_eq!(patched, review.request()["object"]);
        drawn
    });
    assert_ne!(first, second);
}
