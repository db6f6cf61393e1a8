//! What `serve` loads at its start, and what it refuses.

use std::fs;

use serde_json::json;
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, rule, stamp, stamped, yaml},
    paths,
    review::Review,
    server::Server,
};

#[track_caller]
fn assert_refused(serve: Tollgate, fragments: &[&str]) {
    let output = serve.run().exits(2);
    for fragment in fragments {
        assert_contains!(output.stderr, fragment);
    }
}

#[test]
fn the_quickstart_denies_and_labels_its_pod() {
    let server = Server::start(cli::serve().arg(paths::root("examples/quickstart")));
    let request = fs::read(paths::root("examples/quickstart/requests/privileged-pod.json"));
    let review = Review(serde_json::from_slice(&request.unwrap()).unwrap());
    server.admit("/validate/no-privileged", &review).assert_denied("shell");
    let pod = server.admit("/mutate/label-pods", &review).patched(&review);
    assert_eq!(pod["metadata"]["labels"], json!({"example.com/admitted-by": "tollgate"}));
}

#[test]
fn a_bare_module_is_a_policy_in_the_phase_that_it_exports() {
    let serve = cli::serve().arg("std:no-privileged").arg(paths::guest("scripted-mutator"));
    let server = Server::start(serve.file("mine.wasm", stamped(7)));
    server.admit("/validate/no-privileged", &Review::privileged_pod()).assert_denied("privileged");
    server.admit("/validate/mine", &Review::pod()).assert_denied(&stamp(7));
    server.admit("/mutate/scripted-mutator", &Review::pod()).assert_passed();
}

#[test]
fn a_directory_gives_its_files_and_modules_are_relative_to_them() {
    let serve = cli::serve().arg("dir");
    serve.work.write("dir/a.yaml", yaml(&[Policy::new("a", "modules/m.wasm")]));
    serve.work.write("dir/b.json", Policy::new("b", "modules/m.wasm").0.to_string());
    serve.work.write("dir/modules/m.wasm", stamped(1));
    serve.work.write("dir/.hidden.yaml", "broken: [");
    serve.work.write("dir/nested/c.yaml", yaml(&[Policy::new("c", "../modules/m.wasm")]));
    serve.work.write("dir/README.md", "Not: [a policy");
    let server = Server::start(serve);
    assert_eq!(server.policies().len(), 3);
    for path in ["/validate/a", "/validate/b", "/validate/c"] {
        server.admit(path, &Review::pod()).assert_denied(&stamp(1));
    }
}

#[test]
fn a_source_that_gives_no_policy_ends_the_start() {
    assert_refused(cli::serve().arg("missing.yaml"), &["missing.yaml"]);
    assert_refused(cli::serve().file("empty.yaml", "# nothing\n"), &["empty.yaml"]);
    assert_refused(cli::serve().file("broken.yaml", "spec: ["), &["broken.yaml"]);
    assert_refused(cli::serve().file("cut.wasm", &stamped(1)[..1000]), &["cut.wasm"]);
    assert_refused(cli::serve().arg("std:missing"), &["missing", "no-privileged"]);
    assert_refused(cli::serve().arg("."), &["no Policy"]);
    assert_refused(cli::serve(), &["SOURCE"]);
}

#[test]
fn a_bad_field_is_named_with_its_file() {
    let cases = [
        ("failurPolicy", json!("Ignore"), "failurPolicy"),
        ("mode", json!("dryrun"), "dryrun"),
        ("limits", json!({"timeout": "soon"}), "timeout"),
        ("limits", json!({"memory": "lots"}), "memory"),
        ("limits", json!({"cpu": "1"}), "cpu"),
        ("rules", json!([rule("PATCH", "", "pods")]), "PATCH"),
        ("objectSelector", json!({"matchLabel": {"a": "b"}}), "matchLabel"),
        ("module", json!("gone.wasm"), "gone.wasm"),
        ("settings", json!({"surprise": true}), "surprise"),
        ("phase", json!("mutate"), "mutate"),
        ("path", json!("/healthz"), "/healthz"),
        ("path", json!("metrics"), "/metrics"),
    ];
    for (field, value, named) in cases {
        let policy = Policy::no_privileged().with(field, value);
        assert_refused(cli::serve().policies(&[policy]), &["policies.yaml", named]);
    }
}

#[test]
fn a_module_cannot_grant_itself_mutation() {
    let policy = Policy::new("sly", paths::guest("scripted-mutator").to_str().unwrap());
    assert_refused(cli::serve().policies(&[policy]), &["sly", "phase"]);
}

#[test]
fn a_guest_that_hangs_over_its_settings_does_not_load() {
    let policy = Policy::validator("hangs", json!({"onConfigure": "spin"}));
    assert_refused(cli::serve().policies(&[policy]), &["hangs", "deadline"]);
}

#[test]
fn policies_that_conflict_are_refused() {
    let twice = cli::serve().policies(&[Policy::no_privileged()]).arg("std:no-privileged");
    assert_refused(twice, &["no-privileged"]);

    let in_version = |name, version: &str| {
        let mut rule = rule("CREATE", "autoscaling", "horizontalpodautoscalers");
        rule["apiVersions"] = json!([version]);
        Policy::denying(name, "no").with("rules", json!([rule]))
    };
    let selective =
        Policy::denying("b", "no").with("namespaceSelector", json!({"matchLabels": {"a": "b"}}));
    let chains = [
        ([Policy::denying("a", "no"), Policy::mutator("b", json!({}))], "phase"),
        ([Policy::denying("a", "no"), selective], "namespaceSelector"),
        ([in_version("a", "v1"), in_version("b", "v2")], "version"),
    ];
    for (chain, cause) in chains {
        let chain = chain.map(|policy| policy.with("path", "/shared"));
        assert_refused(cli::serve().policies(&chain), &["/shared", cause]);
    }
}

#[test]
fn under_keep_going_a_broken_policy_is_a_fault_until_it_is_mended() {
    let serve = cli::serve().arg("--keep-going").arg("std:no-privileged").policies(&[
        Policy::new("strict", "late.wasm"),
        Policy::new("lenient", "late.wasm").with("failurePolicy", "Ignore"),
    ]);
    let server = Server::start(serve);
    server.admit("/validate/no-privileged", &Review::pod()).assert_passed();
    server.admit("/validate/strict", &Review::pod()).assert_fault("strict", "");
    server.admit("/validate/lenient", &Review::pod()).assert_warned(&["lenient"]);
    server.wait_for_error("strict", "late.wasm");
    server.wait_for_health(503);
    assert_eq!(server.probe("/readyz").status(), 200);
    assert_eq!(server.metrics().faults("strict", "unavailable"), 1.0);

    server.work.write("late.wasm", stamped(1));
    server.wait_for_health(200);
    server.admit("/validate/strict", &Review::pod()).assert_denied(&stamp(1));
}

#[test]
fn a_module_built_for_wit_1_0_0_by_the_first_release_still_judges() {
    let server = Server::start(cli::serve().arg(paths::root("tests/stored/module-v1.wasm")));
    server.admit("/validate/module-v1", &Review::pod()).assert_passed();
    server.admit("/validate/module-v1", &Review::privileged_pod()).assert_denied("is privileged");
}
