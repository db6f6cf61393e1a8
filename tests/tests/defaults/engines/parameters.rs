//! A binding's parameters are those of the sources that fit, together with the cluster's.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli, documents::rule, kyverno::stream, review::Review, review::pod_manifest,
    server::Server,
};

use super::{check, document};

/// Refuses every pod once for each parameter, with what that parameter says.
fn refusing(reference: Value, parameters: &[Value]) -> Vec<Value> {
    let api_version = "admissionregistration.k8s.io/v1";
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule("CREATE", "", "pods")]},
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "validations": [{"expression": "params.data.says == ''", "messageExpression": "params.data.says"}],
    });
    let mut binding =
        json!({"policyName": "p", "validationActions": ["Deny"], "paramRef": reference});
    binding["paramRef"]["parameterNotFoundAction"] = "Allow".into();
    let own = [
        document(api_version, "ValidatingAdmissionPolicy", "p", policy),
        document(api_version, "ValidatingAdmissionPolicyBinding", "p", binding),
    ];
    [&own, parameters].concat()
}

fn map(namespace: &str, name: &str, role: &str, says: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name, "labels": {"role": role}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"says": says}})
}

fn by_selector() -> Value {
    json!({"namespace": "default", "selector": {"matchLabels": {"role": "limit"}}})
}

#[test]
fn no_object_in_a_source_hides_another_in_the_cluster() {
    let context = stream(&[map("default", "stored", "limit", "the cluster refuses")]);
    for (reference, given, is_allowed) in [
        (by_selector(), map("default", "unrelated", "other", ""), false),
        (by_selector(), map("default", "lenient", "limit", ""), false),
        (by_selector(), map("other", "stored", "limit", ""), false),
        (json!({"name": "stored"}), map("other", "stored", "limit", ""), false),
        (by_selector(), map("default", "stored", "limit", ""), true),
        (json!({"name": "stored"}), map("default", "stored", "limit", ""), true),
    ] {
        let check =
            check(&refusing(reference, std::slice::from_ref(&given)), &pod_manifest("web", false));
        let output = check.arg("--context").file("context.yaml", &context).run();
        let output = output.exits(i32::from(!is_allowed));
        assert_eq!(output.stdout.contains("the cluster refuses"), !is_allowed, "{given}");
    }
}

#[test]
fn with_no_cluster_those_of_the_source_will_do() {
    let documents = refusing(by_selector(), &[map("default", "a", "limit", "the source refuses")]);
    let output = check(&documents, &pod_manifest("web", false)).run().exits(1);
    assert_contains!(output.stdout, "the source refuses");

    let serve = cli::serve().file("in.yaml", stream(&documents)).without_env("KUBECONFIG");
    let home = serve.work.path().to_owned();
    let server = Server::start(serve.without_env("KUBERNETES_SERVICE_HOST").env("HOME", home));
    assert_contains!(server.admit("/validate/p", &Review::pod()).message, "the source refuses");
}
