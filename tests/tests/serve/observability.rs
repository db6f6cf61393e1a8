//! Logs, metrics and `/policies`.

use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli,
    documents::{Policy, digest},
    paths,
    review::Review,
    server::Server,
    wait,
};

const PATH: &str = "/validate/no-privileged";

#[test]
fn what_is_loaded_is_listed_and_logged_with_its_digest() {
    let server = Server::with(&[Policy::mutator("m", json!({})).with("mode", "warn")]);
    let module = digest(fs::read(paths::guest("scripted-mutator")).unwrap());
    let listed = server.policy("m");
    let logged = server.wait_for_log("policy loaded", "m");
    let expected = json!({
        "name": "m",
        "path": "/mutate/m",
        "phase": "mutate",
        "mode": "warn",
        "digest": module,
        "revision": logged["revision"].as_str().unwrap(),
        "error": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(listed.get(field), Some(value), "{field}");
    }
    assert_contains!(listed["loadedAt"].as_str().unwrap(), "T", "Z");
    assert_eq!((&logged["digest"], &logged["path"]), (&listed["digest"], &listed["path"]));

    let configuration = &server.logged("configuration loaded")[0];
    assert_contains!(configuration["file"].as_str().unwrap(), "policies.yaml");
    let file = fs::read(server.work.join("policies.yaml")).unwrap();
    assert_eq!(configuration["digest"], digest(file));
}

#[test]
fn a_denial_is_logged_with_who_asked_for_what() {
    let mut server = Server::with(&[Policy::no_privileged()]);
    let review = Review::privileged_pod();
    server.admit(PATH, &review);
    server.admit(PATH, &Review::pod());
    let log = server.stop();
    for line in log.lines() {
        let record: Value = serde_json::from_str(line).expect(line);
        assert!(["timestamp", "level", "message"].iter().all(|key| record[key].is_string()));
    }
    let record = server.wait_for_log("denied", "no-privileged");
    assert_eq!(record["uid"], review.request()["uid"]);
    let fields = ["user", "kind", "name", "namespace"].map(|field| &record[field]);
    assert_eq!(fields, ["alice@example.com", "Pod", "storefront-privileged", "demo"]);
    assert!(!log.contains(Review::pod().request()["uid"].as_str().unwrap()), "an allow is logged");
}

#[test]
fn a_secret_reaches_neither_logs_nor_metrics() {
    const SECRET: &str = "c2Vuc2l0aXZl";
    let failing_test = json!([{"op": "test", "path": "/data/key", "value": "other"}]);
    let serve = cli::serve().flag("--log-level", "debug").policies(&[
        Policy::validator("echo", json!({"echo": true})),
        Policy::validator("audit", json!({"echo": true})).with("mode", "audit"),
        Policy::validator("fails", json!({"act": {"fail": SECRET}})),
        Policy::patching("patches", json!([{"op": "add", "path": "/data/new", "value": SECRET}])),
        Policy::patching("tests", failing_test),
    ]);
    let mut server = Server::start(serve);
    let review = Review::pod()
        .with("kind/kind", "Secret")
        .with("requestKind/kind", "Secret")
        .with("resource/resource", "secrets")
        .with("requestResource/resource", "secrets")
        .with("object", json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": SECRET}}));
    server.admit("/validate/echo", &review).assert_denied(SECRET);
    for path in ["/validate/audit", "/validate/fails", "/mutate/patches", "/mutate/tests"] {
        server.admit(path, &review);
    }
    let malformed = review.with("operation", json!([SECRET])).0.to_string();
    assert_eq!(server.client.post("/validate/echo", malformed).send().unwrap().status(), 400);

    assert!(!server.metrics().0.contains(SECRET));
    let log = server.stop();
    assert_contains!(log, "denied", "patched", "fault");
    assert!(!log.contains(SECRET), "{log}");
}

#[test]
fn the_text_log_keeps_a_users_text_on_one_line() {
    let serve = cli::serve().without_env("TOLLGATE_LOG_FORMAT");
    let mut server = Server::start_probed(serve.policies(&[Policy::denying("a", "no\nFORGED")]));
    server.admit("/validate/a", &Review::pod().named("x\nFORGED\u{1b}[0m"));
    let log = server.stop();
    assert_contains!(log, "alice@example.com");
    let is_bad = |line: &str| line.starts_with(['{', 'F']) || line.contains('\u{1b}');
    assert!(!log.lines().any(is_bad), "{log}");
}

#[test]
fn a_higher_log_level_leaves_out_what_is_routine() {
    let policies = [Policy::no_privileged(), Policy::validator("broken", json!({"act": "panic"}))];
    let serve = cli::serve().policies(&policies).flag("--log-level", "warn");
    let mut server = Server::start_probed(serve);
    server.admit(PATH, &Review::privileged_pod());
    server.admit("/validate/broken", &Review::pod());
    server.stop();
    let counts = ["policy loaded", "denied", "fault"].map(|message| server.logged(message).len());
    assert_eq!(counts, [0, 0, 1]);
}

#[test]
fn decisions_and_their_latency_are_counted_by_policy_across_reloads() {
    let server = Server::with(&[Policy::no_privileged(), Policy::denying("idle", "no")]);
    server.admit(PATH, &Review::pod());
    server.admit(PATH, &Review::privileged_pod());
    server.rewrite(&[Policy::no_privileged().with("mode", "warn"), Policy::denying("idle", "no")]);
    wait::until("the mode changes", || server.policy("no-privileged")["mode"] == "warn");
    server.admit(PATH, &Review::pod());

    let metrics = server.metrics();
    assert_eq!(metrics.decisions("no-privileged", "allowed"), 2.0);
    assert_eq!(metrics.decisions("no-privileged", "denied"), 1.0);
    assert_eq!(metrics.decisions("idle", "denied"), 0.0);
    let latency = |series: &str| {
        let name = format!("tollgate_evaluation_duration_seconds_{series}");
        metrics.sum(&name, &[("policy", "no-privileged")])
    };
    assert_eq!(latency("count"), 3.0);
    assert!(latency("sum") > 0.0 && latency("bucket") >= 3.0);
    assert!(metrics.sum("tollgate_http_requests_total", &[("code", "200")]) >= 3.0);
}
