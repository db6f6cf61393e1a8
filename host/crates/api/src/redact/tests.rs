use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::*;

const MARKER: &str = "s3cr3t-Xq7Lw92mTzP4";

fn secrets_of(object: &Value) -> Secrets {
    Secrets::of(object["kind"].as_str().unwrap_or_default(), [&json::bytes(object)[..]])
}

fn redacted(object: &Value) -> Value {
    let mut copy = object.clone();
    secrets_of(object).tree(&mut copy);
    copy
}

fn pod(container: Value) -> Value {
    json!({"kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [container]}})
}

fn pod_with(name: &str, value: &str) -> Value {
    pod(json!({"name": "app", "env": [{"name": name, "value": value}]}))
}

fn annotated(kind: &str, key: &str, value: &str) -> Value {
    json!({"kind": kind, "metadata": {"annotations": {key: value}}})
}

#[test]
fn each_secret_place_is_emptied_and_its_value_is_found_in_a_message() {
    let encoded = BASE64_STANDARD.encode(MARKER);
    let copy = pod_with("A", MARKER).to_string();
    let header = json!({"httpGet": {"httpHeaders": [{"name": "Authorization", "value": MARKER}]}});
    for object in [
        json!({"kind": "Secret", "data": {"a": encoded}}),
        json!({"kind": "Secret", "stringData": {"a": MARKER}}),
        json!({"kind": "Secret", "stringData": MARKER}),
        annotated("Secret", "example.com/note", MARKER),
        json!({"kind": "TokenReview", "spec": {"token": MARKER}}),
        json!({"kind": "TokenRequest", "status": {"token": MARKER}}),
        pod_with("A", MARKER),
        json!({"kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": pod_with("A", MARKER)}}}}),
        json!({"kind": "Widget", "spec": {"extraEnvVars": [{"name": "A", "value": MARKER}]}}),
        json!({"kind": "Widget", "spec": {"env": {"A": MARKER}}}),
        json!({"kind": "Widget", "spec": {"env": [format!("A={MARKER}")]}}),
        json!({"kind": "Widget", "spec": {"adminPassword": MARKER}}),
        json!({"kind": "Work", "spec": {"manifests": [{"kind": "Secret", "data": {"a": encoded}}]}}),
        pod(json!({"livenessProbe": header})),
        pod(json!({"args": [format!("--db-password={MARKER}")]})),
        pod(json!({"args": ["--api-key", MARKER]})),
        pod(json!({"command": ["sh", "-c", format!("cd /\nTOKEN='{MARKER}' run")]})),
        annotated("Pod", "kubectl.kubernetes.io/last-applied-configuration", &copy),
        annotated("Pod", "kapp.k14s.io/original", &copy),
        annotated("Pod", "a", &annotated("Pod", "b", &copy).to_string()),
        annotated("Pod", "example.com/last-applied", MARKER),
        annotated("Pod", "a", &format!("env:\n- name: A\n  value: {MARKER}\n")),
    ] {
        let once = redacted(&object);
        assert!(
            !once.to_string().contains(MARKER) && !once.to_string().contains(&encoded),
            "{once}"
        );
        assert!(!redacted_fields(&once).is_empty(), "{object}");
        assert_eq!(redacted(&once), once);
        assert_eq!(secrets_of(&object).text(&format!("<{MARKER}>")), "<REDACTED>", "{object}");
    }
}

#[test]
fn a_packed_copy_in_an_annotation_goes_whole() {
    let copy = BASE64_STANDARD.encode(pod_with("A", MARKER).to_string());
    for packed in ["H4sIAAAAAAAA/w", r#"{"copy": "H4sIAAAAAAAA/w"}"#, &copy] {
        assert_eq!(redacted(&annotated("Pod", "a", packed)), annotated("Pod", "a", REDACTED));
    }
}

#[test]
fn what_holds_no_secret_keeps_its_bytes() {
    let checksum = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
    let reference =
        json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}});
    let schema = json!({"env": {"type": "array", "description": "Variables"}, "password": {"type": "string"}});
    for object in [
        json!({"kind": "ConfigMap", "data": {"a": "b"}, "metadata": {"labels": {"env": "prod"}}}),
        pod(json!({"env": [reference, {"name": "B", "value": ""}]})),
        pod(json!({"args": ["--port=80", "--token=$(TOKEN)", "--password-file", "/etc/a"]})),
        json!({"kind": "Pod", "spec": {"automountServiceAccountToken": false}}),
        json!({"kind": "CustomResourceDefinition", "spec": {"properties": schema}}),
        annotated("Pod", "checksum/config", checksum),
        annotated(
            "Pod",
            "kubectl.kubernetes.io/last-applied-configuration",
            "{ \"kind\": \"Pod\" }\n",
        ),
        annotated("Secret", "kubernetes.io/service-account.name", "builder"),
        annotated("Secret", "cert-manager.io/issuer-name", "corporate"),
    ] {
        let bytes = Bytes::from(format!("{object:#}"));
        assert_eq!(secrets_of(&object).object(&bytes), bytes);
    }
}

#[test]
fn a_value_is_found_however_it_is_quoted() {
    let value = "pa\"ss\\Word-91 und größer\nsecond-line-77\n";
    let secrets = secrets_of(&pod_with("A", value));
    let escaped = json!(value).to_string();
    let mut quotes = vec![
        value.to_owned(),
        value.to_ascii_uppercase(),
        value[..14].to_owned(),
        "second-line-77".to_owned(),
        json!(escaped).to_string(),
        escaped,
    ];
    quotes.extend(["", "x", "xy"].map(|head| BASE64_STANDARD.encode(format!("{head}{value}z"))));
    for quote in quotes {
        let rest = secrets.text(&quote).replace(REDACTED, "");
        assert!(rest.len() <= 8 && rest.len() < quote.len(), "{quote} leaves {rest}");
    }
}

