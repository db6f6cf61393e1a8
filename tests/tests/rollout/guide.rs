//! Runs the commands of docs/operate/rollout.md.

use std::fs;

use tollgate_tests::folder::Folder;
use tollgate_tests::port::Port;
use tollgate_tests::process::{self, Process};
use tollgate_tests::{assert_contains, markdown, paths, tools, wait};

#[test]
fn the_walk_through_does_what_it_says() {
    if tools::skip_without(&["curl"]) {
        return;
    }
    let work = Folder::default();
    let port = Port::reserve();
    let health_port = Port::reserve();
    for entry in fs::read_dir(paths::root("examples/rollout")).unwrap().map(Result::unwrap) {
        work.write(entry.file_name().to_str().unwrap(), fs::read(entry.path()).unwrap());
    }
    let shell = |script: &str| {
        let script = script.replace(":8443", &format!(":{}", port.address().port()));
        let script = script.replace(":9440", &format!(":{}", health_port.address().port()));
        let mut bash =
            markdown::shell(&script.replace("tollgate serve", "exec tollgate serve"), work.path());
        bash.env("TOLLGATE_STATE_DIR", "state").env("TOLLGATE_LISTEN", port.address().to_string());
        bash.env("TOLLGATE_HEALTH_LISTEN", health_port.address().to_string());
        bash
    };

    let mut blocks = markdown::blocks("docs/operate/rollout.md");
    assert!(blocks.pop().unwrap().starts_with("- level:"), "the last is part of an audit policy");
    let mut server = Process::spawn(shell(&blocks[0]));
    assert_eq!(blocks.len(), 11, "one server, and five steps with their output");
    wait::until("the server listens", || {
        server.assert_running();
        server.stderr().contains("listening")
    });
    // Each step runs once, as a reader would run it, so a step that races a reload fails.
    for [script, expected] in blocks[1..].as_chunks().0 {
        let output = process::run(shell(script)).stdout;
        for line in expected.lines() {
            assert_contains!(output, line);
        }
    }
}
