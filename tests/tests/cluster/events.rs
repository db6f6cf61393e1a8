//! Events and counts: what the replicas tell the API server of their requests.

use reqwest::Method;
use serde_json::{Value, json};
use tollgate_tests::chart::{LEASES, POLICIES, Release, VALIDATING};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::fleet::Fleet;
use tollgate_tests::process::{Output, Process};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, kyverno, tools, wait};

/// A policy for new pods alone, so that their workloads are stored.
pub fn for_pods(policy: Policy) -> Policy {
    policy.with("rules", json!([rule("CREATE", "", "pods")]))
}

/// A privileged pod of a Deployment, as its controller asks for it.
pub fn pod_of(namespace: &str, deployment: &str, number: usize) -> Review {
    let parent = format!("{deployment}-5d4f");
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": parent, "uid": "1", "controller": true});
    Review::privileged_pod()
        .in_namespace(namespace)
        .named(&format!("{parent}-{number}"))
        .with("userInfo/username", "system:serviceaccount:kube-system:replicaset-controller")
        .with("object/metadata/labels", json!({"pod-template-hash": "5d4f"}))
        .with("object/metadata/ownerReferences", json!([owner]))
}

/// Calls one replica as the API server would. `policy` is such as `validate/NAME`.
pub fn send(
    release: &Release,
    replica: &Server,
    policy: &str,
    reviews: impl IntoIterator<Item = Review>,
) {
    let client = release.endpoint_of(replica).client_for("tollgate.tollgate.svc");
    let path = release.with_token(&format!("/{policy}"));
    for review in reviews {
        client.admit(&path, &review);
    }
}

fn events(release: &Release, namespace: &str) -> Vec<Value> {
    let path = format!("/api/v1/namespaces/{namespace}/events?labelSelector=tollgate.dev/incident");
    serde_json::from_value(release.cluster.get(&path).is(200).body["items"].take()).unwrap()
}

/// Waits until the namespace has an Event whose message has this text.
fn event_with(release: &Release, namespace: &str, text: &str) -> Value {
    wait::for_value(&format!("an Event says {text:?}"), || {
        let mut all = events(release, namespace).into_iter();
        all.find(|event| event["message"].as_str().unwrap().contains(text))
    })
}

fn status(release: &Release, format: &str) -> Output {
    Tollgate::new("status").flag("-o", format).env("KUBECONFIG", release.cluster.kubeconfig()).run()
}

fn wait_for_status(release: &Release, fragments: &[&str]) {
    wait::until(&format!("status says {fragments:?}"), || {
        let text = status(release, "text").stdout;
        fragments.iter().all(|fragment| text.contains(fragment))
    });
}

fn usage(release: &Release, policy: &str) -> Value {
    let summary = status(release, "json").json();
    let mut rows = summary["installations"][0]["policies"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == policy).map(|row| row["usage"].clone()).unwrap_or_default()
}

#[test]
fn kubectl_tells_a_developer_why_a_controller_makes_no_pod() {
    if tools::skip_without(&["kube-controller-manager"]) {
        return;
    }
    let Some(release) = Release::install(json!({"shutdownDelay": "0s"})) else { return };
    let cluster = &release.cluster;
    let [_server] = release.start(["a"]);
    cluster.create_namespace("shop", json!({}));
    let quoting = |name: &str, resource: &str, message: &str| {
        let validation = json!({"expression": "false", "messageExpression": message});
        Policy::new(name, "std:cel")
            .with("settings", json!({"validations": [validation]}))
            .with("objectSelector", json!({"matchLabels": {"quoted": "yes"}}))
            .with("rules", json!([rule("CREATE", "", resource)]))
    };
    release.apply(&quoting("env", "pods", "'saw ' + object.spec.containers[0].env[0].value"));
    release.apply(&quoting("data", "secrets", "'saw ' + object.data.key"));
    release.apply(&quoting("spaces", "namespaces", "'no more'").with("mode", "audit"));
    release.enforce(&for_pods(Policy::no_privileged()));
    for name in ["env", "data", "spaces"] {
        release.wait_for_reason(name, "Enforced");
    }

    let pods = "/api/v1/namespaces/shop/pods";
    cluster.create(&format!("{pods}?dryRun=All"), &pod_manifest("dry", true)).is(403);
    let mut pod = pod_manifest("leaky", false);
    pod["metadata"]["labels"] = json!({"quoted": "yes"});
    pod["spec"]["containers"][0]["env"] = json!([{"name": "A", "value": "hunter2hunter2"}]);
    assert_contains!(cluster.create(pods, &pod).message(), "saw hunter2");
    event_with(&release, "shop", "CREATE Pod leaky was denied: env: saw REDACTED");
    let secret = json!({"metadata": pod["metadata"], "data": {"key": "aHVudGVyMg=="}});
    assert_contains!(cluster.create("/api/v1/namespaces/shop/secrets", &secret).message(), "saw");
    event_with(&release, "shop", "no message is kept for a Secret");
    cluster.create_namespace("lab", json!({"quoted": "yes"}));
    event_with(&release, "default", "CREATE Namespace lab would be denied: spaces: no more");

    cluster.delete("/apis/apps/v1/namespaces/tollgate/deployments/tollgate").is(200);
    let mut controllers = tools::command("kube-controller-manager");
    controllers.arg("--kubeconfig").arg(cluster.kubeconfig());
    controllers.args([
        "--controllers=deployment,replicaset",
        "--leader-elect=false",
        "--secure-port=0",
    ]);
    let _controllers = Process::spawn(controllers);
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_manifest("", true)["spec"]});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
    let deployment = json!({"metadata": {"name": "web"}, "spec": spec});
    cluster.create("/apis/apps/v1/namespaces/shop/deployments", &deployment).is(201);
    let kubectl = |arguments: &[&str]| cluster.kubectl(arguments, "").exits(0).stdout;
    wait::until("describe tells why", || {
        let described = kubectl(&["describe", "deployment", "web", "-n", "shop"]);
        described.contains("PolicyDenied") && described.contains("was denied: no-privileged: ")
    });
    assert_contains!(kubectl(&["get", "events", "-n", "shop"]), "PolicyDenied", "deployment/web");
    let all = events(&release, "shop");
    assert_eq!(all.len(), 3, "the dry run made one, or the pods several: {all:#?}");
    assert!(!json!(all).to_string().contains("hunter2"));
}

