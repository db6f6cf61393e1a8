//! ImageValidatingPolicy, against a registry whose images are named for who signed them.

use serde_json::{Value, json};
use tollgate_sdk::registry::{Check, Evidence};

use crate::{cel_kind, denial, judge, merged, one_rule, prepare, refusal, request, yaml};

const DIGEST: &str = "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa";
const SIGNED: &str = "images.containers.all(it, verifyImageSignatures(it, [attestors.team]) > 0)";

pub fn digest(image: &str) -> Option<String> {
    (!image.contains("absent")).then(|| DIGEST.into())
}

/// `a.example/NAME` is signed and attested by the key `NAME`, and by the identity `NAME`.
pub fn evidence(check: &Check) -> Option<Evidence> {
    let name = check.image.split(['/', ':', '@']).nth(1).unwrap();
    let key = check.trust.keys.iter().position(|key| key == name);
    let identity = check.trust.keyless.then(|| json!({"issuer": "ci", "subject": name}));
    let statement = json!({"key": key, "identity": identity, "annotations": {"stage": "live"}});
    let signatures = Vec::from_iter((key.is_some() || identity.is_some()).then_some(statement));
    let scan =
        json!({"predicateType": "https://spdx.dev/Document", "predicate": r#"{"flaws": 1}"#});
    let attestations = Vec::from_iter(signatures.iter().map(|it| merged(it.clone(), &scan)));
    let evidence = json!({
        "digest": digest(name)?,
        "checkedAt": "",
        "signatures": signatures,
        "attestations": attestations,
        "refused": [],
    });
    Some(serde_json::from_value(evidence).unwrap())
}

fn policy(expression: &str, changes: Value) -> Value {
    let sections = yaml(
        "
matchImageReferences: [{glob: 'a.example/*'}]
validationConfigurations: {verifyDigest: false}
attestations: [{name: scan, intoto: {type: spdx}}]
attestors:
  - {name: team, cosign: {key: {data: team}}}
  - {name: computed, cosign: {key: {expression: \"'te' + 'am'\"}}}
  - {name: staged, cosign: {key: {data: team}, annotations: {stage: test}}}
  - {name: builder, cosign: {keyless: {identities: [{issuer: ci, subjectRegExp: '^te'}]}}}
",
    );
    let validations = json!([{"expression": expression, "message": "it is false"}]);
    cel_kind(json!({"validations": validations, "imageValidation": merged(sections, &changes)}))
}

fn pod(images: &[&str]) -> Value {
    let containers = images.iter().map(|image| json!({"name": image, "image": image}));
    json!({"object": {"spec": {"containers": Vec::from_iter(containers)}}})
}

#[test]
fn only_the_images_that_it_is_for_must_be_signed() {
    let by_expression = json!([{"expression": "image(ref).registry() == 'a.example'"}]);
    for changes in [json!({}), json!({"matchImageReferences": by_expression})] {
        let settings = policy(SIGNED, changes);
        assert_eq!(denial(&settings, pod(&["a.example/team:1", "b.example/other:1"])), None);
        let unsigned = pod(&["a.example/team:1", "a.example/other:1"]);
        assert_eq!(denial(&settings, unsigned).unwrap(), "it is false");
        let absent = denial(&settings, pod(&["a.example/absent:1"]));
        assert!(absent.unwrap().contains("is not in its registry"));
    }
}

#[test]
fn a_check_counts_the_attestors_that_vouch() {
    let all = "[attestors.team, attestors.computed, attestors.staged, attestors.builder]";
    for (image, count) in [("a.example/team", 3), ("a.example/tester", 1), ("a.example/other", 0)] {
        let expression = format!("verifyImageSignatures(images.containers[0], {all}) == {count}");
        let settings =
            policy(&expression, json!({"validationConfigurations": {"required": false}}));
        assert_eq!(denial(&settings, pod(&[image])), None, "{image}");
    }
}

#[test]
fn an_attestation_is_read_only_once_it_is_verified() {
    let verify =
        "verifyAttestationSignatures(images.containers[0], attestations.scan, [attestors.team])";
    let read = "extractPayload(images.containers[0], attestations.scan).predicate.flaws == 1";
    let both = policy(&format!("{verify} >= 0 && {read}"), json!({}));
    assert_eq!(denial(&both, pod(&["a.example/team"])), None);
    assert!(denial(&both, pod(&["a.example/other"])).unwrap().contains("must be verified"));
    let unverified = denial(&policy(read, json!({})), pod(&["a.example/team"]));
    assert!(unverified.unwrap().contains("must be verified"));
}

#[test]
fn by_default_each_image_needs_a_digest_and_a_check_that_passed() {
    let defaults = json!({"validationConfigurations": null});
    let pinned = format!("a.example/other@{DIGEST}");
    for (expression, image, cause) in [
        (SIGNED, "a.example/team:1", "does not have a digest"),
        ("true", &pinned, "is not verified"),
        (&SIGNED.replace('>', ">="), &pinned, "failed signature"),
    ] {
        let message = denial(&policy(expression, defaults.clone()), pod(&[image])).unwrap();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn autogens_copy_finds_the_images_in_a_template_and_so_does_an_extractor() {
    let extractor = json!([{"name": "extra", "expression": "[object.metadata.labels.image]"}]);
    let both = format!("{SIGNED} && {}", SIGNED.replace("containers", "extra"));
    let settings =
        merged(policy(&both, json!({"images": extractor})), &json!({"autogen": ["Job"]}));
    for (image, label, is_allowed) in
        [("team", "team", true), ("other", "team", false), ("team", "other", false)]
    {
        let mut template = pod(&[&format!("a.example/{image}")])["object"].take();
        template["metadata"] = json!({"labels": {"image": format!("a.example/{label}")}});
        let job = json!({
            "kind": {"group": "batch", "kind": "Job"},
            "resource": {"group": "batch", "resource": "jobs"},
            "object": {"kind": "Job", "spec": {"containers": null, "template": template}},
        });
        assert_eq!(denial(&settings, job).is_none(), is_allowed, "{image} {label}");
    }
}

#[test]
fn as_a_mutator_it_pins_only_its_own_images() {
    let prepared = prepare(&policy("true", json!({})), true).unwrap();
    let images = pod(&["b.example/team:1", "a.example/team", "a.example/absent:1"]);
    let patch = judge(&prepared, &request(&images)).unwrap().patch.unwrap();
    let value = format!("a.example/team:latest@{DIGEST}");
    assert_eq!(
        serde_json::from_slice::<Value>(&patch).unwrap(),
        json!([{"op": "replace", "path": "/spec/containers/1/image", "value": value}])
    );
}

#[test]
fn it_is_granted_its_registries_and_the_secrets_that_it_names() {
    let attestors = json!([{"name": "team", "cosign": {"key": {"kms": "k8s://keys/team"}}}]);
    let modern = policy(SIGNED, json!({"attestors": attestors}));
    let keys = json!({"secret": {"namespace": "keys", "name": "team"}});
    let entry = json!({"image": "a.example/*", "attestors": [{"entries": [{"keys": keys}]}]});
    for settings in [modern, one_rule(json!({"verifyImages": [entry]}))] {
        assert_eq!(
            prepare(&settings, false).unwrap().needs["grants"],
            yaml(
                "{authorizer: false, registries: [a.example], keySecrets: [keys/team], pullSecrets: true}"
            )
        );
    }
}

#[test]
fn a_rules_key_in_a_kms_is_refused_unless_it_names_a_secret() {
    let with_key = |kms: &str| {
        let attestors = json!([{"entries": [{"keys": {"kms": kms}}]}]);
        one_rule(json!({"verifyImages": [{"image": "*", "attestors": attestors}]}))
    };
    assert!(refusal(&with_key("awskms://a")).contains("keys.kms is not supported"));
    let needs = prepare(&with_key("k8s://keys/team"), false).unwrap().needs;
    assert_eq!(needs["grants"]["keySecrets"], json!(["keys/team"]));
}

#[test]
fn an_attestor_that_cannot_be_checked_in_full_is_refused_by_name() {
    for (attestor, cause) in [
        ("{notary: {certs: {value: a}}}", "notary"),
        ("{cosign: {certificate: {cert: {value: a}}}}", "certificate"),
        ("{cosign: {key: {kms: 'awskms://a'}}}", "kms"),
        ("{cosign: {keyless: {identities: [{issuer: a}]}}}", "anyone could sign"),
        ("{cosign: {key: {data: a}, ctlog: {rekorPubKey: a}}}", "rekorPubKey"),
        ("{cosign: {kye: {data: a}}}", "did you mean key?"),
    ] {
        let refusal = refusal(&policy(SIGNED, json!({"attestors": [yaml(attestor)]})));
        assert!(refusal.contains(cause), "{refusal}");
    }
}
