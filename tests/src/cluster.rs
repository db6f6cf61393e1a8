//! A control plane: etcd and kube-apiserver, and nothing else.

use std::{ops::Deref, path::PathBuf, process::Command};

use base64::prelude::*;
use rcgen::KeyPair;
use reqwest::{Method, blocking::RequestBuilder};
use serde_json::{Value, json};

use crate::{
    client::{self, Client, Endpoint},
    folder::{Folder, Update},
    pki::{Authority, LOOPBACK},
    port::Port,
    process::{Output, Process},
    tools, wait,
};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];

pub struct Cluster {
    api_server: Option<Process>,
    etcd: Process,
    ports: Ports,
    /// The API server's flags beyond the usual ones.
    flags: &'static [&'static str],
    folder: Folder,
    admin: Admin,
    pub endpoint: Endpoint,
}

/// Makes requests as the administrator.
#[derive(Clone)]
pub struct Admin {
    token: String,
    /// The user to pose as, if any.
    user: Option<&'static str>,
    client: Client,
}

struct Ports {
    api: Port,
    etcd: Port,
    etcd_peer: Port,
}

/// The API server's answer to its user.
#[derive(Debug)]
pub struct ApiResponse {
    pub status: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Cluster {
    /// None if the test must be skipped, as the programs are not installed.
    pub fn start() -> Option<Self> {
        Self::start_with(json!({"level": "None"}), &[])
    }

    /// As `start`, but a list's `continue` token expires within two seconds of another write.
    pub fn start_forgetful() -> Option<Self> {
        Self::start_with(
            json!({"level": "None"}),
            &["--etcd-compaction-interval=1s", "--watch-cache=false"],
        )
    }

    /// As `start`, with every request about pods and ConfigMaps in the audit log.
    pub fn start_audited() -> Option<Self> {
        Self::start_with(
            json!({"level": "RequestResponse", "resources": [{"resources": ["pods", "configmaps"]}]}),
            &[],
        )
    }

    /// As `start`, with MutatingAdmissionPolicies, which are off by default.
    pub fn start_mutating() -> Option<Self> {
        let flags = &[
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ];
        Self::start_with(json!({"level": "None"}), flags)
    }

    /// With this rule for the audit log, and more flags for the API server.
    pub fn start_with(rule: Value, flags: &'static [&'static str]) -> Option<Self> {
        if tools::skip_without(&PROGRAMS) {
            return None;
        }
        let ports =
            Ports { api: Port::reserve(), etcd: Port::reserve(), etcd_peer: Port::reserve() };
        let folder = Folder::default();
        let authority = Authority::default();
        let token = format!("{:032x}", fastrand::u128(..));
        let signing_key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        authority.issue(&LOOPBACK).install(&folder, Update::Rename);
        folder.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
        folder.write("audit.json", audit.to_string());
        folder.write("accounts.key", signing_key.serialize_pem());
        folder.write("accounts.pub", signing_key.public_key_pem());

        let endpoint = Endpoint { address: ports.api.address(), ca: authority.pem() };
        let mut cluster = Self {
            api_server: None,
            etcd: Process::spawn(etcd(&ports, &folder)),
            admin: Admin { token, user: None, client: endpoint.client() },
            ports,
            flags,
            folder,
            endpoint,
        };
        cluster.write_kubeconfig("admin", &cluster.token);
        cluster.start_api_server();
        Some(cluster)
    }

    pub fn api_server_id(&self) -> u32 {
        self.api_server.as_ref().expect("it is running").id()
    }

    /// Kills the API server. etcd keeps the cluster's state.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Starts the API server, at the same address each time, and waits until it is ready.
    pub fn start_api_server(&mut self) {
        assert!(self.api_server.is_none(), "the API server is running");
        let mut command = api_server(&self.ports, &self.folder);
        command.args(self.flags);
        let mut process = Process::spawn(command);
        wait::until("the API server is ready", || {
            self.etcd.assert_running();
            process.assert_running();
            ["/readyz", "/api/v1/namespaces/default"].iter().all(|path| {
                self.request(Method::GET, path).send().is_ok_and(|answer| answer.status() == 200)
            })
        });
        self.api_server = Some(process);
    }

