//! A real kube-apiserver that calls Tollgate through a Service.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli,
    client::{self, Endpoint},
    cluster::{ApiResponse, Cluster},
    documents::{Policy, rule, stamp, stamped},
    folder::{Folder, Update},
    pki::Authority,
    proxy::{Fault, Proxy},
    review::pod_manifest,
    server::Server,
    wait,
};

const NAMES: [&str; 2] = ["tollgate.gate.svc", "localhost"];
const PODS: &str = "/api/v1/namespaces/default/pods";
const DRY_RUN: &str = "/api/v1/namespaces/default/pods?dryRun=All";

struct Installation {
    cluster: Cluster,
    server: Server,
    secret: Folder,
    authority: Authority,
}

impl Installation {
    /// Serves the policies behind the Service `gate/tollgate`, but registers nothing yet.
    fn start(policies: &[Policy]) -> Option<Self> {
        let cluster = Cluster::start()?;
        cluster.create_namespace("gate", json!({}));
        cluster.create_loopback_service("gate", "tollgate");
        let secret = Folder::default();
        let authority = Authority::default();
        let files = authority.issue(&NAMES).install(&secret, Update::DataSwap);
        let serve = cli::serve().policies(policies).tls(files);
        serve.work.write("module.wasm", stamped(1));
        let server = Server::start_trusting(serve, &authority.pem());
        Some(Self { cluster, server, secret, authority })
    }

    fn manifests(&self, ca_bundle: &str, format: &str) -> String {
        let service = format!("gate/tollgate:{}", self.server.endpoint.address.port());
        let manifests = cli::Tollgate::new("manifests")
            .flag("-p", self.server.work.join("policies.yaml"))
            .flag("--service", service)
            .flag("-o", format);
        manifests.arg("--ca-bundle").file("ca.crt", ca_bundle).run().exits(0).stdout
    }

    fn register(&self) {
        self.cluster.apply(&self.manifests(&self.authority.pem(), "yaml"));
    }

    fn try_pod(&self, privileged: bool) -> ApiResponse {
        self.cluster.create(DRY_RUN, &pod_manifest("probe", privileged))
    }

    fn try_config_map(&self, namespace: &str) -> ApiResponse {
        let path = format!("/api/v1/namespaces/{namespace}/configmaps?dryRun=All");
        self.cluster.create(&path, &json!({"metadata": {"name": "probe"}}))
    }
}

fn pod_policies() -> [Policy; 3] {
    let sidecar = json!({"name": "sidecar", "image": "registry.example.com/sidecar:1"});
    [
        Policy::no_privileged(),
        Policy::inject("sidecar", json!({"containers": [sidecar], "labels": {"injected": "yes"}})),
        Policy::denying("advice", "think\ntwice")
            .with("mode", "warn")
            .with("rules", json!([rule("CREATE", "", "pods")])),
    ]
}

fn assert_pod_policies_hold(installation: &Installation) {
    let cluster = &installation.cluster;
    let is_injected = |pod: &Value| {
        pod["metadata"]["labels"]["injected"] == "yes"
            && pod["spec"]["containers"].as_array().unwrap().len() == 2
    };
    wait::until("both webhooks are called", || {
        installation.try_pod(true).status == 403 && is_injected(&installation.try_pod(false).body)
    });
    cluster.get(&format!("{PODS}/probe")).is(404);

    let denied = cluster.create(PODS, &pod_manifest("bad", true)).is(403);
    assert_contains!(denied.message(), "denied the request", "no-privileged: ", "app");
    cluster.get(&format!("{PODS}/bad")).is(404);

    let created = cluster.create(PODS, &pod_manifest("good", false)).is(201);
    assert_contains!(created.warnings.concat(), "advice", "think", "twice");
    let path = format!("{PODS}/good");
    assert!(is_injected(&cluster.get(&path).is(200).body));
    cluster.merge_patch(&path, &json!({"metadata": {"labels": {"edited": "yes"}}})).is(200);

    let mut debugger = pod_manifest("", true)["spec"]["containers"][0].take();
    debugger["name"] = json!("debugger");
    let patch = json!({"spec": {"ephemeralContainers": [debugger]}});
    let denied = cluster.merge_patch(&format!("{path}/ephemeralcontainers"), &patch).is(403);
    assert_contains!(denied.message(), "debugger");
    ApiResponse::to(cluster.request(reqwest::Method::DELETE, &path)).is(200);
}

#[test]
fn pods_are_denied_allowed_warned_of_and_patched() {
    let Some(mut installation) = Installation::start(&pod_policies()) else { return };
    installation.try_pod(true).is(201);
    installation.register();
    assert_pod_policies_hold(&installation);

    // The bundle gains a CA before the certificate moves to it. A restart of the API server makes
    // it verify the certificate again, which it never does on an open connection.
    let next = Authority::default();
    let bundle = installation.authority.pem() + &next.pem();
    installation.cluster.apply(&installation.manifests(&bundle, "yaml"));
    let endpoint = Endpoint { address: installation.server.endpoint.address, ca: bundle };
    for pair in [installation.authority.issue(&NAMES), next.issue(&NAMES)] {
        pair.install(&installation.secret, Update::DataSwap);
        wait::until("the pair serves", || endpoint.certificate() == pair.der);
        installation.cluster.stop_api_server();
        installation.cluster.start_api_server();
        assert_contains!(installation.try_pod(true).is(403).message(), "no-privileged: ");
    }
}

