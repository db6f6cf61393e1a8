//! An API server that asks a client to come back in a moment, as it does while it fills a cache.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::json;
use tollgate_tests::assert_contains;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::port::Port;
use tollgate_tests::wait;

use crate::audit::{install_report_crds, report};
use crate::plain::{plain_front, through};
use crate::{INGRESSES, ingress, unique_hosts};

fn come_back_in(seconds: u32) -> Reply {
    let message = "storage is (re)initializing";
    let status = json!({"kind": "Status", "status": "Failure", "code": 429, "message": message});
    Reply::status(429).with("retry-after", seconds).with_body(status.to_string())
}

fn audit(front: &Front) -> Tollgate {
    through(front.address, Tollgate::new("audit").arg("-p").policies(&[unique_hosts()]))
}

#[test]
fn lists_watches_and_writes_that_are_told_to_come_back_do_so_with_no_complaint() {
    let Some(cluster) = Cluster::start() else { return };
    install_report_crds(&cluster);
    for name in ["one", "two"] {
        cluster.create(INGRESSES, &ingress(name, "a.example.com")).is(201);
    }
    let port = Port::reserve();
    let _plain = plain_front(&cluster, &port);
    let seen = Mutex::new(HashSet::new());
    let front = Front::start(port.address(), move |call| {
        let is_for_objects =
            ["/ingresses", "/policyreports"].iter().any(|it| call.path.contains(it));
        let is_new = seen.lock().unwrap().insert((call.method.clone(), call.path.clone()));
        (is_for_objects && is_new).then(|| come_back_in(1))
    });

    let output = audit(&front).arg("--write-reports").run();
    assert!(!output.stderr.contains("initializing"), "{}", output.stderr);
    wait::until("both are reported", || report(&cluster, "default")["summary"]["fail"] == 2);
    assert!(front.calls().iter().any(|call| call.path.contains("watch=true")));
}

#[test]
fn a_command_that_is_told_to_wait_long_ends_with_the_cause() {
    let Some(cluster) = Cluster::start() else { return };
    let port = Port::reserve();
    let _plain = plain_front(&cluster, &port);
    let front = Front::start(port.address(), |call| {
        call.path.contains("/ingresses").then(|| come_back_in(600))
    });
    assert_contains!(audit(&front).run().exits(2).stderr, "storage is (re)initializing");
}
