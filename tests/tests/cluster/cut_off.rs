//! Replicas whose connections to the API server go silent, while it still calls them.

use std::fs;

use serde_json::json;
use tollgate_tests::{
    assert_contains,
    chart::{NAME, Release, VALIDATING},
    cli::Tollgate,
    documents::Policy,
    proxy::{Fault, Proxy},
    server::Server,
    wait,
};

use crate::values_with;

/// A replica that reaches the API server through a proxy of its own.
struct Replica {
    name: &'static str,
    server: Server,
    link: Proxy,
}

fn start() -> Option<(Release, [Replica; 2])> {
    let release = Release::install(values_with(json!({"leaseDuration": "6s"})))?;
    let replicas = ["a", "b"].map(|name| {
        let api_server = release.cluster.endpoint.address;
        let link = Proxy::start(&[api_server]);
        let command = release.command(name, &release.pod_spec());
        let kubeconfig = release.cluster.kubeconfig().with_file_name(format!("{name}.kubeconfig"));
        let direct = fs::read_to_string(&kubeconfig).unwrap();
        let linked = direct.replace(&api_server.to_string(), &link.address.to_string());
        fs::write(kubeconfig, linked).unwrap();
        let mut server = Server::ready(command.spawn(), Some(""));
        server.wait_until_ready();
        Replica { name, server, link }
    });
    lead_service_to(&release, &[&replicas[0], &replicas[1]]);
    Some((release, replicas))
}

/// As the kubelet, the EndpointSlice controller and kube-proxy would. Nothing dials the addresses.
fn lead_service_to(release: &Release, ready: &[&Replica]) {
    release.route_to(&ready.iter().map(|replica| &replica.server).collect::<Vec<_>>());
    let endpoints = ready.iter().zip(1..).map(|(replica, host)| {
        let pod = json!({"kind": "Pod", "name": replica.name});
        json!({"addresses": [format!("192.0.2.{host}")], "targetRef": pod})
    });
    let slice = format!("/apis/discovery.k8s.io/v1/namespaces/{NAME}/endpointslices/{NAME}");
    release.cluster.merge_patch(&slice, &json!({"endpoints": Vec::from_iter(endpoints)})).is(200);
}

fn is_ready(replica: &Replica) -> bool {
    replica.server.probe("/readyz").status() == 200
}

#[test]
fn a_replica_that_alone_is_cut_off_is_waited_for_until_it_has_left_the_service() {
    let Some((release, [leader, lost])) = start() else { return };
    let traffic = release.traffic();
    lost.link.silence();
    release.apply(&Policy::new("added", "std:no-privileged").with("path", "/added"));
    wait::until("the status names the replica", || {
        let status = release.wait_for_reason("added", "Propagating");
        status.to_string().contains("waiting for b (ready, but cut off")
    });
    traffic.wait_for_calls(100);
    assert_eq!(release.paths(VALIDATING).len(), 1);
    let status = Tollgate::new("status").env("KUBECONFIG", release.cluster.kubeconfig()).run();
    assert_contains!(status.exits(1).stdout, "replica b has lost the API server");
    for replica in [&leader, &lost] {
        let page = replica.server.probe("/ui").text().unwrap();
        assert!(page.contains("replica b has lost the API server") && !page.contains("state good"));
    }

    lost.server.wait_for_check("it has lost the API server, and replica a has not");
    assert!(!is_ready(&lost) && is_ready(&leader));
    lead_service_to(&release, &[&leader]);
    release.wait_for_reason("added", "Enforced");

    lost.link.set(Fault::None);
    wait::until("it is ready again", || is_ready(&lost));
    assert!(!lost.server.policy("added").is_null());
    lead_service_to(&release, &[&leader, &lost]);
    traffic.wait_for_calls(100);
    traffic.finish();
}

#[test]
fn when_every_replica_is_cut_off_all_go_on_serving() {
    let Some((release, replicas)) = start() else { return };
    let traffic = release.traffic();
    replicas.iter().for_each(|replica| replica.link.silence());
    release.apply(&Policy::new("added", "std:no-privileged").with("path", "/added"));
    // The Leases' duration, and then several rounds of asking one another.
    let cut_off_at = std::time::Instant::now();
    while cut_off_at.elapsed().as_secs() < 12 {
        traffic.wait_for_calls(10);
        assert!(replicas.iter().all(is_ready));
    }
    replicas.iter().for_each(|replica| replica.link.set(Fault::None));
    release.wait_for_reason("added", "Enforced");
    traffic.finish();
}
