//! The cluster's policies on one interpreter share an instance, and must judge as they would alone.
//!
//! The oracle is the same interpreters loaded from files: a user's module never shares.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::{cli, paths, pods};

const STARTS: &str = "starts a shared instance";
const RUNS_APART: &str = "runs apart";

fn for_pods(name: &str, module: &str, settings: Value) -> Policy {
    Policy::new(name, module)
        .with("rules", json!([rule("*", "", "pods")]))
        .with("settings", settings)
}

/// A rule in Gatekeeper's convention, whose body binds `msg`. `pod` is the request's object.
fn rego(name: &str, body: &str) -> Policy {
    let source = format!(
        "package p\npod := input.review.object\nviolation contains {{\"msg\": msg}} if {{\n{body}\n}}"
    );
    for_pods(name, "std:rego", json!({"source": source}))
}

fn kyverno(name: &str, action: &str, body: Value) -> Policy {
    let rule = json!({"name": "r", "match": {"resources": {"kinds": ["Pod"]}}, action: body});
    for_pods(name, "std:kyverno", json!({"rules": [rule]}))
}

fn cel(name: &str, settings: Value) -> Policy {
    for_pods(name, "std:cel", settings)
}

fn alone(policy: &Policy) -> Policy {
    let name = policy.0["spec"]["module"].as_str().unwrap().trim_start_matches("std:");
    let module = paths::root(&format!("target/policies/{name}.wasm"));
    policy.clone().with("module", module.to_str().unwrap())
}

/// Fills the cache one module at a time, since compiling them all may outlast the wait for a start.
fn compile_modules(policies: &[Policy]) {
    let by_module = policies.iter().map(|policy| (policy.0["spec"]["module"].to_string(), policy));
    for policy in BTreeMap::from_iter(by_module).into_values() {
        cli::serve().arg("--dry-run").policies(std::slice::from_ref(policy)).run().exits(0);
    }
}

fn serve(policies: &[Policy]) -> Server {
    Server::start(cli::serve().flag("--log-level", "trace").policies(policies))
}

/// Serves them as one chain at `/all`, whose members run strictly in turn, however slow they are.
fn serve_chain(policies: &[Policy]) -> Server {
    serve(&policies.iter().map(|it| it.clone().with("path", "/all")).collect::<Vec<_>>())
}

fn shared_path(server: &Server, policy: &str) -> String {
    server.policy(policy)["sharedPath"].as_str().unwrap().to_owned()
}

/// The policies that a message was logged for, in order.
fn logged_for(server: &Server, message: &str) -> Vec<String> {
    server.logged(message).iter().map(|it| it["policy"].as_str().unwrap().to_owned()).collect()
}

/// Passes its memory limit on every request that reaches it.
fn hog(name: &str) -> Policy {
    let body =
        "msg := sprintf(\"%d\", [count([[n, pod.kind] | some n in numbers.range(1, 2000000)])])";
    rego(name, body).with("limits", json!({"memory": "8Mi", "timeout": "30s"}))
}

fn looping(name: &str) -> Policy {
    let body = "all := numbers.range(1, 3000)\nsome a in all\nsome b in all\nsome c in all\n\
                a + b + c == count(pod.kind) - 100\nmsg := \"never\"";
    rego(name, body).with("limits", json!({"timeout": "40ms"}))
}

