//! `tollgate check` on many manifests.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, yaml};
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, paths, pods};

use crate::measure;

pub fn validators() -> [Policy; 5] {
    [
        ("no-privileged", json!({})),
        ("pod-security", json!({"level": "restricted"})),
        ("trusted-images", json!({"registries": ["registry.example.com"]})),
        ("required-metadata", json!({"labels": {"team": "[a-z]+"}})),
        ("resource-limits", json!({"max": {"memory": "2Gi"}})),
    ]
    .map(|(name, settings)| Policy::new(name, &format!("std:{name}")).with("settings", settings))
    // It alone has no rules of its own.
    .map(
        |policy| {
            if policy.name() == "required-metadata" { policy.for_everything() } else { policy }
        },
    )
}

pub fn run() {
    let checking = |count: usize| {
        let check = cli::check(&validators()).file("pods.yaml", manifests(count));
        measure::command(check.flag("-o", "json"))
    };
    checking(1);
    println!("| Manifests | Time | Peak memory |\n|---|---|---|");
    for count in [1_000, 10_000, 100_000] {
        let (output, time, peak) = checking(count);
        assert_eq!(output.exits(1).stdout.matches("\"verdicts\"").count(), count);
        println!("| {count} | {time:.2?} | {peak:.0} MiB |");
    }
    match std::env::var_os("TOLLGATE_BENCH_OTHER") {
        Some(other) => beside(other.as_ref()),
        None => println!("\nTOLLGATE_BENCH_OTHER names no other build to compare with."),
    }
    the_readmes_example();
}

fn manifests(count: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(3);
    (0..count).map(|_| format!("---\n{}\n", pods::generate(&mut rng))).collect()
}

/// The CPU time of this build and another on 10,000 manifests, taken in turns.
fn beside(other: &Path) {
    const ROUNDS: usize = 5;
    let folder = Folder::default();
    let policies = folder.write("policies.yaml", yaml(&validators()));
    let pods = folder.write("pods.yaml", manifests(10_000));
    let seconds = |binary: &Path| {
        let check = Tollgate::from_command(Command::new(binary), "check");
        let check = check.flag("--state-dir", folder.join("state")).flag("-p", &policies);
        let before = measure::children_cpu_seconds();
        check.arg(&pods).flag("-o", "json").run().exits(1);
        measure::children_cpu_seconds() - before
    };
    let own = paths::binary();
    // The first run of each compiles its modules.
    let mut pairs: Vec<_> = (0..=ROUNDS).map(|_| (seconds(&own), seconds(other))).skip(1).collect();
    pairs.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (ours, theirs) = pairs[ROUNDS / 2];
    let ratio = ours / theirs;
    println!(
        "\n10,000 manifests take {ours:.2} s of CPU, {ratio:.2} times the other build's {theirs:.2} s."
    );
}

/// The figures mean nothing unless this build checks and serves a rule, and refuses a misspelt one.
fn the_readmes_example() {
    let readme = std::fs::read_to_string(paths::root("README.md")).unwrap();
    let policy = readme.split("<<END\n").nth(1).unwrap().split("END\n").next().unwrap();
    let review = Review::captured("deployment-create").with("object/spec/replicas", 1);
    let check = |policy: &str| {
        let check = Tollgate::new("check").arg("-p").file("policy.yaml", policy);
        check.file("deployment.json", review.request()["object"].to_string()).run()
    };
    assert_contains!(check(policy).exits(1).stdout, "run at least two replicas");
    let server = Server::start(cli::serve().file("policy.yaml", policy));
    assert_contains!(
        server.admit("/validate/replicas", &review).message,
        "run at least two replicas"
    );
    let refusal = check(&policy.replace("?replicas", "?replcias")).exits(2).stderr;
    assert_contains!(refusal, "replcias", "did you mean");
    println!("\nThe README's example is checked and served. With a misspelt field:\n\n{refusal}");
}
