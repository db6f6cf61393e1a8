//! The servers to measure, each pinned to the server's core.

use reqwest::Method;
use tollgate_tests::{
    cli,
    client::Endpoint,
    documents::Policy,
    folder::{Folder, Update},
    pki::{Authority, LOOPBACK},
    port::Port,
    process::Process,
    server::Server,
    tools, wait,
};

use crate::measure::SERVER_CPU;

pub fn tollgate(policies: &[Policy]) -> Server {
    Server::start(cli::serve_pinned(SERVER_CPU).cold().policies(policies))
}

pub struct Opa {
    pub process: Process,
    pub endpoint: Endpoint,
    _port: Port,
    _folder: Folder,
}

impl Opa {
    pub fn start(rego: &str) -> Self {
        let port = Port::reserve();
        let folder = Folder::default();
        let authority = Authority::default();
        authority.issue(&LOOPBACK).install(&folder, Update::Rename);
        folder.write("policy.rego", rego);
        let mut command = tools::pinned(SERVER_CPU, tools::path("opa"));
        command.current_dir(folder.path()).args([
            "run",
            "--server",
            &format!("--addr={}", port.address()),
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--skip-version-check",
            // By default it logs every request, which Tollgate does not.
            "--log-level=error",
            "policy.rego",
        ]);
        let mut process = Process::spawn(command);
        let endpoint = Endpoint { address: port.address(), ca: authority.pem() };
        let client = endpoint.client();
        wait::until("OPA is ready", || {
            process.assert_running();
            client.request(Method::GET, "/health").send().is_ok_and(|reply| reply.status() == 200)
        });
        Self { process, endpoint, _port: port, _folder: folder }
    }
}
