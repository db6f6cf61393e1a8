//! The API server over plain HTTP, so that a test's own server can answer in its place.

use std::net::{SocketAddr, TcpStream};

use serde_json::json;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::port::Port;
use tollgate_tests::process::Process;
use tollgate_tests::{tools, wait};

pub fn plain_front(cluster: &Cluster, port: &Port) -> Process {
    let mut kubectl = tools::command("kubectl");
    kubectl.arg("--kubeconfig").arg(cluster.kubeconfig());
    kubectl.args(["proxy", "--address=127.0.0.1", &format!("--port={}", port.address().port())]);
    let front = Process::spawn(kubectl);
    wait::until("kubectl listens", || TcpStream::connect(port.address()).is_ok());
    front
}

/// Makes the command take `address` for its API server.
pub fn through(address: SocketAddr, command: Tollgate) -> Tollgate {
    let config = json!({
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{address}")}}],
    });
    command.work.write("kubeconfig", config.to_string());
    command.env("KUBECONFIG", "kubeconfig")
}