fn validator(name: &str, kind: usize, rng: &mut Rng) -> Policy {
    let most = rng.usize(..3);
    let expression = |text: String| cel(name, json!({"validations": [{"expression": text}]}));
    match kind % 12 {
        0 => rego(name, &format!("count(pod.spec.containers) > {most}\nmsg := \"{name}: many\"")),
        1 => rego(name, "some it in pod.spec.containers\nprint(it.name)\nmsg := it.name"),
        // These two read the whole object, and the first also calls a builtin of another module.
        2 => rego(name, "msg := crypto.sha256(json.marshal(pod))"),
        3 => rego(name, "msg := sprintf(\"%d parts\", [count([path | walk(pod, [path, _])])])"),
        4 => for_pods(
            name,
            "std:rego",
            json!({"source": "package p\nv := 1\nv := count(input.review.object.metadata.labels) % 2\n\
                              violation contains {\"msg\": \"one\"} if v == 1"}),
        ),
        5 => expression(format!("object.spec.containers.size() > {most}")),
        6 => expression(format!("object.spec.containers[{most}].name != ''")),
        7 => expression("oldObject == null || oldObject.spec == object.spec".into()),
        8 => {
            let context = json!({"securityContext": {"runAsNonRoot": true}});
            kyverno(name, "validate", json!({"pattern": {"spec": context}}))
        }
        9 => {
            let key = "{{ length(request.object.spec.containers) }}";
            let conditions = json!([{"key": key, "operator": "GreaterThan", "value": most}]);
            let message = format!("{key} containers");
            kyverno(
                name,
                "validate",
                json!({"message": message, "deny": {"conditions": conditions}}),
            )
        }
        10 => hog(name),
        _ => looping(name),
    }
}

/// Each writes what it saw of the others' work, so that any other order gives another patch.
fn mutator(name: &str, kind: usize) -> Policy {
    let patching = |patch: &str| {
        let source = format!(
            "package p\npod := input.request.object\n\
             main := {{\"response\": {{\"allowed\": true, \"patch\": base64.encode(json.marshal({patch}))}}}}"
        );
        for_pods(name, "std:rego", json!({"source": source}))
    };
    let annotate = |value: &str| {
        format!(
            "[{{\"op\": \"add\", \"path\": \"/metadata/annotations/{name}\", \"value\": {value}}}]"
        )
    };
    // `std:kyverno` is never reinvoked, and the same module as a file must be told so.
    let merge = |patch| {
        kyverno(name, "mutate", json!({"patchStrategicMerge": patch}))
            .with("reinvocationPolicy", "Never")
    };
    let policy = match kind % 7 {
        0 => patching(&annotate("concat(\",\", object.keys(pod.metadata.annotations))")),
        1 => patching(&annotate(
            "json.marshal([it.imagePullPolicy | some it in pod.spec.containers])",
        )),
        2 => patching("[{\"op\": \"remove\", \"path\": \"/spec/containers/1\"}]"),
        3 => merge(json!({"spec": {"containers": [{"name": name, "image": "sidecar"}]}})),
        4 => {
            let count = "{{ to_string(length(request.object.spec.containers)) }} containers";
            merge(json!({"metadata": {"annotations": {name: count}}}))
        }
        5 => {
            let expression = format!(
                "[JSONPatch{{op: 'add', path: '/metadata/annotations/{name}', \
                 value: string(size(object.metadata.annotations))}}]"
            );
            cel(name, json!({"mutations": [{"jsonPatch": {"expression": expression}}]}))
        }
        _ => patching(&annotate("count([[n, pod.kind] | some n in numbers.range(1, 2000000)])"))
            .with("limits", json!({"memory": "8Mi", "timeout": "30s"})),
    };
    policy.with("phase", "mutate")
}

/// Each runs on the pods that have its name as a label, so each request has other neighbours.
fn policies(rng: &mut Rng) -> Vec<Policy> {
    let mut kinds: Vec<_> = (0..24).collect();
    rng.shuffle(&mut kinds);
    let mut all = Vec::new();
    for (position, kind) in kinds.into_iter().enumerate() {
        all.push(validator(&format!("v{position:02}"), kind, rng));
        if kind < 14 {
            all.push(mutator(&format!("m{position:02}"), kind));
        }
    }
    let vary = |policy: Policy| {
        let selector = json!({"matchLabels": {policy.name(): "on"}});
        // A mutator that denies hides the work of all the others, so few may.
        let ignores = if policy.name().starts_with('m') { 7 } else { 2 };
        policy
            .with("objectSelector", selector)
            .with("mode", ["enforce", "enforce", "enforce", "warn", "audit"][rng.usize(..5)])
            .with("failurePolicy", if rng.usize(..8) < ignores { "Ignore" } else { "Fail" })
    };
    all.into_iter().map(vary).collect()
}

