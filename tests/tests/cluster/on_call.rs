//! `tollgate status` and `check --cluster`, from a laptop that has only a kubeconfig.

use serde_json::json;
use tollgate_tests::chart::VALIDATING;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::fleet::Fleet;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, wait};

use crate::values_with;

#[test]
fn status_and_check_tell_what_the_cluster_does() {
    let values = json!({"featureGates": {"Strict": true}, "policies": {"no-privileged": {"gate": "Strict"}}, "leaseDuration": "6s"});
    let Some(mut fleet) = Fleet::start(values_with(values)) else { return };
    let kubeconfig = fleet.release.cluster.kubeconfig();
    let run = |command| Tollgate::new(command).env("KUBECONFIG", &kubeconfig);
    let status = |code, fragments: &[&str]| {
        wait::until(&format!("status exits {code} with {fragments:?}"), || {
            let output = run("status").run();
            output.code == Some(code) && fragments.iter().all(|it| output.stdout.contains(it))
        })
    };
    let release = &fleet.release;
    let cluster = &fleet.release.cluster;
    let frozen = Policy::cel("frozen", "!has(namespaceObject.metadata.labels.frozen)")
        .with("rules", json!([rule("CREATE", "", "pods")]))
        .with("namespaceSelector", json!({"matchLabels": {"tier": "prod"}}));
    cluster.create_namespace("shop", json!({"tier": "prod", "frozen": "yes"}));
    release.enforce(&frozen);
    status(0, &["all is well", "pod-1 (leader)", "2/2       frozen", "2/2       no-privileged"]);

    for (namespace, privileged) in
        [("shop", false), ("default", false), ("default", true), ("kube-system", true)]
    {
        let pod = pod_manifest("web", privileged);
        let real = cluster.create(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &pod);
        let check =
            run("check").arg("--cluster").arg("--explain").flag("-n", namespace).flag("-o", "json");
        let result =
            check.file("pod.json", pod.to_string()).run().exits((real.status != 201).into()).json()
                ["results"][0]
                .take();
        assert_contains!(real.message(), result["message"].as_str().unwrap_or_default());
        assert_eq!(result["explanation"].as_array().unwrap().len(), 2, "{result}");
    }

    release.apply(&frozen.clone().with("settings", json!({"misspelt": 1})));
    status(1, &["an older version of policy frozen", "misspelt"]);
    release.enforce(&frozen);
    let pause = |value| {
        cluster
            .merge_patch(
                VALIDATING,
                &json!({"metadata": {"annotations": {"tollgate.dev/paused": value}}}),
            )
            .is(200)
    };
    pause("true");
    status(1, &["enforcement is paused"]);
    assert_contains!(fleet.replicas[1].probe("/ui").text().unwrap(), "state bad\">Paused");
    pause("false");
    status(0, &["all is well"]);

    // Only one replica gets the new file, which the ConfigMap then loses again.
    fleet.configure(&[Policy::no_privileged(), Policy::new("extra", "std:no-privileged")]);
    fleet.deliver(0);
    status(1, &["one version of policy extra is only on pod-1"]);
    assert_contains!(
        fleet.replicas[1].probe("/ui").text().unwrap(),
        "Differs in",
        "extra",
        "leader"
    );
    fleet.configure(&[Policy::no_privileged()]);
    let partial =
        run("check").arg("--cluster").file("pod.json", pod_manifest("web", false).to_string());
    assert_contains!(partial.run().exits(2).stderr, "also serves extra");

    fleet.replicas.clear();
    status(1, &["no replica is serving"]);
    assert_eq!(run("status").flag("-o", "json").run().json()["well"], false);
}

#[test]
fn status_is_unwell_while_a_policy_cannot_look_up_what_it_needs() {
    let rule = json!({"apiGroups": ["networking.k8s.io"], "resources": ["ingresses"]});
    let Some(mut fleet) = Fleet::install(json!({"rbac": {"lookups": [rule]}})) else { return };
    let ingresses = json!([{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}]);
    fleet.configure(&[Policy::new("hosts", "std:unique-ingress-host").with("lookups", ingresses)]);
    fleet.grow();
    fleet.grow();
    let cluster = &fleet.release.cluster;
    let status = || Tollgate::new("status").env("KUBECONFIG", cluster.kubeconfig()).run();
    wait::until("all is well", || status().code == Some(0));

    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/tollgate";
    let granted = cluster.get(role).is(200).body["rules"].take();
    let mut rules = granted.clone();
    rules.as_array_mut().unwrap().retain(|it| it["resources"] != rule["resources"]);
    cluster.merge_patch(role, &json!({"rules": rules})).is(200);
    wait::until("both replicas tell of it", || status().stdout.contains("on pod-1, pod-2: "));
    assert_contains!(status().exits(1).stdout, "Ingress", "forbidden");

    cluster.merge_patch(role, &json!({"rules": granted})).is(200);
    wait::until("all is well again", || status().code == Some(0));
}
