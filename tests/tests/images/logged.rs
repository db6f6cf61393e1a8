//! Kyverno and Kubewarden can demand that a key's signature is in a transparency log.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::SigningKey;
use serde_json::json;
use sha2::{Digest, Sha256};
use tollgate_tests::documents::Policy;
use tollgate_tests::registry::Registry;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::sigstore::{self, Fulcio, Rekor};
use tollgate_tests::{assert_contains, kyverno};

use crate::{pod, serving};

#[test]
fn only_a_signature_that_the_trusted_log_has_counts() {
    let Some(registry) = Registry::start() else { return };
    let key = sigstore::key();
    let rekor = Rekor::default();
    let stranger = Rekor::default();
    let public = key.public_key_pem();
    let certificate = Fulcio::default().certify("a@example.com", &key).pem();
    let sign = |tag: &str, signer: &str, log: Option<&Rekor>| {
        let digest = registry.push_image(&format!("app:{tag}"));
        let payload =
            json!({"critical": {"image": {"docker-manifest-digest": digest}}}).to_string();
        let signature = BASE64_STANDARD.encode(key.sign(payload.as_bytes()).unwrap());
        let entry = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {
            "data": {"hash": {"algorithm": "sha256", "value": hex::encode(Sha256::digest(&payload))}},
            "signature": {"content": signature, "publicKey": {"content": BASE64_STANDARD.encode(signer)}},
        }});
        let annotations = json!({"payload": {
            "dev.cosignproject.cosign/signature": signature,
            "dev.sigstore.cosign/certificate": if signer == certificate { signer } else { "" },
            "dev.sigstore.cosign/bundle": log.map(|it| it.promise(&entry)).unwrap_or_default(),
        }});
        registry.folder.write("payload", payload);
        registry.folder.write("annotations.json", annotations.to_string());
        let holder = registry.name(&format!("app:{}.sig", digest.replace(':', "-")));
        let layer = "payload:application/vnd.dev.cosign.simplesigning.v1+json";
        registry.oras(&["push", &holder, "--annotation-file", "annotations.json", layer]);
        registry.name(&format!("app@{digest}"))
    };
    let images = [
        (sign("key", &public, Some(&rekor)), true),
        (sign("certificate", &certificate, Some(&rekor)), true),
        (sign("elsewhere", &public, Some(&stranger)), false),
        (sign("certificate-elsewhere", &certificate, Some(&stranger)), false),
        (sign("unlogged", &public, None), false),
    ];

    let hosts = [registry.address()];
    let calling = |(at, (image, _)): (usize, &(String, bool))| {
        let query = json!({"type": "SigstoreCertificateVerify", "image": image, "certificate": certificate.as_bytes(), "require_rekor_bundle": true});
        Policy::guest(&format!("p{at}"), "kubewarden/kubewarden-wapc")
            .with("settings", json!({"call": ["oci", "v2/verify", query]}))
            .with("capabilities", json!({"registries": hosts}))
    };
    let wanted = json!({"imageReferences": ["*"], "attestors": [{"entries": [{"keys": {"publicKeys": public}}]}]});
    let serve = || {
        let policies: Vec<_> = images.iter().enumerate().map(calling).collect();
        let rule = kyverno::policy("signed", json!({"verifyImages": [wanted]}));
        serving(&hosts, &policies).file("kyverno.yaml", rule.to_string())
    };
    let root =
        registry.folder.write("root.json", Fulcio::default().trusted_root(&rekor.evidence()));
    let server = Server::start(serve().flag("--trusted-root", root));
    for (at, (image, counts)) in images.iter().enumerate() {
        let answer =
            server.admit("/validate/signed?timeout=30s", &pod(std::slice::from_ref(image)));
        if *counts {
            answer.assert_passed();
        } else {
            answer.assert_denied("lacks the signatures");
        }
        let reply = server.admit(&format!("/validate/p{at}?timeout=30s"), &Review::pod()).message;
        assert_contains!(
            reply,
            if *counts { r#""is_trusted":true"# } else { "verification failed" }
        );
    }
    let rootless = Server::start(serve());
    rootless
        .admit("/validate/signed?timeout=30s", &pod(&[images[0].0.clone()]))
        .assert_fault("signed", "--trusted-root");
}
