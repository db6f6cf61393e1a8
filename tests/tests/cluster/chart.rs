use std::fs;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::{DEPLOYMENT, Release, helm},
    cli::{self, Tollgate},
    documents::Policy,
    paths, tools,
};

use crate::{values, values_with};

fn everything() -> Value {
    values_with(json!({
        "certificates": {"source": "cert-manager"},
        "sources": ["oci://registry.example.com/policies:v1"],
        "featureGates": {"StrictPods": true},
        "registry": {"pullSecrets": ["pull"], "ca": "PEM\n", "verifyKeys": ["KEY\n"], "keyless": {"issuer": "https://issuer.example.com", "subject": "ci@example.com", "trustedRoot": "{}"}},
        "rbac": {"injectIntoOthers": false, "lookups": [{"apiGroups": ["networking.k8s.io"], "resources": ["ingresses"]}]},
        "audit": {"enabled": true},
        "monitoring": {"serviceMonitor": true, "alerts": true, "dashboard": true, "labels": {"release": "prometheus"}},
        "networkPolicy": {"enabled": true, "webhookFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
        "gkeIngress": {"enabled": true, "host": "policy.example.com", "tlsSecretName": "public"},
        "tolerations": [{"operator": "Exists"}],
    }))
}

/// The rendered objects, each of which has passed `pod-security` at `restricted`.
fn rendered(values: &Value) -> Vec<Value> {
    let yaml = helm(&["template"], values, None).exits(0).stdout;
    assert_eq!(yaml, helm(&["template"], values, None).stdout);
    assert!(!yaml.contains("pre-delete"), "applying it would pause the webhooks");
    let restricted = Policy::new("restricted", "std:pod-security")
        .with("settings", json!({"level": "restricted"}));
    let check = cli::check(&[restricted]).flag("-o", "json").arg("--show-secrets");
    let checked = check.arg("-").run_with_input(yaml).exits(0).json();
    let results = checked["results"].as_array().unwrap();
    assert!(
        results
            .iter()
            .any(|result| result["kind"] == "Deployment" && result["verdicts"][0].is_object())
    );
    results.iter().map(|result| result["object"].clone()).collect()
}

#[test]
fn it_renders_the_same_each_time_with_restricted_pods_and_what_gke_needs() {
    if tools::skip_without(&["helm"]) {
        return;
    }
    rendered(&json!({}));
    let objects = rendered(&everything());
    let of = |kind: &str| {
        objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}"))
    };
    let probe = &of("BackendConfig")["spec"]["healthCheck"];
    assert_eq!(
        (&probe["requestPath"], &probe["port"], &probe["type"]),
        (&json!("/readyz"), &json!(9440), &json!("HTTP"))
    );
    assert_eq!(
        of("Service")["metadata"]["annotations"],
        json!({
            "cloud.google.com/neg": r#"{"ingress":true}"#,
            "cloud.google.com/backend-config": r#"{"default":"tollgate"}"#,
            "cloud.google.com/app-protocols": r#"{"https":"HTTPS"}"#,
        })
    );
    assert_contains!(
        of("NetworkPolicy")["spec"]["ingress"][2].to_string(),
        "35.191.0.0/16",
        "130.211.0.0/22",
        "health"
    );
    assert_eq!(of("Ingress")["spec"]["rules"][0]["host"], "policy.example.com");
    assert_eq!(of("ServiceMonitor")["metadata"]["labels"]["release"], "prometheus");
    assert!(of("PrometheusRule")["spec"]["groups"][0]["rules"].is_array());
    let mut rules = of("Role")["rules"].as_array().unwrap().iter();
    let of_secrets = rules.rfind(|rule| rule["resources"] == json!(["secrets"])).unwrap();
    assert_eq!(of_secrets["resourceNames"], json!(["tollgate-token"]));
    assert!(rules.all(|rule| !rule.to_string().contains("secrets")));
}

#[test]
fn wrong_values_are_refused() {
    if tools::skip_without(&["helm"]) {
        return;
    }
    for (values, fragment) in [
        (json!({"replica": 3}), "replica"),
        (json!({"policies": {"a": {"settings": {}}}}), "module"),
        (json!({"certificates": {"source": "acme"}}), "source"),
        (json!({"registry": {"workloadIdentity": ["ecr"]}}), "workloadIdentity"),
        (json!({"registry": {"keyless": {"issuer": "a", "subject": "b"}}}), "needs tuf"),
        (json!({"registry": {"keyless": {"tufRoot": "{}"}}}), "needs a tufMirror"),
        (json!({"watchCluster": false}), "nothing to serve"),
        (json!({"ports": {"webhook": 9440}}), "must differ"),
        (json!({"hostNetwork": true, "ports": {"webhook": 10250}}), "the kubelet has 10250"),
    ] {
        assert_contains!(helm(&["template"], &values, None).exits(1).stderr, fragment);
    }
}

