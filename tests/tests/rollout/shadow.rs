use serde_json::{Value, json};
use tollgate_tests::documents::{Policy, stamp, stamped};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, wait};

fn shadowed(name: &str, live: Value, candidate: Value) -> Policy {
    Policy::validator(name, live).with("shadow", json!({"settings": candidate}))
}

fn wait_for(server: &Server, policy: &str, counter: &str) -> Value {
    wait::for_value(&format!("{policy} has {counter}"), || {
        Some(server.policy(policy)["shadow"].take())
            .filter(|shadow| shadow[counter].as_u64() > Some(0))
    })
}

#[test]
fn a_shadow_that_spins_traps_or_denies_changes_no_answer() {
    let server = Server::with(&[
        // A shadow gets only idle time, of which a busy machine has little.
        shadowed("spins", json!({}), json!({"act": "spin"}))
            .with("limits", json!({"timeout": "80ms"})),
        shadowed("traps", json!({}), json!({"act": "panic"})),
        shadowed("denies", json!({}), json!({"deny": "everything"})),
        shadowed("allows", json!({"deny": "live"}), json!({})),
        shadowed("agrees", json!({}), json!({})),
    ]);
    for (name, counter) in [
        ("spins", "faults"),
        ("traps", "faults"),
        ("denies", "newDenials"),
        ("agrees", "agreements"),
    ] {
        server.admit(&format!("/validate/{name}"), &Review::pod()).assert_passed();
        wait_for(&server, name, counter);
    }
    server.admit("/validate/allows", &Review::pod()).assert_denied("live");
    wait_for(&server, "allows", "newAllows");

    let metrics = server.metrics();
    assert_eq!(metrics.sum("tollgate_shadow_evaluations_total", &[("result", "fault")]), 2.0);
    assert_eq!(metrics.sum("tollgate_faults_total", &[]), 0.0);
    assert_eq!(metrics.decisions("denies", "denied"), 0.0);
}

#[test]
fn a_full_queue_drops_and_counts() {
    let stuck =
        shadowed("p", json!({}), json!({"act": "spin"})).with("limits", json!({"timeout": "30s"}));
    let mebibyte =
        Review::pod().with("object/metadata/annotations", json!({"a": "x".repeat(1 << 20)}));
    // Past the bound on requests, and past the bound on bytes.
    for (review, count) in [(Review::pod(), 1_100), (mebibyte, 20)] {
        let server = Server::with(std::slice::from_ref(&stuck));
        for _ in 0..count {
            server.admit("/validate/p", &review).assert_passed();
        }
        wait_for(&server, "p", "dropped");
    }
}

#[test]
fn a_shadow_that_is_taken_out_stops_at_once() {
    // Four take every instance that shadows have.
    let names = ["a", "b", "c", "d"];
    let spinning = names.map(|name| {
        shadowed(name, json!({}), json!({"act": "spin"})).with("limits", json!({"timeout": "30s"}))
    });
    let server = Server::with(&spinning);
    for name in names {
        server.admit(&format!("/validate/{name}"), &Review::pod()).assert_passed();
    }

    server.rewrite(&[shadowed("mended", json!({}), json!({}))]);
    wait::until("they are replaced", || server.policies().len() == 1);
    server.admit("/validate/mended", &Review::pod()).assert_passed();
    wait_for(&server, "mended", "agreements");
    let faults = server.metrics().sum("tollgate_shadow_evaluations_total", &[("result", "fault")]);
    assert_eq!(faults, 0.0, "they ran until they timed out");
}

#[test]
fn a_mutator_is_compared_on_the_object_that_it_saw() {
    let add = |path: &str, value: Value| json!([{"op": "add", "path": path, "value": value}]);
    let candidate =
        json!({"settings": {"patchText": add("/metadata/labels/b", json!("2")).to_string()}});
    let policies = [
        Policy::patching("first", add("/metadata/labels", json!({"c": "0"}))).with("path", "/m"),
        Policy::patching("second", add("/metadata/labels/a", json!("1")))
            .with("path", "/m")
            .with("shadow", candidate),
    ];
    let server = Server::start(cli::serve().policies(&policies).arg("--expose-decisions"));
    let answer = server.admit("/m", &Review::pod());
    assert_eq!(answer.patched(&Review::pod())["metadata"]["labels"], json!({"a": "1", "c": "0"}));
    let difference = &wait_for(&server, "second", "differentPatches")["differences"][0];
    assert_eq!(difference["message"], "/metadata/labels/a, /metadata/labels/b");
    assert_eq!(difference["name"], "hello");
}

#[test]
fn details_of_requests_stay_hidden_by_default() {
    let server = Server::with(&[shadowed("p", json!({}), json!({"deny": "private words"}))]);
    server.admit("/validate/p", &Review::pod().named("private-name"));
    assert_eq!(wait_for(&server, "p", "newDenials")["differences"][0]["change"], "new_denial");
    for route in ["/policies", "/ui", "/metrics"] {
        assert!(!server.probe(route).text().unwrap().contains("private"), "{route}");
    }
}

#[test]
fn promotion_compiles_nothing() {
    let serve = cli::serve().cold();
    serve.work.write("old.wasm", stamped(1));
    serve.work.write("new.wasm", stamped(2));
    let server =
        Server::start(serve.policies(&[
            Policy::new("p", "old.wasm").with("shadow", json!({"module": "new.wasm"})),
        ]));
    let cache = server.state.join("compiled");
    std::fs::remove_dir_all(&cache).unwrap();

    server.rewrite(&[Policy::new("p", "new.wasm")]);
    wait::until("it is promoted", || server.policy("p")["shadow"].is_null());
    assert_contains!(server.admit("/validate/p", &Review::pod()).message, &stamp(2));
    assert!(!cache.exists(), "the module was compiled again");
}
