//! `audit --watch`, and what its reports hold.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tollgate_tests::cli::{Running, Tollgate};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::folder::Update;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, paths, wait};

use super::{audit, install_report_crds, report};
use crate::{INGRESSES, ingress, unique_hosts};

const REPORTS: &str = "/apis/wgpolicyk8s.io/v1alpha2/namespaces";

/// Returns once the reports are current.
fn watch(audit: Tollgate) -> Running {
    let mut running = audit.arg("--watch").spawn();
    wait::until("the reports are current", || {
        running.process.assert_running();
        running.process.stdout().contains("are current")
    });
    running
}

fn create_pod(cluster: &Cluster, namespace: &str, name: &str, privileged: bool) {
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    cluster.create(&pods, &pod_manifest(name, privileged)).is(201);
}

/// Waits for these numbers of passes, failures and skips.
#[track_caller]
fn expect(cluster: &Cluster, namespace: &str, [pass, fail, skip]: [u8; 3]) -> Value {
    let summary = json!({"pass": pass, "fail": fail, "warn": 0, "error": 0, "skip": skip});
    wait::for_value(&format!("{namespace} has {summary}"), || {
        Some(report(cluster, namespace)).filter(|report| report["summary"] == summary)
    })
}

#[track_caller]
fn expect_none(cluster: &Cluster, namespace: &str) {
    wait::until("the report is gone", || report(cluster, namespace)["code"] == 404);
}

#[test]
fn it_follows_objects_namespaces_and_files_and_what_is_looked_up() {
    let Some(cluster) = Cluster::start() else { return };
    install_report_crds(&cluster);
    cluster.create_namespace("shop", json!({"strict": "yes"}));
    create_pod(&cluster, "shop", "plain", false);
    cluster.create(INGRESSES, &ingress("first", "a.example.com")).is(201);
    let strict = Policy::no_privileged()
        .with("namespaceSelector", json!({"matchLabels": {"strict": "yes"}}));
    let mut running = watch(audit(&cluster, std::slice::from_ref(&strict)));
    expect(&cluster, "shop", [1, 0, 0]);

    create_pod(&cluster, "shop", "root", true);
    expect(&cluster, "shop", [1, 1, 0]);
    cluster.delete("/api/v1/namespaces/shop/pods/plain").is(200);
    expect(&cluster, "shop", [0, 1, 0]);
    let label = |value| {
        let patch = json!({"metadata": {"labels": {"strict": value}}});
        cluster.merge_patch("/api/v1/namespaces/shop", &patch).is(200)
    };
    label("no");
    expect_none(&cluster, "shop");
    label("yes");
    expect(&cluster, "shop", [0, 1, 0]);

    let policies = yaml(&[unique_hosts()]);
    running.work.update(Update::Rename, &[("policies.yaml", policies.as_bytes())]);
    expect_none(&cluster, "shop");
    expect(&cluster, "default", [1, 0, 0]);
    // The first Ingress does not change, and only its look-up finds the second.
    cluster.create(INGRESSES, &ingress("second", "a.example.com")).is(201);
    expect(&cluster, "default", [0, 2, 0]);

    running.process.signal(libc::SIGTERM);
    running.process.finish().exits(0);
}

#[test]
fn it_follows_policy_resources_and_exceptions_until_they_expire() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.apply(&Tollgate::new("crd").run().exits(0).stdout);
    install_report_crds(&cluster);
    create_pod(&cluster, "default", "root", true);
    let _running = watch(Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()));
    let policy = Policy::no_privileged().with("allowExceptions", json!({"namespaces": ["*"]}));
    cluster.apply(&policy.0.to_string());
    expect(&cluster, "default", [0, 1, 0]);

    let exception = Policy::exception("default", "mine", "no-privileged");
    cluster.apply(&exception.0.to_string());
    let skipped = expect(&cluster, "default", [0, 0, 1]);
    assert_eq!(skipped["results"][0]["message"], "it is needed (PolicyException default/mine)");
    // Each is in force before it gets its end, so no wait depends on the machine's speed.
    let soon = || (Timestamp::now() + SignedDuration::from_secs(4)).to_string();
    cluster.apply(&exception.with("expires", soon()).0.to_string());
    expect(&cluster, "default", [0, 1, 0]);

    let mut own = json!({"namespaces": ["default"], "reason": "migration"});
    cluster.apply(&policy.clone().with("exceptions", json!([own])).0.to_string());
    expect(&cluster, "default", [0, 0, 1]);
    own["expires"] = soon().into();
    cluster.apply(&policy.with("exceptions", json!([own])).0.to_string());
    expect(&cluster, "default", [0, 1, 0]);
}

