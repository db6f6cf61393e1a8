//! Kubernetes' own admission policies as a SOURCE, with the API server as the oracle for matching.

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    cluster::{ApiResponse, Cluster},
    documents::{Policy, rule},
    folder::Folder,
    review::{Review, pod_manifest},
    server::Server,
    wait,
};

fn document(kind: &str, name: &str, spec: Value) -> String {
    let version = if kind.starts_with("Mutating") { "v1beta1" } else { "v1" };
    let api_version = format!("admissionregistration.k8s.io/{version}");
    format!(
        "{}\n",
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    )
}

fn on_pods(mut spec: Value) -> Value {
    spec["matchConstraints"] = json!({"resourceRules": [rule("CREATE", "", "pods")]});
    spec
}

fn limit(most: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "limit"}, "data": {"most": most}}).to_string()
}

/// A policy, its binding and its parameter, each in a file of its own.
fn short_names() -> Folder {
    let folder = Folder::default();
    let validation = json!({"expression": "size(object.metadata.name) <= int(params.data.most)", "message": "too long"});
    let policy = on_pods(
        json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "validations": [validation]}),
    );
    let reference =
        json!({"name": "limit", "namespace": "default", "parameterNotFoundAction": "Allow"});
    let binding =
        json!({"policyName": "short", "validationActions": ["Deny"], "paramRef": reference});
    folder.write("policy.json", document("ValidatingAdmissionPolicy", "short", policy));
    folder.write("binding.json", document("ValidatingAdmissionPolicyBinding", "bound", binding));
    folder.write("limit.json", limit("3"));
    folder
}

fn check(source: &Folder, pod: &str) -> Tollgate {
    Tollgate::new("check")
        .flag("-p", source.path())
        .file("pod.json", pod_manifest(pod, false).to_string())
}

#[test]
fn they_are_checked_tested_and_imported_as_they_are() {
    let source = short_names();
    let imported = Folder::default();
    let import = Tollgate::new("import").arg(source.path()).flag("-o", imported.path());
    assert_contains!(import.run().exits(0).stdout, "1 imported");
    for source in [&source, &imported] {
        check(source, "web").run().exits(0);
        let denied = check(source, "shop").run().exits(1).stdout;
        assert_contains!(
            denied,
            "ValidatingAdmissionPolicy 'short' with binding 'bound' denied request: too long"
        );
    }

    source.remove("limit.json");
    check(&source, "shop").arg("--context").file("limit.json", limit("4")).run().exits(0);
    let case = json!({"name": "long", "object": pod_manifest("shop", false), "context": "limit.json", "expect": {"message": "too long"}});
    let test = json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": {"policies": ["bound"], "cases": [case]}});
    source.write("limit.json", limit("2"));
    source.write("test.json", test.to_string());
    assert_contains!(Tollgate::new("test").arg(source.path()).run().exits(0).stdout, "1 passed");
}

#[test]
fn a_served_one_follows_its_parameters_and_outlasts_any_of_its_files_breaking() {
    let source = short_names();
    let server = Server::start(cli::serve().arg(source.path()));
    let is_allowed = || server.admit("/validate/bound", &Review::pod()).allowed;
    for file in ["policy.json", "binding.json", "limit.json"] {
        let whole = std::fs::read(source.join(file)).unwrap();
        source.write(file, "{");
        server.wait_for_health(503);
        assert!(!is_allowed(), "{file}");
        source.write(file, whole);
        server.wait_for_health(200);
    }
    source.write("limit.json", limit("30"));
    wait::until("the new parameter counts", is_allowed);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let binding = |more: Value| {
        let mut spec = json!({"policyName": "short", "validationActions": ["Deny"]});
        json_patch::merge(&mut spec, &more);
        ("binding.json", document("ValidatingAdmissionPolicyBinding", "bound", spec))
    };
    let policy =
        |spec| ("policy.json", document("ValidatingAdmissionPolicy", "short", on_pods(spec)));
    for ((file, text), fragment) in [
        (binding(json!({"policyName": "shrot"})), "shrot is missing"),
        (binding(json!({"validationActions": null})), "needs validationActions"),
        (binding(json!({"matchResources": {"nameSelector": {}}})), "nameSelector"),
        (("limit.json", limit("3").replace("ConfigMap", "ConfigMpa")), "did you mean ConfigMap"),
        (
            policy(
                json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "validation": []}),
            ),
            "unknown field `validation`",
        ),
        (
            policy(
                json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "validations": [{"expression": "objekt.a"}]}),
            ),
            "validations[0].expression",
        ),
    ] {
        let source = short_names();
        source.write(file, text);
        assert_contains!(check(&source, "web").run().exits(2).stderr, fragment);
    }
    let unbound = short_names();
    unbound.remove("binding.json");
    assert_contains!(
        check(&unbound, "web").run().exits(2).stderr,
        "no binding names ValidatingAdmissionPolicy short"
    );
}

