//! Kyverno's `verifyImages`, `imageRegistry` and ImageValidatingPolicy.

mod secrets;

use serde_json::{Value, json};
use tollgate_tests::cli;
use tollgate_tests::kyverno::{cel_policy, policy, stream};
use tollgate_tests::registry::Format;
use tollgate_tests::server::Server;

use crate::{PROVENANCE, Signed, pod, reaching};

#[test]
fn signed_images_are_pinned_and_others_refused() {
    let Some(Signed { registry, digest, rule }) = Signed::start(Format::Bundle) else { return };
    let team = rule["keys"][0].as_str().unwrap();
    let spare = registry.new_key("spare");
    let unsigned = registry.push_image("app:v2");
    let verifying = |name, count: Value| {
        let attestors = json!([{"count": count, "entries": [{"keys": {"publicKeys": format!("{spare}\n{team}"), "rekor": {"ignoreTlog": true}}}]}]);
        policy(
            name,
            json!({"verifyImages": [{"imageReferences": [registry.name("app:*")], "attestors": attestors}]}),
        )
    };
    let reading = json!({
        "context": [{"name": "data", "imageRegistry": {"reference": "{{ request.object.spec.containers[0].image }}"}}],
        "validate": {"message": "{{ data.resolvedImage }} {{ data.manifest.schemaVersion }}", "deny": {}},
    });
    let policies = stream(&[
        verifying("one", 1.into()),
        verifying("both", Value::Null),
        policy("read", reading),
    ]);
    let server =
        Server::start(reaching(&[registry.address()], cli::serve()).file("p.yaml", policies));
    let admit = |path: &str, image: &str| {
        server.admit(&format!("{path}?timeout=30s"), &pod(&[registry.name(image)]))
    };
    let tagged = pod(&[registry.name("app:v1")]);
    let pinned = format!("app:v1@{digest}");
    assert_eq!(
        admit("/mutate/one-pin", "app:v1").patched(&tagged)["spec"]["containers"][0]["image"],
        registry.name(&pinned)
    );
    admit("/validate/one", &pinned).assert_passed();
    admit("/validate/one", "other:v1").assert_passed();
    admit("/validate/one", "app:v1").assert_denied("must have a digest");
    admit("/validate/both", &pinned).assert_denied("lacks the signatures");
    for image in ["app:v2".into(), format!("app:v1@{unsigned}"), format!("app@{unsigned}")] {
        admit("/mutate/one-pin", &image).assert_passed();
        admit("/validate/one", &image).assert_denied("lacks the signatures");
    }
    admit("/validate/read", "app:v1").assert_denied(&format!("app@{digest} 2"));
}

#[test]
fn an_image_validating_policy_pins_and_checks_signatures_and_attestations() {
    let Some(Signed { registry, digest, rule }) = Signed::start(Format::Bundle) else { return };
    let unsigned = registry.push_image("app:v2");
    let image = format!("app@{digest}");
    registry.attest("team", &image, PROVENANCE, &json!({"builder": "ci"}), Format::Bundle);
    let cosign = json!({"key": {"data": rule["keys"][0]}, "ctlog": {"insecureIgnoreTlog": true}});
    let for_each = |test: &str| format!("images.containers.all(it, {test})");
    let spec = json!({
        "matchImageReferences": [{"glob": registry.name("app*")}],
        "attestors": [{"name": "team", "cosign": cosign}],
        "attestations": [{"name": "built", "intoto": {"type": PROVENANCE}}],
        "validations": [
            {"expression": for_each("verifyImageSignatures(it, [attestors.team]) > 0"), "message": "unsigned"},
            {"expression": for_each("verifyAttestationSignatures(it, attestations.built, [attestors.team]) > 0")},
            {"expression": for_each("extractPayload(it, attestations.built).predicate.builder == 'ci'")},
        ],
    });
    let policies = stream(&[cel_policy("ImageValidatingPolicy", "signed", "pods", spec)]);
    let server =
        Server::start(reaching(&[registry.address()], cli::serve()).file("p.yaml", policies));
    let admit = |path: &str, image: &str| {
        server.admit(&format!("{path}?timeout=30s"), &pod(&[registry.name(image)]))
    };
    let pinned = format!("app:v1@{digest}");
    let patched = admit("/mutate/signed-pin", "app:v1").patched(&pod(&[registry.name("app:v1")]));
    assert_eq!(patched["spec"]["containers"][0]["image"], registry.name(&pinned));
    admit("/validate/signed", &pinned).assert_passed();
    admit("/validate/signed", "other:v1").assert_passed();
    admit("/validate/signed", "app:v1").assert_denied("does not have a digest");
    admit("/validate/signed", &format!("app:v1@{unsigned}")).assert_denied("unsigned");
}
