//! An API server that turns a look-up's watch away.

use std::net::TcpStream;

use serde_json::json;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::folder::Folder;
use tollgate_tests::port::Port;
use tollgate_tests::process::Process;
use tollgate_tests::proxy::{Fault, Proxy};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, tools, wait};

use crate::{creating_ingress, unique_hosts};

/// The API server over plain HTTP, so that the test's proxy can answer in its place.
fn plain_front(cluster: &Cluster, port: &Port) -> Process {
    let mut kubectl = tools::command("kubectl");
    kubectl.arg("--kubeconfig").arg(cluster.kubeconfig());
    kubectl.args(["proxy", "--address=127.0.0.1", &format!("--port={}", port.address().port())]);
    let front = Process::spawn(kubectl);
    wait::until("kubectl listens", || TcpStream::connect(port.address()).is_ok());
    front
}

#[test]
fn a_watch_that_gets_429_or_503_shows_as_stale_and_then_faults() {
    let Some(cluster) = Cluster::start() else { return };
    let (port, folder) = (Port::reserve(), Folder::default());
    let front = plain_front(&cluster, &port);
    let servers = [429, 503].map(|status| {
        let proxy = Proxy::start(&[port.address()]);
        let config = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", proxy.address)}}],
        });
        let kubeconfig = folder.write(&status.to_string(), config.to_string());
        let server =
            Server::start(cli::serve().env("KUBECONFIG", kubeconfig).policies(&[unique_hosts()]));
        server.wait_for_health(200);
        proxy.set(Fault::Status(status));
        (server, proxy)
    });
    let claim =
        |server: &Server| server.admit("/validate/hosts", &creating_ingress("a", "a.example.com"));
    drop(front);
    for (server, _) in &servers {
        assert_contains!(server.wait_for_health(503)["parts"]["lookups"].to_string(), "Ingress");
    }
    let _front = plain_front(&cluster, &port);
    for (server, proxy) in &servers {
        wait::until("the look-up faults", || !claim(server).allowed);
        claim(server).assert_fault("hosts", "cannot look up");
        assert!(server.metrics().sum("tollgate_lookup_staleness_seconds", &[]) >= 15.0);
        proxy.set(Fault::None);
        server.wait_for_health(200);
        claim(server).assert_passed();
        assert_eq!(server.metrics().sum("tollgate_lookup_staleness_seconds", &[]), 0.0);
    }
}