#[test]
fn the_refused_pods_of_a_deployment_are_one_event_and_a_few_writes_from_two_replicas() {
    let Some(mut fleet) = Fleet::start(json!({})) else { return };
    let release = &fleet.release;
    release.cluster.create_namespace("shop", json!({}));
    release.enforce(&for_pods(Policy::no_privileged()));
    for replica in &fleet.replicas {
        let pods = (0..500).map(|number| pod_of("shop", "web", number));
        send(release, replica, "validate/no-privileged", pods);
    }
    // A replica that leaves writes what it still holds.
    fleet.terminate_oldest();
    fleet.terminate_oldest();
    let release = &fleet.release;
    let [event] = &events(release, "shop")[..] else { panic!("not one Event") };
    assert_eq!(event["count"], 1000);
    assert_eq!(event["involvedObject"]["name"], "web-5d4f");
    let metrics = release.cluster.request(Method::GET, "/metrics").send().unwrap().text().unwrap();
    let is_a_write = |line: &&str| {
        line.starts_with("apiserver_request_total{")
            && line.contains("resource=\"events\"")
            && (line.contains("verb=\"POST\"") || line.contains("verb=\"PUT\""))
    };
    let counts = metrics.lines().filter(is_a_write).map(|line| line.rsplit(' ').next().unwrap());
    let writes: u64 = counts.map(|count| count.parse::<u64>().unwrap()).sum();
    assert!((2..=16).contains(&writes), "{writes}");
}

#[test]
fn counts_are_summed_by_revision_outlast_a_restart_and_say_what_is_unused() {
    let values = json!({"leaseDuration": "6s", "requeueInterval": "2s"});
    let Some(mut fleet) = Fleet::start(values) else { return };
    let tomorrow = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24)).to_string();
    let exceptions = json!([
        {"objects": ["own-*"], "reason": "the same"},
        {"objects": ["never"], "reason": "the same", "expires": tomorrow},
    ]);
    let trial = for_pods(Policy::new("trial", "std:no-privileged"))
        .with("mode", "audit")
        .with("exceptions", exceptions)
        .with("allowExceptions", json!({"namespaces": ["default"]}));
    let release = &fleet.release;
    for name in ["used", "spare"] {
        let exception = Policy::exception("default", name, "trial");
        release
            .cluster
            .apply(&exception.with("objects", json!([format!("{name}-*")])).0.to_string());
    }
    release.apply(
        &for_pods(Policy::new("idle", "std:no-privileged")).with("namespaces", json!(["x"])),
    );
    release.enforce(&trial);
    let pod = |name| pod_of("default", name, 0);
    for replica in &fleet.replicas {
        let dry_run = pod("web").with("dryRun", true);
        send(release, replica, "validate/trial", [pod("web"), pod("own"), pod("used"), dry_run]);
    }
    fleet.restart();
    let release = &fleet.release;
    send(release, &fleet.replicas[1], "validate/trial", [pod("web")]);

    let stored = wait::for_value("the status has the sum", || {
        let usage =
            release.cluster.get(&format!("{POLICIES}/trial")).body["status"]["usage"].take();
        (usage["matched"] == 7).then_some(usage)
    });
    assert_eq!([&stored["wouldDeny"], &stored["excepted"]], [3, 4]);
    assert_eq!(usage(release, "trial")["lastMatched"], stored["lastMatched"]);
    wait::until("the exception's status has its uses", || {
        let path = "/apis/tollgate.dev/v1/namespaces/default/policyexceptions/used";
        release.cluster.get(path).body["status"]["usage"]["uses"] == 2
    });
    let text = status(release, "text").stdout;
    assert_contains!(
        text,
        "policy idle has matched nothing since",
        "PolicyException default/spare has covered no request",
        "exceptions[1] of policy trial has covered no request",
        "exceptions[1] of policy trial expires at"
    );
    for absent in ["default/used", "exceptions[0]", "trial has matched", "crashed"] {
        assert!(!text.contains(absent), "{absent}: {text}");
    }

    // With no requests, neither the counts nor a status is written again.
    let version =
        |path: &str| release.cluster.get(path).is(200).body["metadata"]["resourceVersion"].take();
    let paths = [format!("{LEASES}/tollgate-counts"), format!("{POLICIES}/trial")];
    wait::until("both replicas count", || !status(release, "text").stdout.contains("incomplete"));
    let before = paths.each_ref().map(|path| version(path));
    let own = format!("{LEASES}/tollgate-replica-pod-4");
    for _ in 0..3 {
        let renewal = version(&own);
        wait::until("the replica renews its Lease", || version(&own) != renewal);
    }
    assert_eq!(paths.each_ref().map(|path| version(path)), before);

    release.enforce(&trial.with("order", 1));
    wait_for_status(release, &["policy trial has matched nothing"]);
    assert!(release.wait_for_reason("trial", "Enforced")["usage"].is_null());
    fleet.replicas.pop();
    wait_for_status(&fleet.release, &["a replica had crashed by"]);
}

