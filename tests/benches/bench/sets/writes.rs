//! What each set adds to a write through a real API server, in Tollgate and in its own server.
//!
//! One API server has all the sides, each for a namespace of its own, and writes take turns.

use std::time::Instant;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tollgate_tests::client::Endpoint;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::rule;
use tollgate_tests::review::Review;
use tollgate_tests::wait;

use super::documents;
use super::peers::{self, Engine, KYVERNOS_NAMESPACE, Peers};
use super::served::Served;
use crate::library::Clones;
use crate::measure::{self, REVIEW};

const ROUNDS: usize = 7;
const WRITES: usize = 40;

struct Side {
    title: String,
    namespace: String,
    /// The webhook server's process, if there is one.
    server: Option<u32>,
}

/// One round's means for one side, in milliseconds.
struct Cost {
    time: f64,
    cpu: f64,
}

pub fn run() {
    let Some(clones) = Clones::named() else { return };
    if peers::rerun_on_loopback_alone("writes") {
        return;
    }
    let peers = Peers::start(&clones);
    let cluster = &peers.cluster;
    let ours = Engine::ALL.map(|engine| Served::start(&documents(&clones, engine)));
    let mut sides = vec![Side { title: "None".into(), namespace: "none".into(), server: None }];
    for (engine, set) in Engine::ALL.into_iter().zip(&ours) {
        let namespace = format!("{engine:?}-set").to_lowercase();
        register(cluster, &namespace, &set.server.endpoint, &set.entry);
        let title = format!("{} of {engine:?}'s, in Tollgate", set.count());
        sides.push(Side { title, namespace, server: Some(set.server.process.id()) });

        let Some(peer) = peers.iter().find(|peer| peer.engine == engine) else { continue };
        let namespace = match engine {
            Engine::Kyverno => KYVERNOS_NAMESPACE,
            Engine::Gatekeeper => {
                register(cluster, "gatekeeper-server", &peer.endpoint, engine.validating_path());
                "gatekeeper-server"
            }
        };
        let title = format!("The same, in {engine:?}'s server");
        sides.push(Side { title, namespace: namespace.into(), server: Some(peer.process.id()) });
    }
    for side in &sides {
        cluster.create_namespace(&side.namespace, json!({}));
    }

    let round = |_| sides.iter().map(|side| cost(cluster, side)).collect::<Vec<_>>();
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    ours.iter().for_each(Served::assert_no_fault);
    println!(
        "| Policies | Time of a write | Added | CPU added, in both servers |\n|---|---|---|---|"
    );
    for (row, side) in sides.iter().enumerate() {
        let median = |figure: &dyn Fn(&Vec<Cost>) -> f64| {
            measure::quantile(&mut rounds.iter().map(figure).collect::<Vec<_>>(), 0.5)
        };
        let time = median(&|round| round[row].time);
        let added = median(&|round| round[row].time - round[0].time);
        let cpu = median(&|round| round[row].cpu - round[0].cpu);
        println!("| {} | {time:.1} ms | {added:.1} ms | {cpu:.1} ms |", side.title);
    }
}

/// Has the API server call this path for the pods of one namespace.
fn register(cluster: &Cluster, namespace: &str, endpoint: &Endpoint, path: &str) {
    let webhook = json!({
        "name": format!("{namespace}.example.com"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [rule("CREATE", "", "pods")],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "clientConfig": {
            "url": format!("https://{}{path}", endpoint.address),
            "caBundle": BASE64_STANDARD.encode(&endpoint.ca),
        },
    });
    let configuration = json!({"metadata": {"name": namespace}, "webhooks": [webhook]});
    let collection = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    cluster.create(collection, &configuration).is(201);
}

/// The writes are dry runs. No pod satisfies a whole library, so every server refuses this one.
fn cost(cluster: &Cluster, side: &Side) -> Cost {
    let spec: Value = Review::captured(REVIEW).request()["object"]["spec"].clone();
    let pod = json!({"metadata": {"name": "storefront"}, "spec": spec});
    let pods = format!("/api/v1/namespaces/{}/pods?dryRun=All", side.namespace);
    let is_judged = || {
        let answer = cluster.create(&pods, &pod);
        match side.server {
            Some(_) => answer.message().contains("denied the request"),
            None => answer.status == 201,
        }
    };
    let processes = side.server.into_iter().chain([cluster.api_server_id()]);
    let cpu = || processes.clone().map(measure::cpu_seconds).sum::<f64>();
    wait::until(&format!("{} is judged", side.namespace), is_judged);
    let started = Instant::now();
    let before = cpu();
    assert!((0..WRITES).all(|_| is_judged()));
    let each = |seconds: f64| seconds * 1e3 / WRITES as f64;
    Cost { time: each(started.elapsed().as_secs_f64()), cpu: each(cpu() - before) }
}
