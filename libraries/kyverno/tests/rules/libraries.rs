//! The libraries that Kyverno adds to CEL, and its JMESPath for certificates.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::{cel_kind, denial, judge, merged, prepare, request, validating};

const CERTIFICATE: &str = include_str!("../certificate.pem");

#[test]
fn each_expression_does_what_it_does_in_kyvernos_server() {
    let request = request(&json!({"object": {"data": {"n": "3", "pem": CERTIFICATE}}}));
    let mut wrong = Vec::new();
    for line in include_str!("../cel.txt").lines().filter(|line| !line.starts_with('#')) {
        let (wanted, expression) = line.split_once(' ').unwrap();
        let verdict = prepare(&validating(expression), false).and_then(|it| judge(&it, &request));
        let denial = verdict.map(|verdict| verdict.denial.map(|denial| denial.message));
        let outcome = match &denial {
            Ok(None) => "holds",
            Ok(Some(message)) if message == "it is false" => "is false",
            _ => "fails",
        };
        if outcome != wanted {
            wrong.push(format!("{line}\n    {outcome}: {denial:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn jmespath_describes_a_certificate() {
    let fields = "x509_decode(@).[Subject.CommonName, Version, SignatureAlgorithm, PublicKey.E]";
    let found = tollgate_kyverno::search(fields, json!(CERTIFICATE).to_string().as_bytes(), 0);
    assert_eq!(found.unwrap(), r#"["shop.example",3,4,65537]"#);
}

#[test]
fn no_damage_to_a_certificate_panics() {
    let body: String = CERTIFICATE.lines().filter(|line| !line.starts_with('-')).collect();
    let whole = BASE64_STANDARD.decode(body).unwrap();
    let mut rng = fastrand::Rng::with_seed(30);
    let mut described = 0;
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] = rng.u8(..);
        let pem =
            format!("-----BEGIN CERTIFICATE-----{}-----END ", BASE64_STANDARD.encode(damaged));
        let found =
            tollgate_kyverno::search("x509_decode(@)", json!(pem).to_string().as_bytes(), 0);
        described += usize::from(found.is_ok());
    }
    assert!((500..whole.len()).contains(&described), "{described}");
}

#[test]
fn a_short_text_cannot_grow_without_bound() {
    let vast = format!("regex.replace('{0}', '', '{0}') != ''", "a".repeat(5000));
    assert!(denial(&validating(&vast), json!({})).unwrap().contains("over 16 MiB"));
}

#[test]
fn ignore_forgives_an_error_in_a_match_condition_and_none_in_a_validation() {
    let erring = json!({"name": "a", "expression": "object.absent"});
    let ignoring = |sections| cel_kind(merged(json!({"failurePolicy": "Ignore"}), &sections));
    let never = json!([{"expression": "false"}]);
    let in_condition = ignoring(json!({"matchConditions": [erring], "validations": never}));
    assert_eq!(denial(&in_condition, json!({})), None);
    let in_validation = ignoring(json!({"validations": [{"expression": "object.absent"}]}));
    assert!(denial(&in_validation, json!({})).unwrap().contains("absent"));
}

#[test]
fn each_pod_template_within_a_custom_workload_is_judged_as_a_pod() {
    let mut settings = validating(
        "object.metadata.namespace == 'shop' && object.spec.containers.all(c, c.image != 'bad')",
    );
    settings["customAutogen"] = json!(["sets.example/*/JobSet/"]);
    let of_set = |images: &[&str]| {
        let job =
            |image| json!({"template": {"spec": {"containers": [{"name": "a", "image": image}]}}});
        let jobs = Vec::from_iter(images.iter().map(job));
        let changes = json!({
            "kind": {"group": "sets.example", "kind": "JobSet"},
            "resource": {"group": "sets.example", "resource": "jobsets"},
            "object": {"kind": "JobSet", "spec": {"containers": null, "jobs": jobs}},
        });
        denial(&settings, changes)
    };
    assert_eq!(of_set(&["good", "good"]), None);
    assert_eq!(of_set(&["good", "bad"]).unwrap(), "it is false (at /spec/jobs/1/template)");
    assert!(of_set(&[]).unwrap().contains("no pod template"));
}
