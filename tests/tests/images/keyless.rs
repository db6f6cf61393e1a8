//! Certificates from a private Sigstore. cosign signs with them, and gets its time over HTTP.

use std::sync::Arc;

use base64::prelude::*;
use rcgen::{KeyPair, PKCS_ECDSA_P384_SHA384, SigningKey};
use serde_json::{Value, json};
use tollgate_tests::documents::digest;
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::registry::{Format, Registry};
use tollgate_tests::server::Server;
use tollgate_tests::sigstore::{self, Fulcio, ISSUER, Rekor, TimeAuthority};
use tollgate_tests::{assert_contains, process};

use crate::{PROVENANCE, admit, assert_pinned, policy, serving, tag_of};

const CI: &str = "https://git.example.com/team/shop/ci";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const IN_TOTO: &str = "application/vnd.in-toto+json";

fn rule() -> Value {
    json!({"images": ["*"], "keyless": [{"issuer": ISSUER, "subject": "https://git.example.com/team/*"}]})
}

fn serve(registry: &Registry, rule: &Value, root: &str) -> Server {
    let hosts = [registry.address()];
    let serve = serving(&hosts, &[policy(&hosts, rule)]);
    Server::start(serve.arg("--trusted-root").file("root.json", root))
}

#[test]
fn an_older_signature_with_only_a_timestamp_names_its_signer() {
    let Some((registry, clock)) = Registry::start().zip(TimeAuthority::start()) else { return };
    let fulcio = Fulcio::default();
    let host = registry.address();
    let clock = Arc::new(clock);
    let root = fulcio.trusted_root(&clock.evidence);
    let stamper = Front::start(host, move |call| Some(Reply::ok(clock.answer(&call.body))));
    let sign = |tag: &str, fulcio: &Fulcio, subject, key: KeyPair, is_stamped: bool| {
        let digest = registry.push_image(&format!("app:{tag}"));
        registry.import_key(tag, &key.serialize_pem());
        registry.folder.write("certificate.pem", fulcio.certify(subject, &key).pem());
        let mut sign = registry.cosign("sign", tag, &format!("app@{digest}"), Format::Older);
        sign.arg("--certificate=certificate.pem");
        sign.args(is_stamped.then(|| format!("--timestamp-server-url=http://{}", stamper.address)));
        process::run(sign).exits(0);
        digest
    };
    let good = sign("good", &fulcio, CI, sigstore::key(), true);
    let p384 =
        sign("p384", &fulcio, CI, KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap(), true);
    sign("other", &fulcio, "https://git.example.com/team-b/ci", sigstore::key(), true);
    sign("forged", &Fulcio::default(), CI, sigstore::key(), true);
    sign("undated", &fulcio, CI, sigstore::key(), false);

    let server = serve(&registry, &rule(), &root);
    assert_pinned(&server, host, "app:good", &good);
    assert_pinned(&server, host, "app:p384", &p384);
    admit(&server, host, "app:other").assert_denied(&format!(
        r#"1 of ["https://git.example.com/team/*" from "{ISSUER}"], but has ["https://git.example.com/team-b/ci" from "{ISSUER}"]"#
    ));
    admit(&server, host, "app:forged").assert_fault("signed", "certificate authority");
    admit(&server, host, "app:undated").assert_denied("no readable timestamp");

    for (repository, is_allowed) in [("team/*", true), ("team/cart", false)] {
        let mut rule = rule();
        rule["keyless"][0]["extensions"] = json!({"githubWorkflowRepository": repository});
        assert_eq!(admit(&serve(&registry, &rule, &root), host, "app:good").allowed, is_allowed);
    }

    // The policy may bring its own root. With none at all, nothing is called unsigned.
    let mut own = policy(&[host], &rule());
    let rootless = Server::start(serving(&[host], std::slice::from_ref(&own)));
    admit(&rootless, host, "app:good").assert_fault("signed", "--trusted-root");
    own.0["spec"]["settings"]["trustedRoot"] = serde_json::from_str(&root).unwrap();
    assert_pinned(&Server::start(serving(&[host], &[own])), host, "app:good", &good);
}

