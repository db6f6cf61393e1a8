//! A private Sigstore made on the spot: rcgen stands in for Fulcio, and openssl for the time
//! authority and for Rekor's key.

use std::fs;

use base64::prelude::*;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    documents::{digest, stamped},
    registry::Registry,
    tools,
};

use crate::{assert_stamp, check, hex};

const ISSUER: &str = "https://issuer.example.com";
const SUBJECT: &str = "release@example.com";
const SINCE: &str = "2020-01-01T00:00:00Z";

type Authority = CertifiedIssuer<'static, KeyPair>;

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn authority() -> Authority {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "root");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    CertifiedIssuer::self_signed(
        params,
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
    )
    .unwrap()
}

fn certify(
    authority: &Authority,
    adjust: impl FnOnce(&mut CertificateParams),
) -> (rcgen::Certificate, KeyPair) {
    let (mut params, key) = (
        CertificateParams::default(),
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
    );
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    adjust(&mut params);
    (params.signed_by(&key, authority).unwrap(), key)
}

fn signer(fulcio: &Authority) -> (rcgen::Certificate, KeyPair) {
    certify(fulcio, |params| {
        params.subject_alt_names = vec![SanType::Rfc822Name(SUBJECT.try_into().unwrap())];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        params.custom_extensions = vec![CustomExtension::from_oid_content(
            &[1, 3, 6, 1, 4, 1, 57264, 1, 1],
            ISSUER.into(),
        )];
    })
}

fn chain(certificates: &[&[u8]]) -> Value {
    let certificates: Vec<_> =
        certificates.iter().map(|der| json!({"rawBytes": base64(der)})).collect();
    json!([{"uri": "https://sigstore.example.com", "subject": {}, "certChain": {"certificates": certificates}, "validFor": {"start": SINCE}}])
}

fn trusted_root(fulcio: &Authority, evidence: &Value) -> String {
    let mut root = json!({
        "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
        "certificateAuthorities": chain(&[fulcio.der()]),
    });
    json_patch::merge(&mut root, evidence);
    root.to_string()
}

/// `evidence` is the part of the root that vouches for the time of signing.
fn assert_only_that_identity_passes(registry: &Registry, fulcio: &Authority, evidence: &Value) {
    let checking = |issuer: &str, subject: &str, root: String| -> Tollgate {
        let check = check(registry, "stamped:v1")
            .flag("--verify-issuer", issuer)
            .flag("--verify-subject", subject);
        check.arg("--trusted-root").file("root.json", root)
    };
    let root = || trusted_root(fulcio, evidence);
    assert_stamp(checking(ISSUER, SUBJECT, root()), 1);
    for (check, reason) in [
        (checking(ISSUER, "intern@example.com", root()), "identity"),
        (checking("https://other.example.com", SUBJECT, root()), "issuer"),
        (checking(ISSUER, SUBJECT, trusted_root(&authority(), evidence)), "certificate"),
        (checking(ISSUER, SUBJECT, trusted_root(fulcio, &json!({}))), "no signature"),
    ] {
        assert_contains!(check.run().exits(2).stderr.to_lowercase(), "no signature", reason);
    }
}

#[test]
fn a_bundle_with_a_signed_time() {
    let Some(registry) = Registry::start().filter(|_| !tools::skip_without(&["openssl"])) else {
        return;
    };
    let (pushed, fulcio, clock) =
        (registry.push_module(stamped(1), "stamped:v1"), authority(), authority());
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

    let (stamper, stamper_key) = certify(&clock, |params| {
        let mut time_stamping = CustomExtension::from_oid_content(
            &[2, 5, 29, 37],
            vec![0x30, 10, 6, 8, 0x2b, 6, 1, 5, 5, 7, 3, 8],
        );
        time_stamping.set_criticality(true);
        params.custom_extensions = vec![time_stamping];
    });
    let folder = &registry.folder;
    folder.write("signature", &signature);
    folder.write("tsa.pem", stamper.pem() + &stamper_key.serialize_pem());
    folder.write("tsa.cnf", "[tsa]\ndefault_tsa=a\n[a]\nserial=serial\nsigner_digest=sha256\ndigests=sha256\ndefault_policy=1.3.6.1.4.1.57264.2\n");
    for arguments in [
        "ts -query -data signature -sha256 -cert -out query",
        "ts -reply -config tsa.cnf -queryfile query -signer tsa.pem -inkey tsa.pem -out reply",
    ] {
        registry.tool("openssl", &arguments.split(' ').collect::<Vec<_>>());
    }

    let media_type = "application/vnd.dev.sigstore.bundle.v0.3+json";
    let bundle = json!({
        "mediaType": media_type,
        "verificationMaterial": {
            "certificate": {"rawBytes": base64(certificate.der())},
            "timestampVerificationData": {"rfc3161Timestamps": [{"signedTimestamp": base64(fs::read(folder.join("reply")).unwrap())}]},
        },
        "dsseEnvelope": {"payload": base64(&statement), "payloadType": kind, "signatures": [{"sig": base64(signature)}]},
    });
    folder.write("bundle.json", bundle.to_string());
    registry.oras(&[
        "attach",
        "--artifact-type",
        media_type,
        &registry.name("stamped:v1"),
        &format!("bundle.json:{media_type}"),
    ]);
    assert_only_that_identity_passes(
        &registry,
        &fulcio,
        &json!({"timestampAuthorities": chain(&[stamper.der(), clock.der()])}),
    );
}

#[test]
fn the_older_format_with_a_logs_promise() {
    let Some(registry) = Registry::start() else { return };
    let (pushed, fulcio, rekor) = (
        registry.push_module(stamped(1), "stamped:v1"),
        authority(),
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
    );
    let (certificate, key) = signer(&fulcio);
    let payload = json!({"critical": {"image": {"docker-manifest-digest": pushed}, "type": "cosign container image signature"}}).to_string();
    let signature = base64(key.sign(payload.as_bytes()).unwrap());
    let body = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {
        "data": {"hash": {"algorithm": "sha256", "value": hex(&digest(&payload))}},
        "signature": {"content": signature, "publicKey": {"content": base64(certificate.pem())}},
    }});
    let log = digest(rekor.subject_public_key_info());
    let entry = json!({"body": base64(body.to_string()), "integratedTime": 1_700_000_000, "logID": hex(&log), "logIndex": 7});
    let promise = json!({"SignedEntryTimestamp": base64(rekor.sign(entry.to_string().as_bytes()).unwrap()), "Payload": entry});
    let annotations = json!({"payload": {
        "dev.cosignproject.cosign/signature": signature,
        "dev.sigstore.cosign/certificate": certificate.pem(),
        "dev.sigstore.cosign/bundle": promise.to_string(),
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

    let tlogs = json!([{
        "baseUrl": "https://rekor.example.com",
        "hashAlgorithm": "SHA2_256",
        "publicKey": {"rawBytes": base64(rekor.subject_public_key_info()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": {"start": SINCE}},
        "logId": {"keyId": base64(::hex::decode(hex(&log)).unwrap())},
    }]);
    assert_only_that_identity_passes(&registry, &fulcio, &json!({"tlogs": tlogs}));
}
