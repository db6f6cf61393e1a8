//! Policies from registries, with a real registry, oras and cosign.

mod bundles;
mod clouds;
mod credentials;
mod image;
mod keyless;
mod outages;
mod signatures;
mod transfer;

use std::{fs, path::PathBuf};

use tollgate_tests::{
    cli::{self, Tollgate},
    documents::{Policy, rule, stamp, stamped, yaml},
    folder::Folder,
    load::Load,
    process::Output,
    registry::Registry,
    review::{Review, pod_manifest},
    server::Server,
    wait,
};

/// The path of the bare module `stamped`.
const PATH: &str = "/validate/stamped";

fn serve(registry: &Registry, source: &str) -> Tollgate {
    registry.allow(cli::serve()).flag("--poll-interval", "100ms").arg(registry.reference(source))
}

/// `check` of one pod.
fn check(registry: &Registry, source: &str) -> Tollgate {
    let check = registry.allow(Tollgate::new("check")).flag("-p", registry.reference(source));
    check.file("pod.json", pod_manifest("pod", false).to_string())
}

#[track_caller]
fn assert_stamp(check: Tollgate, number: usize) -> Output {
    let output = check.run().exits(1);
    tollgate_tests::assert_contains!(output.stdout, &stamp(number));
    output
}

fn wait_for_stamp(server: &Server, number: usize) {
    wait::until(&stamp(number), || {
        server.admit(PATH, &Review::pod()).message.contains(&stamp(number))
    });
}

/// Every answer must be a denial by one of these versions.
fn load(server: &Server, versions: &'static [usize]) -> Load {
    let client = server.client.clone();
    Load::start(2, move || {
        let answer = client.try_admit(PATH, &Review::pod())?;
        assert!(
            versions.iter().any(|number| answer.message.contains(&stamp(*number))),
            "{answer:?}"
        );
        Ok(())
    })
}

/// A bundle's directory: the policy `stamped`, and a test that expects `expected`.
fn bundle(number: usize, expected: usize) -> Folder {
    let folder = Folder::default();
    folder.write("modules/stamped.wasm", stamped(number));
    let policy = Policy::new("stamped", "./modules/stamped.wasm");
    folder.write("policy.yaml", yaml(&[policy.with("rules", [rule("CREATE", "", "pods")])]));
    folder.write("pod.json", pod_manifest("pod", false).to_string());
    let test = format!(
        "apiVersion: tollgate.dev/v1\nkind: PolicyTest\nmetadata: {{name: stamps}}\nspec:\n  policies: [stamped]\n  \
         cases: [{{name: stamps a pod, object: pod.json, expect: {{message: {}}}}}]\n",
        stamp(expected)
    );
    folder.write("tests.yaml", test);
    folder
}

/// Everything under `registry/blobs` in a state directory.
fn cached(state: &Folder) -> Vec<PathBuf> {
    fs::read_dir(state.join("registry/blobs"))
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn hex(digest: &str) -> &str {
    digest.strip_prefix("sha256:").unwrap()
}
