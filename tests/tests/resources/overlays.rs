//! PolicyOverlays among the sources, and modes by namespace.

use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, wait};

fn labelled(label: &str) -> Policy {
    let expression = format!("'{label}' in object.metadata.?labels.orValue({{}})");
    Policy::cel("labels", &expression).with("rules", [rule("CREATE", "", "pods")])
}

fn expecting(expression: &str) -> Value {
    json!({"validations": [{"expression": expression}]})
}

/// Its policies are in policies.yaml, and its overlay in local.yaml.
fn serve(policies: &[Policy], overlay: &Policy) -> Tollgate {
    cli::serve().policies(policies).file("local.yaml", overlay.0.to_string())
}

fn wait_for_problem(server: &Server, fragment: &str) {
    wait::until(fragment, || server.probe("/health").text().unwrap().contains(fragment));
}

#[test]
fn an_overlay_changes_mode_settings_and_exceptions_or_turns_a_policy_off() {
    let policies = [
        Policy::denying("replica-min", "too few"),
        Policy::denying("replica-max", "too many"),
        Policy::denying("other", "no").with("gate", "Later"),
        labelled("absent"),
    ];
    let audit = Policy::overlay("staging", "replica-*").with("mode", "warn");
    let server = Server::start(serve(&policies, &audit));
    let pod = Review::pod().in_namespace("shop");
    server.admit("/validate/replica-min", &pod).assert_warned(&["too few"]);
    assert!(!server.admit("/validate/labels", &pod).allowed);
    assert_eq!(server.policy("replica-max")["overlays"], json!(["staging"]));
    assert_eq!(server.policy("replica-max")["mode"], "warn");

    let exception = json!([{"namespaces": ["shop"], "reason": "it is old"}]);
    let overlays = [
        Policy::overlay("off", "replica-max").with("enabled", false),
        Policy::overlay("on", "other").with("enabled", true),
        Policy::overlay("legacy", "replica-min").with("exceptions", exception),
        Policy::overlay("lenient", "labels").with("settings", expecting("true")),
    ];
    server.work.write("local.yaml", yaml(&overlays));
    wait::until("the settings change", || server.admit("/validate/labels", &pod).allowed);
    server.admit("/validate/other", &pod).assert_denied("no");
    assert!(server.policies().iter().all(|policy| policy["name"] != "replica-max"));
    let excepted = server.admit("/validate/replica-min", &pod);
    assert_contains!(excepted.annotations["replica-min.exception"].as_str(), "it is old");
    server.admit("/validate/replica-min", &pod.in_namespace("bank")).assert_denied("too few");
}

#[test]
fn a_broken_overlay_leaves_the_last_good_one_and_holds_up_no_other_file() {
    let pod = pod_manifest("web", false);
    let case = json!({"name": "unlabelled", "object": pod, "expect": {"allowed": false}});
    let spec = json!({"policies": ["labels"], "cases": [case]});
    let test = Policy(
        json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": spec}),
    );
    let good = || Policy::overlay("local", "labels").with("mode", "warn");
    let server = Server::start(serve(&[labelled("first"), test.clone()], &good()));

    let with_parameters = json!({"paramKind": {"apiVersion": "v1", "kind": "Secret"}, "paramRef": {"name": "s", "namespace": "n", "parameterNotFoundAction": "Deny"}});
    for (round, (broken, problem)) in [
        (good().with("mode", "enforce").with("settings", expecting("true")), "unlabelled"),
        (good().with("mode", "enforce").with("settings", expecting("1 +")), "with this overlay"),
        (good().with("policies", json!(["lables"])), "lables"),
        (good().with("mode", "enforce").with("module", "std:no-privileged"), "local.yaml"),
        (good().with("mode", "enforce").with("settings", with_parameters), "with this overlay"),
    ]
    .into_iter()
    .enumerate()
    {
        server.work.write("local.yaml", broken.0.to_string());
        wait_for_problem(&server, problem);
        let label = format!("round-{round}");
        server.rewrite(&[labelled(&label), test.clone()]);
        wait::until("the policy's own edit is live, in the old overlay's mode", || {
            let answer = server.admit("/validate/labels", &Review::pod());
            assert!(answer.allowed, "{problem}: {answer:?}");
            answer.warnings.iter().any(|warning| warning.contains(&label))
        });
        server.work.write("local.yaml", good().0.to_string());
        server.wait_for_health(200);
    }
}

#[test]
fn check_applies_overlays_and_refuses_one_that_names_nothing_or_adds_a_grant() {
    let check = |overlay: Policy| {
        let check =
            cli::check(&[labelled("absent")]).arg("-p").file("local.yaml", overlay.0.to_string());
        check.file("pod.json", pod_manifest("web", false).to_string())
    };
    let overlay = || Policy::overlay("local", "l*");
    let explained = check(overlay().with("mode", "audit")).arg("--explain").run().exits(0);
    assert_contains!(explained.stdout, "its mode is audit", "changed by PolicyOverlay local");

    let misspelt = Policy::overlay("local", "lables").with("mode", "audit");
    assert_contains!(
        check(misspelt).run().exits(2).stderr,
        "local.yaml",
        "lables",
        "names no policy"
    );
    for field in ["module", "lookups", "capabilities"] {
        let refused = check(overlay().with("mode", "audit").with(field, "x")).run().exits(2);
        assert_contains!(refused.stderr, "unknown field", field);
    }
    let settings = json!({"paramKind": {"apiVersion": "v1", "kind": "Secret"}, "paramRef": {"name": "s", "namespace": "n", "parameterNotFoundAction": "Deny"}});
    let context =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "n"}});
    let widening = check(overlay().with("settings", settings)).arg("--context");
    let refused = widening.file("context.json", context.to_string()).run().exits(2);
    assert_contains!(refused.stderr, "an overlay cannot add one");
}

#[test]
fn the_first_mode_that_fits_a_namespace_wins() {
    let modes = json!([
        {"namespaces": ["team-a"], "mode": "enforce"},
        {"namespaceSelector": {"matchLabels": {"stage": "canary"}}, "mode": "enforce"},
        {"namespaces": ["team-*"], "mode": "warn"},
    ]);
    let staged = || labelled("absent").with("mode", "audit").with("modes", modes.clone());
    let check = |namespace: &str, labels: Option<Value>| {
        let mut check = cli::check(&[staged()]).flag("-n", namespace);
        if let Some(labels) = labels {
            let known = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}});
            check = check.arg("--context").file("namespace.json", known.to_string());
        }
        check.file("pod.json", pod_manifest("web", false).to_string()).run()
    };
    check("team-a", None).exits(1);
    check("shop", Some(json!({"stage": "canary"}))).exits(1);
    check("shop", Some(json!({}))).exits(0);
    assert_contains!(check("team-b", Some(json!({}))).exits(0).stdout, "absent");
    // The verdict rests on labels that nobody has given.
    assert_contains!(check("shop", None).exits(2).stderr, "shop", "--context");

    let by_name = json!([{"namespaces": ["team-*"], "mode": "enforce"}]);
    let patch = json!([{"op": "add", "path": "/metadata/labels/staged", "value": "yes"}]);
    let mutator = Policy::patching("m", patch).with("mode", "audit").with("modes", by_name);
    let server = Server::with(&[mutator]);
    for (namespace, is_patched) in [("team-a", true), ("shop", false)] {
        let pod = Review::pod().with("object/metadata/labels", json!({})).in_namespace(namespace);
        let object = server.admit("/mutate/m", &pod).patched(&pod);
        assert_eq!(object["metadata"]["labels"]["staged"].is_string(), is_patched, "{namespace}");
    }
}
