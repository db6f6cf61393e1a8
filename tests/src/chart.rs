//! The Helm chart, installed for real. With no kubelet, a test plays its part and runs the pods.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    cli::{Running, Tollgate},
    client::Endpoint,
    cluster::{ApiResponse, Cluster},
    documents::Policy,
    folder::{Folder, Update},
    paths,
    process::{self, Output},
    proxy::Proxy,
    review::pod_manifest,
    server::Server,
    tools, wait,
};

/// Of the release, its namespace, and most of its objects.
pub const NAME: &str = "tollgate";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/tollgate";
pub const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/tollgate";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/tollgate/leases";
pub const SECRETS: &str = "/api/v1/namespaces/tollgate/secrets";
pub const TOKEN_SECRET: &str = "/api/v1/namespaces/tollgate/secrets/tollgate-token";
pub const POLICIES: &str = "/apis/tollgate.dev/v1/policies";
pub const SERVICE: &str = "/api/v1/namespaces/tollgate/services/tollgate";
pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/tollgate/deployments/tollgate";

pub struct Release {
    pub cluster: Cluster,
    /// Where the Service leads.
    pub proxy: Proxy,
    /// What pods run from now on.
    pub binary: PathBuf,
    pub values: Value,
}

/// Runs `helm VERB tollgate CHART` with these values.
pub fn helm(verb: &[&str], values: &Value, kubeconfig: Option<PathBuf>) -> Output {
    let home = Folder::default();
    process::run(helm_command(
        "helm",
        &paths::root("deploy/chart"),
        verb,
        values,
        kubeconfig,
        &home,
    ))
}

pub fn helm_command(
    program: &str,
    chart: &Path,
    verb: &[&str],
    values: &Value,
    kubeconfig: Option<PathBuf>,
    home: &Folder,
) -> Command {
    let mut helm = tools::command(program);
    helm.args(verb).args([NAME, "--namespace", NAME]);
    if verb[0] != "uninstall" {
        helm.arg(chart).arg("--values").arg(home.write("values.json", values.to_string()));
    }
    helm.env("HOME", home.path())
        .env("KUBECONFIG", kubeconfig.unwrap_or_else(|| home.join("none")));
    helm
}

pub fn decode(base64: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str().unwrap_or_default()).unwrap()).unwrap()
}

impl Release {
    /// Installs into a new cluster, with an endpoint for the pod `a`. None if tools are missing.
    pub fn install(values: Value) -> Option<Self> {
        let release = Self::install_without_endpoint(values)?;
        release.set_endpoint("a", false);
        Some(release)
    }

    pub fn install_without_endpoint(values: Value) -> Option<Self> {
        let release = Self::uninstalled(values)?;
        release.run_helm_install();
        Some(release)
    }

    pub fn run_helm_install(&self) {
        let install = ["install", "--create-namespace", "--no-hooks"];
        helm(&install, &self.values, Some(self.cluster.kubeconfig())).exits(0);
        self.lead_service_to_loopback();
        self.cluster.wait_for_crds();
    }

    /// A new cluster, and the values to install with.
    pub fn uninstalled(values: Value) -> Option<Self> {
        Self::uninstalled_in(Cluster::start()?, values)
    }

    pub fn uninstalled_in(cluster: Cluster, mut values: Value) -> Option<Self> {
        if tools::skip_without(&["helm"]) {
            return None;
        }
        let proxy = Proxy::start(&[]);
        values["service"]["port"] = proxy.address.port().into();
        Some(Self { cluster, proxy, binary: paths::binary(), values })
    }