fn review(policies: &[Policy], rng: &mut Rng) -> Review {
    let is_costly = |policy: &Policy| !policy.0["spec"]["limits"].is_null();
    let chosen = policies.iter().filter(|it| rng.usize(..8) < if is_costly(it) { 2 } else { 5 });
    let labels: BTreeMap<_, _> = chosen.map(|policy| (policy.name(), "on")).collect();
    let review = Review::pod()
        .with("object/spec", pods::generate(rng)["spec"].take())
        .with("object/metadata/labels", json!(labels))
        .with("object/metadata/annotations", json!({"first": "1"}));
    if rng.usize(..4) > 0 {
        return review;
    }
    let old = review.request()["object"].clone();
    review.with("operation", "UPDATE").with("oldObject", old)
}

#[test]
fn a_server_answers_logs_and_counts_as_if_each_policy_ran_alone() {
    let mut rng = Rng::with_seed(28);
    let policies = policies(&mut rng);
    compile_modules(&policies);
    let shared = serve(&policies);
    let plain = serve(&policies.iter().map(alone).collect::<Vec<_>>());
    let paths = policies.iter().map(|it| [&shared, &plain].map(|at| shared_path(at, it.name())));
    let paths: BTreeSet<_> = paths.collect();
    let mut patches = 0;
    for _ in 0..24 {
        let review = review(&policies, &mut rng);
        for [shared_path, plain_path] in &paths {
            let answer = shared.admit(shared_path, &review);
            let expected = plain.admit(plain_path, &review);
            assert_eq!(format!("{answer:#?}"), format!("{expected:#?}"), "{}", review.0);
            patches += usize::from(answer.patch.is_some());
        }
    }

    let [counts, expected] = [&shared, &plain].map(|server| {
        let metrics = server.metrics();
        let outcomes = ["allowed", "denied", "patched", "fault"];
        let of = |policy: &Policy| {
            let faults = ["memory", "deadline", "error", "patch"];
            let faults = faults.map(|cause| metrics.faults(policy.name(), cause));
            [outcomes.map(|outcome| metrics.decisions(policy.name(), outcome)), faults].concat()
        };
        policies.iter().map(of).collect::<Vec<_>>()
    });
    assert_eq!(counts, expected);
    for column in 0..counts[0].len() {
        assert!(counts.iter().any(|row| row[column] > 0.0), "column {column} was never reached");
    }
    let [output, expected] = [&shared, &plain].map(|server| {
        let lines = server.logged("guest output");
        let mut lines: Vec<_> =
            lines.iter().map(|it| format!("{} {}", it["policy"], it["text"])).collect();
        lines.sort();
        lines
    });
    assert!(!output.is_empty() && patches > 10);
    assert_eq!(output, expected);

    let evaluations: f64 = counts.iter().flat_map(|row| &row[..4]).sum();
    assert!((shared.logged(STARTS).len() as f64) < evaluations * 0.75, "few policies shared");
    assert!(!shared.logged(RUNS_APART).is_empty());
    assert!(plain.logged(STARTS).is_empty());
}

#[test]
fn check_judges_as_if_each_policy_ran_alone() {
    let mut rng = Rng::with_seed(29);
    let policies = policies(&mut rng);
    compile_modules(&policies);
    let reviews: Vec<_> = (0..12).map(|_| review(&policies, &mut rng)).collect();
    let check = |policies: &[Policy]| {
        let mut check = cli::check(policies).flag("-o", "json").arg("--show-secrets");
        for (number, review) in reviews.iter().enumerate() {
            check = check.file(&format!("{number}.json"), review.0.to_string());
        }
        check.run().stdout
    };
    let printed = check(&policies);
    for outcome in ["allowed", "denied", "patched", "fault"] {
        assert!(printed.contains(&format!("\"{outcome}\"")), "nothing is {outcome}: {printed}");
    }
    assert_eq!(printed, check(&policies.iter().map(alone).collect::<Vec<_>>()));
}

