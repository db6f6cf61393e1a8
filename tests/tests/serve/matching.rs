//! Which requests reach a policy.

use serde_json::{Value, json};
use tollgate_tests::{
    cli,
    documents::{Policy, rule},
    review::Review,
    server::Server,
};

/// Gives a policy that denies everything each value of `field` in turn, and asserts which of the
/// named reviews reach it.
#[track_caller]
fn assert_matches(field: &str, reviews: &[(&str, Review)], cases: &[(Value, &[&str])]) {
    let policies: Vec<_> = (cases.iter().enumerate())
        .map(|(n, (value, _))| Policy::denying(&format!("p{n}"), "no").with(field, value.clone()))
        .collect();
    let server = Server::with(&policies);
    for (n, (value, expected)) in cases.iter().enumerate() {
        let reached: Vec<_> = (reviews.iter())
            .filter(|(_, review)| !server.admit(&format!("/validate/p{n}"), review).allowed)
            .map(|(name, _)| *name)
            .collect();
        assert_eq!(reached, *expected, "{field}: {value}");
    }
}

#[test]
fn rules_match_on_operation_scope_group_resource_and_subresource() {
    let reviews = [
        ("create", "pod-create-small"),
        ("delete", "pod-delete"),
        ("exec", "pod-exec-connect"),
        ("deploy", "deployment-create"),
        ("scale", "deployment-scale-update"),
        ("role", "clusterrole-create"),
        ("namespace", "namespace-create"),
    ];
    let with = |mut rule: Value, field: &str, value: Value| {
        rule[field] = value;
        json!([rule])
    };
    assert_matches(
        "rules",
        &reviews.map(|(name, file)| (name, Review::captured(file))),
        &[
            (json!([rule("CREATE", "", "pods")]), &["create"]),
            (json!([rule("*", "", "pods")]), &["create", "delete"]),
            (json!([rule("*", "example.com", "pods")]), &[]),
            (json!([rule("*", "", "pods/exec")]), &["exec"]),
            (json!([rule("*", "", "pods/*")]), &["create", "delete", "exec"]),
            (json!([rule("*", "apps", "*")]), &["deploy"]),
            (json!([rule("*", "*", "*/scale")]), &["scale"]),
            (json!([rule("*", "*", "*/*")]), &reviews.map(|(name, _)| name)),
            (json!([rule("DELETE", "", "*"), rule("CREATE", "apps", "*")]), &["delete", "deploy"]),
            (with(rule("CREATE", "*", "*"), "scope", json!("Cluster")), &["role", "namespace"]),
            (with(rule("CREATE", "*", "*"), "scope", json!("Namespaced")), &["create", "deploy"]),
            // The API server may have converted the object, so the version plays no part.
            (
                json!([{"apiGroups": ["apps", "example.com"], "apiVersions": ["v1beta2"], "resources": ["*"], "operations": ["CREATE"]}]),
                &["deploy"],
            ),
        ],
    );
}

#[test]
fn written_rules_replace_the_modules() {
    let narrowed = Policy::new("narrowed", "std:no-privileged")
        .with("rules", json!([rule("CREATE", "apps", "deployments")]));
    let server = Server::with(&[Policy::no_privileged(), narrowed]);
    server.admit("/validate/no-privileged", &Review::privileged_pod()).assert_denied("privileged");
    server.admit("/validate/narrowed", &Review::privileged_pod()).assert_passed();
    assert_eq!(server.metrics().decisions("narrowed", "allowed"), 0.0);
}

#[test]
fn an_object_selector_matches_the_new_object_or_the_old() {
    let team = |name: &str| Review::pod().with("object/metadata/labels/team", name);
    let was_red = |review: Review| review.with("oldObject/metadata/labels/team", "red");
    let reviews = [
        ("bare", Review::pod()),
        ("red", team("red")),
        ("blue", team("blue")),
        ("was-red", was_red(team("blue").with("operation", "UPDATE"))),
        ("deleted-red", was_red(Review::captured("pod-delete"))),
    ];
    let expression = |operator: &str, values: &[&str]| {
        let expression = json!({"key": "team", "operator": operator, "values": values});
        json!({"matchExpressions": [expression]})
    };
    assert_matches(
        "objectSelector",
        &reviews,
        &[
            (json!({}), &["bare", "red", "blue", "was-red", "deleted-red"]),
            (json!({"matchLabels": {"team": "red"}}), &["red", "was-red", "deleted-red"]),
            (json!({"matchLabels": {"team": "red", "tier": "web"}}), &[]),
            (expression("In", &["blue", "green"]), &["blue", "was-red"]),
            (expression("NotIn", &["red"]), &["bare", "blue", "was-red"]),
            (expression("Exists", &[]), &["red", "blue", "was-red", "deleted-red"]),
            (expression("DoesNotExist", &[]), &["bare"]),
        ],
    );
}

#[test]
fn namespaces_are_included_and_excluded_by_glob() {
    let reviews = ["team-a", "team-b", "my-team-a", "kube-system"]
        .map(|namespace| (namespace, Review::pod().in_namespace(namespace)));
    let cases: [(Value, &[&str]); 2] = [
        (json!(["team-*"]), &["team-a", "team-b"]),
        (json!(["team-a", "*-system"]), &["team-a", "kube-system"]),
    ];
    assert_matches("namespaces", &reviews, &cases);
    let cases: [(Value, &[&str]); 2] = [
        (json!([]), &["team-a", "team-b", "my-team-a", "kube-system"]),
        (json!(["team-*", "kube-system"]), &["my-team-a"]),
    ];
    assert_matches("excludeNamespaces", &reviews, &cases);
}

#[test]
fn the_namespace_selector_is_left_to_the_api_server() {
    let selector = json!({"matchLabels": {"guarded": "yes"}});
    assert_matches("namespaceSelector", &[("pod", Review::pod())], &[(selector, &["pod"])]);
}

#[test]
fn a_gated_policy_loads_only_while_its_gate_is_open() {
    let policies = [
        Policy::denying("always", "no"),
        Policy::denying("open", "no").with("gate", "Open"),
        Policy::denying("shut", "no").with("gate", "Shut"),
        Policy::denying("unnamed", "no").with("gate", "Unnamed"),
    ];
    let serve = cli::serve().policies(&policies).flag("--feature-gates", "Open=true,Shut=false");
    let server = Server::start(serve);
    assert_eq!(server.policies().len(), 2);
    for (name, status) in [("always", 200), ("open", 200), ("shut", 404), ("unnamed", 404)] {
        let request = server.client.post(&format!("/validate/{name}"), Review::pod().0.to_string());
        assert_eq!(request.send().unwrap().status(), status, "{name}");
    }
}
