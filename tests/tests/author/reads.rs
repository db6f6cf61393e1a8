//! Handing a policy only what it `reads` never changes its verdict or its patch.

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
        let serve = cli::serve();
        let mut policies = Vec::new();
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
    let mut rng = fastrand::Rng::with_seed(2);
    let mut seen = HashSet::new();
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

#[test]
fn a_mutator_makes_the_same_object_from_an_excerpt_as_from_the_whole() {
    let injected = json!({
        "labels": {"team": "added", "a/b": "c"},
        "annotations": {"note": "added"},
        "initContainers": [{"name": "first", "image": "init"}],
        "initContainersFirst": true,
        "containers": [{"name": "agent", "image": "agent"}],
        "volumes": [{"name": "shared", "emptyDir": {}}],
        "volumeMounts": [{"name": "shared", "mountPath": "/shared"}],
        "env": [{"name": "AGENT", "value": "on"}],
    });
    let defaults = json!({"probeDefaults": true, "safeToEvictScratch": true, "automountServiceAccountToken": false});
    let mutators = [
        ("inject", injected),
        ("image-rewrite", json!({"rules": [{"from": "docker.io", "to": "mirror.example.com"}]})),
        ("workload-defaults", defaults),
    ];
    let rules = json!([{"apiGroups": ["*"], "resources": ["*"], "operations": ["*"]}]);
    let policies = mutators.each_ref().map(|(name, settings)| {
        let policy = Policy::new(name, &format!("std:{name}"));
        policy
            .with("phase", "mutate")
            .with("settings", settings.clone())
            .with("rules", rules.clone())
    });
    let server = Server::with(&policies);
    let mut rng = fastrand::Rng::with_seed(3);
    let mut changed = HashSet::<&&str>::new();
    for round in 0..200 {
        let typical = Review::captured("pod-create-typical-restricted").request()["object"].clone();
        let pod = if round % 10 == 0 { typical } else { pods::generate(&mut rng) };
        let review = in_any_workload(&mut rng, pod);
        // A Pod is mutated only when it is created, and then it is never sent whole.
        if review.request()["object"]["kind"] == "Pod" {
            continue;
        }
        // A request with an old object carries the new one whole.
        let mut old = review.request()["object"].clone();
        old["spec"] = json!({});
        let update = review.clone().with("operation", "UPDATE").with("oldObject", old);
        for (name, _) in &mutators {
            let [cut, whole] = [&review, &update].map(|review| {
                let answer = server.admit(&format!("/mutate/{name}"), review);
                assert!(answer.allowed, "{answer:?}");
                answer.patched(review)
            });
            assert_eq!(cut, whole, "{name}");
            changed.extend((cut != review.request()["object"]).then_some(name));
        }
    }
    assert_eq!(changed.len(), mutators.len(), "{changed:?}");
}

#[test]
fn a_mutator_faults_rather_than_overwrite_what_it_did_not_read() {
    let setting =
        |label| Policy::guest(label, "short-sighted").with("settings", json!({"sets": label}));
    let policies = ["seen", "hidden"].map(|label| setting(label).with("phase", "mutate"));
    let server = Server::with(&policies);
    let review = Review::pod().with("object/metadata/labels", json!({"seen": "a", "hidden": "b"}));
    let answer = server.admit("/mutate/seen", &review);
    assert_eq!(answer.warnings, [r#"saw {"seen":"a"}"#]);
    assert_eq!(
        answer.patched(&review)["metadata"]["labels"],
        json!({"seen": "set", "hidden": "b"})
    );
    server.admit("/mutate/hidden", &review).assert_fault("hidden", "add that to its `reads`");
}
