use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, paths};

pub fn install_report_crds(cluster: &Cluster) {
    cluster.apply(&std::fs::read_to_string(paths::root("deploy/policy-reports.yaml")).unwrap());
    cluster.wait_for_crds();
}

fn audit(cluster: &Cluster, policies: &[Policy]) -> Tollgate {
    Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()).arg("-p").policies(policies)
}

fn report(cluster: &Cluster, namespace: &str) -> Value {
    cluster
        .get(&format!(
            "/apis/wgpolicyk8s.io/v1alpha2/namespaces/{namespace}/policyreports/tollgate"
        ))
        .body
}

#[test]
fn finds_existing_violations_and_keeps_one_bounded_report_for_each_namespace() {
    let Some(cluster) = Cluster::start() else { return };
    for (namespace, strict) in [("shop", "yes"), ("lab", "no"), ("old", "yes"), ("agents", "yes")] {
        cluster.create_namespace(namespace, json!({"strict": strict}));
        for (name, privileged) in [("plain", false), ("root", true)] {
            cluster
                .create(
                    &format!("/api/v1/namespaces/{namespace}/pods"),
                    &pod_manifest(name, privileged),
                )
                .is(201);
        }
    }
    let exceptions = json!([
        {"namespaces": ["agents"], "reason": "devices"},
        {"namespaces": ["old"], "reason": "migration", "expires": "2020-01-01"},
    ]);
    let pods = [Policy::no_privileged()
        .with("namespaceSelector", json!({"matchLabels": {"strict": "yes"}}))
        .with("exceptions", exceptions)];

    let table = audit(&cluster, &pods).run().exits(1).stdout;
    assert_contains!(table, "Pod/root", "excepted", "8 objects audited, 2 violations");
    assert!(!table.contains("lab"));
    audit(&cluster, &pods).flag("-n", "lab").run().exits(0);
    let sarif = audit(&cluster, &pods).flag("-o", "sarif").flag("-n", "shop").run().exits(1).json();
    assert_eq!(
        sarif["runs"][0]["results"][0]["locations"][0]["logicalLocations"][0]["fullyQualifiedName"],
        "shop/Pod/root"
    );

    assert_contains!(audit(&cluster, &pods).arg("--write-reports").run().exits(2).stderr, "CRD");
    install_report_crds(&cluster);
    audit(&cluster, &pods).arg("--write-reports").arg("--exit-zero").run().exits(0);
    let shop = report(&cluster, "shop");
    assert_eq!(shop["summary"], json!({"pass": 1, "fail": 1, "warn": 0, "error": 0, "skip": 0}));
    assert_eq!(shop["results"][0]["resources"][0]["name"], "root");
    assert_eq!(report(&cluster, "agents")["summary"]["skip"], 2);

    // More than a page, and more than a report holds.
    for number in 0..300 {
        cluster
            .create(
                "/api/v1/namespaces/lab/configmaps",
                &json!({"metadata": {"name": format!("map-{number}")}}),
            )
            .is(201);
    }
    let maps = Policy::denying("maps", &"long ".repeat(300))
        .with("rules", json!([rule("CREATE", "", "configmaps")]))
        .with("namespaces", json!(["lab"]));
    audit(&cluster, &[maps]).arg("--write-reports").run().exits(1);
    let lab = report(&cluster, "lab");
    let omitted: usize = lab["metadata"]["annotations"]["tollgate.dev/omitted-results"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(
        (&lab["summary"]["fail"], lab["results"].as_array().unwrap().len() + omitted),
        (&json!(300), 300)
    );
    assert!(omitted > 0 && lab["results"].to_string().len() <= 257 << 10);
    assert_eq!(report(&cluster, "shop")["code"], 404, "a stale report stayed");
}
