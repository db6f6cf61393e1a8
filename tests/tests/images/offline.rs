//! Settings, patterns and fixtures. Nothing here has a registry to answer it.

use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::Policy;
use tollgate_tests::front::Front;
use tollgate_tests::port::Port;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, sigstore};

use crate::{pod, policy, reaching};

fn rule(patch: Value) -> Value {
    let mut rule = json!({"images": ["*"], "keyless": [{"issuer": "i", "subject": "s"}]});
    json_patch::merge(&mut rule, &patch);
    rule
}

#[test]
fn bad_settings_and_grants_are_refused_with_the_cause() {
    let hosts = [Port::reserve().address()];
    let key = sigstore::key();
    let public = key.public_key_pem();
    let private = key.serialize_pem();
    let folded = public.replace('\n', " ");
    let with = |patch| policy(&hosts, &rule(patch));
    let attesting = |attestation: Value| with(json!({"attestations": [attestation]}));
    let granting =
        |registries: Value| with(json!({})).with("capabilities", json!({"registries": registries}));
    for (policy, cause) in [
        (with(json!({"keyless": null})), "rules[0].keys: name from 1 to 64 signers"),
        (with(json!({"threshold": 0})), "rules[0].threshold"),
        (with(json!({"threshold": 2})), "rules[0].threshold"),
        (with(json!({"keys": [private]})), "rules[0].keys[0]: it is not one public key"),
        (with(json!({"keys": [public, folded]})), "keys[1]: it repeats"),
        (with(json!({"images": ["nginx"]})), "is not HOST/REPOSITORY"),
        (with(json!({"images": ["a.example/app:1"]})), "no tag or digest"),
        (with(json!({"requireSignature": false})), "would check nothing"),
        (with(json!({"signatureRepository": "a.example/b:1"})), "signatureRepository"),
        (with(json!({"treshold": 2})), "unknown field"),
        (attesting(json!({"predicateType": "slsa"})), "is a URI"),
        (attesting(json!({"predicateType": "a:b", "threshold": 0})), "a threshold must be"),
        (attesting(json!({"predicateType": "a:b", "conditions": ["object.a"]})), "conditions[0]"),
        (with(json!({})).with("settings", json!({"rules": []})), "nothing to check"),
        (
            with(json!({}))
                .with("settings", json!({"rules": [rule(json!({}))], "trustedRoot": {}})),
            "trustedRoot",
        ),
        (granting(json!([])), "capabilities: {registries: [HOST]}"),
        (granting(json!(["*example.com"])), "spec.capabilities.registries"),
        (Policy::guest("reader", "image-reader"), "capabilities: {registries: [HOST]}"),
    ] {
        let refused = cli::check(&[policy])
            .arg("-")
            .run_with_input(r#"{"apiVersion": "v1", "kind": "Secret"}"#);
        assert_contains!(refused.exits(2).stderr, cause);
    }
}

#[test]
fn no_spelling_escapes_a_rule_and_no_path_poses_as_a_host() {
    // A validator denies a tag that a rule matches before it asks any registry.
    let rule = rule(json!({"images": ["a.example/apps/*", "docker.io/nginx", "b.example:5000/*"]}));
    let settings =
        json!({"rules": [rule], "exempt": ["*.example/apps/free"], "unmatched": "allow"});
    let policy = policy(&[Port::reserve().address()], &rule).with("settings", settings);
    let server = Server::with(&[policy.with("phase", "validate")]);
    let admit = |image: &str| server.admit("/validate/signed", &pod(&[image.into()]));
    for image in [
        "a.example/apps/x/y:1",
        "A.Example/apps/x",
        "a.example:443/apps/x",
        "b.example:05000/x",
        "a.example/apps/b.example/apps/free",
        "nginx",
        "index.docker.io/library/nginx",
        "registry-1.docker.io/library/nginx",
    ] {
        admit(image).assert_denied("must have a digest");
    }
    admit("a.example./apps/x").assert_denied("is not an image reference");
    admit(&format!("nginx@sha512:{}", "0".repeat(128))).assert_denied("SHA-256");
    for image in ["a.example/apps-2/x", "c.example/a.example/apps/x", "a.example/apps/free:1"] {
        admit(image).assert_passed();
    }
}

#[test]
fn a_policy_test_asks_no_registry() {
    let nothing = Port::reserve();
    let front = Front::start(nothing.address(), |_| None);
    let hosts = [front.address];
    let mut object = pod_manifest("web", false);
    let image = format!("{}/app:v1", front.address);
    object["spec"]["containers"][0]["image"] = image.clone().into();
    let run = |context: Value, fixture: Value| {
        let case =
            json!({"name": "c", "object": object, "context": context, "expect": {"allowed": true}});
        let test = json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": {"policies": ["signed"], "cases": [case]}});
        let command = reaching(&hosts, Tollgate::new("test"));
        let fixture =
            json!({"apiVersion": "tollgate.dev/v1", "kind": "ImageFixture", "spec": fixture});
        command.work.write("images.yaml", fixture.to_string());
        command.file("t.yaml", format!("{}\n---\n{test}", policy(&hosts, &rule(json!({}))).0)).run()
    };
    let digest = tollgate_tests::documents::digest("");
    let signed = json!({"image": image, "digest": digest, "signatures": [{"keyless": {"issuer": "i", "subject": "s"}}]});
    run(json!("images.yaml"), signed).exits(0);
    let misspelt = run(json!("images.yaml"), json!({"image": image, "signature": []}));
    assert_contains!(misspelt.exits(1).stdout, "unknown field `signature`");
    let other = run(json!("images.yaml"), json!({"image": "other"}));
    assert_contains!(other.exits(1).stdout, &format!("give an ImageFixture for {image}"));
    assert!(front.calls().is_empty());
}
