//! What a change on disk may and may not do to the policies that are serving.

use std::{
    ffi::CString,
    fs::{self, File},
    io::Read,
    os::{fd::FromRawFd, unix::ffi::OsStrExt},
    path::Path,
};

use serde_json::json;
use tollgate_tests::{
    answer::Answer,
    assert_contains, cli,
    connection::Connection,
    documents::{Policy, digest, stamp, stamped, yaml},
    review::Review,
    server::Server,
    wait,
};

#[track_caller]
fn assert_says(server: &Server, name: &str, text: &str) {
    server.admit(&format!("/validate/{name}"), &Review::pod()).assert_denied(text);
}

#[track_caller]
fn wait_until_says(server: &Server, name: &str, text: &str) {
    wait::until(&format!("{name} says {text:?}"), || {
        let answer = server.client.try_admit(&format!("/validate/{name}"), &Review::pod());
        answer.is_ok_and(|answer| answer.message.contains(text))
    });
}

/// Serves a directory with `a.yaml` and `b.yaml`, whose policies `a` and `b` say `old`.
fn two_files() -> Server {
    let serve = cli::serve().arg(".");
    for name in ["a", "b"] {
        serve.work.write(&format!("{name}.yaml"), yaml(&[Policy::denying(name, "old")]));
    }
    Server::start(serve)
}

#[test]
fn new_settings_make_a_new_revision_of_the_same_module() {
    let server = Server::with(&[Policy::denying("a", "old"), Policy::denying("b", "same")]);
    let a = server.policy("a");
    let b = server.policy("b");
    server.rewrite(&[Policy::denying("a", "new"), Policy::denying("b", "same")]);
    wait_until_says(&server, "a", "new");
    assert_eq!(server.policy("a")["digest"], a["digest"]);
    assert_ne!(server.policy("a")["revision"], a["revision"]);
    assert_eq!(server.policy("b")["revision"], b["revision"]);
    wait::until("the reload is counted", || server.metrics().reloads("policies", "success") > 0.0);
}

#[test]
fn a_truncated_or_missing_module_leaves_the_old_one_serving() {
    let serve = cli::serve().policies(&[Policy::new("a", "module.wasm")]);
    serve.work.write("module.wasm", stamped(1));
    let server = Server::start(serve);
    let new = stamped(2);
    for broken in [Some(&new[..new.len() / 2]), Some(&[][..]), None] {
        match broken {
            Some(bytes) => drop(server.work.write("module.wasm", bytes)),
            None => server.work.remove("module.wasm"),
        }
        server.wait_for_error("a", "module.wasm");
        assert_says(&server, "a", &stamp(1));
        assert_eq!(server.policy("a")["digest"], digest(stamped(1)));
        server.work.write("module.wasm", stamped(1));
        wait::until("the error clears", || server.policy("a")["error"].is_null());
    }
    server.work.write("module.wasm", new);
    wait_until_says(&server, "a", &stamp(2));
}

#[test]
fn a_broken_file_leaves_the_old_version_serving_and_says_why() {
    let good = [Policy::denying("a", "old")];
    let refused = Policy::validator("a", json!({"onConfigure": {"fail": "will not do"}}));
    let cases = [
        ("spec: [".to_owned(), "policies.yaml"),
        (String::new(), "policies.yaml"),
        (yaml(&[refused]), "policy a: spec.settings is refused"),
        (yaml(&[Policy::denying("a", "new").with("mdoe", "warn")]), "mdoe"),
        (yaml(&[Policy::denying("a", "new").with("path", "/readyz")]), "/readyz"),
    ];
    let server = Server::with(&good);
    for (content, reason) in &cases {
        server.work.write("policies.yaml", content);
        server.wait_for_error("a", reason);
        assert_says(&server, "a", "old");
        let health = server.wait_for_health(503);
        assert_eq!(health["status"], "down");
        assert_contains!(health["parts"]["policies"]["errors"].to_string(), reason);
        assert_eq!(server.probe("/readyz").status(), 200);

        server.rewrite(&good);
        server.wait_for_health(200);
        assert!(server.policy("a")["error"].is_null());
    }
    assert_contains!(server.process.stderr(), "will not do");
    assert!(server.metrics().reloads("policies", "failure") >= cases.len() as f64);
}

