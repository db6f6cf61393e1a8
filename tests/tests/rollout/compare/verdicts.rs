//! What counts as agreement.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::front::Reply;
use tollgate_tests::review::pod_manifest;

use super::*;

#[test]
fn a_faithful_port_agrees_and_every_review_is_a_dry_run() {
    let peer = no_privileged();
    let services =
        Policy::cel("services", "false").with("rules", json!([rule("*", "", "services")]));
    let comparing =
        || with_pods(compare(&[Policy::no_privileged(), services.clone()], &peer, &["/v"]));
    let report = report(comparing(), 0);
    assert_eq!(report["inputs"], json!({"agreeing": 2, "differing": 0, "unproven": 0}));
    let tally = &report["policies"]["no-privileged"];
    assert_eq!([&tally["allowed"], &tally["denied"]], [1, 1]);
    assert_eq!(report["unreached"], json!(["services"]));
    assert_eq!(sent(&peer).len(), 2);
    for (_, request) in sent(&peer) {
        assert_eq!(request["dryRun"], true);
        assert_eq!(request["options"]["dryRun"], json!(["All"]));
        assert_eq!(request["object"]["spec"]["restartPolicy"], "Always", "it has its defaults");
    }
    let text = comparing().run().exits(0).stdout;
    assert_contains!(text, "No input reached: services", "2 of 2 inputs agree");
}

#[test]
fn each_difference_comes_with_its_input() {
    let peer = no_privileged();
    let comparing = || {
        let wrong = for_pods(Policy::cel("port", "object.metadata.name != 'good'"));
        with_pods(compare(&[wrong], &peer, &["/v"]))
    };
    let report = report(comparing(), 1);
    assert_eq!(differences(&report), ["good port only_tollgate_denies", "bad ? only_peer_denies"]);
    assert!(is_privileged(&report["differing"][1]["review"]["request"]));
    assert_contains!(
        comparing().run().exits(1).stdout,
        "differs  pods.yaml: line 4: CREATE Pod default/bad\n  only the peer denies: not privileged",
        "0 of 2 inputs agree, 2 differing",
    );
}

#[test]
fn where_the_peer_names_policies_the_same_ones_must_deny() {
    let table = "\n\nresource Pod/default/bad was blocked due to the following policies \n\n\
                 no-privileged:\n  r: no\nretired:\n  r: no\n";
    for (path, message) in [
        ("/validate/fail", table),
        (
            "/vpol/no-privileged/retired",
            "Policy no-privileged failed: no; Policy retired failed: no",
        ),
        ("/v1/admit", "[no-privileged] no\n[retired] no"),
    ] {
        let peer =
            peer(move |_, request| if is_privileged(request) { deny(message) } else { allow() });
        let names = for_pods(Policy::cel("names", "object.metadata.name != 'bad'"));
        let report =
            report(with_pods(compare(&[Policy::no_privileged(), names], &peer, &[path])), 1);
        let expected = ["bad names only_tollgate_denies", "bad retired only_peer_denies"];
        assert_eq!(differences(&report), expected, "{path}");
        assert_eq!(report["policies"]["no-privileged"]["denied"], 1);
    }
}

#[test]
fn a_warning_is_no_denial_and_enforce_compares_an_audit() {
    let warning = peer(|_, request| match is_privileged(request) {
        true => json!({"allowed": true, "warnings": ["[no-privileged] no"]}),
        false => allow(),
    });
    let denying = no_privileged();
    let in_mode = |mode: &str, peer: &Front| {
        with_pods(compare(&[Policy::no_privileged().with("mode", mode)], peer, &["/v1/admit"]))
    };
    assert_eq!(report(in_mode("warn", &warning), 0)["policies"]["no-privileged"]["warned"], 1);
    assert_eq!(
        differences(&report(in_mode("audit", &warning), 1)),
        ["bad no-privileged only_peer_warns"]
    );
    assert_eq!(differences(&report(in_mode("audit", &denying), 1)), ["bad ? only_peer_denies"]);
    report(in_mode("audit", &denying).arg("--enforce"), 0);
}

#[test]
fn mutators_agree_by_their_objects_and_validators_see_the_result() {
    let peer = peer(|path, request| match path {
        "/mutate" => patch(json!([
            {"op": "add", "path": "/metadata/labels", "value": {"team": "a"}},
            // The API server would put this default back.
            {"op": "remove", "path": "/spec/restartPolicy"},
        ])),
        _ if request["object"]["metadata"]["labels"]["team"].is_null() => deny("no team"),
        _ => allow(),
    });
    let with_team = |team: &str| {
        let label = for_pods(Policy::inject("label", json!({"labels": {"team": team}})));
        let needs = for_pods(Policy::cel("needs", "has(object.metadata.labels)"));
        with_pods(compare(&[label, needs], &peer, &["/validate", "/mutate"]))
    };
    assert_eq!(report(with_team("a"), 0)["policies"]["label"]["changed"], 2);
    let report = report(with_team("b"), 1);
    assert_eq!(differences(&report), ["good label different_object", "bad label different_object"]);
    assert_eq!(
        report["differing"][0]["differences"][0]["detail"],
        r#"/metadata/labels/team is "b" from Tollgate, and "a" from the peer"#
    );
}

