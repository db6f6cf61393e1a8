mod rollouts;
mod watch;

use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, paths, wait};

pub fn install_report_crds(cluster: &Cluster) {
    cluster.apply(&std::fs::read_to_string(paths::root("deploy/policy-reports.yaml")).unwrap());
}

fn audit(cluster: &Cluster, policies: &[Policy]) -> Tollgate {
    Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()).arg("-p").policies(policies)
}

pub fn report(cluster: &Cluster, namespace: &str) -> Value {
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

#[test]
fn what_cannot_be_audited_is_reported_and_the_rest_is_audited() {
    let Some(cluster) = Cluster::start() else { return };
    install_report_crds(&cluster);
    cluster.create("/api/v1/namespaces/default/pods", &pod_manifest("root", true)).is(201);
    // Its Service does not exist, so the API server dials nothing.
    let down = json!({"group": "down.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "missing"}});
    let services = "/apis/apiregistration.k8s.io/v1/apiservices";
    cluster
        .create(services, &json!({"metadata": {"name": "v1.down.example.com"}, "spec": down}))
        .is(201);
    wait::until("it is listed", || {
        cluster.get("/apis").body.to_string().contains("down.example.com")
    });
    let kubectl =
        |line: &str| cluster.kubectl(&line.split(' ').collect::<Vec<_>>(), "").exits(0).stdout;
    kubectl("create serviceaccount audit");
    kubectl("create clusterrole audit --verb=* --resource=pods,policyreports,clusterpolicyreports");
    kubectl("create clusterrolebinding audit --clusterrole=audit --serviceaccount=default:audit");
    let kubeconfig = cluster.write_kubeconfig("audit", kubectl("create token audit").trim());

    let denying = |name, group, resource| {
        Policy::denying(name, "no").with("rules", json!([rule("CREATE", group, resource)]))
    };
    let policies = [
        denying("pods", "", "pods"),
        denying("left-out", "", "pods").with("audit", false),
        denying("forbidden", "", "secrets"),
        denying("aggregated", "down.example.com", "widgets"),
        denying("selecting", "", "pods")
            .with("namespaceSelector", json!({"matchLabels": {"a": "b"}})),
        Policy::new("misspelt", "std:pod-security").with("settings", json!({"lvl": 1})),
    ];
    let run = audit(&cluster, &policies).env("KUBECONFIG", kubeconfig).arg("--write-reports");
    let output = run.flag("-o", "json").run().exits(2);
    assert_contains!(
        output.stderr,
        "policy misspelt",
        "down.example.com/v1",
        "Secret of v1",
        "Namespace of v1"
    );
    let printed = output.json();
    assert_eq!(
        (&printed["violations"], &printed["results"][0]["policy"]),
        (&json!(1), &json!("pods"))
    );
    assert_eq!(printed["problems"].as_array().unwrap().len(), 4);
    let written = report(&cluster, "default");
    assert_eq!(written["summary"]["fail"], 1);
    assert_eq!(written["metadata"]["annotations"]["tollgate.dev/incomplete"], "true");
}

#[test]
fn a_list_whose_token_expires_starts_again_and_gives_no_object_twice() {
    let Some(cluster) = Cluster::start_forgetful() else { return };
    let create = |name: String| {
        cluster
            .create("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": name}}))
            .is(201)
    };
    (0..250).for_each(|number| drop(create(format!("map-{number}"))));
    // The first page takes longer than the API server remembers.
    let slow = Policy::validator("slow", json!({"act": {"sleepMillis": 40}, "deny": "no"}))
        .with("rules", json!([rule("CREATE", "", "configmaps")]));
    let mut running = audit(&cluster, &[slow]).flag("-n", "default").spawn();
    wait::until("the audit ends", || {
        cluster.create(
            "/api/v1/namespaces/kube-public/configmaps",
            &json!({"metadata": {"generateName": "a"}}),
        );
        running.process.status().is_some()
    });
    assert_contains!(
        running.process.finish().exits(1).stdout,
        "250 objects audited, 250 violations"
    );
    let metrics = cluster.request(reqwest::Method::GET, "/metrics").send().unwrap().text().unwrap();
    assert!(
        metrics.lines().any(|line| line.contains("code=\"410\"") && line.contains("configmaps"))
    );
}
