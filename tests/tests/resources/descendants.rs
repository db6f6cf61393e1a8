//! `descendants`, against Kubernetes' own controllers running under their own accounts.

use serde_json::{Value, json};
use tollgate_tests::chart::{NAME, Release};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::process::Process;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{tools, wait};

const APPS: &str = "/apis/apps/v1/namespaces/default";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn workload(kind: &str, name: &str, labels: Value, image: &str) -> Value {
    let mut spec = pod_manifest("", true)["spec"].take();
    spec["containers"][0]["image"] = image.into();
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    })
}

fn reference(owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    json!([{"apiVersion": "apps/v1", "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true}])
}

#[test]
fn an_exception_covers_a_deployments_pods_and_nothing_that_claims_it() {
    if tools::skip_without(&["kube-controller-manager"]) {
        return;
    }
    // Only pods are judged, so a forged ReplicaSet is stored and its controller does try.
    let policy = json!({"module": "std:no-privileged", "rules": [rule("CREATE", "", "pods")], "allowExceptions": {"namespaces": ["default"]}});
    let Some(release) = Release::install(json!({"policies": {"p": policy}})) else { return };
    let cluster = &release.cluster;
    let [server] = release.start(["a"]);
    release.wait_until_enforced();
    let exception = Policy::exception("default", "web", "p")
        .with("objects", json!(["Deployment/web"]))
        .with("descendants", true);
    cluster.apply(&exception.0.to_string());
    cluster.wait_until_ready("policyexception/web");
    cluster.delete(&format!("/apis/apps/v1/namespaces/{NAME}/deployments/{NAME}")).is(200);
    // With no Deployment controller yet, nothing disowns the forged ReplicaSet.
    let controllers = |names: &str| {
        let mut command = tools::command("kube-controller-manager");
        command.arg("--kubeconfig").arg(cluster.kubeconfig()).arg(format!("--controllers={names}"));
        command.args([
            "--leader-elect=false",
            "--secure-port=0",
            "--use-service-account-credentials",
        ]);
        Process::spawn(command)
    };
    let _replica_sets = controllers("replicaset");
    let create = |plural: &str, object: &Value| {
        cluster.create(&format!("{APPS}/{plural}"), object).is(201).body
    };
    let web = create("deployments", &workload("Deployment", "web", json!({"app": "web"}), "good"));
    let mut forged = workload(
        "ReplicaSet",
        "web-forged",
        json!({"app": "other", "pod-template-hash": "forged"}),
        "evil",
    );
    forged["metadata"]["ownerReferences"] = reference(&web);
    create("replicasets", &forged);
    create(
        "deployments",
        &workload("Deployment", "web-lookalike", json!({"app": "lookalike"}), "evil"),
    );
    let is_refused = |prefix: &str| {
        server.logged("denied").iter().any(|it| it["name"].as_str().unwrap().starts_with(prefix))
    };
    wait::until("the forged ReplicaSet's pod is refused", || is_refused("web-forged-"));

    let _deployments = controllers("deployment");
    let pods = || cluster.get(PODS).body["items"].as_array().unwrap().clone();
    wait::until("one starts and the other is refused", || {
        !pods().is_empty() && is_refused("web-lookalike-")
    });
    let [real] = &pods()[..] else { panic!("{:?}", pods()) };
    assert_eq!(real["spec"]["containers"][0]["image"], "good");
    let mut claiming = pod_manifest("claiming", true);
    for field in ["labels", "ownerReferences"] {
        claiming["metadata"][field] = real["metadata"][field].clone();
    }
    cluster.create(PODS, &claiming).is(403);

    let audit = Tollgate::new("audit")
        .env("KUBECONFIG", cluster.kubeconfig())
        .arg("--cluster-policies")
        .arg("-p");
    let local = Policy(
        json!({"apiVersion": "tollgate.dev/v1", "kind": "Policy", "metadata": {"name": "p"}, "spec": policy}),
    );
    audit.policies(&[local]).run().exits(0);
}

#[test]
fn each_owner_counts_only_from_its_own_controller() {
    let exception = json!([{"objects": ["StatefulSet/db", "CronJob/nightly"], "descendants": true, "reason": "r"}]);
    let serve = cli::serve().policies(&[Policy::denying("p", "no").with("exceptions", exception)]);
    let server = Server::start(serve.env("KUBECONFIG", "none"));
    for (version, kind, name, account, is_covered) in [
        ("apps/v1", "StatefulSet", "db", "kube-system:statefulset-controller", true),
        ("apps/v1", "StatefulSet", "db", "kube-system:replicaset-controller", false),
        ("apps/v1", "StatefulSet", "db", "demo:statefulset-controller", false),
        ("example.com/v1", "StatefulSet", "db", "kube-system:statefulset-controller", false),
        ("batch/v1", "Job", "nightly-29000000", "kube-system:job-controller", true),
        ("batch/v1", "Job", "nightly-by-hand", "kube-system:job-controller", false),
    ] {
        let owners = json!([{"apiVersion": version, "kind": kind, "name": name, "uid": "1", "controller": true}]);
        let review = Review::pod()
            .with("object/metadata/ownerReferences", owners)
            .with("userInfo/username", format!("system:serviceaccount:{account}"));
        assert_eq!(
            server.admit("/validate/p", &review).allowed,
            is_covered,
            "{kind} {name} from {account}"
        );
    }
}
