//! Slips in Kyverno's tests and gator's suites.

use serde_json::{Value, json};
use tollgate_tests::cli::Tollgate;
use tollgate_tests::folder::Folder;
use tollgate_tests::kyverno::{pattern, policy, stream};
use tollgate_tests::process::Output;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, tools};

/// A test that passes, after `slip` has changed it.
fn kyverno_test(slip: impl Fn(&mut Value)) -> Folder {
    let result =
        json!({"policy": "p", "rule": "r", "kind": "Pod", "resources": ["web"], "result": "pass"});
    let mut test = json!({
        "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "t"},
        "policies": ["policy.yaml"], "resources": ["objects.yaml"], "results": [result],
    });
    slip(&mut test);
    let rule = pattern(json!({"containers": [{"image": "?*"}]}));
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "map"}});
    let folder = Folder::default();
    for (name, documents) in [
        ("policy.yaml", vec![policy("p", rule)]),
        ("objects.yaml", vec![pod_manifest("web", false), map]),
        ("kyverno-test.yaml", vec![test]),
    ] {
        folder.write(name, &stream(&documents)["---\n".len()..]);
    }
    folder
}

fn run(folder: &Folder) -> Output {
    Tollgate::new("test").arg(folder.path()).run()
}

#[test]
fn a_slip_in_a_kyverno_test_fails_it() {
    let has_oracle = !tools::skip_without(&["kyverno"]);
    // Each has our exit code, a part of our output, and whether Kyverno's CLI passes it.
    for (field, value, code, said, kyverno_passes) in [
        ("result", json!("pass"), 0, "1 passed", true),
        ("resources", json!(["v1/Pod/default/web"]), 0, "1 passed", true),
        ("isMUtatingPolicy", json!(false), 0, "1 passed", true),
        ("policy", json!("q"), 1, "no policy q", false),
        ("rule", json!("s"), 1, "no rule s", true),
        ("resources", json!(["web", "wbe"]), 1, "none of this name", true),
        ("resources", json!(["eb"]), 1, "none of this name", true),
        ("resourceSpecs", json!([{"name": "wbe"}]), 1, "none of this name", true),
        ("resources", json!(["map"]), 1, "does not match it", true),
        ("resorces", json!(["web"]), 2, "unknown field `resorces`", false),
        ("result", json!("pas"), 2, "\"pas\"", false),
    ] {
        let folder = kyverno_test(|test| test["results"][0][field] = value.clone());
        let ours = run(&folder).exits(code);
        assert_contains!(ours.stdout + &ours.stderr, said);
        if has_oracle {
            let theirs = tools::command("kyverno").arg("test").arg(folder.path()).output().unwrap();
            assert_eq!(theirs.status.success(), kyverno_passes, "{field}: {value}");
        }
    }
}

#[test]
fn a_kyverno_test_that_checks_nothing_does_not_pass() {
    let singular = kyverno_test(|test| test["result"] = test["results"].take());
    assert_contains!(run(&singular).exits(2).stderr, "kyverno-test.yaml");
    let beside = kyverno_test(|test| test["result"] = test["results"].clone());
    assert_contains!(run(&beside).exits(2).stderr, "unknown field `result`");
    let misspelt = kyverno_test(|test| test["kind"] = "Tset".into());
    assert_contains!(run(&misspelt).exits(2).stderr, "holds no Test");
    let empty = kyverno_test(|test| test["results"] = json!([]));
    assert_contains!(run(&empty).exits(2).stderr, "nothing was checked");

    let skipping = kyverno_test(|test| {
        test["results"][0]["resources"] = json!(["map"]);
        test["results"][0]["result"] = "skip".into();
    });
    assert_contains!(run(&skipping).exits(0).stdout, "1 passed");
}

fn gator_suite(test: Value) -> Output {
    let template = |expression: &str| {
        let schema = json!({"type": "object", "properties": {"word": {"type": "string"}}});
        let code = json!({"engine": "K8sNativeValidation", "source": {"validations": [{"expression": expression}]}});
        json!({
            "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate", "metadata": {"name": "never"},
            "spec": {
                "crd": {"spec": {"names": {"kind": "Never"}, "validation": {"openAPIV3Schema": schema}}},
                "targets": [{"target": "admission.k8s.gatekeeper.sh", "code": [code]}],
            },
        })
    };
    let constraint = |kind: &str, word: Value| {
        json!({
            "apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": kind, "metadata": {"name": "never"},
            "spec": {"match": {"kinds": [{"apiGroups": [""], "kinds": ["Service"]}]}, "parameters": {"word": word}},
        })
    };
    let suite =
        json!({"apiVersion": "test.gatekeeper.sh/v1alpha1", "kind": "Suite", "tests": [test]});
    let folder = Folder::default();
    for (name, document) in [
        ("template", template("false")),
        ("broken", template("1 +")),
        ("valid", constraint("Never", json!("a"))),
        ("invalid", constraint("Never", json!(1))),
        ("stranger", constraint("Other", json!("a"))),
        ("pod", pod_manifest("web", false)),
        ("suite", suite),
    ] {
        folder.write(&format!("{name}.yaml"), document.to_string());
    }
    run(&folder)
}

#[test]
fn only_the_constraints_own_error_makes_a_gator_test_invalid() {
    for (template, constraint, code) in [
        ("template", "invalid", 0),
        ("template", "valid", 1),
        ("template", "missing", 2),
        ("missing", "invalid", 2),
        ("broken", "valid", 2),
        ("template", "stranger", 2),
        ("template", "pod", 2),
    ] {
        let output = gator_suite(json!({
            "name": "t", "invalid": true,
            "template": format!("{template}.yaml"), "constraint": format!("{constraint}.yaml"),
        }));
        assert_eq!(output.code, Some(code), "{template} and {constraint}: {}", output.stderr);
    }
}

#[test]
fn a_gator_test_with_no_case_or_no_match_is_not_passed_over() {
    let mut test = json!({"name": "t", "template": "template.yaml", "constraint": "missing.yaml"});
    assert_contains!(gator_suite(test.clone()).exits(2).stderr, "missing.yaml");
    test["constraint"] = "valid.yaml".into();
    assert_contains!(gator_suite(test.clone()).exits(0).stdout, "t/loads");
    test["cases"] =
        json!([{"name": "c", "object": "pod.yaml", "assertions": [{"violations": "no"}]}]);
    assert_contains!(gator_suite(test).exits(2).stdout, "0 passed", "1 unmatched");
}
