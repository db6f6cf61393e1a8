//! Kubewarden's calls about images, from a module built on its SDK.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::documents::Policy;
use tollgate_tests::registry::Format;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::{Signed, serving};

#[test]
fn images_are_read_and_verified_on_granted_hosts_alone() {
    let Some(Signed { registry, digest, rule }) = Signed::start(Format::Older) else { return };
    let team = &rule["keys"][0];
    let spare = registry.new_key("spare");
    let image = registry.name("app:v1");
    let by =
        |keys: Value| json!({"type": "SigstorePubKeyVerify", "image": image, "pub_keys": keys});
    let mut annotated = by(json!([team]));
    annotated["annotations"] = json!({"env": "prod"});
    let trusted = format!(r#"reply {{"is_trusted":true,"digest":"{digest}"}}"#);
    let cases = [
        ("v1/manifest_digest", json!(image), format!(r#"reply {{"digest":"{digest}"}}"#)),
        ("v1/manifest_digest", json!(registry.name("app:absent")), "is not in its registry".into()),
        ("v1/oci_manifest", json!(image), r#"reply {"schemaVersion":2"#.into()),
        ("v1/oci_manifest_config", json!(image), r#""rootfs":"#.into()),
        ("v2/verify", by(json!([team])), trusted.clone()),
        (
            "v1/verify",
            json!({"SigstorePubKeyVerify": {"image": image, "pub_keys": [team]}}),
            trusted,
        ),
        (
            "v2/verify",
            by(json!([team, spare])),
            "error Host error: Image verification failed".into(),
        ),
        ("v2/verify", annotated, "Image verification failed".into()),
        ("v2/verify", by(json!([])), "no key or identity".into()),
    ];
    let hosts = [registry.address()];
    let calling = |name: &str, operation: &str, payload: &Value| {
        Policy::guest(name, "kubewarden/kubewarden-wapc")
            .with("settings", json!({"call": ["oci", operation, payload]}))
            .with("limits", json!({"timeout": "20s"}))
    };
    let granted = cases.iter().enumerate().map(|(at, (operation, payload, _))| {
        calling(&format!("p{at}"), operation, payload)
            .with("capabilities", json!({"registries": hosts}))
    });
    let policies: Vec<_> =
        granted.chain([calling("ungranted", "v1/manifest_digest", &json!(image))]).collect();
    let server = Server::start(serving(&hosts, &policies));
    let admit = |name: &str| server.admit(&format!("/validate/{name}?timeout=30s"), &Review::pod());
    for (at, (.., expected)) in cases.iter().enumerate() {
        assert_contains!(admit(&format!("p{at}")).message, expected.as_str());
    }
    admit("ungranted").assert_fault("ungranted", "registries");
}
