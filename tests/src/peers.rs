//! Gatekeeper's and Kyverno's own servers, on a real API server.
//!
//! `GATEKEEPER_SERVER` and `KYVERNO_SERVER` name the programs. `GATEKEEPER_INSTALL` and
//! `KYVERNO_INSTALL` name the manifests that install those versions. The servers bind some ports on
//! every address, so they only start in a network namespace that has nothing but loopback.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::client::Endpoint;
use crate::cluster::Cluster;
use crate::folder::{Folder, Update};
use crate::kyverno::stream;
use crate::pki::{Authority, LOOPBACK};
use crate::port::Port;
use crate::process::Process;
use crate::review::pod_manifest;
use crate::{tools, wait};

/// Set in the process that [`rerun_on_loopback_alone`] starts.
const ISOLATED: &str = "TOLLGATE_TESTS_ISOLATED";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Gatekeeper,
    Kyverno,
}

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// The CPUs that the server runs on, given as to `taskset`.
    pub cpus: Option<&'a str>,
    /// Flags beyond the usual ones.
    pub flags: &'a [&'a str],
}

/// A running server. It is killed when this is dropped.
pub struct Peer {
    pub engine: Engine,
    pub process: Process,
    pub endpoint: Endpoint,
    _ports: Vec<Port>,
    _folder: Folder,
}

/// Runs this program again with these arguments, in a network namespace that has only loopback, and
/// returns true. Within that namespace it returns false.
#[must_use]
pub fn rerun_on_loopback_alone(arguments: &[&str]) -> bool {
    if env::var_os(ISOLATED).is_some() {
        return false;
    }
    let mut unshare = tools::command("unshare");
    unshare.args(["--net", "--map-root-user"]);
    unshare.args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "-"]);
    unshare.arg(env::current_exe().unwrap()).args(arguments).env(ISOLATED, "1");
    assert!(unshare.status().unwrap().success(), "it failed in its own network namespace");
    true
}

/// Whether a test that needs these servers must return at once. Either one of them is not named, or
/// the test has just passed in a network namespace of its own.
#[must_use]
pub fn skip_or_isolate(engines: &[Engine]) -> bool {
    if let Some(missing) = engines.iter().find(|engine| engine.program().is_none()) {
        println!("{}", missing.left_out());
        tools::note_skipped(&missing.variable("server"));
        return true;
    }
    let test = thread::current();
    let name = test.name().expect("a test's thread has the test's name");
    rerun_on_loopback_alone(&["--exact", name, "--include-ignored", "--nocapture"])
}

impl Engine {
    pub const ALL: [Self; 2] = [Self::Gatekeeper, Self::Kyverno];

    fn variable(self, suffix: &str) -> String {
        format!("{self:?}_{suffix}").to_uppercase()
    }

    pub fn program(self) -> Option<PathBuf> {
        env::var_os(self.variable("server")).map(PathBuf::from)
    }

    /// The line to print where there is no program.
    pub fn left_out(self) -> String {
        let [server, install] = ["server", "install"].map(|suffix| self.variable(suffix));
        format!("Left out: {self:?}'s server. Set {server} and {install}.")
    }

    /// The namespace that it is installed in.
    pub fn namespace(self) -> &'static str {
        match self {
            Self::Gatekeeper => "gatekeeper-system",
            Self::Kyverno => "kyverno",
        }
    }

    /// Where it validates: for Kyverno, by the ClusterPolicies that fail closed.
    pub fn validating_path(self) -> &'static str {
        match self {
            Self::Gatekeeper => "/v1/admit",
            Self::Kyverno => "/validate/fail",
        }
    }

    /// The documents of these kinds in the engine's installation manifest.
    pub fn manifests(self, kinds: &[&str]) -> Vec<Value> {
        let variable = self.variable("install");
        let file = env::var_os(&variable).unwrap_or_else(|| panic!("set {variable} too"));
        let text = fs::read_to_string(file).unwrap();
        let parse = |document: &str| serde_saphyr::from_str::<Value>(document).unwrap();
        let is_wanted = |document: &&str| {
            kinds.iter().any(|kind| document.contains(&format!("\nkind: {kind}\n")))
        };
        text.split("\n---").filter(is_wanted).map(parse).collect()
    }

    /// Makes the namespace, and what the server needs of the manifest. The webhook configurations
    /// and Services are left out, since they lead to addresses that are not loopback.
    pub fn install(self, cluster: &Cluster) {
        cluster.create_namespace(self.namespace(), json!({}));
        let needed = ["ClusterRole", "ConfigMap", "CustomResourceDefinition", "Deployment"];
        create(cluster, &self.manifests(&needed));
        cluster.wait_for_crds();
    }

    /// Starts the installed engine's server, and waits until it answers. Kyverno registers its own
    /// webhooks. For Gatekeeper's, see [`Peer::register`].
    pub fn start(self, cluster: &Cluster, options: Options) -> Peer {
        assert!(env::var_os(ISOLATED).is_some(), "call skip_or_isolate first");
        let program = self.program().unwrap_or_else(|| panic!("{}", self.left_out()));
        let folder = Folder::default();
        let authority = Authority::default();
        let webhook = Port::reserve();
        let mut command = match options.cpus {
            Some(cpus) => tools::pinned(cpus, program),
            None => Command::new(program),
        };
        command.current_dir(folder.path()).arg("--kubeconfig").arg(cluster.kubeconfig());
        let mut ports = match self {
            Self::Gatekeeper => {
                authority.issue(&LOOPBACK).install(&folder, Update::Rename);
                prepare_gatekeeper(&mut command, cluster, &webhook)
            }
            Self::Kyverno => prepare_kyverno(&mut command, cluster, &webhook, &authority),
        };
        command.args(options.flags);
        let mut process = Process::spawn(command);
        let endpoint = Endpoint { address: webhook.address(), ca: authority.pem() };
        wait::until(&format!("{self:?} answers"), || {
            process.assert_running();
            endpoint.client().post("/", "").send().is_ok()
        });
        ports.push(webhook);
        Peer { engine: self, process, endpoint, _ports: ports, _folder: folder }
    }
}

