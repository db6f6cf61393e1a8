//! A running `tollgate serve`.

use std::{fs, net::SocketAddr};

use reqwest::blocking;
use serde_json::Value;

use crate::{
    answer::Answer,
    cli::{self, Running, Tollgate},
    client::{self, Client, Endpoint},
    documents::{Policy, yaml},
    folder::{Folder, Update},
    metrics::Metrics,
    pki::{Authority, LOOPBACK},
    port::Port,
    process::Process,
    review::Review,
    wait,
};

pub struct Server {
    pub process: Process,
    pub state: Folder,
    /// Its working directory.
    pub work: Folder,
    pub endpoint: Endpoint,
    pub health_address: SocketAddr,
    pub client: Client,
    plain: blocking::Client,
}

impl Server {
    /// Serves these policies from `policies.yaml` in the working directory.
    #[track_caller]
    pub fn with(policies: &[Policy]) -> Self {
        Self::start(cli::serve().policies(policies))
    }

    /// Starts a server that uses its development certificate, and waits until it is ready.
    #[track_caller]
    pub fn start(serve: Tollgate) -> Self {
        Self::ready(serve.spawn(), None)
    }

    /// Starts a server whose certificate is from `ca`, and waits until it is ready.
    #[track_caller]
    pub fn start_trusting(serve: Tollgate, ca: &str) -> Self {
        Self::ready(serve.spawn(), Some(ca))
    }

    /// Waits for a server that is starting. With no `ca`, its development CA is trusted.
    #[track_caller]
    pub fn ready(mut running: Running, ca: Option<&str>) -> Self {
        let listening = wait::for_value("the server listens", || {
            running.process.assert_running();
            records(&running.process, "listening").pop()
        });
        let address = |field: &str| listening[field].as_str().unwrap().parse().unwrap();
        let ca = ca
            .map_or_else(|| fs::read_to_string(running.state.join("ca.crt")).unwrap(), Into::into);
        Self::at(running, Endpoint { address: address("address"), ca }, address("health_address"))
    }

    /// Starts a server without reading its log, which may then have any format and level. Returns
    /// at the first 200 from `/readyz`.
    #[track_caller]
    pub fn start_probed(serve: Tollgate) -> Self {
        Self::start_probed_by(serve, Tollgate::spawn)
    }

    #[track_caller]
    pub fn start_probed_by(serve: Tollgate, spawn: impl FnOnce(Tollgate) -> Running) -> Self {
        let port = Port::reserve();
        let health_port = Port::reserve();
        let authority = Authority::default();
        let files = authority.issue(&LOOPBACK).install(&serve.state, Update::Rename);
        let serve = serve
            .tls(files)
            .flag("--listen", port.address().to_string())
            .flag("--health-listen", health_port.address().to_string());
        let endpoint = Endpoint { address: port.address(), ca: authority.pem() };
        let mut server = Self::at(spawn(serve), endpoint, health_port.address());
        server.wait_until_ready();
        server
    }

    #[track_caller]
    pub fn wait_until_ready(&mut self) {
        wait::until("/readyz says 200", || {
            self.process.assert_running();
            self.try_probe("/readyz").is_ok_and(|response| response.status() == 200)
        });
    }

    fn at(running: Running, endpoint: Endpoint, health_address: SocketAddr) -> Self {
        let Running { process, state, work } = running;
        Self {
            client: endpoint.client(),
            plain: client::builder("").build().unwrap(),
            health_address,
            endpoint,
            process,
            state,
            work,
        }
    }

    #[track_caller]
    pub fn admit(&self, path: &str, review: &Review) -> Answer {
        self.client.admit(path, review)
    }

    /// Replaces the policies of a server made by `with`. Does not wait.
    pub fn rewrite(&self, policies: &[Policy]) {
        self.work.write("policies.yaml", yaml(policies));
    }

    /// A GET on the health port.
    #[track_caller]
    pub fn probe(&self, path: &str) -> blocking::Response {
        self.try_probe(path).unwrap()
    }

    fn try_probe(&self, path: &str) -> reqwest::Result<blocking::Response> {
        self.plain.get(format!("http://{}{path}", self.health_address)).send()
    }

    /// Waits until `/health` has this status, and returns its body.
    #[track_caller]
    pub fn wait_for_health(&self, status: u16) -> Value {
        wait::for_value(&format!("/health is {status}"), || {
            let response = self.probe("/health");
            (response.status() == status).then(|| response.json().unwrap())
        })
    }

    /// The entries of `/policies`.
    pub fn policies(&self) -> Vec<Value> {
        let body: Value = self.probe("/policies").json().unwrap();
        body["policies"].as_array().unwrap().clone()
    }

    /// The versions that `/policies` lists as still judging on paths that they have left.
    pub fn retiring(&self) -> Vec<Value> {
        let body: Value = self.probe("/policies").json().unwrap();
        body["retiring"].as_array().unwrap().clone()
    }

    /// Waits until `/readyz?verbose` holds the fragment.
    #[track_caller]
    pub fn wait_for_check(&self, fragment: &str) {
        wait::until(fragment, || self.probe("/readyz?verbose").text().unwrap().contains(fragment));
    }

    /// One entry of `/policies`; null if there is none.
    pub fn policy(&self, name: &str) -> Value {
        self.policies().into_iter().find(|policy| policy["name"] == name).unwrap_or_default()
    }

    /// Waits until `/policies` gives a reason with this fragment for the policy.
    #[track_caller]
    pub fn wait_for_error(&self, name: &str, fragment: &str) {
        wait::until(&format!("{name} reports {fragment:?}"), || {
            self.policy(name)["error"].as_str().is_some_and(|error| error.contains(fragment))
        });
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.probe("/metrics").text().unwrap())
    }

    /// The log records so far that have this message.
    pub fn logged(&self, message: &str) -> Vec<Value> {
        records(&self.process, message)
    }

    /// Waits for a log record with this message about this policy.
    #[track_caller]
    pub fn wait_for_log(&self, message: &str, policy: &str) -> Value {
        wait::for_value(&format!("{message:?} is logged for {policy}"), || {
            self.logged(message).into_iter().find(|record| record["policy"] == policy)
        })
    }

    /// Ends the server as Ctrl-C does, and returns its whole log.
    #[track_caller]
    pub fn stop(&mut self) -> String {
        self.process.signal(libc::SIGINT);
        self.process.finish().exits(0).stderr
    }
}

fn records(process: &Process, message: &str) -> Vec<Value> {
    let log = process.stderr();
    let records = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    records.filter(|record| record["message"] == message).collect()
}
