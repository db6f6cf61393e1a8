//! The forms that a `kyverno-test.yaml` can take. Each test must pass as it is written, and fail
//! once any one of its expected results is changed.

mod upstream;

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    folder::Folder,
    kyverno::{self, stream},
    process::Output,
    tools,
};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

struct Suite {
    folder: Folder,
    test: Value,
}

impl Suite {
    /// `fields` are added to the Test.
    fn new(policies: &[Value], resources: &[Value], fields: Value) -> Self {
        let folder = Folder::default();
        folder.write("policies.yaml", stream(policies));
        folder.write("resources.yaml", stream(resources));
        let mut test = json!({
            "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "t"},
            "policies": ["policies.yaml"], "resources": ["resources.yaml"],
        });
        json_patch::merge(&mut test, &fields);
        Self { folder, test }
    }

    fn with_file(self, name: &str, documents: &[Value]) -> Self {
        self.folder.write(name, stream(documents));
        self
    }

    fn run(&self, test: &Value) -> Output {
        self.folder.write("kyverno-test.yaml", test.to_string());
        Tollgate::new("test").arg(self.folder.path()).run()
    }

    /// Each entry of `results` must be about one resource.
    #[track_caller]
    fn holds(self) -> Self {
        let count = self.test["results"].as_array().unwrap().len();
        let mut reversed = self.test.clone();
        for entry in reversed["results"].as_array_mut().unwrap() {
            entry["result"] = if entry["result"] == "pass" { "skip" } else { "pass" }.into();
        }
        assert_contains!(self.run(&reversed).exits(1).stdout, &format!("0 passed, {count} failed"));
        assert_contains!(
            self.run(&self.test).exits(0).stdout,
            &format!("{count} passed, 0 failed")
        );
        self
    }

    /// For a test that the CLI's release in `scripts/install-peers.sh` understands.
    #[track_caller]
    fn holds_in_kyverno_too(self) {
        let suite = self.holds();
        if tools::skip_without(&["kyverno"]) {
            return;
        }
        let theirs =
            tools::command("kyverno").arg("test").arg(suite.folder.path()).output().unwrap();
        assert!(theirs.status.success(), "{}", String::from_utf8_lossy(&theirs.stdout));
    }
}

fn config_map(name: &str, data: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default", "labels": {"name": name}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn pod(name: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    let spec = json!({"containers": [{"name": "app", "image": "app:1"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// `spec` is added to that of a policy for ConfigMaps.
fn admission_policy(kind: &str, mut spec: Value) -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]});
    spec["matchConstraints"] = json!({"resourceRules": [rule]});
    let api_version = match kind {
        "MutatingAdmissionPolicy" => "admissionregistration.k8s.io/v1alpha1",
        _ => ADMISSION,
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "p"}, "spec": spec})
}

fn binding(policy: &Value, name: &str, mut spec: Value) -> Value {
    spec["policyName"] = "p".into();
    let kind = format!("{}Binding", policy["kind"].as_str().unwrap());
    json!({"apiVersion": policy["apiVersion"], "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn of_validation(resource: &str, result: &str) -> Value {
    json!({
        "policy": "p", "isValidatingAdmissionPolicy": true, "kind": "ConfigMap",
        "resources": [resource], "result": result,
    })
}

fn of_rule(resource: &str, result: &str) -> Value {
    json!({"policy": "p", "rule": "r", "kind": "Pod", "resources": [resource], "result": result})
}

/// Denies a pod whose name is not what the entry finds.
fn looking_up(mut entry: Value, variable: &str) -> Value {
    entry["name"] = "found".into();
    let validate = kyverno::deny("{{ request.object.metadata.name }}", "NotEquals", variable);
    kyverno::policy("p", json!({"context": [entry], "validate": validate}))
}

fn good_and_bad() -> Value {
    json!([of_rule("good", "pass"), of_rule("bad", "fail")])
}

#[test]
fn a_validating_admission_policy_needs_no_binding_and_has_all_four_results() {
    let policy = admission_policy(
        "ValidatingAdmissionPolicy",
        json!({
            "failurePolicy": "Ignore",
            "matchConditions": [{"name": "c", "expression": "object.metadata.name != 'other'"}],
            "validations": [{"expression": "object.data.size == 'small'"}],
        }),
    );
    let objects = [
        config_map("small", json!({"size": "small"})),
        config_map("large", json!({"size": "large"})),
        config_map("other", json!({"size": "large"})),
        config_map("blank", json!({"colour": "red"})),
    ];
    let results = [("small", "pass"), ("large", "fail"), ("other", "skip"), ("blank", "error")];
    let results = results.map(|(name, result)| of_validation(name, result));
    Suite::new(&[policy], &objects, json!({"results": results})).holds_in_kyverno_too();
}

#[test]
fn a_policy_fails_an_object_under_any_of_its_bindings_whatever_their_actions() {
    let spec = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "validations": [{"expression": "object.data.size != params.data.size"}],
    });
    let policy = admission_policy("ValidatingAdmissionPolicy", spec);
    let warning = json!({"paramRef": {"name": "not-large"}, "validationActions": ["Warn"]});
    let documents = [
        binding(&policy, "warning", warning),
        binding(&policy, "bare", json!({"paramRef": {"name": "not-huge"}})),
        policy,
    ];
    let sized = |name: &str| config_map(name, json!({"size": name.trim_start_matches("not-")}));
    let results = [("small", "pass"), ("large", "fail"), ("huge", "fail")];
    let results = results.map(|(name, result)| of_validation(name, result));
    let fields = json!({"paramResources": ["parameters.yaml"], "results": results});
    Suite::new(&documents, &["small", "large", "huge"].map(sized), fields)
        .with_file("parameters.yaml", &["not-large", "not-huge"].map(sized))
        .holds();
}

