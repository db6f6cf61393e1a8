//! Handing a validator only what it `reads` never changes its verdict.

use std::{collections::HashSet, fs};

use serde_json::{Value, json};
use tollgate_tests::{cli, documents::Policy, paths, pods, review::Review, server::Server};

/// The same module, whose hint the host no longer finds.
fn without_hint(name: &str) -> Vec<u8> {
    let mut wasm = fs::read(paths::root(&format!("target/policies/{name}.wasm"))).unwrap();
    let at = wasm.windows(8).rposition(|bytes| bytes == br#""reads":"#).expect("it has a hint");
    wasm[at + 1] = b'x';
    wasm
}

fn in_any_workload(rng: &mut fastrand::Rng, pod: Value) -> Review {
    let template = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    match rng.u8(..3) {
        0 => Review::pod().with("object", pod),
        1 => Review::captured("deployment-create").with("object/spec/template", template),
        _ => Review::captured("cronjob-create")
            .with("object/spec/jobTemplate/spec/template", template),
    }
}

#[test]
fn the_excerpt_and_the_whole_object_get_the_same_answer() {
    let validators = [
        ("no-privileged", json!({})),
        ("pod-security", json!({"level": "restricted", "exemptImages": ["nginx"]})),
        ("trusted-images", json!({"registries": ["registry.example.com"], "denyLatest": true})),
        ("required-metadata", json!({"labels": {"team": "[a-z]+"}})),
        ("resource-limits", json!({"max": {"memory": "2Gi"}, "require": ["memory"]})),
    ];
    let [hinted, whole] = [true, false].map(|is_hinted| {
        let (serve, mut policies) = (cli::serve(), Vec::new());
        for (name, settings) in &validators {
            let module = if is_hinted { format!("std:{name}") } else { format!("{name}.wasm") };
            serve.work.write(&format!("{name}.wasm"), without_hint(name));
            let policy = Policy::new(name, &module).with("settings", settings.clone());
            let chained =
                Policy::new(&format!("chained-{name}"), &module).with("settings", settings.clone());
            policies.extend([policy, chained.with("path", "/validate/chain")]);
        }
        Server::start(serve.policies(&policies))
    });
    let (mut rng, mut seen) = (fastrand::Rng::with_seed(2), HashSet::new());
    for _ in 0..300 {
        let pod = pods::generate(&mut rng);
        let review = in_any_workload(&mut rng, pod);
        for name in validators.iter().map(|(name, _)| *name).chain(["chain"]) {
            let [cut, uncut] =
                [&hinted, &whole].map(|server| server.admit(&format!("/validate/{name}"), &review));
            assert_eq!((cut.code, &cut.message), (uncut.code, &uncut.message), "{}", review.0);
            assert_ne!(cut.code, Some(500), "{cut:?}");
            seen.insert((name, cut.allowed));
        }
    }
    assert_eq!(seen.len(), 12, "each path both allows and denies: {seen:?}");
}