#[test]
fn its_crd_is_the_generated_one() {
    let shipped = fs::read_to_string(paths::root("deploy/chart/crds/policies.yaml")).unwrap();
    assert_eq!(shipped, Tollgate::new("crd").run().exits(0).stdout, "run `make generated`");
}

#[test]
fn the_api_server_accepts_every_built_in_object_and_the_account_has_no_more_than_it_needs() {
    let Some(release) = Release::install(values()) else { return };
    // The fixture has changed its port, which `apply` would keep beside the new one.
    release.cluster.kubectl(&["delete", "service", "tollgate", "-n", "tollgate"], "").exits(0);
    let is_built_in = |object: &Value| {
        !["cert-manager.io", "coreos.com", "google.com"]
            .iter()
            .any(|group| object["apiVersion"].as_str().unwrap().contains(group))
    };
    let items: Vec<_> = rendered(&everything()).into_iter().filter(is_built_in).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    release
        .cluster
        .kubectl(&["apply", "--dry-run=server", "--validate=strict", "--filename=-"], &list)
        .exits(0);
    for action in [
        "get secrets/other -n tollgate",
        "list secrets -n tollgate",
        "get secrets -n default",
        "create pods -n tollgate",
        "update policies.tollgate.dev",
        "delete crd",
        "update crd",
        "create secrets -n tollgate",
        "create mutatingwebhookconfigurations",
        "update validatingwebhookconfigurations/other",
        "get deployments -n default",
    ] {
        let mut arguments = vec!["auth", "can-i", "--as=system:serviceaccount:tollgate:tollgate"];
        arguments.extend(action.split(' '));
        assert_eq!(release.cluster.kubectl(&arguments, "").stdout.trim(), "no", "{action}");
    }
}

#[test]
fn new_policies_are_checked_by_the_hook_and_change_no_pod() {
    let Some(release) = Release::install(json!({})) else { return };
    let check = |policies: &Value| {
        release.cluster.kubectl(&["delete", "job", "--all", "-n", "tollgate"], "").exits(0);
        for template in ["templates/jobs-account.yaml", "templates/check.yaml"] {
            release.cluster.apply(&release.render_with("policies", policies.clone(), template));
        }
        let job = release
            .cluster
            .get("/apis/batch/v1/namespaces/tollgate/jobs/tollgate-check-see-logs")
            .is(200)
            .body;
        assert_eq!(job["metadata"]["annotations"]["helm.sh/hook"], "pre-upgrade");
        release.command("check", &job["spec"]["template"]["spec"]).run()
    };
    let level =
        |level| json!({"pods": {"module": "std:pod-security", "settings": {"level": level}}});
    check(&json!({})).exits(0);
    check(&level("restricted")).exits(0);
    assert_contains!(check(&level("strict")).exits(2).stderr, "policy pods", "strict");

    let generation = || release.cluster.get(DEPLOYMENT).body["metadata"]["generation"].take();
    let before = generation();
    let values =
        json!({"policies": level("restricted"), "service": {"port": release.proxy.address.port()}});
    helm(&["upgrade", "--no-hooks"], &values, Some(release.cluster.kubeconfig())).exits(0);
    assert_eq!(generation(), before);
    let [replica] = release.start(["a"]);
    assert_eq!(replica.policy("pods")["path"], "/validate/pods");
}

#[test]
fn a_trusted_root_may_be_given_for_images_alone() {
    if tools::skip_without(&["helm"]) {
        return;
    }
    let values = json!({"registry": {"keyless": {"trustedRoot": "{}"}}});
    let yaml = helm(&["template"], &values, None).exits(0).stdout;
    assert!(yaml.contains("--trusted-root=") && yaml.contains("trusted-root.json: "));
    assert!(!yaml.contains("--verify-"));
}

#[test]
fn a_clouds_identity_and_tuf_become_flags() {
    if tools::skip_without(&["helm"]) {
        return;
    }
    let render =
        |registry: Value| helm(&["template"], &json!({"registry": registry}), None).exits(0).stdout;
    let keyless = json!({"issuer": "a", "subject": "b", "tuf": true});
    let public = render(json!({"workloadIdentity": ["aws"], "keyless": keyless}));
    assert_contains!(public, "--workload-identity=aws", "- --tuf\n", "--verify-issuer=a");
    assert!(!public.contains("trusted-root"));
    let private =
        render(json!({"keyless": {"tufMirror": "https://tuf.example.com", "tufRoot": "{}"}}));
    assert_contains!(
        private,
        "--tuf-mirror=https://tuf.example.com",
        "--tuf-root=/etc/tollgate/config/tuf-root.json",
        "tuf-root.json: "
    );
}
