//! Gatekeeper's and Kyverno's own servers, each with its set of the library's policies.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use tollgate_tests::cluster::Cluster;
pub use tollgate_tests::peers::Engine;
use tollgate_tests::peers::{self, Options, Peer};
use tollgate_tests::review::Review;

use crate::library::Clones;
use crate::measure::{REVIEW, SERVER_CPU, Target};

/// Kyverno registers itself, for this namespace alone.
pub const KYVERNOS_NAMESPACE: &str = "kyverno-server";

const PINNED: Options = Options { cpus: Some(SERVER_CPU), flags: &[] };

/// Whether the benchmark has just run in a network namespace of its own, as a peer needs.
pub fn rerun_on_loopback_alone(benchmark: &str) -> bool {
    let has_peer = Engine::ALL.iter().any(|engine| engine.program().is_some());
    has_peer && peers::rerun_on_loopback_alone(&[benchmark])
}

/// The peers that the variables name, each with its set loaded.
pub struct Peers {
    peers: Vec<Peer>,
    pub cluster: Cluster,
}

impl Peers {
    pub fn start(clones: &Clones) -> Self {
        let cluster = Cluster::start().expect("etcd and kube-apiserver are needed");
        let namespace = Review::captured(REVIEW).request()["namespace"].clone();
        cluster.create_namespace(namespace.as_str().unwrap(), json!({}));
        let start = |engine: Engine| {
            if engine.program().is_none() {
                println!("{}\n", engine.left_out());
                return None;
            }
            engine.install(&cluster);
            Some(match engine {
                Engine::Gatekeeper => gatekeeper(&cluster, clones),
                Engine::Kyverno => kyverno(&cluster, clones),
            })
        };
        Self { peers: Engine::ALL.into_iter().filter_map(start).collect(), cluster }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter()
    }
}

/// Over one connection, so that little of the CPU that is counted is for unanswered requests.
pub fn target(peer: &Peer, name: &str, body: &Path) -> Target {
    Target::new(name, &peer.process, &peer.endpoint, peer.engine.validating_path(), body).over(1)
}

/// The policies that the peer's message names.
pub fn refusing(peer: &Peer, review: &Review) -> BTreeSet<String> {
    let path = peer.engine.validating_path();
    let call = peer.endpoint.client().post(path, review.0.to_string()).send();
    let answer: Value = call.and_then(|reply| reply.json()).unwrap_or_default();
    let message = answer["response"]["status"]["message"].as_str().unwrap_or_default();
    let name = |line: &'_ str| match peer.engine {
        Engine::Gatekeeper => Some(line.strip_prefix('[')?.split_once("] ")?.0.to_owned()),
        Engine::Kyverno => line.strip_suffix(':').filter(|it| !it.contains(' ')).map(Into::into),
    };
    message.lines().filter_map(name).collect()
}

fn gatekeeper(cluster: &Cluster, clones: &Clones) -> Peer {
    let mut peer = Engine::Gatekeeper.start(cluster, PINNED);
    let set = clones.constraints();
    peers::create(cluster, &set.iter().map(|each| each.template.clone()).collect::<Vec<_>>());
    for each in &set {
        peer.constrain(cluster, &each.constraint);
    }
    peer
}

fn kyverno(cluster: &Cluster, clones: &Clones) -> Peer {
    let only = json!({"matchLabels": {"kubernetes.io/metadata.name": KYVERNOS_NAMESPACE}});
    let config = json!({"data": {"webhooks": json!({"namespaceSelector": only}).to_string()}});
    cluster.merge_patch("/api/v1/namespaces/kyverno/configmaps/kyverno", &config).is(200);
    peers::create(cluster, &clones.validators());
    let mut peer = Engine::Kyverno.start(cluster, PINNED);
    peer.wait_for_cluster_policies(cluster);
    peer
}