#[test]
fn a_fault_ends_the_instance_and_is_only_its_own_policys() {
    let passing = |name| rego(name, "pod.kind == \"Node\"\nmsg := \"no\"");
    let policies = [passing("a"), hog("b"), passing("c"), looping("d"), passing("e"), passing("f")];
    let server = serve_chain(&policies);
    let answer = server.admit("/all", &Review::pod());
    assert_eq!(
        answer.message,
        "policy b failed: it passed its memory limit of 8388608 bytes (limits.memory); \
         policy d failed: it passed its deadline of 40ms (limits.timeout)"
    );
    assert_eq!(logged_for(&server, STARTS), ["a", "c", "e"]);
    assert_eq!(logged_for(&server, RUNS_APART), ["b"]);
}

#[test]
fn memory_that_an_earlier_policy_left_is_no_fault_of_a_later_one() {
    // Each reader leaves the large object in the instance. Its successor needs 2 MB of its own, and
    // for some of these limits there is room for either, but not for both.
    let mut policies = Vec::new();
    for limit in 10..24 {
        let reads = "count([part | walk(pod, [_, part])]) == 0\nmsg := \"no\"";
        let fills = "print(\"once\")\nall := numbers.range(1, 999 + count(pod.kind))\n\
                     count(concat(\"\", [sprintf(\"%01000d\", [n]) | some n in all])) == 0\nmsg := \"no\"";
        let limits = json!({"memory": format!("{limit}Mi"), "timeout": "30s"});
        policies
            .push(rego(&format!("p{limit}-a"), reads).with("limits", json!({"timeout": "30s"})));
        policies.push(rego(&format!("p{limit}-b"), fills).with("limits", limits));
    }
    let server = serve_chain(&policies);
    let review =
        Review::pod().with("object/metadata/annotations", json!({"a": "x".repeat(8 << 20)}));
    server.admit("/all", &review).assert_passed();
    assert_eq!(server.logged("guest output").len(), 14);
    assert!(!server.logged(RUNS_APART).is_empty());
}

#[test]
fn a_teams_policies_never_share() {
    let policy = |name| cel(name, json!({"validations": [{"expression": "false"}]}));
    let namespace = Review::pod().request()["namespace"].as_str().unwrap().to_owned();
    let of_tenant = |name| policy(name).with("tenant", &*namespace);
    let of_team = |name| policy(name).of_team(&namespace);
    let server = serve(&[of_tenant("a"), of_tenant("b"), of_team("c"), of_team("d")]);
    for policy in server.policies() {
        assert!(!server.admit(policy["sharedPath"].as_str().unwrap(), &Review::pod()).allowed);
    }
    assert_eq!(server.logged(STARTS), Vec::<Value>::new());
}

#[test]
fn a_policy_has_only_its_own_grants() {
    let source = "package p\nmain := {\"response\": {\"allowed\": false, \"status\": \
                  {\"message\": concat(\",\", object.keys(data.kubernetes))}}}";
    let listing = |name, kind| {
        let lookups = json!([{"apiVersion": "v1", "kind": kind}]);
        for_pods(name, "std:rego", json!({"source": source})).with("lookups", lookups)
    };
    let object = |kind| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "x"}});
    let check = cli::check(&[listing("a", "ConfigMap"), listing("b", "ServiceAccount")])
        .file("pod.json", pod_manifest("web", false).to_string())
        .arg("--context")
        .file(
            "context.yaml",
            format!("{}\n---\n{}", object("ConfigMap"), object("ServiceAccount")),
        );
    let printed = check.flag("-o", "json").run().exits(1).stdout;
    assert!(
        printed.contains("\"configmaps\"") && printed.contains("\"serviceaccounts\""),
        "{printed}"
    );
}
