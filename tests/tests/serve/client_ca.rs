//! `--client-ca`.

use tollgate_tests::{
    assert_contains, cli, client::Client, pki::Authority, review::Review, server::Server, wait,
};

fn server(ca: &Authority) -> Server {
    let serve = cli::serve().arg("std:no-privileged").arg("--client-ca");
    Server::start(serve.file("clients.crt", ca.pem()))
}

fn caller(server: &Server, ca: &Authority) -> Client {
    server.endpoint.client_as(&ca.issue(&["kube-apiserver"]))
}

fn is_served(client: &Client) -> bool {
    client.try_admit("/validate/no-privileged", &Review::pod()).is_ok()
}

#[test]
fn policy_paths_need_a_trusted_certificate_and_probes_do_not() {
    let ca = Authority::default();
    let server = server(&ca);
    assert!(is_served(&caller(&server, &ca)));
    assert!(!is_served(&caller(&server, &Authority::default())));
    assert!(!is_served(&server.endpoint.client()));
    assert_eq!(server.metrics().decisions("no-privileged", "allowed"), 1.0);
    for path in ["/", "/readyz"] {
        assert_eq!(server.client.get(path).status(), 200);
    }
}

#[test]
fn the_ca_rotates_through_a_bundle_of_both() {
    let old = Authority::default();
    let new = Authority::default();
    let server = server(&old);
    // Each keeps its TLS sessions, which must not outlive the trust that they began with.
    let old_caller = caller(&server, &old);
    let new_caller = caller(&server, &new);
    assert!(is_served(&old_caller) && !is_served(&new_caller));

    server.work.write("clients.crt", old.pem() + &new.pem());
    wait::until("the new CA is trusted", || is_served(&new_caller));
    assert!(is_served(&old_caller));

    server.work.write("clients.crt", new.pem());
    wait::until("the old CA is dropped", || !is_served(&caller(&server, &old)));
    assert!(is_served(&new_caller) && !is_served(&old_caller));
    assert!(server.metrics().reloads("client_ca", "success") >= 1.0);
}

#[test]
fn a_broken_ca_neither_opens_nor_shuts_the_door() {
    let ca = Authority::default();
    let server = server(&ca);
    server.work.write("clients.crt", "");
    assert_contains!(server.wait_for_health(503).to_string(), "clients.crt");
    assert!(is_served(&caller(&server, &ca)));
    assert!(!is_served(&server.endpoint.client()));
    assert!(server.metrics().reloads("client_ca", "failure") >= 1.0);
}

#[test]
fn a_broken_ca_ends_the_start() {
    let serve = cli::serve().arg("std:no-privileged").arg("--client-ca").file("clients.crt", "?");
    assert_contains!(serve.run().exits(2).stderr, "clients.crt");
}
