//! What loads can be registered, with the real API server as the judge.

use fastrand::Rng;
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::VALIDATING,
    cli,
    cluster::Cluster,
    documents::{Policy, rule},
    fleet::Fleet,
    server::Server,
    wait,
};

use crate::values;

/// Mostly from `good`, so that many policies load.
fn some(rng: &mut Rng, good: &[&str], bad: &[&str]) -> Vec<String> {
    let mut pick = |_| {
        let from = if rng.u8(..30) == 0 { bad } else { good };
        from[rng.usize(..from.len())].to_owned()
    };
    let mut picked: Vec<_> = (0..3).map(&mut pick).collect();
    picked.truncate(rng.usize(1..=3));
    picked
}

fn selector(rng: &mut Rng) -> Value {
    let long = "x".repeat(64);
    let keys =
        some(rng, &["a", "example.com/a_b", "A.1"], &["", "a b", "a/b/c", "UP.com/a", "-a", &long]);
    let values = some(rng, &["", "a", "A_1.b"], &["a b", "-", "é", &long]);
    match rng.u8(..4) {
        0 => json!({"matchLabels": {&keys[0]: values[0]}}),
        1 => json!({"matchExpressions": [{"key": keys[0], "operator": "NotIn", "values": values}]}),
        _ => json!({}),
    }
}

fn random_policy(rng: &mut Rng, name: &str) -> Policy {
    let resources = ["*", "*/*", "pods", "pods/*", "pods/exec", "pods/status", "*/status", "jobs"];
    let mut rule = |_| {
        json!({
            "apiGroups": some(rng, &["", "apps", "example.com"], &["*", "a b"]),
            "apiVersions": some(rng, &["v1", "v2"], &["*", ""]),
            "resources": some(rng, &resources, &["", "/", "pods/", "a/b/c"]),
            "operations": some(rng, &["CREATE", "UPDATE", "CONNECT"], &["*"]),
        })
    };
    let mut rules: Vec<_> = (0..2).map(&mut rule).collect();
    rules.truncate(rng.usize(1..=2));
    let policy = Policy::new(name, "std:no-privileged")
        .with("rules", rules)
        .with("namespaceSelector", selector(rng))
        .with("objectSelector", selector(rng))
        .with("excludeNamespaces", some(rng, &["a", "team-*", "b-1"], &["", "A", "a b", "a_b"]));
    match rng.u8(..5) {
        0 => policy.with("path", format!("/{name}/{}", some(rng, &["a", "a.b"], &["A", "a_b"])[0])),
        _ => policy,
    }
}

#[test]
fn every_policy_that_loads_is_accepted_by_the_api_server() {
    let Some(cluster) = Cluster::start() else { return };
    let mut rng = Rng::with_seed(14);
    let all: Vec<_> = (0..400).map(|n| random_policy(&mut rng, &format!("p{n}"))).collect();
    let serve = cli::serve().arg(".").arg("--keep-going");
    for policy in &all {
        serve.work.write(&format!("{}.yaml", policy.name()), policy.0.to_string());
    }
    let listed = Server::start(serve).policies();
    let loads = |policy: &Policy| {
        listed.iter().any(|it| it["name"] == policy.name() && it["error"].is_null())
    };
    let loaded: Vec<_> = all.into_iter().filter(loads).collect();
    assert!((100..390).contains(&loaded.len()), "{} loaded", loaded.len());
    for style in [None, Some("--shared")] {
        let manifests = cli::manifests(&loaded).flag("--url", "https://localhost");
        let yaml = style.into_iter().fold(manifests, cli::Tollgate::arg).run().exits(0).stdout;
        cluster.kubectl(&["create", "--dry-run=server", "--filename=-"], &yaml).exits(0);
    }
}

#[test]
fn an_entry_that_the_cluster_refuses_keeps_no_other_out_and_is_named_in_the_status() {
    let Some(fleet) = Fleet::start(values()) else { return };
    let cluster = &fleet.release.cluster;
    let rules =
        json!([rule("*", "admissionregistration.k8s.io", "validatingwebhookconfigurations")]);
    let expression = "object.?webhooks.orValue([]).all(w, w.rules.all(r, !('*' in r.resources)))";
    let validation =
        json!({"expression": expression, "message": "no wildcards here", "reason": "Forbidden"});
    let refuser = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": "no-wildcards"},
        "spec": {"matchConstraints": {"resourceRules": rules}, "validations": [validation]},
    });
    let binding = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": "no-wildcards"},
        "spec": {"policyName": "no-wildcards", "validationActions": ["Deny"]},
    });
    cluster.apply(&format!("{refuser}\n{binding}"));
    wait::until("the cluster refuses wildcards", || {
        let mut stored = cluster.get(VALIDATING).body;
        stored["webhooks"][0]["rules"][0]["resources"] = json!(["*"]);
        let patch = json!({"webhooks": stored["webhooks"]});
        cluster.merge_patch(&format!("{VALIDATING}?dryRun=All"), &patch).status == 403
    });
    let traffic = fleet.traffic();

    let on = |name, resource| {
        Policy::new(name, "std:no-privileged")
            .with("rules", json!([rule("CREATE", "apps", resource)]))
    };
    fleet.release.apply(&on("wild", "*").with("path", "/wild"));
    fleet.release.enforce(&on("tame", "deployments").with("path", "/tame"));
    assert_contains!(
        fleet.release.wait_for_reason("wild", "Unregistrable").to_string(),
        "no wildcards here"
    );
    // Nor may it keep out the other members of a shared entry.
    fleet.release.apply(&on("wild", "*"));
    fleet.release.wait_for_reason("wild", "Unregistrable");
    fleet.release.enforce(&on("sharing", "daemonsets"));
    traffic.finish();
}
