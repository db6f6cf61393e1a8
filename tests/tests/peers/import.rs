//! Importing Kubewarden's configuration.

use std::fs;

use serde_json::{Value, json};
pub use tollgate_tests::kyverno::stream as file_of;
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::rule,
    folder::Folder,
    paths,
    process::Output,
    review::Review,
    server::Server,
};

pub fn import(documents: &[Value]) -> (Output, Folder) {
    let out = Folder::default();
    (Tollgate::new("import").file("in.yaml", file_of(documents)).flag("-o", out.path()).run(), out)
}

/// A server that has the documents as its source, with no import.
pub fn serve_as_they_are(documents: &[Value]) -> Server {
    Server::start(cli::serve().file("in.yaml", file_of(documents)))
}

pub fn names(out: &Folder) -> Vec<String> {
    let files = fs::read_dir(out.path()).unwrap();
    let mut names: Vec<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub fn written(out: &Folder, name: &str) -> String {
    fs::read_to_string(out.join(&format!("{name}.yaml"))).unwrap()
}

pub fn module() -> String {
    format!("file://{}", paths::guest("kubewarden/kubewarden-wapc").display())
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let metadata =
        json!({"name": name, "namespace": kind.starts_with("AdmissionPolicy").then_some("demo")});
    json!({"apiVersion": "policies.kubewarden.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
}

#[test]
fn a_policies_file_serves_at_the_paths_it_had() {
    let rules = [rule("CREATE", "", "pods")];
    let (output, out) = import(&[json!({
        "no_hello": {"module": module(), "rules": rules, "settings": {"forbid": "hello"}, "message": "ask the team"},
        "watch": {"module": module(), "rules": rules, "settings": {"forbid": "hello"}, "policyMode": "monitor"},
        "label": {"module": module(), "rules": rules, "settings": {"label": "x"}, "allowedToMutate": true},
    })]);
    assert_contains!(output.exits(0).stdout, "3 imported");
    let server = Server::start(cli::serve().arg(out.path()));
    let pod = Review::pod();
    assert_contains!(server.admit("/validate/no_hello", &pod).message, "forbidden", "ask the team");
    assert!(server.admit("/validate/watch", &pod).allowed);
    assert!(server.admit("/validate/label", &pod).patch.is_some());
}

#[test]
fn resources_keep_their_rules_selectors_and_namespace() {
    let spec = json!({
        "module": module(), "settings": {"misbehave": "count"}, "mutating": false, "policyServer": "default",
        "rules": [rule("CREATE", "", "*")],
        "objectSelector": {"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]},
    });
    let (output, out) = import(
        &["ClusterAdmissionPolicy", "AdmissionPolicy"]
            .map(|kind| resource(kind, "p", spec.clone())),
    );
    output.exits(0);
    let server = Server::start(cli::serve().arg(out.path()));
    for (review, allowed) in [
        (Review::pod(), [false, false]),
        (Review::pod().in_namespace("other"), [false, true]),
        (Review::captured("namespace-create"), [false, true]),
        (Review::pod().with("object/metadata/labels/skip", "yes"), [true, true]),
        (Review::captured("deployment-create"), [true, true]),
    ] {
        assert_eq!(
            ["/validate/p", "/validate/demo-p"].map(|path| server.admit(path, &review).allowed),
            allowed
        );
    }
}

#[test]
fn what_cannot_be_carried_over_is_named_and_not_written() {
    let remote = "registry://registry.example.com/p:v1";
    let lookups = json!([{"apiVersion": "v1", "kind": "Service"}]);
    let rules = [rule("CREATE", "", "pods")];
    let (output, out) = import(&[
        json!({
            "kept": {"module": remote, "rules": rules, "timeoutEvalSeconds": 5, "contextAwareResources": lookups},
            "grouped": {"policies": {"a": {"module": remote}}, "expression": "a() > 1", "message": "no"},
            "from-the-web": {"module": "https://example.com/p.wasm"},
            "verifying": {"module": remote, "hostCapabilities": ["ftp/*"]},
            "../escaping": {"module": remote, "rules": rules},
        }),
        resource(
            "ClusterAdmissionPolicy",
            "unverified",
            json!({"module": remote, "policyServer": "strict"}),
        ),
        resource("PolicyServer", "strict", json!({"replicas": 2, "verificationConfig": "signers"})),
        resource("ClusterAdmissionPolicy", "novel", json!({"module": remote, "futureField": 1})),
        resource("ClusterAdmissionPolicyGroup", "team", json!({})),
    ]);
    let said = output.exits(1).stderr;
    assert_contains!(said, "grouped is not", "from-the-web is not", "ftp/*", "../escaping is not");
    assert_contains!(
        said,
        "unverified is not imported: its PolicyServer strict: verificationConfig",
        "futureField",
        "team is not"
    );
    assert_eq!(names(&out), ["kept.yaml"]);
    assert_contains!(
        written(&out, "kept"),
        "oci://registry.example.com/p:v1",
        "timeout: 5s",
        "kind: Service"
    );
}

#[test]
fn an_edited_file_is_not_overwritten_unasked() {
    let out = Folder::default();
    let rules = [rule("CREATE", "", "pods")];
    let entries = json!({"p": {"module": "registry.example.com/p:v1", "rules": rules}});
    let import =
        || Tollgate::new("import").file("in.yml", entries.to_string()).flag("-o", out.path());
    import().run().exits(0);
    import().run().exits(0);
    out.write("p.yaml", "edited");
    assert_contains!(import().run().exits(2).stderr, "p.yaml", "--force");
    assert_eq!(written(&out, "p"), "edited");
    import().arg("--force").run().exits(0);
    assert_contains!(written(&out, "p"), "kind: Policy");
    assert_contains!(
        Tollgate::new("import")
            .file("in.yml", "# none")
            .flag("-o", out.path())
            .run()
            .exits(2)
            .stderr,
        "no Kubewarden"
    );
}

#[test]
fn ignore_forgives_an_outage_of_the_server_and_never_a_fault_of_the_policy() {
    let spec = json!({
        "module": module(), "settings": {"misbehave": "panic"}, "failurePolicy": "Ignore",
        "rules": [rule("CREATE", "", "pods")],
    });
    let documents = [resource("ClusterAdmissionPolicy", "p", spec)];
    serve_as_they_are(&documents).admit("/validate/p", &Review::pod()).assert_fault("p", "trap");
    let manifests = Tollgate::new("manifests").arg("-p").file("in.yaml", file_of(&documents));
    assert_contains!(
        manifests.flag("--service", "a/b").run().exits(0).stdout,
        "failurePolicy: Ignore\n"
    );
}

#[test]
fn conditions_and_host_capabilities_are_carried_over() {
    let spec = json!({
        "module": module(), "settings": {"misbehave": "count"}, "rules": [rule("CREATE", "", "pods")],
        "matchConditions": [{"name": "a", "expression": "object.metadata.name == 'hello'"}],
        "hostCapabilities": ["net/*"], "allowInsideAdmissionControllerNamespace": true,
        "namespacedName": {"Namespace": "", "Name": "p"},
    });
    let (output, out) = import(&[resource("ClusterAdmissionPolicy", "p", spec)]);
    output.exits(0);
    assert_contains!(written(&out, "p"), "dns: true");
    assert!(
        !written(&out, "p").contains("registries") && !written(&out, "p").contains("authorizer")
    );
    let server = Server::start(cli::serve().arg(out.path()));
    server.admit("/validate/p", &Review::pod()).assert_denied("count 0");
    server.admit("/validate/p", &Review::pod().named("other")).assert_passed();
}

/// The address of a module with this metadata, which lasts as long as the folder.
fn module_with(metadata: Value, folder: &Folder) -> String {
    let wasm = crate::annotated(crate::guest("kubewarden-wapc"), metadata);
    format!("file://{}", folder.write("module.wasm", wasm).display())
}

#[test]
fn a_raw_policy_needs_no_rules() {
    let folder = Folder::default();
    let module = module_with(json!({"policyType": "raw"}), &folder);
    let (output, out) = import(&[json!({"raw": {"module": module}})]);
    output.exits(0);
    assert_eq!(names(&out), ["raw.yaml"]);
}

#[test]
fn a_policy_that_names_no_capability_gets_those_that_its_module_is_seen_to_need() {
    let host = json!({"apiVersion": "tollgate.dev/v1", "kind": "HostFixture", "host": "a.example", "addresses": ["192.0.2.1"]});
    for (listed, said) in [("net/*", "192.0.2.1"), ("oci/*", "not granted")] {
        let folder = Folder::default();
        let spec = json!({
            "module": module_with(json!({"hostCapabilities": [listed]}), &folder),
            "settings": {"call": ["net", "v1/dns_lookup_host", "a.example"]},
            "rules": [rule("CREATE", "", "pods")],
        });
        let policy = resource("ClusterAdmissionPolicy", "p", spec);
        let test = json!({
            "apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"},
            "spec": {"policies": ["p"], "context": [host], "cases": [
                {"name": "c", "review": Review::pod().0, "expect": {"allowed": true}},
            ]},
        });
        let run = Tollgate::new("test").file("in.yaml", file_of(&[policy, test])).run();
        assert_contains!(run.exits(1).stdout, said);
    }
}
