//! Keyless signatures of modules, from a private Sigstore.

use base64::prelude::*;
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    documents::{digest, stamped},
    registry::Registry,
    sigstore::{self, Fulcio, ISSUER, Rekor, TimeAuthority},
};

use crate::{assert_stamp, check, hex};

const SUBJECT: &str = "release@example.com";

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn signer(fulcio: &Fulcio) -> (rcgen::Certificate, KeyPair) {
    let key = sigstore::key();
    (fulcio.certify(SUBJECT, &key), key)
}

/// `evidence` is the part of the root that vouches for the time of signing.
fn assert_only_that_identity_passes(registry: &Registry, fulcio: &Fulcio, evidence: &Value) {
    let checking = |issuer: &str, subject: &str, root: String| -> Tollgate {
        let check = check(registry, "stamped:v1")
            .flag("--verify-issuer", issuer)
            .flag("--verify-subject", subject);
        check.arg("--trusted-root").file("root.json", root)
    };
    let root = || fulcio.trusted_root(evidence);
    assert_stamp(checking(ISSUER, SUBJECT, root()), 1);
    for (check, reason) in [
        (checking(ISSUER, "intern@example.com", root()), "identity"),
        (checking("https://other.example.com", SUBJECT, root()), "issuer"),
    ] {
        assert_contains!(check.run().exits(2).stderr.to_lowercase(), "no signature", reason);
    }
    let stale = checking(ISSUER, SUBJECT, Fulcio::default().trusted_root(evidence)).run().exits(2);
    assert_contains!(stale.stderr, "cannot verify", "certificate authority", "does not know");
    let undated = checking(ISSUER, SUBJECT, fulcio.trusted_root(&json!({}))).run().exits(2);
    assert_contains!(undated.stderr, "timestamp");
}

#[test]
fn a_bundle_with_a_signed_time() {
    let Some((registry, clock)) = Registry::start().zip(TimeAuthority::start()) else { return };
    let pushed = registry.push_module(stamped(1), "stamped:v1");
    let fulcio = Fulcio::default();
    let (certificate, key) = signer(&fulcio);
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"digest": {"sha256": hex(&pushed)}, "annotations": {}}],
        "predicateType": "https://sigstore.dev/cosign/sign/v1",
    })
    .to_string();
    let kind = "application/vnd.in-toto+json";
    let signature = key
        .sign(format!("DSSEv1 {} {kind} {} {statement}", kind.len(), statement.len()).as_bytes())
        .unwrap();

    let media_type = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let bundle = json!({
        "mediaType": media_type,
        "verificationMaterial": {
            "certificate": {"rawBytes": base64(certificate.der())},
            "timestampVerificationData": {"rfc3161Timestamps": [{"signedTimestamp": base64(clock.stamp(&signature))}]},
        },
        "dsseEnvelope": {"payload": base64(&statement), "payloadType": kind, "signatures": [{"sig": base64(signature)}]},
    });
    registry.folder.write("bundle.json", bundle.to_string());
    registry.oras(&[
        "attach",
        "--artifact-type",
        media_type,
        &registry.name("stamped:v1"),
        &format!("bundle.json:{media_type}"),
    ]);
    assert_only_that_identity_passes(&registry, &fulcio, &clock.evidence);
}

#[test]
fn the_older_format_with_a_logs_promise() {
    let Some(registry) = Registry::start() else { return };
    let pushed = registry.push_module(stamped(1), "stamped:v1");
    let fulcio = Fulcio::default();
    let rekor = Rekor::default();
    let (certificate, key) = signer(&fulcio);
    let payload = json!({"critical": {"image": {"docker-manifest-digest": pushed}, "type": "cosign container image signature"}}).to_string();
    let signature = base64(key.sign(payload.as_bytes()).unwrap());
    let body = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {
        "data": {"hash": {"algorithm": "sha256", "value": hex(&digest(&payload))}},
        "signature": {"content": signature, "publicKey": {"content": base64(certificate.pem())}},
    }});
    let annotations = json!({"payload": {
        "dev.cosignproject.cosign/signature": signature,
        "dev.sigstore.cosign/certificate": certificate.pem(),
        "dev.sigstore.cosign/bundle": rekor.promise(&body),
    }});
    registry.folder.write("payload", payload);
    registry.folder.write("annotations.json", annotations.to_string());
    let holder = registry.name(&format!("stamped:sha256-{}.sig", hex(&pushed)));
    registry.oras(&[
        "push",
        &holder,
        "--annotation-file",
        "annotations.json",
        "payload:application/vnd.dev.cosign.simplesigning.v1+json",
    ]);

    assert_only_that_identity_passes(&registry, &fulcio, &rekor.evidence());

    let of_another_log = fulcio.trusted_root(&Rekor::default().evidence());
    let stale = check(&registry, "stamped:v1")
        .flag("--verify-issuer", ISSUER)
        .flag("--verify-subject", SUBJECT)
        .arg("--trusted-root")
        .file("root.json", of_another_log);
    assert_contains!(stale.run().exits(2).stderr, "transparency log", "does not know");
}