#[test]
fn a_file_swaps_whole_or_not_at_all() {
    let server = Server::with(&[Policy::denying("a", "old"), Policy::denying("b", "old")]);
    server.rewrite(&[Policy::denying("a", "new"), Policy::new("b", "gone.wasm")]);
    server.wait_for_error("b", "gone.wasm");
    assert_says(&server, "a", "old");
    assert_says(&server, "b", "old");
}

#[test]
fn a_broken_file_holds_no_other_back() {
    let server = two_files();
    server.work.write("a.yaml", "spec: [");
    server.wait_for_error("a", "a.yaml");
    server.work.write("b.yaml", yaml(&[Policy::denying("b", "new")]));
    server.work.write("c.yaml", yaml(&[Policy::denying("c", "new")]));
    wait_until_says(&server, "b", "new");
    wait_until_says(&server, "c", "new");
    assert_says(&server, "a", "old");
}

#[test]
fn a_new_file_cannot_take_a_name_that_is_serving() {
    let server = two_files();
    server.work.write("0.yaml", yaml(&[Policy::validator("a", json!({}))]));
    assert_contains!(server.wait_for_health(503).to_string(), "0.yaml");
    assert_says(&server, "a", "old");
}

#[test]
fn a_botched_rename_drops_no_check() {
    let server = two_files();
    server.work.write("renamed.yaml", "spec: [");
    server.work.remove("a.yaml");
    // Once this change is live, the server has seen the two before it.
    server.work.write("b.yaml", yaml(&[Policy::denying("b", "new")]));
    wait_until_says(&server, "b", "new");
    assert_says(&server, "a", "old");

    server.work.write("renamed.yaml", yaml(&[Policy::denying("a", "moved")]));
    wait_until_says(&server, "a", "moved");
    server.wait_for_health(200);
}

#[test]
fn a_source_that_vanishes_keeps_its_policies() {
    let server = Server::with(&[Policy::denying("a", "old")]);
    server.work.remove("policies.yaml");
    server.wait_for_error("a", "policies.yaml");
    assert_says(&server, "a", "old");
}

#[test]
fn a_removed_path_goes_on_answering_and_allows() {
    let server = two_files();
    server.work.remove("a.yaml");
    wait::until("a is removed", || server.policy("a").is_null());
    server.admit("/validate/a", &Review::pod()).assert_passed();
    assert_says(&server, "b", "old");
    server.wait_for_health(200);
}

#[test]
fn a_request_in_flight_finishes_on_the_version_that_it_began_with() {
    let server = Server::with(&[Policy::denying("a", "old")]);
    let review = Review::pod();
    let mut connection = Connection::open(&server.endpoint);
    let body = review.0.to_string();
    let length = format!("Content-Length: {}", body.len());
    connection.send_head("/validate/a?timeout=30s", &[&length, "Expect: 100-continue"]);
    assert_eq!(connection.reply().status, 100);

    server.rewrite(&[Policy::denying("a", "new")]);
    wait_until_says(&server, "a", "new");
    connection.send(body).unwrap();
    Answer::parse(&review, &connection.reply().body).unwrap().assert_denied("old");
}

#[test]
fn a_change_during_the_start_is_picked_up() {
    let slow = json!({"deny": "old", "onConfigure": {"sleepMillis": 300}});
    let slow = Policy::validator("a", slow).with("limits", json!({"timeout": "25s"}));
    let serve = cli::serve().policies(&[slow]);
    let file = serve.work.join("policies.yaml");
    let mut reads = watch_reads(&file);
    let running = serve.spawn();
    wait::until("the server has read the file", || reads.read(&mut [0; 1024]).is_ok());
    fs::write(file, yaml(&[Policy::denying("a", "new")])).unwrap();
    wait_until_says(&Server::ready(running, None), "a", "new");
}

/// Becomes readable once something has opened the file for reading and closed it.
fn watch_reads(file: &Path) -> File {
    let path = CString::new(file.as_os_str().as_bytes()).unwrap();
    // SAFETY: the path is a C string that outlives the call, and the descriptor is checked and has
    // no other owner.
    unsafe {
        let watch = libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC);
        assert!(libc::inotify_add_watch(watch, path.as_ptr(), libc::IN_CLOSE_NOWRITE) >= 0);
        File::from_raw_fd(watch)
    }
}
