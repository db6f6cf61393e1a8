//! Audits that would find nothing because they looked at nothing.

use serde_json::json;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::fleet::Fleet;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, wait};

#[test]
fn with_no_source_it_audits_with_all_that_the_replicas_serve() {
    let values = json!({"policies": {"no-privileged": {"module": "std:no-privileged"}}});
    let Some(mut fleet) = Fleet::install(values) else { return };
    let pods = "/api/v1/namespaces/kube-system/pods";
    fleet.release.cluster.create(pods, &pod_manifest("root", true)).is(201);
    fleet.grow();
    let kubeconfig = fleet.release.cluster.kubeconfig();
    let audit = || Tollgate::new("audit").env("KUBECONFIG", &kubeconfig).run();
    wait::until("the chart's policy finds the pod", || {
        let output = audit();
        output.code == Some(1) && output.stdout.contains("no-privileged")
    });

    // The replica keeps a file that the ConfigMap loses again.
    fleet.configure(&[Policy::no_privileged(), Policy::new("extra", "std:no-privileged")]);
    fleet.deliver(0);
    fleet.configure(&[Policy::no_privileged()]);
    wait::until("it misses a served policy", || {
        let output = audit();
        output.code == Some(2) && output.stderr.contains("also serves extra")
    });
}

#[test]
fn an_audit_of_no_namespace_or_no_kind_is_an_error() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.create_namespace("shop", json!({}));
    let audit = |policy: Policy| {
        Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()).arg("-p").policies(&[policy])
    };
    let pods = || audit(Policy::no_privileged().with("rules", json!([rule("CREATE", "", "pods")])));
    pods().flag("-n", "shop").run().exits(0);
    for name in ["shpo", "", "shop/pods"] {
        assert_contains!(pods().flag("-n", name).run().exits(2).stderr, "no namespace");
    }
    for policy in [
        Policy::no_privileged().with("audit", false),
        Policy::no_privileged().with("rules", json!([rule("DELETE", "", "pods")])),
    ] {
        assert_contains!(audit(policy).run().exits(2).stderr, "nothing was audited");
    }

    // One who may not read Namespaces can still audit one that holds something.
    let kubectl =
        |line: &str| cluster.kubectl(&line.split(' ').collect::<Vec<_>>(), "").exits(0).stdout;
    kubectl("create serviceaccount audit");
    kubectl("create clusterrole audit --verb=list --resource=pods");
    kubectl("create clusterrolebinding audit --clusterrole=audit --serviceaccount=default:audit");
    let kubeconfig = cluster.write_kubeconfig("audit", kubectl("create token audit").trim());
    cluster.create("/api/v1/namespaces/shop/pods", &pod_manifest("web", false)).is(201);
    let limited = |name| pods().env("KUBECONFIG", &kubeconfig).flag("-n", name).run();
    limited("shop").exits(0);
    assert_contains!(limited("shpo").exits(2).stderr, "misspelt");
}
