//! What fifty validators add to a write through a real API server, against the same fifty as its
//! own ValidatingAdmissionPolicies.
//!
//! One API server has all the sides, each for a namespace of its own, and writes take turns.

use std::time::Instant;

use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::fleet::Fleet;
use tollgate_tests::review::Review;
use tollgate_tests::wait;

use crate::cel::NO_PRIVILEGED;
use crate::measure::{self, REVIEW};

const POLICIES: usize = 50;
const ROUNDS: usize = 7;
const WRITES: usize = 200;
const REGISTRATION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Each side's title and namespace.
const SIDES: [(&str, &str); 4] = [
    ("No policy", "none"),
    ("ValidatingAdmissionPolicies", "built-in"),
    ("std:no-privileged", "compiled"),
    ("std:cel", "interpreted"),
];

fn only(namespace: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}

fn pod(is_privileged: bool) -> Value {
    let mut spec = Review::captured(REVIEW).request()["object"]["spec"].clone();
    spec["containers"][0]["securityContext"] = json!({"privileged": is_privileged});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "storefront"}, "spec": spec})
}

/// Makes the built-in policies, and takes them away again, since the API server would match each
/// of them against the other sides' writes too.
fn built_in(fleet: &Fleet, is_wanted: bool) {
    let cluster = &fleet.release.cluster;
    let [policies, bindings] = ["policies", "policybindings"]
        .map(|plural| format!("{REGISTRATION}/validatingadmission{plural}"));
    for name in (0..POLICIES).filter(|_| is_wanted).map(|n| format!("p{n}")) {
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
        let spec = json!({
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": only("built-in")},
            "validations": [{"expression": NO_PRIVILEGED.replace("pod.", "object.")}],
        });
        cluster.create(&policies, &json!({"metadata": {"name": name}, "spec": spec})).is(201);
        let spec = json!({"policyName": name, "validationActions": ["Deny"]});
        cluster.create(&bindings, &json!({"metadata": {"name": name}, "spec": spec})).is(201);
    }
    if !is_wanted {
        [bindings, policies].iter().for_each(|all| drop(cluster.delete(all).is(200)));
    }
}

pub fn run() {
    let mut fleet = Fleet::install(json!({})).expect("etcd, kube-apiserver and helm are needed");
    let pair = |n| {
        let compiled = Policy::new(&format!("compiled-{n}"), "std:no-privileged");
        let interpreted = Policy::cel(&format!("interpreted-{n}"), NO_PRIVILEGED);
        [
            compiled.with("namespaceSelector", only("compiled")),
            interpreted.with("namespaceSelector", only("interpreted")),
        ]
    };
    fleet.configure(&(0..POLICIES).flat_map(pair).collect::<Vec<_>>());
    fleet.grow();
    let cluster = &fleet.release.cluster;
    let write = |namespace: &str, pod: &Value| {
        cluster.create(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
    };
    let good = pod(false);
    let bad = pod(true);
    for (_, namespace) in SIDES {
        cluster.create_namespace(namespace, json!({}));
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        cluster.create(&accounts, &json!({"metadata": {"name": "storefront"}})).is(201);
    }
    let processes = [cluster.api_server_id(), fleet.replicas[0].process.id()];
    let cpu = || processes.map(measure::cpu_seconds).iter().sum::<f64>();
    let side = |(_, namespace): (&str, &str)| {
        let is_judged = || (write(namespace, &bad).status != 201) == (namespace != "none");
        if namespace == "built-in" {
            built_in(&fleet, true);
        }
        wait::until("its policies judge", is_judged);
        // The API server takes up its policies once a second, and then compiles each on first use.
        (0..WRITES).for_each(|_| drop(write(namespace, &good).is(201)));
        let started = Instant::now();
        let before = cpu();
        (0..WRITES).for_each(|_| drop(write(namespace, &good).is(201)));
        let figures = [started.elapsed().as_secs_f64(), cpu() - before];
        if namespace == "built-in" {
            built_in(&fleet, false);
            wait::until("they are gone", || !is_judged());
        }
        figures.map(|seconds| seconds * 1e3 / WRITES as f64)
    };
    let rounds: Vec<_> = (0..ROUNDS).map(|_| SIDES.map(side)).collect();
    assert_eq!(fleet.replicas[0].metrics().sum("tollgate_faults_total", &[]), 0.0);
    println!(
        "| Fifty policies as | Time of a write | Added | CPU added, in both servers |\n|---|---|---|---|"
    );
    for (row, (title, _)) in SIDES.iter().enumerate() {
        let median = |figure: &dyn Fn(&[[f64; 2]; 4]) -> f64| {
            measure::quantile(&mut rounds.iter().map(figure).collect::<Vec<_>>(), 0.5)
        };
        let added = |at: usize| median(&|round| round[row][at] - round[0][at]);
        let time = median(&|round| round[row][0]);
        println!("| {title} | {time:.2} ms | {:.2} ms | {:.2} ms |", added(0), added(1));
    }
}
