//! `tollgate manifests`. What the API server makes of its output is in `cluster`.

use base64::prelude::*;
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, rule},
    pki::Authority,
};

fn for_service(policies: &[Policy]) -> Tollgate {
    cli::manifests(policies).flag("--service", "gate/tollgate")
}

fn validator(name: &str) -> Policy {
    Policy::new(name, "std:no-privileged")
}

/// The entries of the configuration of this kind.
#[track_caller]
fn entries(manifests: Tollgate, kind: &str) -> Vec<Value> {
    let list = manifests.flag("-o", "json").run().exits(0).json();
    assert_eq!(list["kind"], "List");
    let kind = format!("{kind}WebhookConfiguration");
    let items = list["items"].as_array().unwrap().iter().filter(|item| item["kind"] == kind);
    items.flat_map(|item| item["webhooks"].as_array().cloned().unwrap_or_default()).collect()
}

#[test]
fn an_entry_points_at_a_service_or_a_url() {
    let ca = Authority::default().pem();
    let manifests = cli::manifests(&[validator("a")]).flag("--service", "gate/tollgate:8443");
    let entry = &entries(manifests.arg("--ca-bundle").file("ca.crt", &ca), "Validating")[0];
    let service =
        json!({"namespace": "gate", "name": "tollgate", "port": 8443, "path": "/validate/a"});
    let expected = json!({"service": service, "caBundle": BASE64_STANDARD.encode(ca)});
    assert_eq!(entry["clientConfig"], expected);
    assert_eq!(entry["admissionReviewVersions"], json!(["v1", "v1beta1"]));
    assert_eq!(entry["sideEffects"], "None");
    assert_contains!(entry["rules"].to_string(), "deployments", "pods/ephemeralcontainers");

    let manifests = cli::manifests(&[validator("a")]).flag("--url", "https://localhost:8443");
    let entry = &entries(manifests, "Validating")[0];
    assert_eq!(entry["clientConfig"], json!({"url": "https://localhost:8443/validate/a"}));
}

#[test]
fn a_path_has_one_entry_that_fails_closed_only_for_an_enforced_fail() {
    let policies = [
        validator("strict").with("path", "/d"),
        validator("beside-strict").with("path", "/d").with("mode", "audit"),
        validator("lenient").with("path", "/c").with("failurePolicy", "Ignore"),
        validator("beside-lenient").with("path", "/c").with("mode", "warn"),
        validator("audited").with("path", "/b").with("mode", "audit"),
        validator("plain").with("path", "/a"),
    ];
    let found: Vec<_> = (entries(for_service(&policies), "Validating").iter())
        .map(|entry| json!([entry["clientConfig"]["service"]["path"], entry["failurePolicy"]]))
        .collect();
    let expected = json!([["/a", "Fail"], ["/b", "Ignore"], ["/c", "Ignore"], ["/d", "Fail"]]);
    assert_eq!(json!(found), expected);
}

#[test]
fn mutators_are_invoked_again_if_needed() {
    let policies = [validator("a"), Policy::inject("b", json!({"labels": {"a": "b"}}))];
    let [entry] = entries(for_service(&policies), "Mutating").try_into().unwrap();
    assert_eq!(entry["clientConfig"]["service"]["path"], "/mutate/b");
    assert_eq!(entry["reinvocationPolicy"], "IfNeeded");
}

#[test]
fn a_chain_is_sent_what_any_member_wants() {
    let member = |name: &str, excluded: Value| {
        validator(name)
            .with("path", "/chain")
            .with("rules", json!([rule("CREATE", "", name)]))
            .with("excludeNamespaces", excluded)
    };
    let chain = [
        member("pods", json!(["shared", "only-one", "glob-*"]))
            .with("objectSelector", json!({"matchLabels": {"only": "one"}})),
        member("services", json!(["shared", "glob-*"])),
    ];
    let [entry] = entries(for_service(&chain), "Validating").try_into().unwrap();
    assert_contains!(entry["rules"].to_string(), "pods", "services");
    let selector = entry["namespaceSelector"].to_string();
    assert_contains!(selector, "\"shared\"", "\"gate\"", "\"kube-system\"");
    assert!(!selector.contains("only-one") && !selector.contains("glob"), "{selector}");
    assert!(!entry["objectSelector"].to_string().contains("only"));
}

#[test]
fn flags_name_the_configuration_open_gates_and_include_kube_system() {
    let policies = [validator("a"), validator("b").with("gate", "Strict")];
    assert_eq!(entries(for_service(&policies), "Validating").len(), 1);
    let opened = for_service(&policies).flag("--feature-gates", "Strict=true");
    assert_eq!(entries(opened, "Validating").len(), 2);

    let manifests = for_service(&policies).flag("--name", "custom").arg("--include-kube-system");
    let yaml = manifests.run().exits(0).stdout;
    assert_contains!(yaml, "kind: ValidatingWebhookConfiguration", "name: custom");
    assert!(!yaml.contains("kube-system"), "{yaml}");
}

#[test]
fn what_cannot_be_registered_is_refused() {
    let output = for_service(&[Policy::denying("ruleless", "no")]).run().exits(2);
    assert_contains!(output.stderr, "ruleless", "rules");

    let manifests = || cli::manifests(&[validator("a")]);
    assert_contains!(manifests().run().exits(2).stderr, "--service", "--url");
    assert_contains!(manifests().flag("--url", "http://localhost").run().exits(2).stderr, "https");
    manifests().flag("--service", "no-namespace").run().exits(2);
    let not_pem = for_service(&[validator("a")]).arg("--ca-bundle").file("ca.crt", "not PEM");
    assert_contains!(not_pem.run().exits(2).stderr, "ca.crt");
}