#[test]
fn a_mutating_one_runs_again_only_if_it_asks_to() {
    for (reinvocation, expected) in [("Never", "web-x"), ("IfNeeded", "web-x-x")] {
        let source = Folder::default();
        let patch = "[JSONPatch{op: 'replace', path: '/metadata/name', value: object.metadata.name + '-x'}]";
        let mutations = json!([{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}]);
        let policy = on_pods(json!({"reinvocationPolicy": reinvocation, "mutations": mutations}));
        let binding = document("MutatingAdmissionPolicyBinding", "a", json!({"policyName": "a"}));
        source.write("a.json", document("MutatingAdmissionPolicy", "a", policy) + &binding);
        source.write(
            "b.json",
            Policy::inject("b", json!({"labels": {"later": "yes"}})).0.to_string(),
        );
        let checked = check(&source, "web").flag("-o", "json").run().exits(0).json();
        assert_eq!(checked["results"][0]["object"]["metadata"]["name"], expected);
        let manifests = Tollgate::new("manifests").flag("-p", source.path()).arg("--shared");
        let entries = manifests.flag("--url", "https://localhost").run().exits(0).stdout;
        assert_eq!(
            entries.matches("reinvocationPolicy: Never").count(),
            usize::from(reinvocation == "Never")
        );
    }
}

fn pick(rng: &mut Rng, choices: Value) -> Value {
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

fn random_rules(rng: &mut Rng, least: usize) -> Value {
    let count = rng.usize(least..=2);
    let one = |_| {
        json!({
            "apiGroups": pick(rng, json!([[""], ["*"], ["*"], ["autoscaling"]])),
            "apiVersions": pick(rng, json!([["*"], ["v1"]])),
            "resources": pick(rng, json!([["configmaps"], ["configmaps", "namespaces"], ["namespaces/status"], ["*"], ["*/*"], ["horizontalpodautoscalers"], ["configmaps", "horizontalpodautoscalers"]])),
            "operations": pick(rng, json!([["*"], ["*"], ["CREATE"], ["UPDATE", "DELETE"]])),
            "scope": pick(rng, json!(["*", "*", "*", "Namespaced", "Cluster"])),
            "resourceNames": pick(rng, json!([[], [], [], ["one"], ["a\"b", "new"]])),
        })
    };
    (0..count).map(one).collect()
}

fn random_match(rng: &mut Rng, least_rules: usize) -> Value {
    let selectors = json!([
        {}, {}, {}, {"matchLabels": {"tier": "a"}}, {"matchLabels": {"tier": "b"}},
        {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["a"]}]},
        {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]},
    ]);
    json!({
        "resourceRules": random_rules(rng, least_rules),
        "excludeResourceRules": if rng.bool() { random_rules(rng, 0) } else { json!([]) },
        "objectSelector": pick(rng, selectors.clone()),
        "namespaceSelector": if rng.bool() { pick(rng, selectors) } else { json!({}) },
        "matchPolicy": pick(rng, json!(["Equivalent", "Equivalent", "Exact"])),
    })
}

