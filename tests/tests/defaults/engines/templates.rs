//! A ConstraintTemplate runs with no other program, and so does what `import` makes of it.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli::Tollgate, folder::Folder, kyverno::stream, paths, rego,
    review::pod_manifest, tools,
};

use super::{check, document};

const TWINS: &str = r#"package twins
violation[{"msg": msg}] {
  data.inventory.namespace[where].v1.Pod[input.review.object.metadata.name]
  msg := sprintf("%v in %v", [input.parameters.word, where])
}"#;

fn twins() -> Vec<Value> {
    let template =
        json!({"crd": {"spec": {"names": {"kind": "Twins"}}}, "targets": [{"rego": TWINS}]});
    let constraint = json!({
        "match": {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}, "parameters": {"word": "a twin"},
    });
    vec![
        document("templates.gatekeeper.sh/v1", "ConstraintTemplate", "twins", template),
        document("constraints.gatekeeper.sh/v1beta1", "Twins", "twins", constraint),
    ]
}

/// Gives the cluster a pod named `web` in the namespace `lab`.
fn with_a_twin(check: Tollgate) -> Tollgate {
    let mut twin = pod_manifest("web", false);
    twin["metadata"]["namespace"] = "lab".into();
    check.arg("--context").file("context.json", twin.to_string())
}

#[track_caller]
fn assert_refuses_twins(source: &Folder) {
    let judge = |name: &str| {
        let check = Tollgate::new("check").env("PATH", "").flag("-p", source.path());
        with_a_twin(check.file("pod.json", pod_manifest(name, false).to_string())).run()
    };
    assert_contains!(judge("web").exits(1).stdout, "a twin in lab");
    judge("other").exits(0);
}

#[test]
fn import_writes_one_document_that_holds_the_source_and_its_lookups() {
    let out = Folder::default();
    let import = Tollgate::new("import").env("PATH", "").file("in.yaml", stream(&twins()));
    import.flag("-o", out.path()).run().exits(0);
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 1);
    let written = fs::read_to_string(out.join("twins.yaml")).unwrap();
    assert_contains!(written, "module: std:rego", "package twins", "lookups:", "kind: Pod");
    assert_refuses_twins(&out);
}

#[test]
fn a_namespace_that_is_left_out_of_sync_is_not_in_the_inventory() {
    for (process, code) in [("sync", 0), ("*", 0), ("audit", 1)] {
        let spec = json!({"match": [{"excludedNamespaces": ["la*"], "processes": [process]}]});
        let mut documents = twins();
        documents.push(document("config.gatekeeper.sh/v1alpha1", "Config", "config", spec));
        with_a_twin(check(&documents, &pod_manifest("web", false))).run().exits(code);
    }
}

#[test]
fn the_module_that_the_last_release_compiled_keeps_its_verdicts() {
    if tools::skip_without(&["opa"]) {
        return;
    }
    let source = Folder::default();
    source
        .write("twins.yaml", fs::read(paths::root("tests/stored/imported-v1/twins.yaml")).unwrap());
    let current =
        TWINS.replace(r#"violation[{"msg": msg}]"#, r#"violation contains {"msg": msg} if"#);
    source.write("twins.wasm", rego::compile(&current, "twins/violation"));
    assert_refuses_twins(&source);
}
