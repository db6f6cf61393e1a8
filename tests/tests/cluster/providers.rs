//! What particular clusters need: their networks, their ids, and their own controllers.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::{DEPLOYMENT, Release, SERVICE, VALIDATING, helm},
    documents::{Policy, rule},
    fleet::Fleet,
    paths, wait,
};

use crate::{values, values_with};

/// The Deployment's spec, as the API server accepts it.
fn deployment(release: &Release, flags: &[&str], values: Value) -> Value {
    let verb = [&["template", "--show-only", "templates/server.yaml"], flags].concat();
    release.cluster.apply(&helm(&verb, &values_with(values), None).exits(0).stdout);
    let stored = release.cluster.get(DEPLOYMENT).body["spec"].take();
    release.cluster.delete(DEPLOYMENT).is(200);
    stored
}

#[test]
fn ports_the_hosts_network_and_assigned_ids_give_pods_that_the_api_server_accepts() {
    let Some(release) = Release::install(values()) else { return };
    release.cluster.delete(DEPLOYMENT).is(200);
    let zones = json!([{"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {}}]);
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let on_host = json!({
        "hostNetwork": true, "ports": {"webhook": 9443, "health": 9444},
        "affinity": {"podAntiAffinity": {required: zones}},
    });
    let spec = deployment(&release, &[], on_host);
    let pod = &spec["template"]["spec"];
    assert_eq!(
        (&pod["hostNetwork"], &pod["dnsPolicy"]),
        (&json!(true), &json!("ClusterFirstWithHostNet"))
    );
    assert_contains!(
        pod["affinity"]["podAntiAffinity"][required].to_string(),
        "/zone",
        "/hostname"
    );
    assert_contains!(pod["containers"][0].to_string(), "--listen=:9443", "--health-listen=:9444");
    assert_eq!(pod["containers"][0]["ports"][1]["containerPort"], 9444);
    assert_eq!(spec["strategy"]["rollingUpdate"]["maxUnavailable"], 1);

    let context = |flags, values| {
        deployment(&release, flags, values)["template"]["spec"]["securityContext"].take()
    };
    let low_port = context(&[], json!({"ports": {"webhook": 443}}));
    assert_eq!(low_port["sysctls"][0]["name"], "net.ipv4.ip_unprivileged_port_start");
    assert_eq!(low_port["runAsUser"], 65532);
    let without_ids = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let openshift = ["--api-versions", "security.openshift.io/v1"];
    assert_eq!(context(&openshift, json!({})), without_ids);
    assert_eq!(context(&["--set", "podSecurityContext=null"], json!({})), without_ids);
    assert_eq!(
        context(&openshift, json!({"podSecurityContext": {"runAsUser": 1_000_700_000}}))["runAsUser"],
        1_000_700_000
    );

    let dual = json!({"port": 443, "ipFamilyPolicy": "PreferDualStack", "earlierPorts": [8443]});
    release.cluster.delete(SERVICE).is(200);
    let service = release.render_with("service", dual, "templates/service.yaml");
    assert_contains!(service, "ipFamilyPolicy: PreferDualStack", "name: https-8443");
    release.cluster.kubectl(&["create", "--dry-run=server", "--filename=-"], &service).exits(0);
}

#[test]
fn selectors_that_another_controller_adds_stay_and_are_named_in_the_status() {
    let Some(fleet) = Fleet::start(values()) else { return };
    let release = &fleet.release;
    let traffic = fleet.traffic();
    let on = |resource| {
        let rules =
            json!([rule("CREATE", if resource == "services" { "" } else { "apps" }, resource)]);
        Policy::new("more", "std:no-privileged").with("rules", rules)
    };
    release.enforce(&on("deployments"));
    let added =
        json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    let patch = json!([
        {"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/0", "value": added},
        {"op": "add", "path": "/webhooks/0/objectSelector/matchLabels", "value": {}},
    ]);
    let arguments = ["patch", "validatingwebhookconfiguration", "tollgate", "--type=json", "-p"];
    release.cluster.kubectl(&[&arguments[..], &[&patch.to_string()]].concat(), "").exits(0);
    let stored = || release.cluster.get(VALIDATING).body;
    let generation = stored()["metadata"]["generation"].take();
    wait::until("the status names it", || {
        release.wait_for_reason("more", "Enforced").to_string().contains("managedby NotIn aks")
    });
    assert_eq!(stored()["metadata"]["generation"], generation, "the leader wrote back");

    release.enforce(&on("services"));
    let entry = stored()["webhooks"][0].take();
    assert_contains!(entry["rules"].to_string(), "services");
    assert_eq!(entry["namespaceSelector"]["matchExpressions"][0], added);

    // A requirement of its own is not mistaken for another's, and so goes when it is removed.
    let own = on("services").with("path", "/own");
    release.enforce(&own.clone().with("objectSelector", json!({"matchLabels": {"tier": "web"}})));
    release.enforce(&own);
    wait::until("its selector goes", || !stored()["webhooks"].to_string().contains("tier"));
    traffic.finish();
}

#[test]
fn the_audit_may_list_what_the_charts_policies_name() {
    let labels = |resource, audit: bool| {
        let rules = [rule("CREATE", "", resource)];
        let settings = json!({"labels": {"team": ""}});
        json!({"module": "std:required-metadata", "rules": rules, "settings": settings, "audit": audit})
    };
    let policies = json!({"maps": labels("configmaps", true), "secrets": labels("secrets", false)});
    let values = values_with(json!({"audit": {"enabled": true}, "policies": policies}));
    let Some(release) = Release::install(values) else { return };
    let cluster = &release.cluster;
    let reports = paths::root("deploy/policy-reports.yaml");
    cluster.apply(&std::fs::read_to_string(reports).unwrap());
    let deployment =
        cluster.get("/apis/apps/v1/namespaces/tollgate/deployments/tollgate-audit").is(200).body;
    let running = release.command("audit", &deployment["spec"]["template"]["spec"]).spawn();
    wait::until("the reports are current", || running.process.stdout().contains("are current"));
    let report = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/tollgate/policyreports/tollgate";
    let report = cluster.get(report).is(200).body.to_string();
    assert_contains!(report, r#""kind":"ConfigMap""#);
    assert!(!report.contains("Secret") && !report.contains("incomplete"), "{report}");
    let log = running.process.stderr();
    assert!(!log.contains("forbidden"), "{log}");
    let account = "--as=system:serviceaccount:tollgate:tollgate-audit";
    assert_eq!(
        cluster.kubectl(&["auth", "can-i", account, "list", "secrets"], "").stdout.trim(),
        "no"
    );
}