impl Peer {
    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.endpoint.address)
    }

    /// Creates the webhook configurations of Gatekeeper's manifest, leading to this server. They fail
    /// closed and wait longer, so that a starved machine cannot turn a denial into a pass.
    pub fn register(&self, cluster: &Cluster) {
        assert_eq!(self.engine, Engine::Gatekeeper, "Kyverno registers itself");
        let kinds = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];
        let mut configurations = self.engine.manifests(&kinds);
        for configuration in &mut configurations {
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                let url = self.url(webhook["clientConfig"]["service"]["path"].as_str().unwrap());
                let ca = BASE64_STANDARD.encode(&self.endpoint.ca);
                webhook["clientConfig"] = json!({"url": url, "caBundle": ca});
                webhook["failurePolicy"] = "Fail".into();
                webhook["timeoutSeconds"] = 30.into();
            }
        }
        create(cluster, &configurations);
    }

    /// Creates a Constraint once Gatekeeper has made the CRD for its template, and waits until
    /// Gatekeeper enforces it.
    pub fn constrain(&mut self, cluster: &Cluster, constraint: &Value) {
        let plural = constraint["kind"].as_str().unwrap().to_lowercase();
        let name = constraint["metadata"]["name"].as_str().unwrap();
        let collection = format!("/apis/constraints.gatekeeper.sh/v1beta1/{plural}");
        wait::until(&format!("Gatekeeper makes the CRD for {plural}"), || {
            self.process.assert_running();
            cluster.get(&collection).status == 200
        });
        cluster.create(&collection, constraint).is(201);
        wait::until(&format!("Gatekeeper enforces {name}"), || {
            let constraint = cluster.get(&format!("{collection}/{name}")).body;
            constraint["status"]["byPod"][0]["enforced"] == true
        });
    }

    /// Waits until Kyverno says that each of its ClusterPolicies is ready.
    pub fn wait_for_cluster_policies(&mut self, cluster: &Cluster) {
        wait::until("Kyverno's policies are ready", || {
            self.process.assert_running();
            let policies = cluster.get("/apis/kyverno.io/v1/clusterpolicies").body;
            let is_ready = |policy: &Value| policy["status"]["conditions"][0]["status"] == "True";
            policies["items"].as_array().unwrap().iter().all(is_ready)
        });
    }
}

/// Creates the documents with `kubectl create`, since an annotation cannot hold a large CRD.
#[track_caller]
pub fn create(cluster: &Cluster, documents: &[Value]) {
    cluster.kubectl(&["create", "--filename=-"], &stream(documents)).exits(0);
}

/// Returns the other ports that the server will use.
fn prepare_gatekeeper(command: &mut Command, cluster: &Cluster, webhook: &Port) -> Vec<Port> {
    let namespace = Engine::Gatekeeper.namespace();
    // It reads its own Pod, to own the status objects that it makes.
    let pod = pod_manifest("gatekeeper", false);
    cluster.create(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).is(201);
    let health = Port::reserve();
    let metrics = Port::reserve();
    command.env("POD_NAME", "gatekeeper").env("POD_NAMESPACE", namespace).args([
        "--operation=webhook",
        "--operation=mutation-webhook",
        "--operation=mutation-status",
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
    vec![health, metrics]
}

/// Returns the other ports that the server will use. It makes no reports or Events, and logs only
/// errors.
fn prepare_kyverno(
    command: &mut Command,
    cluster: &Cluster,
    webhook: &Port,
    authority: &Authority,
) -> Vec<Port> {
    let pair = authority.issue(&LOOPBACK);
    for (name, certificate) in [("ca", authority.pem()), ("pair", pair.certificate)] {
        let secret = json!({
            "metadata": {"name": name},
            "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": certificate, "tls.key": pair.key},
        });
        cluster.create("/api/v1/namespaces/kyverno/secrets", &secret).is(201);
    }
    let metrics = Port::reserve();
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
    vec![metrics]
}
