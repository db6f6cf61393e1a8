//! Rules that hold an object to its signed manifest.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};
use serde_json::{Value, json};

use crate::{judge, merged, one_rule, prepare, request};

/// The start of a P-256 key's SubjectPublicKeyInfo, which its point follows.
const KEY_PREFIX: &str = "3059301306072a8648ce3d020106082a8648ce3d030107034200";
const DOMAIN: &str = "cosign.sigstore.dev";

fn signer(number: u8) -> SigningKey {
    SigningKey::from_slice(&[number; 32]).unwrap()
}

fn pem(number: u8) -> String {
    let point = signer(number).verifying_key().to_sec1_point(false);
    let der = [&hex::decode(KEY_PREFIX).unwrap(), point.as_bytes()].concat();
    let body = BASE64_STANDARD.encode(der);
    format!("-----BEGIN PUBLIC KEY-----\n{body}\n-----END PUBLIC KEY-----\n")
}

fn key(number: u8) -> Value {
    json!({"keys": {"publicKeys": pem(number)}})
}

fn by_the_first() -> Value {
    json!({"attestors": [{"entries": [key(1)]}]})
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn pod() -> Value {
    request(&json!({}))["object"].take()
}

/// The pod, with the annotations that these signers give the message.
fn carrying(message: &[u8], signers: &[u8], domain: &str) -> Value {
    let mut pod = pod();
    let annotations = &mut pod["metadata"]["annotations"];
    annotations[format!("{domain}/message")] = BASE64_STANDARD.encode(gzip(message)).into();
    for (index, number) in signers.iter().enumerate() {
        let signature: Signature = signer(*number).sign(message);
        let suffix = if index == 0 { String::new() } else { format!("_{index}") };
        annotations[format!("{domain}/signature{suffix}")] =
            BASE64_STANDARD.encode(signature.to_der()).into();
    }
    pod
}

fn signed_by(signers: &[u8]) -> Value {
    carrying(pod().to_string().as_bytes(), signers, DOMAIN)
}

fn settings(manifests: &Value) -> Value {
    one_rule(json!({"validate": {"manifests": manifests}}))
}

/// Empty if the request is allowed.
fn denial_of(manifests: &Value, request: &Value) -> String {
    let verdict = judge(&prepare(&settings(manifests), false).unwrap(), request).unwrap();
    verdict.denial.map(|denial| denial.message).unwrap_or_default()
}

fn denial(manifests: &Value, object: &Value) -> String {
    let mut request = request(&json!({}));
    request["object"] = object.clone();
    denial_of(manifests, &request)
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{text:?} lacks {words:?}");
}

#[test]
fn every_set_of_attestors_needs_its_count_of_signers() {
    let two_of_three = json!({"count": 2, "entries": [key(1), key(2), key(3)]});
    let in_one_text = json!({"entries": [{"keys": {"publicKeys": pem(1) + &pem(2)}}]});
    let nested = json!({"count": 1, "entries": [key(3), {"attestor": in_one_text}]});
    for (sets, enough, too_few) in [
        (json!([{"entries": [key(1)]}]), &[2, 1][..], &[2][..]),
        (json!([{"entries": [key(1)]}, {"entries": [key(2)]}]), &[1, 2], &[1]),
        (json!([two_of_three]), &[3, 1], &[1, 1, 4]),
        (json!([in_one_text]), &[1, 2], &[2]),
        (json!([nested]), &[2, 1], &[1]),
        (json!([nested]), &[3], &[]),
    ] {
        let manifests = json!({"attestors": sets});
        assert_eq!(denial(&manifests, &signed_by(enough)), "");
        assert_says(&denial(&manifests, &signed_by(too_few)), "lacks the signatures");
    }
    let nobody = json!({"attestors": [{"entries": []}]});
    assert_says(&denial(&nobody, &signed_by(&[1])), "lacks the signatures");
    let annotated = |owner: &str| {
        let entry = merged(key(1), &json!({"annotations": {"owner": owner}}));
        denial(&json!({"attestors": [{"entries": [entry]}]}), &signed_by(&[1]))
    };
    assert_eq!(annotated("shop"), "");
    assert_says(&annotated("bank"), "lacks the signatures");
}

#[test]
fn only_what_a_cluster_adds_may_differ_from_what_was_signed() {
    let changed = |changes: Value| denial(&by_the_first(), &merged(signed_by(&[1]), &changes));
    let containers = |first: Value| json!([first, {"name": "b", "image": "app:2"}]);
    let token = json!({"name": "token", "projected": {"defaultMode": 420}});
    let usual = json!({
        "metadata": {"uid": "1", "namespace": "shop"},
        "spec": {
            "containers": containers(json!({"name": "a", "image": "docker.io/app:1", "imagePullPolicy": "Always", "resources": {}})),
            "serviceAccountName": "default",
            "volumes": [token],
        },
        "status": {"phase": "Pending"},
    });
    assert_eq!(changed(usual), "");
    for (changes, path) in [
        (json!({"spec": {"hostPID": true}}), "spec.hostPID"),
        (json!({"spec": {"hostUsers": false}}), "spec.hostUsers"),
        (json!({"spec": {"hostAliases": [{}]}}), "spec.hostAliases.0"),
        (json!({"spec": {"containers": {"0": {}}}}), "spec.containers"),
        (json!({"spec": {"containers": [{"name": "a", "image": "app:1"}]}}), "spec.containers.1."),
        (
            json!({"spec": {"containers": containers(json!({"name": "a", "image": "app:3"}))}}),
            "spec.containers.0.image",
        ),
        (json!({"metadata": {"labels": {"app": null}}}), "metadata.labels.app"),
        (json!({"metadata": {"labels": {"status": "up"}}}), "metadata.labels.status"),
        (json!({"metadata": {"name": "other"}}), "no object of this kind and name"),
    ] {
        assert_says(&changed(changes), path);
    }
}

#[test]
fn a_rule_may_ignore_more_fields_and_name_its_own_domain() {
    let object = carrying(pod().to_string().as_bytes(), &[1], "example.com");
    let object = merged(object, &json!({"spec": {"nodeName": "n"}}));
    assert_says(&denial(&by_the_first(), &object), "no annotation cosign.sigstore.dev/message");
    let ignoring = |objects: Value| {
        let ignored = json!([{"objects": objects, "fields": ["spec.nodeName"]}]);
        let more = json!({"annotationDomain": "example.com", "ignoreFields": ignored});
        denial(&merged(by_the_first(), &more), &object)
    };
    assert_eq!(ignoring(json!([])), "");
    assert_eq!(ignoring(json!([{"kind": "Job, Pod", "group": "-", "name": "w*"}])), "");
    assert_says(&ignoring(json!([{"kind": "Pod", "name": "other"}])), "spec.nodeName");
}

#[test]
fn a_message_may_be_an_archive_and_a_bad_one_is_denied() {
    let mut archive = Vec::new();
    for contents in ["a: [".to_owned(), format!("kind: Secret\n---\n{}", pod())] {
        let mut header = [0; 512];
        header[124..135].copy_from_slice(format!("{:011o}", contents.len()).as_bytes());
        archive.extend(header);
        archive.extend(contents.bytes());
        archive.resize(archive.len().next_multiple_of(512), 0);
    }
    let of_message = |message: &[u8]| denial(&by_the_first(), &carrying(message, &[1], DOMAIN));
    assert_eq!(of_message(&gzip(&archive)), "");
    assert_says(&of_message(&gzip(&archive[..1600])), "damaged archive");
    assert_says(&of_message(b"a: ["), "not YAML");

    let with_message = |text: String| {
        let mut object = signed_by(&[1]);
        object["metadata"]["annotations"][format!("{DOMAIN}/message")] = text.into();
        denial(&by_the_first(), &object)
    };
    let unsigned = BASE64_STANDARD.encode(format!("{}\n", pod()));
    assert_says(&with_message(unsigned), "lacks the signatures");
    assert_says(&with_message("?".into()), "not base64");
    assert_says(&with_message(BASE64_STANDARD.encode(gzip(&vec![0; 4 << 20]))), "over 3 MiB");
    assert_says(&denial(&by_the_first(), &signed_by(&[1; 17])), "over 16 signatures");
}

#[test]
fn an_unsigned_object_may_be_deleted_but_not_updated() {
    let updating = request(&json!({"operation": "UPDATE", "oldObject": pod()}));
    assert_says(&denial_of(&by_the_first(), &updating), "no annotation");
    let deleting = request(&json!({"operation": "DELETE", "object": null, "oldObject": pod()}));
    assert_eq!(denial_of(&by_the_first(), &deleting), "");
}

#[test]
fn what_cannot_be_verified_is_refused_by_name() {
    let by = |entry: Value| json!({"attestors": [{"entries": [entry]}]});
    for (changes, words) in [
        (json!({"attestors": []}), "anyone could sign"),
        (json!({"dryRun": {"enable": true}}), "dryRun"),
        (json!({"repository": "registry.example.com/a"}), "repository"),
        (json!({"ignoreField": []}), "ignoreField"),
        (by(json!({"keyless": {"issuer": "a", "subject": "b"}})), "must have publicKeys"),
        (by(json!({"keys": {"publicKeys": "k8s://a/b"}})), "P-256"),
    ] {
        let refusal = prepare(&settings(&merged(by_the_first(), &changes)), false).err();
        assert_says(&refusal.unwrap_or_default(), words);
    }
}
