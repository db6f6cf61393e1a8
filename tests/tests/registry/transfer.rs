use std::fs;

use serde_json::json;
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    documents::{digest, stamped},
    folder::Folder,
    registry::Registry,
};

use crate::{assert_stamp, bundle, check};

const BUNDLED: [&str; 4] = ["modules/stamped.wasm", "pod.json", "policy.yaml", "tests.yaml"];

fn pull(registry: &Registry, name: &str, into: &Folder, path: &str) -> Tollgate {
    registry.allow(Tollgate::new("pull")).arg(registry.reference(name)).flag("-o", into.join(path))
}

#[test]
fn a_module_goes_in_the_cncf_layout_and_comes_back_by_pull_and_by_oras() {
    let Some(registry) = Registry::start() else { return };
    let pushed = registry.push_module(stamped(1), "stamped:v1");
    assert_eq!(registry.push_module(stamped(1), "other:v2"), pushed);

    let name = registry.name("stamped:v1");
    let manifest = registry.oras(&["manifest", "fetch", &name]).json();
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    let config = registry.oras(&["manifest", "fetch-config", &name]).json();
    assert_eq!((&config["architecture"], &config["os"]), (&json!("wasm"), &json!("wasip2")));
    assert_eq!(config["layerDigests"], json!([digest(stamped(1))]));
    assert_contains!(config["component"]["exports"].to_string(), "tollgate:policy/validator@1.0.0");

    let out = Folder::default();
    assert_contains!(
        pull(&registry, "stamped:v1", &out, "pulled.wasm").run().exits(0).stdout,
        &pushed
    );
    registry.oras(&["pull", &name, "-o", out.path().to_str().unwrap()]);
    for file in ["pulled.wasm", "module.wasm"] {
        assert!(fs::read(out.join(file)).unwrap() == stamped(1));
    }
    let inspected = registry
        .allow(Tollgate::new("inspect"))
        .arg(registry.reference("stamped:v1"))
        .flag("-o", "json")
        .run();
    assert_eq!(inspected.exits(0).json()["digest"], digest(stamped(1)));
}

#[test]
fn a_bundle_holds_what_its_documents_name_and_the_same_input_has_the_same_digest() {
    let Some(registry) = Registry::start() else { return };
    let source = bundle(1, 1);
    let again = bundle(1, 1);
    let out = Folder::default();
    again.write("notes.txt", "not named by any document");
    assert_eq!(
        registry.push(source.path().into(), "bundle:v1"),
        registry.push(again.path().into(), "bundle:v2")
    );

    pull(&registry, "bundle:v2", &out, "ours").run().exits(0);
    registry.oras(&[
        "pull",
        &registry.name("bundle:v2"),
        "-o",
        out.join("theirs").to_str().unwrap(),
    ]);
    for (copy, file) in ["ours", "theirs"].iter().flat_map(|copy| BUNDLED.map(|file| (copy, file)))
    {
        assert!(
            fs::read(out.join(copy).join(file)).unwrap() == fs::read(source.join(file)).unwrap()
        );
    }
    assert_eq!(fs::read_dir(out.join("ours")).unwrap().count(), BUNDLED.len());
    assert_contains!(
        pull(&registry, "bundle:v1", &out, "ours").run().exits(2).stderr,
        "in the way"
    );
}

#[test]
fn what_oras_and_kubewarden_push_is_served() {
    let Some(registry) = Registry::start() else { return };
    let source = bundle(1, 1);
    for file in BUNDLED {
        registry.folder.write(&format!("team/{file}"), fs::read(source.join(file)).unwrap());
    }
    registry.folder.write("empty.json", "{}");
    let module = "team/modules/stamped.wasm";
    let kubewarden = format!("{module}:application/vnd.wasm.content.layer.v1+wasm");
    let files = BUNDLED.map(|file| format!("team/{file}"));
    let pushes: [&[&str]; 4] = [
        &[module],
        &[&kubewarden, "--config", "empty.json:application/vnd.wasm.config.v1+json"],
        &["team"],
        &files.each_ref().map(String::as_str),
    ];
    for arguments in pushes {
        registry.oras(&[&["push", &registry.name("stamped:v1")], arguments].concat());
        assert_stamp(check(&registry, "stamped:v1"), 1);
    }
}

#[test]
fn mistakes_are_named() {
    let Some(registry) = Registry::start() else { return };
    registry.push_module(stamped(1), "stamped:v1");
    let refusal = |tollgate: Tollgate| tollgate.run().exits(2).stderr;
    assert_contains!(refusal(check(&registry, "stamped:v2")), "stamped:v2", "no such artifact");
    assert_contains!(refusal(check(&registry, "Stamped:v1")), "lower case");
    assert_contains!(refusal(check(&registry, "stamped:v1#a")), "not a bundle");
    assert_contains!(
        refusal(check(&registry, "stamped:v1").without_env("TOLLGATE_INSECURE_REGISTRY")),
        "--insecure-registry"
    );
    assert_contains!(refusal(Tollgate::new("inspect").arg("oci://stamped:v1")), "oci://HOST/");
    let push = |name: &str, content: &str| {
        registry
            .allow(Tollgate::new("push"))
            .file(name, content)
            .arg(registry.reference("stamped:v3"))
    };
    assert_contains!(refusal(push("policy.yaml", "kind: Policy")), "policy.yaml", "a directory");
}

#[test]
fn a_bundle_whose_tests_fail_is_pushed_only_when_they_are_skipped() {
    let Some(registry) = Registry::start() else { return };
    let push = |source: &Folder| {
        registry
            .allow(Tollgate::new("push"))
            .arg(source.path())
            .arg(registry.reference("bundle:v1"))
    };
    let failing = bundle(2, 1);
    let unloadable = bundle(1, 1);
    unloadable.write("modules/stamped.wasm", "not a module");
    let refused = push(&failing).run().exits(1);
    assert_contains!(refused.stderr, "FAIL", "stamps a pod", "--skip-tests");
    assert_contains!(push(&unloadable).run().exits(2).stderr, "stamped.wasm", "--skip-tests");
    assert_eq!((&*refused.stdout, registry.proxy.connections()), ("", 0));

    push(&failing).arg("--skip-tests").run().exits(0);
    assert_ne!(registry.proxy.connections(), 0);
    assert_eq!(push(&bundle(1, 1)).run().exits(0).stdout.lines().count(), 1);
}
