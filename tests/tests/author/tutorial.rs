//! The tutorial's commands print what it says, in each language, from nothing to a signed bundle.

use std::path::Path;

use tollgate_tests::{folder::Folder, markdown, port::Port, projects, registry::Registry, tools};

/// Runs one step, which is a block of commands and a block of what they print.
fn step([script, expected]: &[String; 2], directory: &Path, state: &Path, registry: &Registry) {
    // The page has the default ports, which this machine may be using.
    let port = Port::reserve();
    let health = Port::reserve();
    let script = script
        .replace(":8443", &format!(":{}", port.address().port()))
        .replace("127.0.0.1:5000", &registry.address().to_string());
    let mut shell = markdown::shell(&format!("exec 2>&1\n{script}"), directory);
    shell
        .env("TOLLGATE_STATE_DIR", state)
        .env("TOLLGATE_LISTEN", port.address().to_string())
        .env("TOLLGATE_HEALTH_LISTEN", health.address().to_string())
        .env("DOCKER_CONFIG", registry.folder.path())
        .env("COSIGN_PASSWORD", "");
    markdown::assert_shows(&projects::run(shell).stdout, expected);
}

/// Follows one language's section, whose first step makes the project and enters it, and then the
/// sections that are for every language.
fn follow(heading: &str) {
    let Some(registry) = Registry::start() else { return };
    let work = Folder::default();
    // The page's `serve` names this folder. Sharing it saves compiling the module twice.
    let state = work.join("state");
    let mut directory = work.path().to_owned();
    for section in [heading, "Try it on a manifest", "Sign and serve it"] {
        let blocks = markdown::blocks_under("docs/start/tutorial.md", section);
        let (steps, unpaired) = blocks.as_chunks();
        assert!(!steps.is_empty() && unpaired.is_empty(), "each step of {section} has its output");
        for blocks in steps {
            step(blocks, &directory, &state, &registry);
            directory = work.join("require-owner");
        }
    }
}

#[test]
fn in_cel() {
    follow("In CEL");
}

#[test]
fn in_rust() {
    follow("In Rust");
}

#[test]
fn in_go() {
    if !tools::skip_without(&["go"]) {
        follow("In Go");
    }
}

#[test]
fn in_typescript() {
    if !tools::skip_without(&["node", "npm"]) {
        follow("In TypeScript");
    }
}
