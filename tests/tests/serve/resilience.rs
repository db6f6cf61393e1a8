//! What a server needs of its machine, and how it does without.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::Command,
};

use serde_json::json;
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    connection::Connection,
    documents::{Policy, rule},
    folder::Folder,
    paths,
    review::{Review, pod_manifest},
    server::Server,
    wait,
};

#[test]
fn with_a_log_that_nobody_reads_it_answers_counts_the_lost_lines_and_stops() {
    let (_unread, stderr) = std::io::pipe().unwrap();
    let serve = cli::serve()
        .policies(&[Policy::validator("loud", json!({"act": "floodLog", "deny": "no"}))]);
    let mut server = Server::start_probed_by(serve, |serve| serve.spawn_logging_to(stderr));
    wait::until("lines are dropped", || {
        (0..20).for_each(|_| server.admit("/validate/loud", &Review::pod()).assert_denied("no"));
        server.metrics().sum("tollgate_log_lines_dropped_total", &[]) > 0.0
    });
    server.admit("/validate/loud", &Review::pod()).assert_denied("no");
    server.stop();
}

#[test]
fn a_low_limit_on_open_files_is_raised_and_a_burst_of_connections_is_queued() {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 256 && exec "$0" "$@""#]).arg(paths::binary());
    let serve = cli::for_serving(Tollgate::from_command(shell, "serve"));
    let mut server = Server::start(serve.policies(&[Policy::no_privileged()]));
    // While it is stopped, only the kernel's backlog can take them.
    server.process.signal(libc::SIGSTOP);
    let mut burst: Vec<_> = (0..400).map(|_| Connection::open(&server.endpoint)).collect();
    server.process.signal(libc::SIGCONT);
    let body = Review::pod().0.to_string();
    for connection in burst.iter_mut().rev().take(5) {
        assert_eq!(connection.post("/validate/no-privileged", &body).status, 200);
    }
    assert!(server.logged("cannot accept connections").is_empty());
}

#[test]
fn more_policies_than_instances_wait_their_turn() {
    let sleeper = |n| {
        let policy = Policy::validator(&format!("p{n}"), json!({"act": {"sleepMillis": 300}}));
        policy
            .with("rules", json!([rule("CREATE", "", "pods")]))
            .with("limits", json!({"timeout": "25s"}))
    };
    let server = Server::with(&(0..300).map(sleeper).collect::<Vec<_>>());
    let shared = server.policy("p0")["sharedPath"].take();
    server.admit(shared.as_str().unwrap(), &Review::pod()).assert_passed();
    assert_eq!(server.metrics().sum("tollgate_decisions_total", &[("outcome", "allowed")]), 300.0);
}

#[test]
fn a_load_that_failed_for_a_passing_cause_is_tried_again() {
    let server = Server::with(&[Policy::denying("a", "old")]);
    let in_two_seconds = jiff::Timestamp::now().as_second() + 2;
    let script = json!({"deny": "new", "onConfigure": {"failUntil": in_two_seconds}});
    server.rewrite(&[Policy::validator("a", script)]);
    wait::until("it loads", || server.admit("/validate/a", &Review::pod()).message.contains("new"));
    server.wait_for_health(200);
}

#[test]
fn a_state_directory_that_others_can_write_is_refused() {
    for mode in [0o777, 0o770, 0o1777] {
        let open = Folder::default();
        fs::set_permissions(open.path(), Permissions::from_mode(mode)).unwrap();
        for command in [
            cli::serve().policies(&[Policy::no_privileged()]),
            cli::check(&[Policy::no_privileged()])
                .file("pod.json", pod_manifest("web", false).to_string()),
        ] {
            let refused = command.flag("--state-dir", open.path()).run().exits(2);
            assert_contains!(refused.stderr, "another user can write", "--state-dir");
        }
    }
}

#[test]
fn a_removed_policy_leaves_no_metric_series() {
    let server = Server::with(&[Policy::denying("gone", "no"), Policy::denying("kept", "no")]);
    for path in ["/validate/gone", "/validate/kept"] {
        server.admit(path, &Review::pod()).assert_denied("no");
    }
    server.rewrite(&[Policy::denying("kept", "still no")]);
    wait::until("its series go", || !server.metrics().0.contains("gone"));
    assert_eq!(server.metrics().decisions("kept", "denied"), 1.0);
}