#[test]
fn it_finds_a_kind_that_is_defined_later_and_outlives_the_api_server() {
    let Some(mut cluster) = Cluster::start() else { return };
    install_report_crds(&cluster);
    let rules = json!([rule("CREATE", "example.com", "widgets")]);
    let _running = watch(audit(&cluster, &[Policy::denying("p", "no").with("rules", rules)]));
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]},
    });
    cluster.apply(&definition.to_string());
    let create = |cluster: &Cluster, name: &str| {
        let widget =
            json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}});
        wait::until("the kind is served", || {
            cluster.create("/apis/example.com/v1/namespaces/default/widgets", &widget).status == 201
        });
    };
    create(&cluster, "first");
    expect(&cluster, "default", [0, 1, 0]);

    cluster.stop_api_server();
    cluster.start_api_server();
    create(&cluster, "second");
    expect(&cluster, "default", [0, 2, 0]);
}

#[test]
fn it_writes_nothing_when_no_result_changes_nor_after_a_restart() {
    let logged = json!({
        "level": "Metadata", "omitStages": ["RequestReceived"], "namespaces": ["shop"],
        "verbs": ["create", "update", "patch", "delete"], "resources": [{"group": "wgpolicyk8s.io"}],
    });
    let Some(cluster) = Cluster::start_with(logged, &[]) else { return };
    let writes = || fs::read_to_string(cluster.audit_log()).unwrap_or_default().lines().count();
    install_report_crds(&cluster);
    for namespace in ["shop", "lab", "left"] {
        cluster.create_namespace(namespace, json!({}));
        create_pod(&cluster, namespace, "root", true);
    }
    let policies = [Policy::no_privileged()];
    let running = watch(audit(&cluster, &policies).flag("--resync-interval", "1s"));
    let first = expect(&cluster, "shop", [0, 1, 0]);
    wait::until("the write is logged", || writes() == 1);

    let touch = json!({"metadata": {"annotations": {"touched": "yes"}}});
    cluster.merge_patch("/api/v1/namespaces/shop/pods/root", &touch).is(200);
    for passes in 1..=2 {
        create_pod(&cluster, "lab", &format!("later-{passes}"), false);
        expect(&cluster, "lab", [passes, 1, 0]);
    }
    drop(running);
    cluster.delete("/api/v1/namespaces/left/pods/root").is(200);
    let _running = watch(audit(&cluster, &policies));
    assert_eq!(report(&cluster, "left")["code"], 404);
    audit(&cluster, &policies).arg("--write-reports").run().exits(1);
    assert_eq!(writes(), 1);

    create_pod(&cluster, "shop", "plain", false);
    assert_eq!(expect(&cluster, "shop", [1, 1, 0])["results"], first["results"]);
}