    /// Puts up to 128 objects straight into etcd, which is many times faster than creating them. Each
    /// must be as the API server would store it.
    pub fn store(&self, plural: &str, objects: &[Value]) {
        let put = |object: &Value| {
            let metadata = &object["metadata"];
            let namespace = metadata["namespace"].as_str().unwrap();
            let name = metadata["name"].as_str().unwrap();
            let key = BASE64_STANDARD.encode(format!("/registry/{plural}/{namespace}/{name}"));
            json!({"requestPut": {"key": key, "value": BASE64_STANDARD.encode(object.to_string())}})
        };
        let transaction = json!({"success": Vec::from_iter(objects.iter().map(put))});
        let address = format!("http://{}/v3/kv/txn", self.ports.etcd.address());
        let answer = client::builder("").build().unwrap().post(address).json(&transaction).send();
        answer.unwrap().error_for_status().unwrap();
    }

    pub fn audit_log(&self) -> PathBuf {
        self.folder.join("audit.log")
    }

    /// Waits until every CustomResourceDefinition is served. One is `Established` a moment before
    /// the API server's own cache knows it, so this asks discovery.
    pub fn wait_for_crds(&self) {
        let definitions = self.get(CRDS).is(200).body;
        for definition in definitions["items"].as_array().unwrap() {
            let spec = &definition["spec"];
            let group = spec["group"].as_str().unwrap();
            let plural = &spec["names"]["plural"];
            let versions = spec["versions"].as_array().unwrap();
            for version in versions.iter().filter(|version| version["served"] == true) {
                let path = format!("/apis/{group}/{}", version["name"].as_str().unwrap());
                wait::until(&format!("{path} has {plural}"), || {
                    let listed = self.get(&path).body;
                    let mut resources = listed["resources"].as_array().into_iter().flatten();
                    resources.any(|resource| resource["name"] == *plural)
                });
            }
        }
    }

    /// Runs `kubectl wait` on `KIND/NAME`. That reads the API server's cache, and gives up at once if
    /// a new object is not there yet.
    #[track_caller]
    pub fn wait_until_ready(&self, name: &str) {
        let arguments = ["wait", "--for=condition=Ready", "--timeout=100s", name];
        let waited = wait::for_value(&format!("kubectl finds {name}"), || {
            Some(self.kubectl(&arguments, "")).filter(|it| !it.stderr.contains("(NotFound)"))
        });
        waited.exits(0);
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("admin.kubeconfig")
    }