#[test]
fn events_that_cannot_be_written_are_counted_and_the_cause_is_shown() {
    let values = json!({"leaseDuration": "6s", "events": false, "shutdownDelay": "0s"});
    let Some(release) = Release::install(values) else { return };
    let [off] = release.start(["a"]);
    release.enforce(&for_pods(Policy::no_privileged()));
    send(&release, &off, "validate/no-privileged", [pod_of("default", "web", 0)]);
    wait_for_status(&release, &["replica a writes no Events: they are turned off"]);

    // As after an upgrade with a role that was written by hand.
    let mut pod = release.pod_spec();
    pod["containers"][0]["args"].as_array_mut().unwrap().retain(|it| it != "--no-events");
    let mut unentitled = Server::ready(release.command("b", &pod).spawn(), Some(""));
    unentitled.wait_until_ready();
    let pods = ["web", "cart"].map(|name| pod_of("default", name, 0));
    send(&release, &unentitled, "validate/no-privileged", pods);
    wait_for_status(&release, &["replica b writes no Events", "forbidden", "2 refusals"]);
    let dropped = [("result", "dropped")];
    assert_eq!(unentitled.metrics().sum("tollgate_event_occurrences_total", &dropped), 2.0);
    assert!(events(&release, "default").is_empty());
}

#[test]
fn status_names_each_engine_the_rules_left_to_it_and_its_unused_exceptions() {
    let values =
        json!({"follow": {"kyverno": "observe"}, "leaseDuration": "6s", "shutdownDelay": "0s"});
    let Some(release) = Release::install(values) else { return };
    let cluster = &release.cluster;
    for engine in ["kyverno", "kubewarden"] {
        cluster.apply(&Tollgate::new("crd").flag("--for", engine).run().exits(0).stdout);
    }
    let pods = |name: &str| json!({"any": [{"resources": {"kinds": ["Pod"], "names": [name]}}]});
    let mut safe = kyverno::no_privileged("safe");
    let generate = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "data": {}});
    let copy = json!({"name": "copy", "match": pods("*"), "generate": generate});
    safe["spec"]["rules"].as_array_mut().unwrap().push(copy);
    cluster.create("/apis/kyverno.io/v1/clusterpolicies", &safe).is(201);
    for name in ["used", "spare"] {
        let exception = json!({
            "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": name},
            "spec": {"exceptions": [{"policyName": "safe", "ruleNames": ["*"]}], "match": pods(name)},
        });
        cluster
            .create("/apis/kyverno.io/v2/namespaces/default/policyexceptions", &exception)
            .is(201);
    }
    let other = json!({
        "apiVersion": "policies.kubewarden.io/v1", "kind": "ClusterAdmissionPolicy",
        "metadata": {"name": "other"}, "spec": {"module": "other.wasm", "rules": [], "mutating": false},
    });
    cluster.create("/apis/policies.kubewarden.io/v1/clusteradmissionpolicies", &other).is(201);
    let [server] = release.start(["a"]);
    wait::until("it has an entry", || !release.paths(VALIDATING).is_empty());
    let reviews =
        ["used", "web"].map(|name| Review::privileged_pod().in_namespace("default").named(name));
    send(&release, &server, "validate/clusterpolicy.safe", reviews);

    event_with(&release, "default", "CREATE Pod web would be denied");
    wait::until("both are counted", || usage(&release, "clusterpolicy.safe")["matched"] == 2);
    let text = status(&release, "text").stdout;
    assert_contains!(
        text,
        "following: kyverno, in the stage observe",
        "left to its engine: ClusterPolicy safe: rule copy",
        "not followed: the cluster holds 1 kubewarden policy",
        "PolicyException default/spare of kyverno.io/v2 has covered no request"
    );
    assert!(!text.contains("default/used"), "{text}");
}
