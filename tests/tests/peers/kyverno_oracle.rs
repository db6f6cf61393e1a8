//! Kyverno's policies give here what Kyverno's own CLI gives.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::folder::Folder;
use tollgate_tests::kyverno::{deny, pattern, policy, restricted, stream, workloads};
use tollgate_tests::{assert_contains, process, tools};

fn kyverno(folder: &Folder, arguments: &str) -> process::Output {
    let mut command = tools::command("kyverno");
    command.current_dir(folder.path()).args(arguments.split(' '));
    process::run(command)
}

fn checked(policies: &[Value], objects: &[Value]) -> Vec<Value> {
    let check = Tollgate::new("check")
        .arg("-p")
        .file("p.yaml", stream(policies))
        .file("o.yaml", stream(objects));
    check.flag("-o", "json").arg("--show-secrets").run().json()["results"]
        .as_array()
        .unwrap()
        .clone()
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(_, value)| !value.is_null());
            kept.map(|(key, value)| (key, without_nulls(value))).collect()
        }
        scalar => scalar,
    }
}

/// Compares which policies refuse which objects, and returns how many pairs are refusals.
fn compare(policies: &[Value], objects: &[Value]) -> usize {
    // The API server drops a null before Kyverno sees it, and so does `check`. Kyverno's CLI keeps it.
    let objects = &objects.iter().cloned().map(without_nulls).collect::<Vec<_>>();
    let folder = Folder::default();
    folder.write("p.yaml", stream(policies));
    folder.write("o.yaml", stream(objects));
    let report =
        kyverno(&folder, "apply p.yaml -r o.yaml --policy-report --output-format json").stdout;
    let report: Value =
        serde_json::from_str(report.lines().find(|line| line.starts_with('{')).expect(&report))
            .unwrap();
    let mut sides = BTreeMap::<_, [Option<&Value>; 2]>::new();
    for result in report["results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["result"] == "fail" || it["result"] == "error")
    {
        sides
            .entry(format!("{} {}", result["policy"], result["resources"][0]["name"]))
            .or_default()[0] = Some(&result["message"]);
    }
    let ours = checked(policies, objects);
    for result in &ours {
        for verdict in
            result["verdicts"].as_array().unwrap().iter().filter(|it| it["outcome"] != "allowed")
        {
            sides.entry(format!("{} {}", verdict["policy"], result["name"])).or_default()[1] =
                Some(&verdict["message"]);
        }
    }
    let differences: Vec<_> =
        sides.iter().filter(|(_, it)| it.contains(&None)).map(|it| format!("{it:?}")).collect();
    assert!(
        differences.is_empty(),
        "Kyverno's refusal, and then ours:\n{}",
        differences.join("\n")
    );
    sides.len()
}

#[test]
fn patterns_loops_and_autogen_agree() {
    if tools::skip_without(&["kyverno"]) {
        return;
    }
    let containers = |item: Value| pattern(json!({"containers": [item]}));
    let excluding = |exclude| json!({"validate": {"podSecurity": {"level": "restricted", "version": "v1.32", "exclude": exclude}}});
    let more = [
        containers(json!({"(securityContext)": {"runAsUser": 0}, "name": "nothing"})),
        containers(json!({"securityContext": {"<(runAsNonRoot)": false}, "name": "nothing"})),
        containers(json!({"=(ports)": [{"=(hostPort)": "1!-1024"}]})),
        pattern(
            json!({"^(containers)": [{"securityContext": {"allowPrivilegeEscalation": false}}]}),
        ),
        pattern(json!({"(hostNetwork)": true, "X(containers)": "null"})),
        json!({"validate": deny("{{ request.object.spec.hostPID }}", "Equals", true)}),
        json!({"validate": deny("{{ images.containers.*.registry }}", "AllIn", json!(["docker.*"]))}),
        json!({"validate": {"cel": {"expressions": [{"expression": "!object.spec.?hostIPC.orValue(false)"}]}}}),
        excluding(json!([])),
        excluding(
            json!([{"controlName": "Host Namespaces"}, {"controlName": "Capabilities", "images": ["*"]}]),
        ),
    ];
    let more = more.into_iter().enumerate().map(|(at, fields)| policy(&format!("p{at}"), fields));
    assert!(
        compare(&restricted().into_iter().chain(more).collect::<Vec<_>>(), &workloads(60)) > 100
    );
}

#[test]
fn operators_agree() {
    if tools::skip_without(&["kyverno"]) {
        return;
    }
    let operands = json!([
        "1", "1.0", "1Gi", "1024Mi", "60s", "1m", "0", "", "a*", "ab", "1-5", "1.2.3", "1.10.0", "[\"ab\"]", "true",
        1, 60, 1.5, true, [], ["ab"], ["a*", "1"], [1, 7], {"a": 1}
    ]);
    let operands = operands.as_array().unwrap();
    let pairs = operands
        .iter()
        .flat_map(|key| operands.iter().map(move |value| json!({"key": key, "value": value})));
    let object = |(at, spec)| json!({"apiVersion": "example.com/v1", "kind": "Pair", "metadata": {"name": format!("pair-{at}")}, "spec": spec});
    let operators = "Equals NotEquals AnyIn AllIn AnyNotIn AllNotIn GreaterThan LessThanOrEquals DurationLessThan".split(' ');
    let comparing = |operator: &str| {
        let validate =
            deny("{{ request.object.spec.key }}", operator, "{{ request.object.spec.value }}");
        policy(
            &operator.to_lowercase(),
            json!({"match": {"resources": {"kinds": ["Pair"]}}, "validate": validate}),
        )
    };
    assert!(
        compare(
            &operators.map(comparing).collect::<Vec<_>>(),
            &pairs.enumerate().map(object).collect::<Vec<_>>()
        ) > 1000
    );
}

/// Our results become the expected objects of a test, which both programs then run.
#[test]
fn mutations_agree() {
    if tools::skip_without(&["kyverno"]) {
        return;
    }
    let merging = |spec: Value| json!({"patchStrategicMerge": {"spec": spec}});
    let mut each = merging(
        json!({"containers": [{"(name)": "{{ element.name }}", "env": [{"name": "N", "value": "n{{ elementIndex }}"}]}]}),
    );
    each["list"] = "request.object.spec.containers".into();
    let mutations = [
        merging(
            json!({"+(hostname)": "h", "securityContext": {"+(runAsUser)": 7, "seccompProfile": null}}),
        ),
        merging(
            json!({"containers": [{"name": "side", "image": "side:1"}], "tolerations": [{"key": "k"}]}),
        ),
        merging(json!({"containers": [{"(image)": "?*", "imagePullPolicy": "Always"}]})),
        merging(json!({"containers": [{"<(image)": "?*"}], "imagePullSecrets": [{"name": "s"}]})),
        json!({"foreach": [each]}),
        json!({"patchesJson6902": "- {op: add, path: /spec/a/b/-, value: 1}\n- {op: remove, path: /spec/none}\n- {op: add, path: /spec/containers/-1/tty, value: true}"}),
    ];
    let folder = Folder::default();
    let objects = workloads(6);
    folder.write("o.yaml", stream(&objects));
    for (at, mutate) in mutations.into_iter().enumerate() {
        let mutator = [policy("p", json!({"mutate": mutate}))];
        let patched: Vec<_> =
            checked(&mutator, &objects).iter().map(|it| it["object"].clone()).collect();
        assert_ne!(patched[0], objects[0]);
        let result = json!({"policy": "p", "rule": "r", "kind": "Pod", "result": "pass", "patchedResources": "patched.yaml"});
        let test = json!({
            "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "t"},
            "policies": ["p.yaml"], "resources": ["../o.yaml"], "results": [result],
        });
        for (name, documents) in
            [("p", &mutator[..]), ("patched", &patched), ("kyverno-test", &[test])]
        {
            folder.write(&format!("{at}/{name}.yaml"), &stream(documents)["---\n".len()..]);
        }
    }
    assert_contains!(
        kyverno(&folder, "test . --detailed-results").exits(0).stdout,
        "36 tests passed and 0 tests failed"
    );
    assert_contains!(
        Tollgate::new("test").arg(folder.path()).run().exits(0).stdout,
        "34 passed, 0 failed, 2 unmatched"
    );
}
