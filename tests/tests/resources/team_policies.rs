//! NamespacedPolicies from files, as a careless or hostile team would write them.

use serde_json::{Value, json};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::load::Load;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, wait};

fn in_namespace(namespace: &str) -> Value {
    let mut pod = pod_manifest("web", false);
    pod["metadata"]["namespace"] = namespace.into();
    pod
}

#[test]
fn one_that_matches_everything_judges_only_its_own_namespace_and_no_secret() {
    let everything = Policy::new("no-privileged", "std:cel")
        .with("settings", json!({"validations": [{"expression": "false", "reason": "Forbidden"}]}))
        .with("rules", json!([rule("*", "*", "*/*")]));
    let policies = [Policy::no_privileged(), everything.of_team("a")];
    let server = Server::with(&policies);
    let path = "/teams/validate/a/no-privileged";
    let own = Review::pod().in_namespace("a");
    server.admit(path, &own).assert_denied("a/no-privileged: ");
    let secret = own.clone().with("resource/resource", "secrets");
    for other in [
        own.clone().in_namespace("b"),
        own.clone().in_namespace(""),
        own.with("resource/resource", "namespaces"),
        secret.clone(),
    ] {
        server.admit(path, &other).assert_passed();
    }
    server
        .admit("/validate/no-privileged", &Review::privileged_pod().in_namespace("a"))
        .assert_denied("privileged");
    Server::start(cli::serve().policies(&policies).arg("--team-secrets"))
        .admit(path, &secret)
        .assert_denied("");

    let registered =
        cli::manifests(&policies).arg("--shared").flag("--service", "x/y").flag("-o", "json");
    let entry = registered.run().exits(0).json()["items"][0]["webhooks"][0].take();
    assert_eq!(
        entry["namespaceSelector"]["matchLabels"],
        json!({"kubernetes.io/metadata.name": "a"})
    );
    assert_eq!(entry["rules"][0]["scope"], "Namespaced");
}

#[test]
fn what_would_reach_further_is_refused_by_name() {
    let many: Vec<_> =
        (0..200).map(|n| rule("CREATE", "example.com", &format!("things{n}"))).collect();
    for (field, value, cause) in [
        ("path", json!("/validate/no-privileged"), "spec.path"),
        ("capabilities", json!({"authorizer": true}), "spec.capabilities"),
        ("namespaces", json!(["*"]), "spec.namespaces"),
        ("namespaceSelector", json!({"matchLabels": {"a": "b"}}), "spec.namespaceSelector"),
        ("shadow", json!({}), "spec.shadow"),
        ("phase", json!("mutate"), "--team-mutators"),
        ("module", json!("oci://127.0.0.1:1/theirs:v1"), "--team-modules"),
        ("limits", json!({"timeout": "20s"}), "--team-timeout"),
        ("limits", json!({"memory": "4Gi"}), "--team-memory"),
        ("rules", json!([rule("CREATE", "", "secrets")]), "--team-secrets"),
        ("rules", json!(many), "too many resources"),
        ("lookups", json!([{"apiVersion": "v1", "kind": "Secret"}]), "--team-lookups"),
    ] {
        let policy = Policy::cel("p", "true").with(field, value).of_team("a");
        let check = cli::check(&[policy]).file("pod.json", in_namespace("a").to_string());
        assert_contains!(check.run().exits(2).stderr, cause);
    }
}

#[test]
fn a_look_up_sees_only_its_own_namespace() {
    let map = |namespace| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m", "namespace": namespace}});
    for (expression, outcome) in [
        ("lookup.get('v1', 'ConfigMap', 'a', 'm') != null", "allowed"),
        ("lookup.list('v1', 'ConfigMap', '').map(it, it.metadata.namespace) == ['a']", "allowed"),
        ("size(lookup.find('v1', 'ConfigMap', '/metadata/name', 'm')) == 1", "allowed"),
        ("namespaceObject.metadata.name == 'a'", "allowed"),
        ("lookup.get('v1', 'ConfigMap', 'b', 'm') != null", "fault"),
        ("size(lookup.list('v1', 'ConfigMap', 'b')) >= 0", "fault"),
        ("namespaceObject != null && lookup.get('v1', 'Namespace', '', 'b') != null", "fault"),
    ] {
        let policy = Policy::cel("p", expression)
            .with("lookups", json!([{"apiVersion": "v1", "kind": "ConfigMap"}]));
        let check =
            cli::check(&[policy.of_team("a")]).file("pod.json", in_namespace("a").to_string());
        let check =
            check.arg("--context").file("cluster.json", format!("{}{}", map("a"), map("b")));
        let verdict = check.flag("-o", "json").run().json()["results"][0]["verdicts"][0].take();
        assert_eq!(verdict["outcome"], outcome, "{expression}: {verdict}");
    }
}

#[test]
fn a_teams_mutator_cannot_undo_the_clusters() {
    let set = |name, value| {
        Policy::patching(name, json!([{"op": "add", "path": "/spec/hostNetwork", "value": value}]))
    };
    let policies =
        [set("cluster", false).with("reinvocationPolicy", "Never"), set("team", true).of_team("a")];
    let check = cli::check(&policies).file("pod.json", in_namespace("a").to_string());
    let result = check
        .arg("--team-mutators")
        .arg("--team-modules=*")
        .flag("-o", "json")
        .run()
        .exits(0)
        .json();
    assert_eq!(result["results"][0]["verdicts"][0]["outcome"], "patched");
    assert_eq!(result["results"][0]["object"]["spec"]["hostNetwork"], false);
}

#[test]
fn a_team_that_spins_holds_up_no_other() {
    let spinning = (0..10)
        .map(|n| Policy::validator(&format!("spin-{n}"), json!({"act": "spin"})).of_team("a"));
    let policies: Vec<_> =
        spinning.chain([Policy::no_privileged(), Policy::no_privileged().of_team("b")]).collect();
    let server = Server::start(cli::serve().policies(&policies).arg("--team-modules=*"));
    let client = server.client.clone();
    let shared = server.policy("a/spin-0")["sharedPath"].take();
    // With no share for the team, these would want 400 of the server's 160 instances.
    let flood = Load::start(40, move || {
        client
            .try_admit(
                &format!("{}?timeout=3s", shared.as_str().unwrap()),
                &Review::pod().in_namespace("a"),
            )
            .ok();
        Ok(())
    });
    wait::until("it times out", || {
        server.metrics().sum("tollgate_faults_total", &[("cause", "deadline")]) > 0.0
    });
    for path in ["/validate/no-privileged", "/teams/validate/b/no-privileged"].repeat(20) {
        server
            .admit(&format!("{path}?timeout=2s"), &Review::privileged_pod().in_namespace("b"))
            .assert_denied("privileged");
    }
    flood.finish();
}
