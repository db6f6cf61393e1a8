//! Lists merge by the keys that the API model gives.

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};
use tollgate_tests::cluster::{ApiResponse, Cluster};
use tollgate_tests::documents::rule;
use tollgate_tests::folder::Folder;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, cli, kyverno, process, tools};

use super::{applying, cel, review_of};

fn template(name: &str, env: &[Value]) -> Value {
    let container = json!({"name": "app", "image": "app:1", "env": env});
    json!({
        "apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": name},
        "template": {"spec": {"containers": [container]}},
    })
}

/// A MutatingAdmissionPolicy of 1.34 refuses such an object. Later ones merge it with the code of
/// server-side apply, which already takes it in 1.34, and so is the oracle.
#[test]
fn an_object_that_names_a_variable_twice_merges_as_in_server_side_apply() {
    let Some(cluster) = Cluster::start() else { return };
    let expression = "Object{template: Object.template{spec: Object.template.spec{containers: [
        Object.template.spec.containers{name: 'app', env: object.metadata.annotations.names.split(',')
            .map(name, Object.template.spec.containers.env{name: name})}]}}}";
    let rules = json!([rule("CREATE", "", "podtemplates")]);
    let server =
        Server::with(
            &[cel("p", json!({"mutations": [applying(expression)]})).with("rules", rules)],
        );
    let collection = "/api/v1/namespaces/default/podtemplates";
    let rng = &mut Rng::with_seed(24);
    for number in 0..100 {
        let name = format!("t{number}");
        let variable = |at: usize| json!({"name": rng.char('A'..='D'), "value": at.to_string()});
        let own: Vec<_> = (0..6).map(variable).collect();
        let mut names = ["A", "B", "C", "D", "E", "F"];
        rng.shuffle(&mut names);
        let names = &names[..rng.usize(1..5)];

        let mut object = template(&name, &own);
        object["metadata"]["annotations"]["names"] = names.join(",").into();
        cluster.create(collection, &object).is(201);
        let applied: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        let request = cluster
            .request(Method::PATCH, &format!("{collection}/{name}?fieldManager=test&force=true"))
            .header("content-type", "application/apply-patch+yaml")
            .body(template(&name, &applied).to_string());
        let theirs = ApiResponse::to(request).is(200).body;

        let review = review_of(&object);
        let ours = server.admit("/mutate/p", &review).patched(&review);
        let env = "/template/spec/containers/0/env";
        assert_eq!(ours.pointer(env), theirs.pointer(env), "{names:?} into {}", json!(own));
    }
}

/// Kyverno merges by patch strategies, which are not always what server-side apply goes by.
#[test]
fn kyvernos_lists_merge_as_in_its_own_tool() {
    if tools::skip_without(&["kyverno"]) {
        return;
    }
    let metadata = |name: &str| json!({"metadata": {"finalizers": [name]}});
    let containers = |name: &str| json!({"containers": [{"name": name, "image": "i"}]});
    let claims = |name: &str| json!({"spec": {"containers": [{"name": "a", "resources": {"claims": [{"name": name}]}}]}});
    let job = |name: &str| json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": containers(name)}}}}});
    let custom = |name: &str| json!({"spec": containers(name)});
    let secrets =
        |name: &str| json!({"secrets": [{"name": name}], "imagePullSecrets": [{"name": name}]});
    let ports = |name: &str| json!({"spec": {"ports": [{"name": name, "port": name.len(), "protocol": "TCP"}]}});
    type Fields<'a> = &'a dyn Fn(&str) -> Value;
    let cases: [(_, _, Fields); 8] = [
        ("v1", "Pod", &metadata),
        ("v1", "Pod", &claims),
        ("v1", "ServiceAccount", &secrets),
        ("v1", "Service", &ports),
        ("batch/v1", "CronJob", &job),
        ("batch/v1beta1", "CronJob", &job),
        ("example.com/v1", "Widget", &metadata),
        ("example.com/v1", "Widget", &custom),
    ];
    let folder = Folder::default();
    for (at, (api_version, kind, fields)) in cases.into_iter().enumerate() {
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "namespace": "default"}});
        json_patch::merge(&mut object, &fields("own"));
        let selection = json!({"any": [{"resources": {"kinds": [kind]}}]});
        let policy = kyverno::policy(
            "p",
            json!({"match": selection, "mutate": {"patchStrategicMerge": fields("added")}}),
        );
        let result = json!({"policy": "p", "rule": "r", "kind": kind, "result": "pass", "patchedResources": "patched.yaml"});
        let test = json!({
            "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "t"},
            "policies": ["p.yaml"], "resources": ["o.yaml"], "results": [result],
        });
        let checked = cli::Tollgate::new("check")
            .arg("--allow-guesses")
            .arg("-p")
            .file("p.json", policy.to_string())
            .file("review.json", review_of(&object).0.to_string())
            .flag("-o", "json")
            .run()
            .exits(0);
        let patched = checked.json()["results"][0]["object"].clone();
        assert_ne!(patched, object);
        for (name, document) in
            [("p", policy), ("o", object), ("patched", patched), ("kyverno-test", test)]
        {
            folder.write(&format!("{at}/{name}.yaml"), document.to_string());
        }
    }
    let mut command = tools::command("kyverno");
    command.current_dir(folder.path()).args(["test", ".", "--detailed-results"]);
    assert_contains!(process::run(command).exits(0).stdout, "8 tests passed and 0 tests failed");
}