#[test]
fn results_have_kyvernos_fields_in_both_apis_and_others_reports_stay() {
    let Some(cluster) = Cluster::start() else { return };
    install_report_crds(&cluster);
    cluster.create_namespace("taken", json!({}));
    let others = [("default", "kyverno"), ("taken", "tollgate")].map(|(namespace, name)| {
        let metadata = json!({"name": name, "labels": {"app.kubernetes.io/managed-by": "kyverno"}});
        let report = json!({"apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport", "metadata": metadata});
        let collection = format!("{REPORTS}/{namespace}/policyreports");
        (format!("{collection}/{name}"), cluster.create(&collection, &report).is(201).body)
    });
    create_pod(&cluster, "taken", "root", true);
    let mut pod = pod_manifest("db-0", true);
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "1", "controller": true},
    ]);
    let pod = cluster.create("/api/v1/namespaces/default/pods", &pod).is(201).body;
    let needs = |label: &str| {
        let validate = json!({"message": "no", "pattern": {"metadata": {"labels": {label: "?*"}}}});
        json!({"name": label, "match": {"any": [{"resources": {"kinds": ["Pod"]}}]}, "validate": validate})
    };
    let policies = [
        Policy::no_privileged()
            .with("modes", json!([{"namespaces": ["default"], "mode": "audit"}]))
            .with("severity", "high")
            .with("category", "Pods"),
        Policy(json!({
            "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "owned"},
            "spec": {"rules": [needs("team"), needs("app")]},
        })),
    ];
    let began = Timestamp::now().as_second();
    let running = watch(audit(&cluster, &policies));

    let written = expect(&cluster, "default", [0, 3, 0]);
    let mut result = written["results"][0].clone();
    assert!(result["timestamp"]["seconds"].take().as_i64().unwrap() >= began);
    assert_contains!(result["message"].take().as_str().unwrap(), "privileged");
    let uid = &pod["metadata"]["uid"];
    let expected = json!({
        "source": "tollgate", "policy": "no-privileged", "rule": "no-privileged", "result": "fail",
        "severity": "high", "category": "Pods", "scored": true, "message": null,
        "timestamp": {"seconds": null, "nanos": 0},
        "resources": [{"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "db-0", "uid": uid}],
        "properties": {"policy": "no-privileged", "mode": "audit", "owner": "StatefulSet/db"},
    });
    assert_eq!(result, expected);
    assert_eq!([&written["results"][1]["rule"], &written["results"][2]["rule"]], ["team", "app"]);

    // The CRDs of OpenReports arrive later, and someone deletes a report.
    let definitions = fs::read_to_string(paths::root("deploy/policy-reports.yaml")).unwrap();
    let definitions =
        definitions.replace("wgpolicyk8s.io", "openreports.io").replace("v1alpha2", "v1alpha1");
    cluster
        .apply(&definitions.replace("PolicyReport", "Report").replace("policyreports", "reports"));
    cluster.delete(&format!("{REPORTS}/default/policyreports/tollgate")).is(200);
    let open = wait::for_value("it writes a Report", || {
        let report =
            cluster.get("/apis/openreports.io/v1alpha1/namespaces/default/reports/tollgate");
        (report.status == 200).then_some(report.body)
    });
    assert_eq!([&open["source"], &open["summary"]], [&json!("tollgate"), &written["summary"]]);
    expect(&cluster, "default", [0, 3, 0]);
    for (path, before) in others {
        assert_eq!(cluster.get(&path).body, before);
    }
    assert_eq!(running.process.stderr().matches("taken/tollgate").count(), 1);
}

#[test]
fn a_kind_that_it_may_not_list_makes_the_reports_incomplete_until_it_may() {
    let Some(cluster) = Cluster::start() else { return };
    install_report_crds(&cluster);
    create_pod(&cluster, "default", "root", true);
    let kubectl =
        |line: &str| cluster.kubectl(&line.split(' ').collect::<Vec<_>>(), "").exits(0).stdout;
    let grant = |name: &str, verb: &str, resources: &str| {
        kubectl(&format!("create clusterrole {name} --verb={verb} --resource={resources}"));
        kubectl(&format!(
            "create clusterrolebinding {name} --clusterrole={name} --serviceaccount=default:audit"
        ));
    };
    kubectl("create serviceaccount audit");
    let kubeconfig = cluster.write_kubeconfig("audit", kubectl("create token audit").trim());
    let rules = json!([rule("CREATE", "", "pods"), rule("CREATE", "", "secrets")]);
    let limited = || {
        let policy = Policy::denying("p", "no").with("rules", rules.clone());
        audit(&cluster, &[policy]).env("KUBECONFIG", &kubeconfig)
    };
    assert_contains!(limited().arg("--watch").run().exits(2).stderr, "cannot list the Namespaces");

    grant("reports", "*", "namespaces,policyreports,clusterpolicyreports");
    grant("pods", "list", "pods");
    wait::until("the right is in force", || {
        let question =
            ["auth", "can-i", "--as=system:serviceaccount:default:audit", "list", "pods"];
        cluster.kubectl(&question, "").code == Some(0)
    });
    let running = watch(limited());
    let is_incomplete = || {
        report(&cluster, "default")["metadata"]["annotations"]["tollgate.dev/incomplete"] == "true"
    };
    assert!(is_incomplete());
    assert_contains!(running.process.stderr(), "Secret of v1");
    grant("secrets", "*", "secrets");
    wait::until("it is complete", || !is_incomplete());

    // Pods may not be watched, and are still judged again when a policy changes.
    let policies = yaml(&[Policy::cel("p", "true").with("rules", rules.clone())]);
    running.work.update(Update::Rename, &[("policies.yaml", policies.as_bytes())]);
    expect(&cluster, "default", [1, 0, 0]);
}

#[test]
fn only_under_replace_a_constraint_gets_its_violations_beside_the_rest_of_its_status() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.apply(&Tollgate::new("crd").flag("--for", "gatekeeper").run().exits(0).stdout);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1beta1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "needs.constraints.gatekeeper.sh"},
        "spec": {"group": "constraints.gatekeeper.sh", "scope": "Cluster", "names": {"kind": "Needs", "plural": "needs"}, "versions": [version]},
    });
    cluster.apply(&definition.to_string());
    install_report_crds(&cluster);
    let rego = r#"package needs
        violation[{"msg": label}] {
            label := ["app", "team"][_]
            not input.review.object.metadata.labels[label]
        }"#;
    let template = json!({
        "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "metadata": {"name": "needs"},
        "spec": {"crd": {"spec": {"names": {"kind": "Needs"}}}, "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego}]},
    });
    let constraint = json!({
        "apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Needs", "metadata": {"name": "labels"},
        "spec": {"enforcementAction": "dryrun", "match": {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}},
    });
    cluster.apply(&format!("{template}\n---\n{constraint}"));
    let path = "/apis/constraints.gatekeeper.sh/v1beta1/needs/labels";
    let by_pod = json!([{"id": "a", "enforced": true}]);
    cluster.merge_patch(&format!("{path}/status"), &json!({"status": {"byPod": by_pod}})).is(200);
    create_pod(&cluster, "default", "web", false);
    let following = |stage: &str| {
        let audit = Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig());
        watch(audit.flag("--follow", format!("gatekeeper={stage}")))
    };
    let status_with = |total: u8| {
        wait::for_value(&format!("it has {total} violations"), || {
            Some(cluster.get(path).body["status"].take())
                .filter(|it| it["totalViolations"] == total)
        })
    };

    let beside = following("enforce");
    expect(&cluster, "default", [0, 1, 0]);
    assert_eq!(cluster.get(path).body["status"], json!({"byPod": by_pod}));
    drop(beside);

    let _running = following("replace");
    let status = status_with(2);
    let violation = |message| json!({"group": "", "version": "v1", "kind": "Pod", "namespace": "default", "name": "web", "message": message, "enforcementAction": "dryrun"});
    assert_eq!(status["violations"], json!([violation("app"), violation("team")]));
    assert!(status["auditTimestamp"].as_str().unwrap().parse::<Timestamp>().is_ok());
    let labels = json!({"metadata": {"labels": {"app": "web", "team": "shop"}}});
    cluster.merge_patch("/api/v1/namespaces/default/pods/web", &labels).is(200);
    let status = status_with(0);
    assert_eq!([&status["violations"], &status["byPod"]], [&Value::Null, &by_pod]);
}
