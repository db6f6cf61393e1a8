//! Faults that other webhooks have shipped. Those of one policy are cases in its `tests.yaml`, and
//! those of making a patch are among the SDK's tests.

use serde_json::{Value, json};
use tollgate_tests::{documents::Policy, review::Review, server::Server};

#[test]
fn odd_keys_land_literally_and_nothing_else_is_touched() {
    let added = json!({"example.com/owner": "shop", "a~b": "c"});
    let server = Server::with(&[Policy::inject("p", json!({"annotations": added}))]);
    let pod = Review::pod()
        .with("object/spec/future", json!({"big": 9_007_199_254_740_993_u64, "none": null}));
    for existing in [json!(null), json!({}), json!({"kept": "yes"})] {
        let review = pod.clone().with("object/metadata/annotations", existing.clone());
        let answer = server.admit("/mutate/p", &review);
        let mut expected = existing;
        json_patch::merge(&mut expected, &added);
        assert_eq!(
            answer.patched(&review),
            pod.clone().with("object/metadata/annotations", expected).request()["object"]
        );
        let paths = answer
            .patch
            .iter()
            .flat_map(|patch| patch.as_array().unwrap())
            .map(|each| each["path"].as_str().unwrap());
        assert!(
            paths.into_iter().all(|path| path.starts_with("/metadata/annotations")),
            "{answer:?}"
        );
    }
}

#[test]
fn no_standard_policy_stumbles_over_any_captured_request() {
    let everything = json!([{"apiGroups": ["*"], "resources": ["*/*"], "operations": ["*"]}]);
    let policies = [
        ("no-privileged", "validate", json!({})),
        ("pod-security", "validate", json!({"level": "restricted"})),
        ("trusted-images", "validate", json!({"registries": ["registry.example.com"]})),
        ("required-metadata", "validate", json!({"labels": {"team": ""}})),
        ("resource-limits", "validate", json!({"require": ["memory"]})),
        ("config-init", "mutate", json!({"policy": "disabled"})),
        ("inject", "mutate", json!({"labels": {"a": "b"}})),
        (
            "image-rewrite",
            "mutate",
            json!({"rules": [{"from": "registry.example.com", "to": "mirror.example.com"}]}),
        ),
        ("workload-defaults", "mutate", json!({"seccompProfile": "RuntimeDefault"})),
    ];
    let document = |(name, phase, settings): &(&str, &str, Value)| {
        let policy = Policy::new(name, &format!("std:{name}")).with("rules", everything.clone());
        policy.with("phase", *phase).with("settings", settings.clone())
    };
    let server = Server::with(&policies.each_ref().map(document));
    for (policy, phase, _) in &policies {
        let admit = |review: &Review| server.admit(&format!("/{phase}/{policy}"), review);
        for name in Review::captured_names() {
            assert_ne!(admit(&Review::captured(&name)).code, Some(500), "{policy} on {name}");
        }
        let old = Review::privileged_pod().request()["object"].clone();
        let shedding =
            Review::captured("pod-update").with("object", old.clone()).with("oldObject", old);
        admit(&shedding.with("oldObject/metadata/finalizers", json!(["example.com/hold"])))
            .assert_passed();
        admit(&Review::captured("pod-delete")).assert_passed();
        admit(&Review::captured("pod-exec-connect")).assert_passed();
    }
}

#[test]
fn a_pod_with_only_a_prefix_is_shown_by_it() {
    let check = tollgate_tests::cli::check(&[Policy::no_privileged()]);
    let output =
        check.file("pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {generateName: web-}}").run();
    tollgate_tests::assert_contains!(output.exits(0).stdout, "web-");
}
