//! `tollgate check` on many manifests.

use serde_json::json;
use tollgate_tests::{cli, documents::Policy, pods};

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
}

pub fn run() {
    let checking = |count: usize| {
        let mut rng = fastrand::Rng::with_seed(3);
        let stream: String =
            (0..count).map(|_| format!("---\n{}\n", pods::generate(&mut rng))).collect();
        measure::command(cli::check(&validators()).file("pods.yaml", stream).flag("-o", "json"))
    };
    checking(1);
    println!("| Manifests | Time | Peak memory |\n|---|---|---|");
    for count in [1_000, 10_000, 100_000] {
        let (output, time, peak) = checking(count);
        assert_eq!(output.exits(1).stdout.matches("\"verdicts\"").count(), count);
        println!("| {count} | {time:.2?} | {peak:.0} MiB |");
    }
}