#[test]
fn a_mutating_admission_policy_is_held_to_its_patched_resources_in_a_test_of_the_older_version() {
    let expression = "Object{data: {'count': string(size(params.items))}}";
    let spec = json!({
        "reinvocationPolicy": "Never",
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConditions": [{"name": "c", "expression": "object.metadata.name != 'other'"}],
        "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}],
    });
    let policy = admission_policy("MutatingAdmissionPolicy", spec);
    let selecting = json!({"paramRef": {"namespace": "default", "selector": {}}});
    let documents = [binding(&policy, "b", selecting), policy];
    let plain = |name: &str| config_map(name, json!({"size": "small"}));
    let entry = |name: &str, result: &str| {
        json!({
            "policy": "p", "isMutatingAdmissionPolicy": true, "kind": "ConfigMap",
            "resources": [name], "result": result, "patchedResources": "patched.yaml",
        })
    };
    let fields = json!({
        "apiVersion": "kyverno.io/v1",
        "paramResources": ["parameters.yaml"],
        "results": [entry("counted", "pass"), entry("other", "skip")],
    });
    let counted = |count: &str| config_map("counted", json!({"size": "small", "count": count}));
    let suite = Suite::new(&documents, &["counted", "other"].map(plain), fields)
        .with_file("parameters.yaml", &["one", "two"].map(plain))
        .with_file("patched.yaml", &[counted("3"), plain("other")]);
    assert_contains!(suite.run(&suite.test).exits(1).stdout, "1 passed, 1 failed");
    suite.with_file("patched.yaml", &[counted("2"), plain("other")]).holds_in_kyverno_too();
}

#[test]
fn a_test_of_the_older_version_may_stand_in_a_source() {
    let fields = json!({"apiVersion": "kyverno.io/v1", "results": [of_rule("web", "pass")]});
    let suite = Suite::new(&[kyverno::no_privileged("p")], &[pod("web")], fields).holds();
    let check = Tollgate::new("check").flag("-p", suite.folder.path());
    check.arg(suite.folder.join("resources.yaml")).run().exits(0);
}

#[test]
fn an_entry_names_its_operation() {
    let validate = kyverno::deny("{{ request.operation }}", "Equals", "DELETE");
    let policy = kyverno::policy("p", json!({"validate": validate}));
    let during = |operation: &str, result: &str| {
        let mut entry = of_rule("web", result);
        entry["operation"] = operation.into();
        entry
    };
    let fields = json!({
        "values": {"globalValues": {"request.operation": "DELETE"}},
        "results": [during("CREATE", "pass"), during("UPDATE", "pass"), during("DELETE", "fail"), of_rule("web", "fail")],
    });
    let mut suite = Suite::new(&[policy], &[pod("web")], fields).holds();
    suite.test["results"][0]["operation"] = "PATCH".into();
    assert_contains!(suite.run(&suite.test).exits(2).stderr, "results[0]", "PATCH");
}

