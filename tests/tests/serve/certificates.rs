//! The serving certificate.

use std::fs;

use tollgate_tests::{
    assert_contains, cli,
    client::Endpoint,
    folder::{Folder, Update},
    load::Load,
    pki::{Authority, LOOPBACK, Pair},
    process::Process,
    review::Review,
    server::Server,
    tools, wait,
};

struct Fixture {
    server: Server,
    volume: Folder,
    authority: Authority,
    first: Pair,
}

impl Fixture {
    fn start() -> Self {
        let volume = Folder::default();
        let authority = Authority::default();
        let first = authority.issue(&LOOPBACK);
        let serve =
            cli::serve().arg("std:no-privileged").tls(first.install(&volume, Update::Rename));
        Self { server: Server::start_trusting(serve, &authority.pem()), volume, authority, first }
    }

    /// Requests that each need a full handshake.
    fn handshakes(&self) -> Load {
        let endpoint = self.server.endpoint.clone();
        let review = Review::pod();
        Load::start(1, move || {
            endpoint.client().try_admit("/validate/no-privileged", &review).map(drop)
        })
    }

    #[track_caller]
    fn wait_until_serving(&self, pair: &Pair) {
        wait::until("the pair serves", || self.server.endpoint.certificate() == pair.der);
        self.server.wait_for_health(200);
        let expiry =
            self.server.metrics().sum("tollgate_certificate_expiry_timestamp_seconds", &[]);
        assert_eq!(expiry, pair.expiry as f64);
    }

    #[track_caller]
    fn assert_broken_but_serving(&self, pair: &Pair) {
        assert_eq!(self.server.wait_for_health(503)["parts"]["certificate"]["status"], "down");
        assert_eq!(self.server.probe("/readyz").status(), 200);
        assert_eq!(self.server.endpoint.certificate(), pair.der);
    }
}

#[test]
fn the_halves_of_a_pair_may_arrive_in_either_order() {
    let fixture = Fixture::start();
    let load = fixture.handshakes();
    let mut serving = fixture.first.clone();
    for key_first in [false, true] {
        let next = fixture.authority.issue(&LOOPBACK);
        let mut halves = [("tls.crt", &next.certificate), ("tls.key", &next.key)];
        halves.rotate_left(key_first.into());
        fixture.volume.write(halves[0].0, halves[0].1);
        fixture.assert_broken_but_serving(&serving);
        load.wait_for_calls(5);
        fixture.volume.write(halves[1].0, halves[1].1);
        fixture.wait_until_serving(&next);
        serving = next;
    }
    load.finish();
    let metrics = fixture.server.metrics();
    assert!(metrics.reloads("certificate", "failure") >= 2.0);
    assert!(metrics.reloads("certificate", "success") >= 2.0);
}

#[test]
fn a_new_certificate_for_the_same_key_takes_over() {
    let fixture = Fixture::start();
    let load = fixture.handshakes();
    let renewed = fixture.authority.certify(&LOOPBACK, &fixture.first.key);
    fixture.volume.write("tls.crt", &renewed.certificate);
    fixture.wait_until_serving(&renewed);
    load.finish();
}

#[test]
fn a_half_written_or_missing_file_leaves_the_old_pair_serving() {
    let fixture = Fixture::start();
    let load = fixture.handshakes();
    let first = &fixture.first;
    for (name, whole) in [("tls.crt", &first.certificate), ("tls.key", &first.key)] {
        for part in [Some(&whole[..whole.len() / 2]), Some(""), None] {
            match part {
                Some(part) => fs::write(fixture.volume.join(name), part).unwrap(),
                None => fixture.volume.remove(name),
            }
            fixture.assert_broken_but_serving(first);
            fixture.volume.write(name, whole);
            fixture.wait_until_serving(first);
        }
    }
    load.finish();
}

#[test]
fn rsa_and_ecdsa_keys_load_in_their_usual_forms() {
    if tools::skip_without(&["openssl"]) {
        return;
    }
    let openssl = |arguments: &str, input: &str| {
        let mut command = tools::command("openssl");
        command.args(arguments.split(' '));
        Process::spawn_with_input(command, input.as_bytes()).finish().exits(0).stdout
    };
    let fixture = Fixture::start();
    for (generate, header) in [
        ("genrsa 2048", "BEGIN PRIVATE KEY"),
        ("genrsa -traditional 2048", "BEGIN RSA PRIVATE KEY"),
        ("genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256", "BEGIN PRIVATE KEY"),
        ("ecparam -genkey -noout -name secp384r1", "BEGIN EC PRIVATE KEY"),
        ("ecparam -genkey -name prime256v1", "BEGIN EC PARAMETERS"),
    ] {
        let key = openssl(generate, "");
        assert_contains!(key, header);
        let mut pair = fixture.authority.certify(&LOOPBACK, &openssl("pkey", &key));
        pair.key = key;
        pair.certificate += &fixture.authority.pem();
        pair.install(&fixture.volume, Update::Rename);
        fixture.wait_until_serving(&pair);
    }
}

#[test]
fn a_bad_pair_ends_the_start() {
    let volume = Folder::default();
    let authority = Authority::default();
    let mismatched = Pair { key: authority.issue(&LOOPBACK).key, ..authority.issue(&LOOPBACK) };
    let serve = || cli::serve().arg("std:no-privileged");
    let output = serve().tls(mismatched.install(&volume, Update::Rename)).run().exits(2);
    assert_contains!(output.stderr, "tls.key");
    let output = serve().flag("--tls-cert", volume.join("tls.crt")).run().exits(2);
    assert_contains!(output.stderr, "--tls-key");
}

#[test]
fn the_development_ca_outlasts_a_restart() {
    let mut first = Server::start(cli::serve().arg("std:no-privileged"));
    first.stop();
    let again = cli::serve().arg("std:no-privileged").flag("--state-dir", first.state.path());
    let second = Server::start_trusting(again, &first.endpoint.ca);
    assert_eq!(second.client.get("/healthz").status(), 200);

    let distrustful = Endpoint { ca: Authority::default().pem(), ..second.endpoint.clone() };
    assert!(distrustful.client().try_admit("/validate/no-privileged", &Review::pod()).is_err());
}