    /// Call it before any webhook names the Service: the API server must never dial a cluster address.
    pub fn lead_service_to_loopback(&self) {
        let loopback = json!({"spec": {"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null, "ipFamilies": null, "ipFamilyPolicy": null}});
        self.cluster.merge_patch(SERVICE, &loopback).is(200);
    }

    /// What the chart renders with one value changed.
    pub fn render_with(&self, key: &str, value: Value, template: &str) -> String {
        let mut values = self.values.clone();
        values[key] = value;
        helm(&["template", "--show-only", template], &values, None).exits(0).stdout
    }

    /// The address is from a range for documentation, and nothing dials it.
    pub fn set_endpoint(&self, pod: &str, is_ready: bool) {
        let slice = json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": NAME, "namespace": NAME, "labels": {"kubernetes.io/service-name": NAME}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": is_ready}, "targetRef": {"kind": "Pod", "name": pod}}],
        });
        self.cluster.apply(&slice.to_string());
    }

    /// The command of a pod, with its volumes and its account, in a folder that stands for `/`.
    pub fn command(&self, name: &str, pod: &Value) -> Tollgate {
        let container = &pod["containers"][0];
        let arguments: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
        let mut tollgate =
            Tollgate::from_command(Command::new(&self.binary), &arguments[0]).env("POD_NAME", name);
        self.mount_volumes(pod, &tollgate.work);
        for argument in
            arguments[1..].iter().filter(|argument| !argument.starts_with("--state-dir="))
        {
            let on_loopback = match argument.split_once("listen=:") {
                Some((flag, _)) => format!("{flag}listen=127.0.0.1:0"),
                None => argument.clone(),
            };
            tollgate = tollgate.arg(on_loopback.replace("/etc/tollgate", "etc/tollgate"));
        }
        let has_token = pod["automountServiceAccountToken"] != false;
        let Some(account) = pod["serviceAccountName"].as_str().filter(|_| has_token) else {
            return tollgate;
        };
        let tokens = format!("/api/v1/namespaces/tollgate/serviceaccounts/{account}/token");
        let token = self.cluster.create(&tokens, &json!({"spec": {}})).is(201).body;
        tollgate.env(
            "KUBECONFIG",
            self.cluster.write_kubeconfig(name, token["status"]["token"].as_str().unwrap()),
        )
    }

    /// Brings the pod's files up to date with their ConfigMaps and Secrets.
    pub fn mount_volumes(&self, pod: &Value, root: &Folder) {
        for mount in pod["containers"][0]["volumeMounts"].as_array().into_iter().flatten() {
            let mut volumes = pod["volumes"].as_array().unwrap().iter();
            let volume = volumes.find(|volume| volume["name"] == mount["name"]).unwrap();
            self.project(volume, root, &mount["mountPath"].as_str().unwrap()[1..]);
        }
    }

    fn project(&self, volume: &Value, root: &Folder, mount: &str) {
        let (path, is_secret) =
            match (volume["configMap"]["name"].as_str(), volume["secret"]["secretName"].as_str()) {
                (Some(name), _) => {
                    (format!("/api/v1/namespaces/tollgate/configmaps/{name}"), false)
                }
                (_, Some(name)) => (format!("{SECRETS}/{name}"), true),
                _ => return,
            };
        fs::create_dir_all(root.join(mount)).unwrap();
        for (key, value) in self.cluster.get(&path).body["data"].as_object().into_iter().flatten() {
            let text = if is_secret { decode(value) } else { value.as_str().unwrap().to_owned() };
            let file = format!("{mount}/{key}");
            if !fs::read_to_string(root.join(&file)).is_ok_and(|old| old == text) {
                root.update(Update::Rename, &[(&file, text.as_bytes())]);
            }
        }
    }

    pub fn pod_spec(&self) -> Value {
        self.cluster.get(DEPLOYMENT).is(200).body["spec"]["template"]["spec"].take()
    }

    pub fn spawn(&self, name: &str) -> Running {
        self.command(name, &self.pod_spec()).spawn()
    }

    /// Starts replicas together, waits until all are ready, and leads the Service to them.
    pub fn start<const N: usize>(&self, names: [&str; N]) -> [Server; N] {
        let mut replicas =
            names.map(|name| self.spawn(name)).map(|running| Server::ready(running, Some("")));
        self.route_to(&replicas.each_ref());
        replicas.iter_mut().for_each(Server::wait_until_ready);
        self.set_endpoint(names[0], true);
        replicas
    }

    pub fn route_to(&self, replicas: &[&Server]) {
        self.proxy.route_to(replicas.iter().map(|replica| replica.endpoint.address).collect());
    }

    pub fn leader(&self) -> String {
        let lease = self.cluster.get(&format!("{LEASES}/tollgate-leader")).body;
        lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned()
    }

    /// The token in the Secret, once there is one.
    pub fn token(&self) -> String {
        wait::for_value("the leader has made a token", || {
            let token = decode(&self.cluster.get(TOKEN_SECRET).body["data"]["token"]);
            (token.len() >= 32).then_some(token)
        })
    }

    /// A policy's path, as the API server calls it.
    pub fn with_token(&self, path: &str) -> String {
        format!("/token/{}{path}", self.token())
    }

    /// The paths that are registered, without their token.
    pub fn paths(&self, configuration: &str) -> Vec<String> {
        let without_token = |path: String| match path.strip_prefix("/token/") {
            Some(rest) => rest[rest.find('/').unwrap()..].to_owned(),
            None => path,
        };
        self.whole_paths(configuration).into_iter().map(without_token).collect()
    }

    pub fn whole_paths(&self, configuration: &str) -> Vec<String> {
        let entries = self.cluster.get(configuration).body["webhooks"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        entries
            .iter()
            .map(|entry| entry["clientConfig"]["service"]["path"].as_str().unwrap().to_owned())
            .collect()
    }

    pub fn ca_bundle(&self) -> String {
        decode(&self.cluster.get(VALIDATING).body["webhooks"][0]["clientConfig"]["caBundle"])
    }

    /// A replica as the API server would call it now.
    pub fn endpoint_of(&self, replica: &Server) -> Endpoint {
        Endpoint { address: replica.endpoint.address, ca: self.ca_bundle() }
    }

    /// Creates or replaces a Policy resource.
    #[track_caller]
    pub fn apply(&self, policy: &Policy) {
        let path = format!("{POLICIES}/{}?fieldManager=test&force=true", policy.name());
        let request = self.cluster.request(Method::PATCH, &path).body(policy.0.to_string());
        let answer =
            ApiResponse::to(request.header("content-type", "application/apply-patch+yaml"));
        assert!(answer.status < 300, "{}", answer.body);
    }

    #[track_caller]
    pub fn enforce(&self, policy: &Policy) {
        self.apply(policy);
        self.wait_for_reason(policy.name(), "Enforced");
    }

    #[track_caller]
    pub fn delete(&self, policy: &str) {
        self.cluster.delete(&format!("{POLICIES}/{policy}")).is(200);
    }

    /// Waits until the status is about the current generation and gives this reason. Returns it.
    #[track_caller]
    pub fn wait_for_reason(&self, policy: &str, reason: &str) -> Value {
        wait::for_value(&format!("{policy} is {reason}"), || {
            let mut stored = self.cluster.get(&format!("{POLICIES}/{policy}")).body;
            let status = stored["status"].take();
            let is_current = status["observedGeneration"] == stored["metadata"]["generation"];
            (is_current && status["conditions"][0]["reason"] == reason).then_some(status)
        })
    }

    pub fn try_pod(&self, is_privileged: bool) -> ApiResponse {
        self.cluster.create(
            "/api/v1/namespaces/default/pods?dryRun=All",
            &pod_manifest("probe", is_privileged),
        )
    }

    pub fn wait_until_enforced(&self) {
        wait::until("a privileged pod is refused", || self.try_pod(true).status == 403);
    }
}