#[test]
fn a_change_to_an_object_that_the_peer_denies_proves_nothing_of_the_mutator() {
    let label = for_pods(Policy::inject("label", json!({"labels": {"team": "a"}})));
    let policies = [label, for_pods(Policy::cel("all", "false"))];
    let report = report(with_pods(compare(&policies, &peer(|_, _| deny("no")), &["/v"])), 0);
    assert_eq!(report["unreached"], json!(["label"]));
}

#[test]
fn a_failing_peer_agrees_with_no_denial() {
    fn review(request: &Value, mut response: Value) -> Reply {
        response["uid"] = request["uid"].clone();
        Reply::ok(json!({"response": response}).to_string())
    }
    let peer = answering(|path, request| match path {
        "/status" => Reply::status(503).with_body("overloaded"),
        "/moved" => Reply::status(307).with("location", "/elsewhere"),
        "/page" => Reply::ok("<html>"),
        "/uid" => Reply::ok(json!({"response": {"uid": "other", "allowed": false}}).to_string()),
        "/code" => review(request, json!({"allowed": false, "status": {"code": 500}})),
        _ => review(request, patch(json!([{"op": "remove", "path": "/absent"}]))),
    });
    for (path, expected) in [
        ("/status", "503 Service Unavailable: overloaded"),
        ("/moved", "307"),
        ("/page", "no AdmissionReview"),
        ("/uid", "uid"),
        ("/code", "the code 500"),
        ("/patch", "does not apply"),
    ] {
        let denying = for_pods(Policy::cel("all", "false"));
        let report = report(with_pods(compare(&[denying], &peer, &[path])), 2);
        assert_eq!(report["inputs"], json!({"agreeing": 0, "differing": 0, "unproven": 2}));
        assert_contains!(report["unproven"][0]["detail"].as_str().unwrap(), expected);
    }
    assert!(sent(&peer).iter().all(|(path, _)| path != "/elsewhere"));
}

#[test]
fn a_verdict_that_rests_on_something_unknown_is_no_agreement() {
    let peer = peer(|_, _| deny("no"));
    let sure = for_pods(Policy::cel("sure", "false"));
    let selector = json!({"matchLabels": {"stage": "live"}});
    let selecting = for_pods(Policy::cel("live", "false")).with("namespaceSelector", selector);
    let comparing = || with_pods(compare(&[sure.clone(), selecting.clone()], &peer, &["/v"]));
    assert_eq!(report(comparing(), 2)["unproven"][0]["cause"], "guess");
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
    report(comparing().arg("--context").file("context.json", namespace.to_string()), 0);

    let slow = for_pods(Policy::validator("slow", json!({"act": "spin"})));
    assert_eq!(
        report(with_pods(compare(&[slow], &peer, &["/v"])), 2)["unproven"][0]["cause"],
        "fault"
    );
}

#[test]
fn no_secret_is_printed_and_the_peers_text_stays_text() {
    const PASSWORD: &str = "hunter2-hunter2-hunter2";
    const INJECTED: &str = "swordfish-swordfish-77";
    let peer = peer(|path, request| {
        let variables = &request["object"]["spec"]["containers"][0]["env"];
        match path {
            "/deny" => deny(&format!("saw {variables}\n::notice::forged")),
            _ => patch(json!([
                {"op": "replace", "path": "/spec/containers/0/env/0/value", "value": INJECTED},
                {"op": "add", "path": "/metadata/annotations", "value": {"was": variables[0]["value"]}},
            ])),
        }
    });
    let mut pod = pod_manifest("web", false);
    pod["spec"]["containers"][0]["env"] = json!([{"name": "DB_PASSWORD", "value": PASSWORD}]);
    for path in ["/deny", "/patch"] {
        for format in ["text", "json"] {
            let comparing = compare(&[Policy::no_privileged()], &peer, &[path]);
            let output =
                comparing.file("pod.json", pod.to_string()).flag("-o", format).run().exits(1);
            let printed = output.stdout + &output.stderr;
            assert_contains!(printed, "REDACTED");
            assert!(!printed.contains(PASSWORD) && !printed.contains(INJECTED), "{printed}");
            assert!(printed.lines().all(|line| !line.trim().starts_with("::")), "{printed}");
        }
    }
}