/// The sorted warnings of each of a few requests.
fn warnings(cluster: &Cluster) -> Vec<Vec<String>> {
    let named =
        |name: &str, tier: &str| json!({"metadata": {"name": name, "labels": {"tier": tier}}});
    let scaler = |name| {
        let mut scaler = named(name, "a");
        scaler["spec"] = json!({"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
        scaler
    };
    let requests = [
        (Method::POST, "/api/v1/namespaces/one/configmaps", named("new", "a")),
        (
            Method::POST,
            "/api/v1/namespaces/default/configmaps",
            json!({"metadata": {"name": "other"}}),
        ),
        (Method::PUT, "/api/v1/namespaces/one/configmaps/one", named("one", "b")),
        (Method::DELETE, "/api/v1/namespaces/one/configmaps/one", json!({"dryRun": ["All"]})),
        (Method::POST, "/api/v1/namespaces", named("new", "b")),
        (Method::PUT, "/api/v1/namespaces/one/status", named("one", "a")),
        (
            Method::POST,
            "/apis/autoscaling/v1/namespaces/one/horizontalpodautoscalers",
            scaler("new"),
        ),
        (
            Method::POST,
            "/apis/autoscaling/v2/namespaces/one/horizontalpodautoscalers",
            scaler("one"),
        ),
    ];
    let send = |(method, path, body): (Method, &str, Value)| {
        let mut answer =
            ApiResponse::to(cluster.request(method, &format!("{path}?dryRun=All")).json(&body));
        assert!(answer.status < 300, "{path}: {}", answer.body);
        answer.warnings.sort();
        answer.warnings
    };
    requests.map(send).into()
}

#[test]
fn policies_and_bindings_match_the_requests_that_they_match_in_kubernetes() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.create_namespace("one", json!({"tier": "a"}));
    let map = json!({"metadata": {"name": "one", "labels": {"tier": "a"}}});
    cluster.create("/api/v1/namespaces/one/configmaps", &map).is(201);
    let rng = &mut Rng::with_seed(16);
    let pair = |name: &str, constraints, resources| {
        let policy =
            json!({"matchConstraints": constraints, "validations": [{"expression": "false"}]});
        let binding =
            json!({"policyName": name, "validationActions": ["Warn"], "matchResources": resources});
        document("ValidatingAdmissionPolicy", name, policy)
            + &document("ValidatingAdmissionPolicyBinding", name, binding)
    };
    let mut documents: String = (0..200)
        .map(|n| pair(&format!("p{n}"), random_match(rng, 1), random_match(rng, 0)))
        .collect();
    documents +=
        &pair("last", json!({"resourceRules": [rule("CREATE", "", "configmaps")]}), json!({}));
    let is_in_effect = || warnings(&cluster)[1].iter().any(|warning| warning.contains("'last'"));

    let server = Server::start(cli::serve().file("all.json", &documents));
    let manifests =
        Tollgate::new("manifests").arg("--shared").arg("-p").file("all.json", &documents);
    let manifests = manifests.flag("--url", format!("https://{}", server.endpoint.address));
    let entries = manifests.flag("--ca-bundle", server.state.join("ca.crt")).run().exits(0).stdout;
    cluster.kubectl(&["create", "--filename=-"], &entries).exits(0);
    wait::until("Tollgate is called", is_in_effect);
    let ours = warnings(&cluster);
    cluster.kubectl(&["delete", "--filename=-"], &entries).exits(0);
    wait::until("Tollgate is not called", || !is_in_effect());

    cluster.kubectl(&["create", "--filename=-"], &documents).exits(0);
    wait::until("the API server has the policies", is_in_effect);
    let native = warnings(&cluster);
    assert!(native.iter().all(|each| (2..100).contains(&each.len())), "{native:?}");
    for (request, (ours, native)) in ours.iter().zip(&native).enumerate() {
        assert_eq!(ours, native, "request {request}");
    }
}

#[test]
fn access_checks_are_granted_only_to_a_policy_whose_expressions_make_them() {
    let api_version = "admissionregistration.k8s.io/v1";
    for (expression, is_granted) in
        [("authorizer.requestResource.check('get').allowed()", true), ("'authorizer' != ''", false)]
    {
        let rules = json!([{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}]);
        let policy = json!({
            "apiVersion": api_version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "p"},
            "spec": {"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": expression}]},
        });
        let binding = json!({
            "apiVersion": api_version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "p"},
            "spec": {"policyName": "p", "validationActions": ["Deny"]},
        });
        let (output, out) = crate::import::import(&[policy, binding]);
        output.exits(0);
        assert_eq!(crate::import::written(&out, "p").contains("authorizer: true"), is_granted);
    }
}
