//! A PolicyTest case about a subresource gets the request that the API server sends.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::review::Review;

#[test]
fn a_case_gets_the_kind_the_resource_and_the_operation_of_its_subresource() {
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 9}});
    let sent = |name: &str| Review::captured(name).request().clone();
    let scale = sent("deployment-scale-update");
    let exec = sent("pod-exec-connect");
    let cases: [(&Value, Value); 5] = [
        (&scale, json!({"object": deployment, "subResource": "scale"})),
        (&scale, json!({"object": deployment, "oldObject": deployment, "subResource": "scale"})),
        (&scale, json!({"object": scale["object"], "subResource": "scale"})),
        (&scale, json!({"object": scale["object"]})),
        (&exec, json!({"object": exec["object"]})),
    ];
    for (real, mut case) in cases {
        let text = |pointer| real.pointer(pointer).and_then(Value::as_str).unwrap();
        let resource = format!("{}/{}", text("/resource/resource"), text("/subResource"));
        let is_as_sent =
            format!("request.kind.kind == '{0}' && object.kind == '{0}'", text("/kind/kind"));
        let policy = Policy::cel("p", &format!("!({is_as_sent})"))
            .with("rules", json!([rule(text("/operation"), text("/resource/group"), &resource)]));
        (case["name"], case["expect"]) = (json!("it matches"), json!({"allowed": false}));
        let test = json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"}, "spec": {"policies": ["p"], "cases": [case]}});
        let run = Tollgate::new("test").file("all.yaml", yaml(&[policy, Policy(test)])).run();
        assert_contains!(run.exits(0).stdout, "1 passed");
    }
}
