//! Clients that are slow, idle or too many.

use std::{io::Write, net::TcpStream};

use serde_json::json;
use tollgate_tests::{
    connection::Connection, documents::Policy, review::Review, server::Server, wait,
};

const PATH: &str = "/validate/no-privileged";

#[test]
fn stalled_handshakes_heads_and_bodies_hold_up_nobody() {
    let server = Server::with(&[Policy::no_privileged()]);
    let mut stalled = Vec::new();
    for _ in 0..50 {
        let mut half_open = TcpStream::connect(server.endpoint.address).unwrap();
        half_open.write_all(&[0x16, 3, 1]).unwrap();
        let [mut in_head, mut in_body] = [(); 2].map(|()| Connection::open(&server.endpoint));
        in_head.send("POST /validate").unwrap();
        in_body.send_head(&format!("{PATH}?timeout=1s"), &["Content-Length: 1000"]);
        stalled.push((half_open, in_head, in_body));
    }
    server.endpoint.client().admit(PATH, &Review::privileged_pod()).assert_denied("privileged");
    assert!(stalled.iter_mut().all(|(.., in_body)| in_body.reply().status == 408));
}

#[test]
fn running_out_of_descriptors_passes() {
    let server = Server::with(&[Policy::no_privileged()]);
    server.admit(PATH, &Review::pod()).assert_passed();
    let limit = libc::rlimit { rlim_cur: 64, rlim_max: 64 };
    // SAFETY: the new limit outlives the call, and the old one is not asked for.
    let status = unsafe {
        libc::prlimit(
            server.process.id().cast_signed(),
            libc::RLIMIT_NOFILE,
            &limit,
            std::ptr::null_mut(),
        )
    };
    assert_eq!(status, 0);
    let idle: Vec<_> =
        (0..100).map(|_| TcpStream::connect(server.endpoint.address).unwrap()).collect();
    wait::until("it runs out", || !server.logged("cannot accept connections").is_empty());
    server.admit(PATH, &Review::privileged_pod()).assert_denied("privileged");
    drop(idle);
    server.endpoint.client().admit(PATH, &Review::privileged_pod()).assert_denied("privileged");
    server.wait_for_health(200);
}

#[test]
fn a_body_that_finds_no_room_gets_429() {
    let server = Server::with(&[Policy::no_privileged()]);
    let announce = |timeout: &str| {
        let mut connection = Connection::open(&server.endpoint);
        connection.send_head(&format!("{PATH}?timeout={timeout}"), &["Content-Length: 50000000"]);
        connection
    };
    let _holding = [announce("30s"), announce("30s")];
    let refused = wait::for_value("the room is taken", || {
        Some(announce("1s").reply()).filter(|reply| reply.status == 429)
    });
    assert!(refused.headers.contains_key("retry-after"));
    server.admit(PATH, &Review::pod()).assert_passed();
}

#[test]
fn a_crowd_on_a_spinning_policy_is_never_allowed() {
    let server = Server::with(&[Policy::validator("spin", json!({"act": "spin"}))]);
    let body = Review::pod().0.to_string();
    let mut crowd: Vec<_> = (0..64).map(|_| Connection::open(&server.endpoint)).collect();
    for connection in &mut crowd {
        connection
            .send_head("/validate/spin?timeout=2s", &[&format!("Content-Length: {}", body.len())]);
        connection.send(&body).unwrap();
    }
    for reply in crowd.iter_mut().map(Connection::reply) {
        let is_denial = String::from_utf8_lossy(&reply.body).contains(r#""allowed":false"#);
        assert!(reply.status == 429 || is_denial, "{reply:?}");
    }
}
