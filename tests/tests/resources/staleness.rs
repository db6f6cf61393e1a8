//! An API server that turns a look-up's watch away, forgets it or goes silent.

use std::time::Instant;

use serde_json::json;
use tollgate_tests::answer::Answer;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::port::Port;
use tollgate_tests::proxy::{Fault, Proxy};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, wait};

use crate::plain::{plain_front, through};
use crate::{INGRESSES, creating_ingress, ingress, unique_hosts};

fn serve_through(proxy: &Proxy) -> Server {
    let serve = through(proxy.address, cli::serve().policies(&[unique_hosts()]));
    let server = Server::start(serve);
    server.wait_for_health(200);
    server
}

fn claim(server: &Server) -> Answer {
    server.admit("/validate/hosts", &creating_ingress("a", "a.example.com"))
}

fn staleness(server: &Server) -> f64 {
    server.metrics().sum("tollgate_lookup_staleness_seconds", &[])
}

/// How often a client has listed Ingresses, by the API server's own count.
fn lists(cluster: &Cluster) -> usize {
    let log = std::fs::read_to_string(cluster.audit_log()).unwrap();
    log.lines()
        .filter(|line| line.contains(r#""verb":"list""#) && line.contains("ResponseComplete"))
        .count()
}

fn noting_lists(flags: &'static [&'static str]) -> Option<Cluster> {
    let ingresses = json!({"group": "networking.k8s.io", "resources": ["ingresses"]});
    Cluster::start_with(
        json!({"level": "Metadata", "users": ["admin"], "resources": [ingresses]}),
        flags,
    )
}

#[test]
fn a_silent_connection_counts_from_its_last_sign_of_life_and_resumes_with_no_list() {
    let Some(cluster) = noting_lists(&[]) else { return };
    let port = Port::reserve();
    let _front = plain_front(&cluster, &port);
    let proxy = Proxy::start(&[port.address()]);
    let server = serve_through(&proxy);
    wait::until("the first list is logged", || lists(&cluster) == 1);

    proxy.silence();
    let silenced = Instant::now();
    cluster.create(INGRESSES, &ingress("other", "a.example.com")).is(201);
    wait::until("it shows", || staleness(&server) > 0.0);
    // A last event may have been on its way.
    assert!(silenced.elapsed().as_secs_f64() - 1.0 <= staleness(&server));
    wait::until("the look-up faults", || !claim(&server).allowed);
    claim(&server).assert_fault("hosts", "cannot look up");

    proxy.set(Fault::Status(429));
    let before = proxy.connections();
    wait::until("it is turned away", || proxy.connections() > before + 4);
    proxy.set(Fault::None);
    server.wait_for_health(200);
    assert_contains!(claim(&server).message, "other");
    assert_eq!(lists(&cluster), 1);
}

#[test]
fn a_watch_that_the_api_server_has_forgotten_is_stale_until_the_new_list_is_whole() {
    let flags = &["--etcd-compaction-interval=1s", "--watch-cache=false"];
    let Some(cluster) = noting_lists(flags) else { return };
    let port = Port::reserve();
    let _front = plain_front(&cluster, &port);
    let proxy = Proxy::start(&[port.address()]);
    let server = serve_through(&proxy);
    let version = cluster.get(INGRESSES).body["metadata"]["resourceVersion"].take();

    proxy.silence();
    // It is large, so that a list of it can be stalled while a watch's error gets through.
    let mut other = ingress("other", "a.example.com");
    other["metadata"]["annotations"] = json!({"padding": "x".repeat(200_000)});
    cluster.create(INGRESSES, &other).is(201);
    let old = format!(
        "{INGRESSES}?resourceVersionMatch=Exact&resourceVersion={}",
        version.as_str().unwrap()
    );
    wait::until("the version is forgotten", || cluster.get(&old).status == 410);
    let before = lists(&cluster);
    proxy.set(Fault::StallAfter(150_000));
    wait::until("it lists again", || lists(&cluster) > before);
    assert!(staleness(&server) > 0.0);
    wait::until("the look-up faults", || !claim(&server).allowed);
    claim(&server).assert_fault("hosts", "cannot look up");
}

#[test]
fn a_watch_that_gets_429_or_503_shows_as_stale_and_then_faults() {
    let Some(cluster) = Cluster::start() else { return };
    let port = Port::reserve();
    let front = plain_front(&cluster, &port);
    let servers = [429, 503].map(|status| {
        let proxy = Proxy::start(&[port.address()]);
        let server = serve_through(&proxy);
        proxy.set(Fault::Status(status));
        (server, proxy)
    });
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