    /// Writes a kubeconfig for the holder of a token, and returns its path.
    pub fn write_kubeconfig(&self, user: &str, token: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "users": [{"name": user, "user": {"token": token}}],
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://{}", self.endpoint.address),
                "certificate-authority-data": BASE64_STANDARD.encode(&self.endpoint.ca),
            }}],
        });
        self.folder.write(&format!("{user}.kubeconfig"), config.to_string())
    }

    /// A user with every right, who is not in `system:masters` and so is judged by teams too.
    pub fn as_user(&self) -> Admin {
        let binding = json!({
            "metadata": {"name": "operator"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": "operator"}],
        });
        self.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding);
        let user = Admin { user: Some("operator"), ..self.admin() };
        wait::until("the user has its rights", || user.get("/api/v1/namespaces").status == 200);
        user
    }

    /// For another thread.
    pub fn admin(&self) -> Admin {
        self.admin.clone()
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = tools::command("kubectl");
        command.arg("--kubeconfig").arg(self.kubeconfig());
        command.arg("--cache-dir").arg(self.folder.join("cache")).args(arguments);
        Process::spawn_with_input(command, input.as_bytes()).finish()
    }

    /// Applies YAML or JSON, in which an unknown field is an error. Kinds that it defines are served
    /// once it returns.
    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        let arguments = ["apply", "--validate=strict", "--filename=-"];
        let applied = self.kubectl(&arguments, manifests).exits(0).stdout;
        if applied.contains("customresourcedefinition.apiextensions.k8s.io/") {
            self.wait_for_crds();
        }
    }

    #[track_caller]
    pub fn create_namespace(&self, name: &str, labels: Value) {
        let namespace = json!({"metadata": {"name": name, "labels": labels}});
        self.create("/api/v1/namespaces", &namespace).is(201);
    }

    /// A Service that leads to this machine. A ClusterIP would have the API server dial elsewhere.
    #[track_caller]
    pub fn create_loopback_service(&self, namespace: &str, name: &str) {
        let service = json!({
            "metadata": {"name": name},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        self.create(&format!("/api/v1/namespaces/{namespace}/services"), &service).is(201);
    }
}

impl Deref for Cluster {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
}

impl Admin {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, path).bearer_auth(&self.token);
        self.user
            .into_iter()
            .fold(request, |request, user| request.header("impersonate-user", user))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> ApiResponse {
        ApiResponse::to(self.request(Method::GET, path))
    }

    #[track_caller]
    pub fn create(&self, collection: &str, object: &Value) -> ApiResponse {
        ApiResponse::to(self.request(Method::POST, collection).json(object))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> ApiResponse {
        ApiResponse::to(self.request(Method::DELETE, path))
    }

    #[track_caller]
    pub fn merge_patch(&self, path: &str, patch: &Value) -> ApiResponse {
        let request = self.request(Method::PATCH, path).body(patch.to_string());
        ApiResponse::to(request.header("content-type", "application/merge-patch+json"))
    }
}

impl ApiResponse {
    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().unwrap();
        let warnings = response.headers().get_all("warning").iter();
        let warnings = warnings.map(|text| String::from_utf8_lossy(text.as_ref()).into()).collect();
        let status = response.status();
        // The API server passes on bytes that are not UTF-8.
        let text = String::from_utf8_lossy(&response.bytes().unwrap()).into_owned();
        let body = serde_json::from_str(&text).unwrap_or_else(|error| {
            // It refuses a path that nothing serves in plain text.
            assert!(!status.is_success(), "{error}: {text}");
            json!({"code": status.as_u16(), "message": text})
        });
        Self { status: status.as_u16(), body, warnings }
    }

    /// Asserts the HTTP status.
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    /// The text of a refusal.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }
}

fn etcd(ports: &Ports, folder: &Folder) -> Command {
    let clients = ports.etcd.address();
    let peers = ports.etcd_peer.address();
    let mut command = tools::command("etcd");
    command.current_dir(folder.path()).args(["--name=test", "--data-dir=etcd"]).args([
        format!("--listen-client-urls=http://{clients}"),
        format!("--advertise-client-urls=http://{clients}"),
        format!("--listen-peer-urls=http://{peers}"),
        format!("--initial-advertise-peer-urls=http://{peers}"),
        format!("--initial-cluster=test=http://{peers}"),
    ]);
    command
}

fn api_server(ports: &Ports, folder: &Folder) -> Command {
    let mut command = tools::command("kube-apiserver");
    command.current_dir(folder.path()).args([
        &format!("--etcd-servers=http://{}", ports.etcd.address()),
        &format!("--secure-port={}", ports.api.address().port()),
        &format!("--service-account-issuer=https://{}", ports.api.address()),
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--tls-cert-file=tls.crt",
        "--tls-private-key-file=tls.key",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--audit-policy-file=audit.json",
        "--audit-log-path=audit.log",
        "--allow-privileged=true",
        // It cannot publish a loopback address.
        "--endpoint-reconciler-type=none",
        // No controller is there to create default service accounts.
        "--disable-admission-plugins=ServiceAccount",
    ]);
    command
}