#[test]
fn messages_keep_what_is_no_secret() {
    let mut object =
        pod(json!({"name": "app", "image": "registry.example.com/postgres:16", "env": [
            {"name": "DEBUG", "value": "true"},
            {"name": "LEVEL", "value": "info"},
            {"name": "STAGE", "value": "production"},
            {"name": "REGISTRY", "value": "registry.example.com"},
            {"name": "DB_PASSWORD", "value": "postgres"},
            {"name": "PIN_TOKEN", "value": "1234"},
            {"name": "API_TOKEN", "value": "correct-horse"},
        {"name": "INNOCENT", "value": MARKER},
        ]}));
    object["metadata"]["labels"] =
        json!({"stage": "production", "named": "correct-horse", "random": MARKER});
    let secrets = secrets_of(&object);
    let harmless =
        "info: production may not run registry.example.com/postgres:16 as 12345; set true";
    assert_eq!(secrets.text(harmless), harmless);
    assert_eq!(secrets.text("the pin is 1234."), "the pin is REDACTED.");
    assert_eq!(
        redacted(&object)["metadata"]["labels"],
        json!({"stage": "production", "named": REDACTED, "random": REDACTED})
    );
}

#[test]
fn a_patch_is_redacted_by_its_paths_and_by_what_it_copies() {
    let variable = |value| json!({"name": "B", "value": value});
    let pod = pod_with("A", MARKER);
    let secret = json!({"kind": "Secret", "stringData": {"a": MARKER}});
    for (object, path, value, expected) in [
        (&pod, "/spec/containers/0/env/0/value", json!("new"), json!(REDACTED)),
        (&pod, "/spec/containers/0/env/-", variable("new"), variable(REDACTED)),
        (&pod, "/spec/containers/0/env/0/name", json!("C"), json!("C")),
        (&pod, "/metadata/labels", json!({MARKER: MARKER}), json!({REDACTED: REDACTED})),
        (&pod, "/data/0", json!("new"), json!("new")),
        (&secret, "/data/0", json!("bmV3"), json!(REDACTED_BASE64)),
        (&secret, "/metadata/annotations/a~1b", json!("new"), json!(REDACTED)),
        (&secret, "", secret.clone(), json!({"kind": "Secret", "stringData": {"a": REDACTED}})),
    ] {
        let add = |value| -> Vec<PatchOperation> {
            serde_json::from_value(json!([{"op": "add", "path": path, "value": value}])).unwrap()
        };
        let patch = add(value);
        assert_eq!(secrets_of(object).and_patch(&patch).patch(&patch), add(expected), "{path}");
    }
}

#[test]
fn an_object_that_cannot_be_read_hides_all() {
    let deep = Bytes::from(format!("{}{}", "[".repeat(600), "]".repeat(600)));
    let secrets = Secrets::of("Pod", [&deep[..]]);
    assert_eq!(secrets.text("anything"), REDACTED);
    assert_eq!(secrets.object(&deep), "{}");
}

#[test]
fn a_diff_shows_that_a_secret_differs_and_not_how() {
    let value = |object: &Value| object["spec"]["containers"][0]["env"][0]["value"].clone();
    let shown =
        |first, second| pair(&pod_with("A", first), &pod_with("A", second)).map(|it| value(&it));
    assert_eq!(shown("one", "one"), [REDACTED, REDACTED]);
    assert_eq!(shown(REDACTED, "one"), [REDACTED, REDACTED]);
    assert_eq!(shown("one", "two"), [REDACTED, "REDACTED (another value)"]);
}

#[test]
fn no_random_value_survives_in_a_random_text() {
    let mut random = fastrand::Rng::with_seed(26);
    let alphabet: Vec<char> = "abcXYZ019 -_\"\\\n/é語🦀".chars().collect();
    for round in 0..300 {
        let mut text = |most| -> String {
            let length = random.usize(..most);
            (0..length).map(|_| alphabet[random.usize(..alphabet.len())]).collect()
        };
        let value = format!("Kq{round:06}{}", text(if round % 20 == 0 { 3000 } else { 40 }));
        let message = format!("{}{value}{}", text(30), text(30));
        let secret = json!({"kind": "Secret", "data": {"a": BASE64_STANDARD.encode(&value)}});
        let rest = secrets_of(&secret).text(&message).replace(REDACTED, "");
        assert!(rest.len() <= message.len() - value.len(), "{message:?} leaves {rest:?}");
    }
}

#[test]
fn every_one_of_many_values_is_found_also_by_a_search_for_one_text() {
    let mut random = fastrand::Rng::with_seed(26);
    let mut value = || -> String { (0..100).map(|_| random.alphanumeric()).collect() };
    // So many that the later ones are indexed sparsely.
    let values: Vec<_> = (0..400).map(|_| value()).collect();
    let secret = json!({"kind": "Secret", "stringData": {"all": values}});
    let secrets = secrets_of(&secret);
    for value in &values {
        assert_eq!(secrets.text(&format!("<{value}>")), "<REDACTED>");
    }
    let text = format!("<{}> <{}>", values[0].to_uppercase(), values[399]);
    assert_eq!(secrets_of(&secret).only_for([&*text]).text(&text), "<REDACTED> <REDACTED>");
}
