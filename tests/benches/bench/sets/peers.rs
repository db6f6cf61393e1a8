//! Gatekeeper's and Kyverno's own servers, on a real API server.
//!
//! `GATEKEEPER_SERVER` and `KYVERNO_SERVER` name the programs. `GATEKEEPER_INSTALL` and
//! `KYVERNO_INSTALL` name the manifests that install those versions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use tollgate_tests::client::Endpoint;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::folder::{Folder, Update};
use tollgate_tests::kyverno::stream;
use tollgate_tests::pki::{Authority, LOOPBACK};
use tollgate_tests::port::Port;
use tollgate_tests::process::Process;
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::{tools, wait};

use crate::library::Clones;
use crate::measure::{REVIEW, SERVER_CPU, Target};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Gatekeeper,
    Kyverno,
}

impl Engine {
    pub const ALL: [Self; 2] = [Self::Gatekeeper, Self::Kyverno];

    fn variable(self, suffix: &str) -> String {
        format!("{self:?}_{suffix}").to_uppercase()
    }

    fn program(self) -> Option<PathBuf> {
        env::var_os(self.variable("server")).map(PathBuf::from)
    }

    /// The documents of the engine's manifest that its server needs. The webhook configurations
    /// and Services are left out, since they lead to addresses that are not loopback.
    fn installation(self) -> Vec<Value> {
        const NEEDED: [&str; 4] =
            ["ClusterRole", "ConfigMap", "CustomResourceDefinition", "Deployment"];
        let variable = self.variable("install");
        let file = env::var_os(&variable).unwrap_or_else(|| panic!("set {variable} too"));
        let text = fs::read_to_string(file).unwrap();
        let parse = |document: &str| serde_saphyr::from_str::<Value>(document).unwrap();
        let is_needed = |document: &&str| {
            NEEDED.iter().any(|kind| document.contains(&format!("\nkind: {kind}\n")))
        };
        text.split("\n---").filter(is_needed).map(parse).collect()
    }
}

/// The peers bind some ports on every address. So where the machine has more than loopback, this
/// runs the benchmark in a network namespace that does not, and returns true.
pub fn rerun_on_loopback_alone(benchmark: &str) -> bool {
    const ISOLATED: &str = "TOLLGATE_BENCH_ISOLATED";
    let has_peer = Engine::ALL.iter().any(|engine| engine.program().is_some());
    if !has_peer || env::var_os(ISOLATED).is_some() {
        return false;
    }
    let mut unshare = tools::command("unshare");
    unshare.args([
        "--net",
        "--map-root-user",
        "sh",
        "-c",
        r#"ip link set lo up && exec "$@""#,
        "-",
    ]);
    unshare.arg(env::current_exe().unwrap()).arg(benchmark).env(ISOLATED, "1");
    assert!(unshare.status().unwrap().success());
    true
}

/// The peers that the variables name, each with its set loaded.
pub struct Peers {
    peers: Vec<Peer>,
    pub cluster: Cluster,
}

pub struct Peer {
    pub engine: Engine,
    pub process: Process,
    pub endpoint: Endpoint,
    pub path: &'static str,
    _ports: Vec<Port>,
    _folder: Folder,
}

impl Peers {
    pub fn start(clones: &Clones) -> Self {
        let cluster = Cluster::start().expect("etcd and kube-apiserver are needed");
        let namespace = Review::captured(REVIEW).request()["namespace"].clone();
        cluster.create_namespace(namespace.as_str().unwrap(), json!({}));
        let start = |engine: Engine| {
            let Some(program) = engine.program() else {
                let [server, install] = ["server", "install"].map(|name| engine.variable(name));
                println!("Left out: {engine:?}'s server. Set {server} and {install}.\n");
                return None;
            };
            Some(match engine {
                Engine::Gatekeeper => gatekeeper(&cluster, program, clones),
                Engine::Kyverno => kyverno(&cluster, program, clones),
            })
        };
        Self { peers: Engine::ALL.into_iter().filter_map(start).collect(), cluster }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.peers.iter()
    }
}

impl Peer {
    /// Over one connection, so that little of the CPU that is counted is for unanswered requests.
    pub fn target(&self, name: &str, body: &Path) -> Target {
        Target::new(name, &self.process, &self.endpoint, self.path, body).over(1)
    }

    /// The policies that its message names.
    pub fn refusing(&self, review: &Review) -> BTreeSet<String> {
        let call = self.endpoint.client().post(self.path, review.0.to_string()).send();
        let answer: Value = call.and_then(|reply| reply.json()).unwrap_or_default();
        let message = answer["response"]["status"]["message"].as_str().unwrap_or_default();
        let name = |line: &'_ str| match self.engine {
            Engine::Gatekeeper => Some(line.strip_prefix('[')?.split_once("] ")?.0.to_owned()),
            Engine::Kyverno => {
                line.strip_suffix(':').filter(|it| !it.contains(' ')).map(Into::into)
            }
        };
        message.lines().filter_map(name).collect()
    }
}

fn create(cluster: &Cluster, documents: &[Value]) {
    cluster.kubectl(&["create", "--filename=-"], &stream(documents)).exits(0);
}

fn server_command(program: PathBuf, cluster: &Cluster, folder: &Folder) -> Command {
    let mut command = tools::pinned(SERVER_CPU, program);
    command.current_dir(folder.path()).arg("--kubeconfig").arg(cluster.kubeconfig());
    command
}

