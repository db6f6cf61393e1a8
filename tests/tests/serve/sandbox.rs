//! Guests that misbehave.

use std::{
    io::ErrorKind,
    net::TcpListener,
    thread,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};
use tollgate_tests::{assert_contains, documents::Policy, review::Review, server::Server};

const PATH: &str = "/validate/guest";

/// A guest that does `act` for a pod named `trigger`, with all the time it needs.
fn acting(act: Value) -> Policy {
    Policy::validator("guest", json!({"only": "trigger", "act": act}))
        .with("limits", json!({"timeout": "25s"}))
}

fn trigger() -> Review {
    Review::pod().named("trigger")
}

/// The trigger is a fault every time, and the request after it is served.
#[track_caller]
fn assert_contained(policy: Policy, text: &str, cause: &str) {
    let server = Server::with(&[policy]);
    for _ in 0..2 {
        server.admit(PATH, &trigger()).assert_fault("guest", text);
        server.admit(PATH, &Review::pod()).assert_passed();
    }
    assert_eq!(server.metrics().faults("guest", cause), 2.0);
}

#[test]
fn a_loop_ends_at_the_default_deadline() {
    assert_contained(acting(json!("spin")).with("limits", json!({})), "deadline", "deadline");
}

#[test]
fn a_sleep_ends_at_the_deadline() {
    let sleeper = acting(json!({"sleepMillis": 20_000})).with("limits", json!({"timeout": "1s"}));
    assert_contained(sleeper, "deadline", "deadline");
}

#[test]
fn memory_is_capped_by_default() {
    assert_contained(acting(json!({"allocateMebibytes": 129})), "memory", "memory");
}

#[test]
fn the_memory_cap_is_the_policys_own() {
    let capped = |name, memory| {
        Policy::validator(name, json!({"act": {"allocateMebibytes": 160}}))
            .with("limits", json!({"memory": memory, "timeout": "25s"}))
    };
    let server = Server::with(&[capped("small", "150Mi"), capped("large", "170Mi")]);
    server.admit("/validate/small", &Review::pod()).assert_fault("small", "memory");
    server.admit("/validate/large", &Review::pod()).assert_passed();
}

#[test]
fn endless_recursion_is_a_fault() {
    assert_contained(acting(json!("recurse")), "stack", "stack");
}

#[test]
fn a_panic_is_a_fault() {
    assert_contained(acting(json!("panic")), "trap", "trap");
}

#[test]
fn the_message_of_a_panic_is_logged_as_an_error() {
    let server = Server::with(&[Policy::guest("guest", "panicking")]);
    server.admit(PATH, &Review::pod()).assert_fault("guest", "trap");
    let record = server.wait_for_log("guest output", "guest");
    assert_eq!(record["level"], "ERROR");
    assert!(record["text"].as_str().unwrap().ends_with("no way → out"), "{record}");
}

#[test]
fn an_error_is_a_fault_and_not_a_denial() {
    assert_contained(acting(json!({"fail": "out of ideas"})), "out of ideas", "error");
}

