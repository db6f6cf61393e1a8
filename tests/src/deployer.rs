//! Helm against Kubernetes' own controllers, so that `--wait` and hooks work as in a cluster.
//!
//! Nothing here is a kubelet or a container. While Helm runs, the fixture starts a process for each
//! pod, reports its state, and leads the Service's ports to those that are ready.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{
    chart::{Release, SERVICE, helm_command},
    cli::Running,
    folder::Folder,
    paths,
    process::{Output, Process},
    proxy::{Fault, Proxy},
    server::Server,
    tools, wait,
};

const PODS: &str = "/api/v1/namespaces/tollgate/pods";
/// A kubelet takes up to a minute, and each pod has a turn of its own.
const VOLUME_PERIOD: Duration = Duration::from_secs(5);
const HELM_PATIENCE: Duration = Duration::from_secs(300);

pub struct Deployer {
    replicas: BTreeMap<String, Replica>,
    jobs: BTreeMap<String, Running>,
    draining: Vec<Server>,
    /// What each pod of a Job printed.
    pub job_logs: Vec<String>,
    /// For a Service port other than the release's first.
    pub spare_port: Proxy,
    /// The pods that the Service leads to.
    pub endpoints: Vec<String>,
    _controllers: Process,
    pub release: Release,
    pub chart: PathBuf,
    /// What Helm 4 passes the manifests through, as Flux does.
    pub kustomization: Option<Value>,
    helm: &'static str,
}

struct Replica {
    server: Server,
    is_ready: bool,
    mounted_at: Instant,
}

impl Deployer {
    /// With nothing installed yet. `helm` names the program.
    pub fn start(helm: &'static str, mut values: Value) -> Option<Self> {
        if tools::skip_without(&[helm, "kube-controller-manager"]) {
            return None;
        }
        values["shutdownDelay"] = "2s".into();
        // An open connection would hide a Service that no longer leads anywhere.
        values["extraArgs"] = json!(["--max-connection-age=10ms"]);
        let release = Release::uninstalled(values)?;
        let mut controllers = tools::command("kube-controller-manager");
        controllers.arg("--kubeconfig").arg(release.cluster.kubeconfig()).args([
            "--controllers=deployment,replicaset,job,garbagecollector,disruption",
            "--leader-elect=false",
            "--secure-port=0",
        ]);
        Some(Self {
            replicas: BTreeMap::new(),
            jobs: BTreeMap::new(),
            draining: Vec::new(),
            job_logs: Vec::new(),
            spare_port: Proxy::start(&[]),
            endpoints: Vec::new(),
            _controllers: Process::spawn(controllers),
            release,
            chart: paths::root("deploy/chart"),
            kustomization: None,
            helm,
        })
    }

    /// Runs Helm with `--wait`, with these changes to the values. They stay if it succeeds.
    pub fn helm(&mut self, verb: &str, changes: Value) -> Output {
        let mut values = self.release.values.clone();
        let home = Folder::default();
        json_patch::merge(&mut values, &changes);
        let kubeconfig = Some(self.release.cluster.kubeconfig());
        let mut command =
            helm_command(self.helm, &self.chart, &[verb, "--wait"], &values, kubeconfig, &home);
        command.args((verb == "install").then_some("--create-namespace"));
        if let Some(kustomization) = self.kustomization.as_ref().filter(|_| verb != "uninstall") {
            add_post_renderer(&mut command, kustomization, &home);
        }
        let output = self.run(command);
        if output.code == Some(0) {
            self.release.values = values;
        }
        output
    }

    /// Keeps the pods going until the command ends.
    pub fn run(&mut self, command: Command) -> Output {
        let what = format!("{command:?} ends");
        let mut process = Process::spawn(command);
        wait::within(HELM_PATIENCE, &what, || {
            process.status().or_else(|| {
                self.step();
                None
            })
        });
        process.finish()
    }

