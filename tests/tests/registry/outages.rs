use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use serde_json::json;
use tollgate_tests::{
    assert_contains, cli,
    documents::{Policy, digest, stamp, stamped},
    folder::Folder,
    paths,
    proxy::Fault,
    registry::Registry,
    review::Review,
    server::Server,
    wait,
};

use crate::{PATH, bundle, cached, check, hex, load, serve, wait_for_stamp};

#[test]
fn a_registry_that_fails_changes_nothing() {
    let Some(registry) = Registry::start() else { return };
    registry.push_module(stamped(1), "stamped:live");
    let server = Server::start(serve(&registry, "stamped:live"));
    let load = load(&server, &[1, 2]);
    registry.proxy.set(Fault::Down);
    server.wait_for_error("stamped", "cannot reach");
    registry.push_module(stamped(2), "stamped:live");
    for (fault, reason) in [
        (Fault::Status(401), "refuses access"),
        (Fault::Status(429), "answered 429"),
        (Fault::CutAfter(4000), "cut short"),
        (Fault::Hang, "timed out"),
    ] {
        registry.proxy.set(fault);
        server.wait_for_error("stamped", reason);
        server.admit(PATH, &Review::pod()).assert_denied(&stamp(1));
    }
    assert_eq!(server.probe("/readyz").status(), 200);
    registry.proxy.set(Fault::None);
    wait_for_stamp(&server, 2);
    load.finish();
}

#[test]
fn a_corrupt_blob_is_refused() {
    let Some(registry) = Registry::start() else { return };
    registry.push_module(stamped(1), "stamped:live");
    let server = Server::start(serve(&registry, "stamped:live"));
    let next = registry.push_module(stamped(2), "stamped:next");
    // This registry checks a blob whenever it reads one, so the damage is done on the way.
    registry.proxy.set(Fault::FlipAfter(8000));
    registry.tag("stamped", &next, "live");
    server.wait_for_error("stamped", "does not match its digest");
    server.admit(PATH, &Review::pod()).assert_denied(&stamp(1));
    registry.proxy.set(Fault::None);
    wait_for_stamp(&server, 2);
}

#[test]
fn other_changes_go_on_while_a_registry_hangs() {
    let Some(registry) = Registry::start() else { return };
    registry.push_module(stamped(1), "stamped:live");
    let remote = Policy::new("stamped", &registry.reference("stamped:live"));
    let server = Server::start(
        registry
            .allow(cli::serve())
            .flag("--poll-interval", "100ms")
            .policies(std::slice::from_ref(&remote)),
    );
    registry.proxy.set(Fault::Hang);
    server.rewrite(&[remote.clone().with("message", "edited")]);
    wait::until("the edit is live", || {
        server.admit(PATH, &Review::pod()).message.contains("edited")
    });
    server.rewrite(&[remote.with("shadow", json!({"module": registry.reference("stamped:new")}))]);
    server.wait_for_error("stamped", "still being fetched");
}

#[test]
fn a_restart_serves_the_last_good_version_after_a_bad_push_a_kill_and_an_outage() {
    let Some(registry) = Registry::start() else { return };
    let state = Folder::default();
    let start = || {
        let serve = serve(&registry, "bundle:live");
        std::os::unix::fs::symlink(state.join("registry"), serve.state.join("registry")).unwrap();
        Server::start(serve)
    };
    fs::create_dir(state.join("registry")).unwrap();
    registry.push(bundle(1, 1).path().into(), "bundle:live");
    let server = start();
    registry.push(bundle(2, 1).path().into(), "bundle:live");
    server.wait_for_error("stamped", "stamps a pod");
    drop(server);

    let server = start();
    server.admit(PATH, &Review::pod()).assert_denied(&stamp(1));
    server.wait_for_error("stamped", "stamps a pod");
    registry.proxy.set(Fault::StallAfter(6000));
    registry.push(bundle(3, 3).path().into(), "bundle:live");
    let is_partial = |path: &std::path::PathBuf| {
        path.file_name().unwrap().as_encoded_bytes().starts_with(b".tmp")
    };
    wait::until("a download is under way", || cached(&state).iter().any(is_partial));
    drop(server);

    registry.proxy.set(Fault::Down);
    let server = start();
    server.admit(PATH, &Review::pod()).assert_denied(&stamp(1));
    server.wait_for_error("stamped", "cannot reach");
    // An offline command never passes an old version off as the tag's.
    assert_contains!(
        check(&registry, "bundle:live").flag("--state-dir", state.path()).run().exits(2).stderr,
        "cannot reach"
    );

    let yesterday = SystemTime::now() - Duration::from_secs(24 * 3600);
    let old = cached(&state)
        .into_iter()
        .filter(|path| is_partial(path) || path.ends_with(hex(&digest(stamped(2)))))
        .collect::<Vec<_>>();
    old.iter().for_each(|path| File::open(path).unwrap().set_modified(yesterday).unwrap());
    assert_eq!(old.len(), 2);
    registry.proxy.set(Fault::None);
    wait_for_stamp(&server, 3);
    wait::until("what is old and unused is collected", || !old.iter().any(|path| path.exists()));
}

#[test]
fn a_digest_is_never_polled() {
    let Some(registry) = Registry::start() else { return };
    let pushed = registry.push_module(stamped(1), "stamped:live");
    let _pinned = Server::start(serve(&registry, &format!("stamped@{pushed}")));
    let connections = registry.proxy.connections();
    // A second server, polling a tag at the same interval but not through the proxy, is the clock.
    let polling = Server::start(
        registry
            .allow(cli::serve())
            .flag("--poll-interval", "100ms")
            .arg(format!("oci://{}", registry.name("stamped:live"))),
    );
    for number in [2, 3] {
        registry.push_module(stamped(number), "stamped:live");
        wait_for_stamp(&polling, number);
    }
    assert_eq!(registry.proxy.connections(), connections);
}

#[test]
fn the_first_format_of_a_bundle_and_of_the_store_still_opens() {
    let Some(registry) = Registry::start() else { return };
    registry.proxy.set(Fault::Down);
    let reference = registry.reference("stored:v1");
    let serve = serve(&registry, "stored:v1");
    let stored = |name: &str| fs::read(paths::root("tests/stored/bundle-v1").join(name)).unwrap();
    for name in ["manifest.json", "policy.yaml"] {
        serve.state.write(&format!("registry/blobs/{}", hex(&digest(stored(name)))), stored(name));
    }
    let record = json!({"version": 1, "reference": reference, "manifest": digest(stored("manifest.json")), "blobs": []});
    serve.state.write(&format!("registry/kept/{}", hex(&digest(&reference))), record.to_string());
    Server::start(serve)
        .admit("/validate/stored", &Review::privileged_pod())
        .assert_denied("privileged");
}
