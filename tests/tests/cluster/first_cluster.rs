//! The commands of docs/start/first-cluster.md print what it says.

use std::os::unix::fs::symlink;

use serde_json::json;
use tollgate_tests::{deployer::Deployer, folder::Folder, markdown, paths};

#[test]
fn the_page_can_be_followed() {
    let Some(mut deployer) = Deployer::start("helm", json!({})) else { return };
    let work = Folder::default();
    symlink(paths::root("deploy"), work.join("deploy")).unwrap();
    // These have the port on loopback that stands for the Service.
    work.write("fixture.json", deployer.release.values.to_string());

    let blocks = markdown::blocks("docs/start/first-cluster.md");
    let (image, blocks) = blocks.split_first().unwrap();
    assert!(image.starts_with("make image-push"), "the tests of registries push the image");
    let (steps, unpaired) = blocks.as_chunks();
    assert!(!steps.is_empty() && unpaired.is_empty(), "each step has its output");
    for [script, expected] in steps {
        let script = script.replace("--values ", "--values fixture.json --values ");
        let mut shell = markdown::shell(&format!("exec 2>&1\n{script}"), work.path());
        shell.env("HOME", work.path()).env("KUBECONFIG", deployer.release.cluster.kubeconfig());
        markdown::assert_shows(&deployer.run(shell).stdout, expected);
    }
}