#[test]
fn a_bundle_counts_only_for_what_its_certificate_signed() {
    let Some((registry, clock)) = Registry::start().zip(TimeAuthority::start()) else { return };
    let fulcio = Fulcio::default();
    let host = registry.address();
    let key = sigstore::key();
    let certificate = fulcio.certify(CI, &key);
    let base64 = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
    // `blob` is what the key signs in place of the envelope, if anything.
    let attach = |image: &str, digest: &str, kind: &str, blob: Option<&[u8]>| {
        let subject = json!({"name": "app", "digest": {"sha256": digest.strip_prefix("sha256:")}});
        let statement = json!({"_type": "https://in-toto.io/Statement/v1", "subject": [subject], "predicateType": kind, "predicate": {"builder": "ci"}}).to_string();
        let encoded = format!("DSSEv1 {} {IN_TOTO} {} {statement}", IN_TOTO.len(), statement.len());
        let signature = key.sign(blob.unwrap_or(encoded.as_bytes())).unwrap();
        let mut bundle = json!({
            "mediaType": BUNDLE,
            "verificationMaterial": {
                "certificate": {"rawBytes": base64(certificate.der())},
                "timestampVerificationData": {"rfc3161Timestamps": [{"signedTimestamp": base64(&clock.stamp(&signature))}]},
            },
        });
        if blob.is_some() {
            let digest = base64(&hex::decode(&digest["sha256:".len()..]).unwrap());
            bundle["messageSignature"] = json!({"messageDigest": {"algorithm": "SHA2_256", "digest": digest}, "signature": base64(&signature)});
        }
        bundle["dsseEnvelope"] = json!({"payload": base64(statement.as_bytes()), "payloadType": IN_TOTO, "signatures": [{"sig": base64(&signature)}]});
        registry.folder.write("bundle.json", bundle.to_string());
        let file = format!("bundle.json:{BUNDLE}");
        registry.oras(&["attach", "--artifact-type", BUNDLE, &registry.name(image), &file]);
    };
    let [good, forged] = ["app:good", "app:forged"].map(|image| registry.push_image(image));
    let manifest = registry.tool("crane", &["manifest", &registry.name("app:forged")]).stdout;
    assert_eq!(digest(&manifest), forged);
    for kind in ["https://sigstore.dev/cosign/sign/v1", PROVENANCE] {
        attach("app:good", &good, kind, None);
        attach("app:forged", &forged, kind, Some(manifest.as_bytes()));
    }

    let mut rule = rule();
    let conditions = ["predicate.builder == 'ci'"];
    rule["attestations"] = json!([{"predicateType": PROVENANCE, "conditions": conditions}]);
    let server = serve(&registry, &rule, &fulcio.trusted_root(&clock.evidence));
    assert_pinned(&server, host, "app:good", &good);
    let denial = admit(&server, host, "app:forged");
    denial.assert_denied("does not count");
    assert_contains!(denial.message, "must be signed", "must have a");
}

#[test]
fn an_older_attestation_needs_the_logs_promise_for_its_own_envelope() {
    let Some(registry) = Registry::start() else { return };
    let fulcio = Fulcio::default();
    let rekor = Rekor::default();
    let key = sigstore::key();
    let certificate = fulcio.certify(CI, &key).pem();
    registry.import_key("ci", &key.serialize_pem());
    registry.folder.write("certificate.pem", &certificate);
    registry.folder.write("predicate.json", "{}");
    // cosign has no log to call, so the promise is added to what it pushed.
    let attest = |image: &str, other_promise: Option<&str>| {
        let pushed = registry.push_image(image);
        let mut attest = registry.cosign("attest", "ci", &format!("app@{pushed}"), Format::Older);
        attest.args([
            "--certificate=certificate.pem",
            "--predicate=predicate.json",
            "--type",
            PROVENANCE,
        ]);
        process::run(attest).exits(0);
        let holder = registry.name(&format!("app:{}.att", tag_of(&pushed)));
        let mut manifest = registry.tool("crane", &["manifest", &holder]).json();
        let layer = &mut manifest["layers"][0];
        let blob = registry.name(&format!("app@{}", layer["digest"].as_str().unwrap()));
        let envelope = registry.tool("crane", &["blob", &blob]);
        let hash = |bytes: &[u8]| json!({"algorithm": "sha256", "value": digest(bytes).strip_prefix("sha256:")});
        let payload = BASE64_STANDARD.decode(envelope.json()["payload"].as_str().unwrap()).unwrap();
        let promise = rekor.promise(&json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
            "envelopeHash": hash(envelope.stdout.as_bytes()),
            "payloadHash": hash(&payload),
            "signatures": [{"signature": envelope.json()["signatures"][0]["sig"], "verifier": BASE64_STANDARD.encode(&certificate)}],
        }}));
        layer["annotations"]["dev.sigstore.cosign/bundle"] =
            other_promise.unwrap_or(&promise).into();
        registry.folder.write("manifest.json", manifest.to_string());
        registry.oras(&["manifest", "push", &holder, "manifest.json"]);
        (pushed, promise)
    };
    let (good, promise) = attest("app:good", None);
    attest("app:borrowed", Some(&promise));
    attest("app:unlogged", Some(""));

    let mut rule = rule();
    let host = registry.address();
    rule["requireSignature"] = false.into();
    rule["attestations"] = json!([{"predicateType": PROVENANCE}]);
    let server = serve(&registry, &rule, &fulcio.trusted_root(&rekor.evidence()));
    assert_pinned(&server, host, "app:good", &good);
    admit(&server, host, "app:borrowed").assert_denied("mismatch");
    admit(&server, host, "app:unlogged").assert_denied("no readable entry in a transparency log");
}