#[test]
fn v1beta1_reviews_work_as_well() {
    let Some(installation) = Installation::start(&pod_policies()) else { return };
    let manifests = installation.manifests(&installation.authority.pem(), "json");
    let mut list: Value = serde_json::from_str(&manifests).unwrap();
    for configuration in list["items"].as_array_mut().unwrap() {
        for entry in configuration["webhooks"].as_array_mut().unwrap() {
            entry["admissionReviewVersions"] = json!(["v1beta1"]);
        }
    }
    installation.cluster.apply(&list.to_string());
    assert_pod_policies_hold(&installation);
}

#[test]
fn a_module_replaced_on_disk_changes_the_verdict_where_the_selector_applies() {
    let policy = Policy::new("swapped", "module.wasm")
        .with("rules", json!([rule("CREATE", "", "configmaps")]))
        .with("namespaceSelector", json!({"matchLabels": {"guarded": "yes"}}));
    let Some(installation) = Installation::start(&[policy]) else { return };
    installation.cluster.create_namespace("guarded", json!({"guarded": "yes"}));
    installation.register();
    wait::until("the webhook is called", || installation.try_config_map("guarded").status == 403);
    installation.try_config_map("default").is(201);

    installation.server.work.write("module.wasm", stamped(2));
    wait::until("the verdict changes", || {
        installation.try_config_map("guarded").is(403).message().contains(&stamp(2))
    });
}

#[test]
fn a_policy_on_everything_cannot_lock_the_cluster_out() {
    let policy = Policy::denying("everything", "no")
        .with("rules", json!([rule("*", "*", "*/*")]))
        .with("excludeNamespaces", json!(["spared"]));
    let Some(mut installation) = Installation::start(&[policy]) else { return };
    installation.cluster.create_namespace("spared", json!({}));
    installation.cluster.apply(&policy_crd().to_string());
    installation.register();
    wait::until("the webhook is called", || installation.try_config_map("default").status == 403);

    assert_way_out_is_open(&installation);
    installation.server.stop();
    installation.try_config_map("default").is(500);
    assert_way_out_is_open(&installation);
}

fn assert_way_out_is_open(installation: &Installation) {
    for namespace in ["gate", "kube-system", "spared"] {
        installation.try_config_map(namespace).is(201);
    }
    let access = json!({"spec": {"resourceAttributes": {"verb": "get", "resource": "pods"}}});
    let policy = Policy::no_privileged().0;
    for (collection, object) in [
        ("coordination.k8s.io/v1/namespaces/default/leases", json!({"metadata": {"name": "a"}})),
        ("authentication.k8s.io/v1/tokenreviews", json!({"spec": {"token": "unknown"}})),
        ("authorization.k8s.io/v1/selfsubjectaccessreviews", access),
        ("tollgate.dev/v1/policies", policy),
    ] {
        installation.cluster.create(&format!("/apis/{collection}?dryRun=All"), &object).is(201);
    }
}

fn policy_crd() -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "policies.tollgate.dev"},
        "spec": {
            "group": "tollgate.dev",
            "scope": "Cluster",
            "names": {"kind": "Policy", "plural": "policies"},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

#[test]
fn a_bare_port_takes_both_families_and_the_api_server_calls_by_ipv6() {
    let Some(cluster) = Cluster::start() else { return };
    let tunnel = Proxy::start(&[cluster.endpoint.address]);
    tunnel.set(Fault::Tunnel);
    let policies = [Policy::no_privileged()];
    let serve =
        cli::serve().policies(&policies).flag("--listen", ":0").flag("--health-listen", ":0");
    let serve = serve.env("KUBECONFIG", cluster.kubeconfig()).flag("--service", "default/a");
    let serve = serve
        .arg("--leader-elect")
        .env("POD_NAME", "a")
        .without_env("NO_PROXY")
        .without_env("no_proxy");
    let server = Server::start(serve.env("HTTPS_PROXY", format!("http://{}", tunnel.address)));
    wait::until("it reaches its cluster through the proxy", || tunnel.connections() > 0);

    let port = server.endpoint.address.port();
    for host in ["127.0.0.1", "[::1]"] {
        let http = client::builder(&server.endpoint.ca).build().unwrap();
        for url in [
            format!("https://{host}:{port}"),
            format!("http://{host}:{}", server.health_address.port()),
        ] {
            assert_eq!(http.get(format!("{url}/livez")).send().unwrap().status(), 200, "{url}");
        }
    }
    let manifests = cli::manifests(&policies).flag("--url", format!("https://[::1]:{port}"));
    cluster
        .apply(&manifests.flag("--ca-bundle", server.state.join("ca.crt")).run().exits(0).stdout);
    let try_pod = |is_privileged| cluster.create(DRY_RUN, &pod_manifest("probe", is_privileged));
    wait::until("it is enforced", || try_pod(true).status == 403);
    try_pod(false).is(201);
}