    /// Keeps the pods going until the condition holds.
    #[track_caller]
    pub fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        wait::until(what, || {
            self.step();
            holds(self)
        });
    }

    pub fn servers(&self) -> impl Iterator<Item = &Server> {
        self.replicas.values().map(|replica| &replica.server)
    }

    fn step(&mut self) {
        let pods = self.release.cluster.get(PODS).body["items"].take();
        let pods = pods.as_array().into_iter().flatten();
        let pods: BTreeMap<_, _> = pods
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .map(|pod| (pod["metadata"]["name"].as_str().unwrap(), pod))
            .collect();
        let service = self.release.cluster.get(SERVICE).body["spec"].take();
        if service["type"] == "ClusterIP" {
            self.release.lead_service_to_loopback();
        }
        let gone = self.replicas.extract_if(.., |name, _| !pods.contains_key(name.as_str()));
        let mut gone: Vec<_> = gone.map(|(_, replica)| replica.server).collect();
        self.route(&service, &pods);
        gone.iter_mut().for_each(|server| server.process.signal(libc::SIGTERM));
        self.draining.extend(gone);
        self.draining.retain_mut(|server| server.process.status().is_none());
        for (name, pod) in pods {
            match pod["spec"]["restartPolicy"] == "Never" {
                true => self.run_job(name, pod),
                false => self.run_replica(name, &pod["spec"]),
            }
        }
    }

    fn run_replica(&mut self, name: &str, spec: &Value) {
        let release = &self.release;
        let replica = self.replicas.entry(name.into()).or_insert_with(|| Replica {
            server: Server::ready(release.command(name, spec).spawn(), Some("")),
            is_ready: false,
            mounted_at: Instant::now(),
        });
        if replica.mounted_at.elapsed() > VOLUME_PERIOD {
            release.mount_volumes(spec, &replica.server.work);
            replica.mounted_at = Instant::now();
        }
        let probe = spec["containers"][0]["readinessProbe"]["httpGet"]["path"].as_str().unwrap();
        let is_ready = replica.server.probe(probe).status() == 200;
        if std::mem::replace(&mut replica.is_ready, is_ready) != is_ready {
            let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
            self.report(name, json!({"phase": "Running", "conditions": [ready]}));
        }
    }

    fn run_job(&mut self, name: &str, pod: &Value) {
        if pod["status"]["phase"] != "Pending" {
            return;
        }
        let start = || self.release.command(name, &pod["spec"]).spawn();
        let job = self.jobs.entry(name.into()).or_insert_with(start);
        if let Some(status) = job.process.status() {
            self.job_logs.push(job.process.stderr());
            self.report(
                name,
                json!({"phase": if status.success() { "Succeeded" } else { "Failed" }}),
            );
        }
    }

    fn report(&self, pod: &str, status: Value) {
        self.release
            .cluster
            .merge_patch(&format!("{PODS}/{pod}/status"), &json!({"status": status}));
    }

    /// As kube-proxy and the EndpointSlice controller would.
    fn route(&mut self, service: &Value, pods: &BTreeMap<&str, &Value>) {
        let Some(selector) = service["selector"].as_object() else { return };
        let is_selected = |name: &&String| {
            selector
                .iter()
                .all(|(key, value)| pods[name.as_str()]["metadata"]["labels"][key] == *value)
        };
        let selected: Vec<_> = self.replicas.keys().filter(is_selected).collect();
        let ready: Vec<_> = selected
            .iter()
            .copied()
            .filter(|name| self.replicas[*name].is_ready)
            .cloned()
            .collect();
        for proxy in [&self.release.proxy, &self.spare_port] {
            let port = service["ports"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["port"] == proxy.address.port());
            let listening = ready
                .iter()
                .filter(|name| port.is_some_and(|port| listens_on(pods[name.as_str()], port)));
            proxy.route_to(
                listening.map(|name| self.replicas[name].server.endpoint.address).collect(),
            );
            proxy.set(if port.is_some() { Fault::None } else { Fault::Down });
        }
        // One endpoint is enough for the leader: a ready one, or else its own.
        let leader = self.release.leader();
        let shown = ready.first().or(selected.into_iter().find(|name| **name == leader));
        let stored = self
            .release
            .cluster
            .get("/apis/discovery.k8s.io/v1/namespaces/tollgate/endpointslices/tollgate");
        let stored = &stored.body["endpoints"][0];
        if let Some(pod) = shown.filter(|pod| {
            stored["targetRef"]["name"] != **pod
                || stored["conditions"]["ready"] == ready.is_empty()
        }) {
            self.release.set_endpoint(pod, !ready.is_empty());
        }
        self.endpoints = ready;
    }
}

/// Helm 4 takes a post-renderer only as a plugin.
fn add_post_renderer(helm: &mut Command, kustomization: &Value, home: &Folder) {
    let mut kustomization = kustomization.clone();
    kustomization["resources"] = json!(["rendered.yaml"]);
    home.write("kustomize/kustomization.yaml", kustomization.to_string());
    let script = home.write("render.sh", r#"cat >"$2/rendered.yaml" && "$1" kustomize "$2""#);
    let arguments = [script, tools::path("kubectl"), home.join("kustomize")];
    let plugin = json!({
        "apiVersion": "v1",
        "name": "kustomize",
        "version": "1.0.0",
        "type": "postrenderer/v1",
        "runtime": "subprocess",
        "runtimeConfig": {"platformCommand": [{"command": "sh", "args": arguments}]},
    });
    home.write("plugins/kustomize/plugin.yaml", plugin.to_string());
    helm.env("HELM_PLUGINS", home.join("plugins")).arg("--post-renderer=kustomize");
}

/// Whether the Service's port leads to the one that the pod serves policies on.
fn listens_on(pod: &Value, port: &Value) -> bool {
    let container = &pod["spec"]["containers"][0];
    let mut ports = container["ports"].as_array().unwrap().iter();
    let named = ports.find(|each| each["name"] == port["targetPort"]);
    let flag =
        format!("--listen=:{}", named.map_or(&port["targetPort"], |each| &each["containerPort"]));
    container["args"].as_array().unwrap().contains(&flag.into())
}
