//! Teams' own resources, made by a namespace admin while other requests flow.

use serde_json::{Value, json};
use tollgate_tests::chart::{Release, VALIDATING};
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::fleet::Fleet;
use tollgate_tests::process::Process;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::{assert_contains, tools, wait};

/// Waits until the resource's Ready condition is current and has this reason. Returns its message.
#[track_caller]
fn wait_for(release: &Release, resource: &Policy, reason: &str) -> String {
    let plural = if resource.0["kind"] == "PolicyException" {
        "policyexceptions"
    } else {
        "namespacedpolicies"
    };
    let namespace = resource.0["metadata"]["namespace"].as_str().unwrap();
    let path = format!("/apis/tollgate.dev/v1/namespaces/{namespace}/{plural}/{}", resource.name());
    wait::for_value(&format!("{path} is {reason}"), || {
        let stored: Value = release.cluster.get(&path).body;
        let condition = &stored["status"]["conditions"][0];
        let is_current = condition["observedGeneration"] == stored["metadata"]["generation"];
        (is_current && condition["reason"] == reason)
            .then(|| condition["message"].as_str().unwrap().into())
    })
}

#[test]
fn a_team_helps_itself_and_touches_no_one_else() {
    if tools::skip_without(&["kube-controller-manager"]) {
        return;
    }
    let policy =
        json!({"module": "std:no-privileged", "allowExceptions": {"namespaces": ["team-a"]}});
    let values =
        json!({"policies": {"no-privileged": policy}, "teams": {"policiesInANamespace": 2}});
    let Some(mut fleet) = Fleet::start(values) else { return };
    let release = &fleet.release;
    let cluster = &fleet.release.cluster;
    let mut aggregating = tools::command("kube-controller-manager");
    aggregating.arg("--kubeconfig").arg(cluster.kubeconfig());
    aggregating.args([
        "--controllers=clusterrole-aggregation",
        "--leader-elect=false",
        "--secure-port=0",
    ]);
    let aggregating = Process::spawn(aggregating);
    for namespace in ["team-a", "team-b"] {
        cluster.create_namespace(namespace, json!({}));
        for role in ["admin", "view"] {
            let role_flag = format!("--clusterrole={role}");
            let user_flag = format!("--user={role}-user");
            cluster
                .kubectl(
                    &["create", "rolebinding", role, "-n", namespace, &role_flag, &user_flag],
                    "",
                )
                .exits(0);
        }
    }
    let may = |user, verb, more: &[&str]| {
        let question = ["auth", "can-i", verb, "namespacedpolicies", "-n", "team-a", "--as", user];
        cluster.kubectl(&[&question, more].concat(), "").code == Some(0)
    };
    wait::until("the roles aggregate", || {
        may("admin-user", "create", &[]) && may("view-user", "list", &[])
    });
    assert!(
        !may("view-user", "create", &[]) && !may("admin-user", "update", &["--subresource=status"])
    );
    drop(aggregating);
    let apply = |resource: &Policy| {
        cluster
            .kubectl(
                &["apply", "--as=admin-user", "-f", "-"],
                &yaml(std::slice::from_ref(resource)),
            )
            .exits(0);
    };
    let user = cluster.as_user();
    let pod = |namespace: &str, name, privileged| {
        user.create(
            &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"),
            &pod_manifest(name, privileged),
        )
    };
    let traffic = fleet.traffic();
    let entry_of_cluster = cluster.get(VALIDATING).body["webhooks"][0].take();

    let greedy = Policy::cel("no-privileged", "object.metadata.name != 'banned'")
        .with("rules", json!([rule("*", "*", "*/*")]))
        .of_team("team-a");
    apply(&greedy);
    wait_for(release, &greedy, "Enforced");
    assert_contains!(pod("team-a", "banned", false).message(), "team-a/no-privileged");
    pod("team-b", "banned", false).is(201);
    pod("team-a", "web", true).is(403);
    user.create("/api/v1/namespaces", &json!({"metadata": {"name": "banned"}})).is(201);
    assert_eq!(cluster.get(VALIDATING).body["webhooks"][1], entry_of_cluster);

    apply(&greedy.clone().with("capabilities", json!({"authorizer": true})));
    assert_contains!(wait_for(release, &greedy, "LoadFailed"), "spec.capabilities");
    let [second, third] = ["second", "third"]
        .map(|name| Policy::new(name, "std:no-privileged").with("mode", "audit").of_team("team-a"));
    apply(&second);
    wait_for(release, &second, "Enforced");
    apply(&third);
    wait::until("one is past the bound", || {
        cluster
            .kubectl(&["get", "tgnp", "-n", "team-a", "-o", "wide"], "")
            .stdout
            .contains("--team-policies")
    });
    wait_for(release, &second, "Enforced");
    assert!(fleet.replicas.iter().all(|replica| replica.probe("/health").status() == 200));

    let [allowed, outside] = ["team-a", "team-b"]
        .map(|it| Policy::exception(it, "web", "no-privileged").with("objects", json!(["web"])));
    apply(&allowed);
    apply(&outside);
    wait_for(release, &allowed, "Honoured");
    assert_contains!(wait_for(release, &outside, "NotAllowed"), "allowExceptions");
    wait::until("it is honoured", || pod("team-a", "web", true).status == 201);
    pod("team-a", "other", true).is(403);
    pod("team-b", "web", true).is(403);

    // A new replica serves the broken policy's last good version, and the exception.
    fleet.grow();
    let fresh = fleet.replicas.last().unwrap();
    assert_eq!(
        fresh.policy("team-a/no-privileged")["revision"],
        fleet.replicas[0].policy("team-a/no-privileged")["revision"]
    );
    let review = Review::privileged_pod().in_namespace("team-a").named("web");
    let client = fleet.release.endpoint_of(fresh).client_for("tollgate.tollgate.svc");
    assert!(client.admit(&fleet.release.with_token("/validate/no-privileged"), &review).allowed);

    fleet.release.cluster.kubectl(&["delete", "tgnp,tgex", "--all", "-A"], "").exits(0);
    wait::until("the team's entries go", || fleet.release.paths(VALIDATING).len() == 1);
    traffic.finish();
}