#[test]
fn cluster_resources_answer_look_ups_of_built_in_and_custom_kinds() {
    let names = json!({"kind": "Goose", "plural": "geese"});
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "geese.example.com"},
        "spec": {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]},
    });
    let goose = json!({
        "apiVersion": "example.com/v1", "kind": "Goose", "metadata": {"name": "g"},
        "spec": {"allowed": "good"},
    });
    let cluster = [json!({
        "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "ClusterResource",
        "spec": {"crds": ["crd.yaml"], "resources": [goose, config_map("names", json!({"allowed": "good"}))]},
    })];
    let of_the_map = json!({"configMap": {"name": "names", "namespace": "default"}});
    let of_the_goose = json!({"apiCall": {"urlPath": "/apis/example.com/v1/geese/g"}});
    for policy in [
        looking_up(of_the_map, "{{ found.data.allowed }}"),
        looking_up(of_the_goose, "{{ found.spec.allowed }}"),
    ] {
        let fields = json!({"clusterResources": ["cluster.yaml"], "results": good_and_bad()});
        Suite::new(&[policy], &["good", "bad"].map(pod), fields)
            .with_file("cluster.yaml", &cluster)
            .with_file("crd.yaml", std::slice::from_ref(&definition))
            .holds();
    }
}

#[test]
fn mocked_responses_answer_calls_to_a_service_and_to_the_api_server() {
    let url = "https://names.example/allowed";
    let path = "/api/v1/namespaces/default";
    for (call, field, target) in [
        (json!({"service": {"url": url}}), "url", url),
        (json!({"urlPath": "/api/v1/namespaces/{{ request.namespace }}"}), "urlPath", path),
    ] {
        let policy = looking_up(json!({"apiCall": call}), "{{ found.name }}");
        let mock = json!({field: target, "response": {"body": {"name": "good"}}});
        let fields = json!({"apiCallResponses": [mock], "results": good_and_bad()});
        Suite::new(&[policy], &["good", "bad"].map(pod), fields).holds();
    }
}

#[test]
fn cel_finds_a_mocked_response_under_body() {
    let url = "https://names.example/allowed";
    let expression = format!("http.Get('{url}').body.name == object.metadata.name");
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "p"},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]},
    });
    let mock = json!({"url": url, "response": {"body": {"name": "good"}}});
    let fields = json!({"apiCallResponses": [mock], "results": good_and_bad()});
    Suite::new(&[policy], &["good", "bad"].map(pod), fields).holds();
}

#[test]
fn global_context_entries_answer_references() {
    let reference = json!({"globalReference": {"name": "pods", "jmesPath": "[0].metadata.name"}});
    let entry = json!({"name": "pods", "resourceFiles": ["existing.yaml"]});
    let fields = json!({"globalContextEntries": [entry], "results": good_and_bad()});
    Suite::new(&[looking_up(reference, "{{ found }}")], &["good", "bad"].map(pod), fields)
        .with_file("existing.yaml", &[pod("good")])
        .holds();
}

#[test]
fn policies_may_be_a_directory() {
    let fields = json!({"policies": ["all"], "results": [of_rule("web", "pass")]});
    Suite::new(&[], &[pod("web")], fields)
        .with_file("all/pods/p.yaml", &[kyverno::no_privileged("p")])
        .holds_in_kyverno_too();
}

#[test]
fn what_is_not_admission_fails_by_name_and_hides_no_other_result() {
    let mut policy = kyverno::no_privileged("p");
    let generating = json!({
        "name": "g", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
        "generate": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "data": {}},
    });
    policy["spec"]["rules"].as_array_mut().unwrap().push(generating);
    let mut generated = of_rule("web", "pass");
    generated["rule"] = "g".into();
    let fields = json!({"results": [of_rule("web", "pass"), generated]});
    let mut suite = Suite::new(&[policy], &[pod("web")], fields);
    for field in ["jsonPayloads", "httpPayloads", "envoyPayloads"] {
        let test =
            json!({"apiVersion": suite.test["apiVersion"], "kind": "Test", field: ["a.json"]});
        suite = suite.with_file(&format!("{field}/kyverno-test.yaml"), &[test]);
    }
    assert_contains!(
        suite.run(&suite.test).exits(1).stdout,
        "1 passed, 4 failed",
        "it generates objects",
        "JSON documents",
        "an HTTP server's requests",
        "an Envoy proxy's requests",
    );
}