fn gatekeeper(cluster: &Cluster, program: PathBuf, clones: &Clones) -> Peer {
    const NAMESPACE: &str = "gatekeeper-system";
    cluster.create_namespace(NAMESPACE, json!({}));
    create(cluster, &Engine::Gatekeeper.installation());
    cluster.wait_for_crds();
    // It reads its own Pod, to own the status objects that it makes.
    let pod = pod_manifest("gatekeeper", false);
    cluster.create(&format!("/api/v1/namespaces/{NAMESPACE}/pods"), &pod).is(201);
    let folder = Folder::default();
    let authority = Authority::default();
    authority.issue(&LOOPBACK).install(&folder, Update::Rename);
    let [webhook, health, metrics] = [(); 3].map(|()| Port::reserve());
    let mut command = server_command(program, cluster, &folder);
    command.env("POD_NAME", "gatekeeper").env("POD_NAMESPACE", NAMESPACE).args([
        "--operation=webhook",
        "--operation=status",
        "--operation=generate",
        "--disable-cert-rotation",
        "--cert-dir=.",
        "--default-create-vap-for-templates=false",
        "--default-create-vap-binding-for-constraints=false",
        "--host=127.0.0.1",
        &format!("--port={}", webhook.address().port()),
        &format!("--health-addr={}", health.address()),
        &format!("--prometheus-port={}", metrics.address().port()),
    ]);
    let mut process = Process::spawn(command);

    let set = clones.constraints();
    create(cluster, &set.iter().map(|each| each.template.clone()).collect::<Vec<_>>());
    for each in &set {
        let plural = each.template["metadata"]["name"].as_str().unwrap();
        let collection = format!("/apis/constraints.gatekeeper.sh/v1beta1/{plural}");
        wait::until(&format!("Gatekeeper makes the CRD for {plural}"), || {
            process.assert_running();
            cluster.kubectl(&["get", "--raw", &collection], "").code == Some(0)
        });
        cluster.create(&collection, &each.constraint).is(201);
        wait::until(&format!("Gatekeeper enforces {plural}"), || {
            let constraint = cluster.get(&format!("{collection}/{plural}")).body;
            constraint["status"]["byPod"][0]["enforced"] == true
        });
    }
    Peer {
        engine: Engine::Gatekeeper,
        process,
        endpoint: Endpoint { address: webhook.address(), ca: authority.pem() },
        path: "/v1/admit",
        _ports: vec![webhook, health, metrics],
        _folder: folder,
    }
}

/// Kyverno registers itself, for this namespace alone.
pub const KYVERNOS_NAMESPACE: &str = "kyverno-server";

/// It makes no reports or Events and logs only errors, so that just its judging is counted.
fn kyverno(cluster: &Cluster, program: PathBuf, clones: &Clones) -> Peer {
    cluster.create_namespace("kyverno", json!({}));
    create(cluster, &Engine::Kyverno.installation());
    cluster.wait_for_crds();
    let only = json!({"matchLabels": {"kubernetes.io/metadata.name": KYVERNOS_NAMESPACE}});
    let config = json!({"data": {"webhooks": json!({"namespaceSelector": only}).to_string()}});
    cluster.merge_patch("/api/v1/namespaces/kyverno/configmaps/kyverno", &config).is(200);
    let authority = Authority::default();
    let pair = authority.issue(&LOOPBACK);
    for (name, certificate) in [("ca", authority.pem()), ("pair", pair.certificate)] {
        let secret = json!({
            "metadata": {"name": name},
            "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": certificate, "tls.key": pair.key},
        });
        cluster.create("/api/v1/namespaces/kyverno/secrets", &secret).is(201);
    }
    let set = clones.validators();
    create(cluster, &set);

    let folder = Folder::default();
    let [webhook, metrics] = [(); 2].map(|()| Port::reserve());
    let mut command = server_command(program, cluster, &folder);
    command.env("KYVERNO_NAMESPACE", "kyverno").env("KYVERNO_SVC", "kyverno-svc");
    command.env("KYVERNO_DEPLOYMENT", "kyverno-admission-controller");
    command.env("KYVERNO_SERVICEACCOUNT_NAME", "kyverno-admission-controller");
    command.env("KYVERNO_ROLE_NAME", "kyverno:admission-controller");
    command.env("KYVERNO_POD_NAME", "kyverno");
    command.env("INIT_CONFIG", "kyverno").env("METRICS_CONFIG", "kyverno-metrics").args([
        "--caSecretName=ca",
        "--tlsSecretName=pair",
        "--disableCertManagerController",
        "--admissionReports=false",
        "--omitEvents=PolicyViolation,PolicyApplied,PolicyError,PolicySkipped",
        "--generateValidatingAdmissionPolicy=false",
        "--v=0",
        "--controllerRuntimeMetricsAddress=0",
        "--metricsHost=127.0.0.1",
        "--webhookServerHost=127.0.0.1",
        &format!("--metricsPort={}", metrics.address().port()),
        &format!("--webhookServerPort={}", webhook.address().port()),
        &format!("--serverIP={}", webhook.address()),
    ]);
    let mut process = Process::spawn(command);
    wait::until("Kyverno's policies are ready", || {
        process.assert_running();
        let policies = cluster.get("/apis/kyverno.io/v1/clusterpolicies").body;
        let is_ready = |policy: &Value| policy["status"]["conditions"][0]["status"] == "True";
        policies["items"].as_array().unwrap().iter().all(is_ready)
    });
    Peer {
        engine: Engine::Kyverno,
        process,
        endpoint: Endpoint { address: webhook.address(), ca: authority.pem() },
        path: "/validate/fail",
        _ports: vec![webhook, metrics],
        _folder: folder,
    }
}