#[test]
fn a_bad_patch_is_a_fault() {
    let cases = [
        ("no-parent", r#"[{"op": "add", "path": "/missing/key", "value": 1}]"#),
        ("no-key", r#"[{"op": "remove", "path": "/missing"}]"#),
        ("no-such-op", r#"[{"op": "shuffle", "path": "/spec"}]"#),
        ("no-array", "{}"),
        ("no-json", "[{"),
    ];
    let policies = cases.map(|(name, text)| Policy::mutator(name, json!({"patchText": text})));
    let server = Server::with(&policies);
    for (name, _) in cases {
        server.admit(&format!("/mutate/{name}"), &Review::pod()).assert_fault(name, "patch");
    }
    assert_eq!(server.metrics().faults("no-parent", "patch"), 1.0);
    let fitting = Review::pod().with("object/missing", json!({}));
    assert!(server.admit("/mutate/no-parent", &fitting).patch.is_some());
}

#[test]
fn output_reaches_the_log_as_text() {
    let forged = r#"{"message":"forged"}"#;
    let server = Server::with(&[
        Policy::validator("logs", json!({"act": {"log": format!("hello\n{forged}")}})),
        Policy::validator("prints", json!({"act": {"print": format!("hello\n{forged}\n")}})),
    ]);
    for name in ["logs", "prints"] {
        server.admit(&format!("/validate/{name}"), &Review::pod()).assert_passed();
        let record = server.wait_for_log("guest output", name);
        assert_contains!(record["text"].as_str().unwrap(), "hello");
    }
    assert!(server.logged("forged").is_empty());
}

#[test]
fn a_flood_of_output_is_capped() {
    for flood in ["floodLog", "floodStreams"] {
        let mut server = Server::with(&[acting(json!(flood))]);
        server.admit(PATH, &trigger()).assert_passed();
        server.admit(PATH, &Review::pod()).assert_passed();
        server.stop();
        let records = server.logged("guest output");
        let texts: Vec<_> = records.iter().map(|record| record["text"].as_str().unwrap()).collect();
        assert!((1..=64).contains(&texts.len()), "{flood}: {} lines", texts.len());
        assert!(texts.concat().len() <= 8 * 1024, "{flood}");
    }
}

#[test]
fn a_guest_has_no_files_and_no_environment() {
    let server = Server::with(&[acting(json!("lookAround"))]);
    server.admit(PATH, &trigger()).assert_warned(&["folders=0 variables=0"]);
}

#[test]
fn a_guest_has_no_sockets() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let server = Server::with(&[acting(json!({"connect": listener.local_addr().unwrap().port()}))]);
    server.admit(PATH, &trigger()).assert_warned(&["connected=false"]);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    server.admit(PATH, &Review::pod()).assert_passed();
}

#[test]
fn a_guest_has_a_clock_and_fresh_randomness() {
    let server = Server::with(&[acting(json!("observe"))]);
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let observe = || {
        let before = now();
        let answer = server.admit(PATH, &trigger());
        let (_, found) = answer.warnings[0].split_once("now=").unwrap();
        let (time, random) = found.split_once(" random=").unwrap();
        assert!((before..=now()).contains(&time.parse().unwrap()), "{answer:?}");
        random.to_owned()
    };
    assert_ne!(observe(), observe());
}

#[test]
fn a_counter_always_reads_zero() {
    let server = Server::with(&[acting(json!("count"))]);
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..25).for_each(|_| server.admit(PATH, &trigger()).assert_warned(&["count=0"]));
            });
        }
    });
}

#[test]
fn stuck_guests_stall_neither_probes_nor_other_paths() {
    for act in [json!("spin"), json!({"sleepMillis": 60_000})] {
        let server = Server::with(&[acting(act), Policy::no_privileged()]);
        thread::scope(|scope| {
            let stuck: Vec<_> = (0..16)
                .map(|_| scope.spawn(|| server.admit("/validate/guest?timeout=6s", &trigger())))
                .collect();
            // A stalled server would finish only the rounds that came before the guests did.
            let mut rounds = 0;
            while rounds < 20 && !stuck.iter().any(|call| call.is_finished()) {
                thread::sleep(Duration::from_millis(10));
                assert_eq!(server.probe("/readyz").status(), 200);
                assert_eq!(server.client.get("/healthz").status(), 200);
                server.admit("/validate/no-privileged", &Review::pod()).assert_passed();
                rounds += 1;
            }
            assert_eq!(rounds, 20);
            for call in stuck {
                call.join().unwrap().assert_fault("guest", "deadline");
            }
        });
    }
}

#[test]
fn waiting_for_a_turn_is_no_fault() {
    let sleeper = acting(json!({"sleepMillis": 100})).with("limits", json!({"timeout": "2s"}));
    let server = Server::with(&[sleeper]);
    thread::scope(|scope| {
        for _ in 0..100 {
            scope.spawn(|| server.admit(PATH, &trigger()).assert_passed());
        }
    });
}
