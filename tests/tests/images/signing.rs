//! Signatures and attestations by keys, in each of cosign's formats.

use rcgen::{KeyPair, PKCS_ECDSA_P384_SHA384};
use serde_json::{Value, json};
use tollgate_tests::registry::{Format, Registry};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, process, wait};

use crate::{PROVENANCE, Signed, admit, assert_pinned, pod, policy, reaching, serving, tag_of};

fn serve(registry: &Registry, rule: &Value) -> Server {
    let hosts = [registry.address()];
    Server::start(serving(&hosts, &[policy(&hosts, rule)]))
}

/// How a denial names a key.
fn named(pem: &str) -> String {
    let body: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    format!("key ...{}", &body[body.len() - 16..])
}

fn only_the_signed_digest_is_admitted(format: Format) {
    let Some(Signed { registry, digest, rule }) = Signed::start(format) else { return };
    let [unsigned, foreign, copied, attested] =
        ["app:unsigned", "app:foreign", "app:copied", "app:attested"]
            .map(|it| registry.push_image(it));
    registry.new_key("stranger");
    registry.sign("stranger", "app", &foreign, format);
    registry.attest("team", &format!("app@{attested}"), PROVENANCE, &json!({}), format);
    let ending = if matches!(format, Format::Older) { ".sig" } else { "" };
    let [from, to] = [&digest, &copied].map(|digest| tag_of(digest) + ending);
    registry.oras(&["tag", &registry.name(&format!("app:{from}")), &to]);

    let server = serve(&registry, &rule);
    let host = registry.address();
    assert_pinned(&server, host, "app:v1", &digest);
    admit(&server, host, &format!("app:unsigned@{digest}")).assert_passed();
    admit(&server, host, &format!("app:v1@{unsigned}")).assert_denied("but has none");
    admit(&server, host, "app:attested").assert_denied("but has none");
    admit(&server, host, "app:foreign").assert_denied("it was made with another key");
    admit(&server, host, "app:copied").assert_denied("it signs something else");
    admit(&server, host, "app:absent").assert_denied("is not in its registry");
    let wanted = named(rule["keys"][0].as_str().unwrap());
    admit(&server, host, "app:unsigned").assert_denied(&format!(
        "\"{host}/app:unsigned\" ({unsigned}) must be signed by 1 of [{wanted}], but has none"
    ));

    // Neither a cached denial nor a cached tag lasts.
    registry.sign("team", "app", &unsigned, format);
    registry.tag("app", &foreign, "v1");
    wait::until("the new signature counts", || admit(&server, host, "app:unsigned").allowed);
    wait::until("the tag has moved", || !admit(&server, host, "app:v1").allowed);
}

#[test]
fn only_the_signed_digest_is_admitted_with_bundles() {
    only_the_signed_digest_is_admitted(Format::Bundle);
}

#[test]
fn only_the_signed_digest_is_admitted_with_the_older_format() {
    only_the_signed_digest_is_admitted(Format::Older);
}

#[test]
fn a_threshold_counts_signers_across_formats_who_signed_the_annotations() {
    let Some(registry) = Registry::start() else { return };
    let keys = ["a", "b", "c"].map(|name| registry.new_key(name));
    let digest = registry.push_image("app:v1");
    let host = registry.address();
    let sign = |key, annotation, format| {
        let mut sign = registry.cosign("sign", key, &format!("app@{digest}"), format);
        sign.args(["-a", annotation]);
        process::run(sign).exits(0);
    };
    sign("a", "env=prod", Format::Bundle);
    sign("a", "env=prod", Format::Older);
    sign("b", "env=test", Format::Bundle);
    let rule =
        json!({"images": ["*"], "keys": keys, "threshold": 2, "annotations": {"env": "prod"}});
    let server = serve(&registry, &rule);
    let denial = admit(&server, host, "app:v1");
    denial.assert_denied("must be signed by 2 of");
    let found = denial.message.split_once("but has").unwrap().1;
    let lacking = format!("{} (it lacks the annotation env=prod)", named(&keys[1]));
    assert_contains!(found, &named(&keys[0]), &lacking);

    sign("c", "env=prod", Format::Older);
    wait::until("two have signed", || admit(&server, host, "app:v1").allowed);
}

