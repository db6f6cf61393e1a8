//! Policies whose outcome is that of kube-apiserver 1.34.3.
//!
//! Each case in `kubernetes.jsonl` was given to that server as a policy `p` with a binding `b`.
//! `wanted` is its answer: the status and warnings, or the value at a pointer without API defaults.
//! Where `wanted.message` ends in `…`, the rest is worded differently here.

use serde_json::{Value, json};

use crate::{create, patched};

#[test]
fn every_outcome_is_the_api_servers() {
    let fixtures: Value = serde_json::from_str(include_str!("fixtures.json")).unwrap();
    let mut wrong = Vec::new();
    for line in include_str!("kubernetes.jsonl").lines() {
        let mut case: Value = serde_json::from_str(line).unwrap();
        (case["settings"]["policyName"], case["settings"]["bindingName"]) =
            ("p".into(), "b".into());
        let object = &fixtures["objects"][case["object"].as_str().unwrap()];
        let wanted = &case["wanted"];
        let verdict =
            create(&case["settings"], object, fixtures["cluster"].as_array().unwrap()).unwrap();
        let mut got = json!({});
        if let Some(denial) = &verdict.denial {
            let abridged = wanted["message"].as_str().filter(|wanted| {
                wanted.strip_suffix('…').is_some_and(|start| denial.message.starts_with(start))
            });
            got = json!({"code": denial.code, "reason": denial.reason.as_str(), "message": abridged.unwrap_or(&denial.message)});
        } else if let Some(pointer) = case["at"].as_str() {
            got["value"] = json!(patched(object, &verdict).pointer(pointer));
        }
        if !verdict.warnings.is_empty() {
            got["warnings"] = json!(verdict.warnings);
        }
        if got != *wanted {
            wrong.push(format!("{}\n  wanted {wanted}\n  got    {got}", case["name"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