#[test]
fn attestations_are_tested_by_cel() {
    for format in [Format::Bundle, Format::Older] {
        let Some(Signed { registry, digest, mut rule }) = Signed::start(format) else { return };
        registry.new_key("stranger");
        let today = jiff::Timestamp::now().to_string();
        let attest = |image: &str, key, kind, builder, at: &str| {
            let pushed = format!("app@{}", registry.push_image(image));
            registry.attest(key, &pushed, kind, &json!({"builder": builder, "at": at}), format);
        };
        attest("app:good", "team", PROVENANCE, "ci", &today);
        attest("app:laptop", "team", PROVENANCE, "laptop", &today);
        attest("app:stale", "team", PROVENANCE, "ci", "2020-01-01T00:00:00Z");
        attest("app:foreign", "stranger", PROVENANCE, "ci", &today);
        attest("app:scanned", "team", "https://example.com/scan", "ci", &today);
        let recent = "timestamp(checkedAt) - timestamp(predicate.at) < duration('24h')";
        let conditions = ["predicate.builder == 'ci'", recent];
        rule["attestations"] = json!([{"predicateType": PROVENANCE, "conditions": conditions}]);

        let server = serve(&registry, &rule);
        let host = registry.address();
        admit(&server, host, "app:good").assert_denied("must be signed by");
        admit(&server, host, "app:v1").assert_denied("provenance attestation by 1 of");
        let predicate = json!({"builder": "ci", "at": today});
        registry.attest("team", &format!("app@{digest}"), PROVENANCE, &predicate, format);

        rule["requireSignature"] = false.into();
        let lenient = serve(&registry, &rule);
        assert!(admit(&lenient, host, "app:good").allowed);
        admit(&lenient, host, "app:laptop").assert_denied("`predicate.builder == 'ci'` is false");
        admit(&lenient, host, "app:stale").assert_denied("duration('24h')` is false");
        admit(&lenient, host, "app:foreign").assert_denied("another key");
        admit(&lenient, host, "app:scanned").assert_denied("but has none");
        wait::until("it is signed and attested", || admit(&server, host, "app:v1").allowed);
    }
}

#[test]
fn an_index_is_pinned_to_its_own_digest() {
    let Some(Signed { registry, digest, rule }) = Signed::start(Format::Bundle) else { return };
    let other = registry.push_image("app:other");
    let index = |tag: &str, images: [&String; 2]| {
        let [a, b] = images.map(|digest| format!("--manifest={}@{digest}", registry.name("app")));
        registry.crane(&["index", "append", &a, &b, "--tag", &registry.name(tag)])
    };
    let signed = index("app:signed", [&digest, &other]);
    index("app:unsigned", [&other, &digest]);
    registry.sign("team", "app", &signed, Format::Bundle);

    let server = serve(&registry, &rule);
    let host = registry.address();
    assert_pinned(&server, host, "app:signed", &signed);
    admit(&server, host, "app:unsigned").assert_denied("but has none");
    admit(&server, host, &format!("app@{other}")).assert_denied("but has none");
}

#[test]
fn signatures_may_be_kept_in_another_repository() {
    let Some(registry) = Registry::start() else { return };
    let key = registry.new_key("team");
    let host = registry.address();
    let mut rule = json!({"images": ["*"], "keys": [key]});
    let beside = serve(&registry, &rule);
    rule["signatureRepository"] = registry.name("signatures").into();
    let elsewhere = serve(&registry, &rule);
    for (image, format) in [("app:bundle", Format::Bundle), ("app:older", Format::Older)] {
        let digest = registry.push_image(image);
        let mut sign = registry.cosign("sign", "team", &format!("app@{digest}"), format);
        sign.env("COSIGN_REPOSITORY", registry.name("signatures"));
        process::run(sign).exits(0);
        assert_pinned(&elsewhere, host, image, &digest);
        admit(&beside, host, image).assert_denied("but has none");
    }
}

#[test]
fn a_p384_key_verifies_with_either_hash() {
    let Some(registry) = Registry::start() else { return };
    let private = KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap().serialize_pem();
    let key = registry.import_key("team", &private);
    let images = ["app:bundle", "app:older", "app:sha256"];
    let digests = images.map(|image| registry.push_image(image));
    registry.sign("team", "app", &digests[0], Format::Bundle);
    registry.sign("team", "app", &digests[1], Format::Older);
    // cosign 3 hashes with SHA-384, so openssl makes the signature that cosign 2 would.
    let image = registry.name(&format!("app@{}", digests[2]));
    registry.folder.write("payload", registry.tool("cosign", &["generate", &image]).stdout);
    registry
        .tool("openssl", &["dgst", "-sha256", "-sign", "private.pem", "-out", "raw", "payload"]);
    registry.tool("openssl", &["base64", "-A", "-in", "raw", "-out", "signature"]);
    registry.tool(
        "cosign",
        &["attach", "signature", "--payload=payload", "--signature=signature", &image],
    );

    let server = serve(&registry, &json!({"images": ["*"], "keys": [key]}));
    for (image, digest) in images.iter().zip(&digests) {
        assert_pinned(&server, registry.address(), image, digest);
    }
}

#[test]
fn check_verifies_a_deployment_and_a_validator_demands_a_digest() {
    let Some(Signed { registry, digest, rule }) = Signed::start(Format::Bundle) else { return };
    let unsigned = registry.push_image("app:unsigned");
    let hosts = [registry.address()];
    let check = |phase: &str, image: &str| {
        let template = json!({"spec": pod(&[registry.name(image)]).request()["object"]["spec"]});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": template}});
        let check = reaching(&hosts, cli::check(&[policy(&hosts, &rule).with("phase", phase)]));
        check.flag("-o", "json").file("deployment.json", deployment.to_string()).run()
    };
    assert_contains!(check("mutate", "app:v1").exits(0).stdout, &format!("app:v1@{digest}"));
    assert_contains!(check("mutate", "app:unsigned").exits(1).stdout, "but has none");
    check("validate", &format!("app@{digest}")).exits(0);
    assert_contains!(check("validate", &format!("app@{unsigned}")).exits(1).stdout, "but has none");
    assert_contains!(check("validate", "app:v1").exits(1).stdout, "must have a digest");
}
