//! What a team's policy is never sent, and the requests that once slipped past the cluster's.

use reqwest::Method;
use serde_json::{Value, json};
use tollgate_tests::chart::{MUTATING, Release, VALIDATING};
use tollgate_tests::cluster::ApiResponse;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{assert_contains, cli, wait};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A team's policy that allows nothing.
fn veto() -> Policy {
    Policy::cel("veto", "false").for_everything().of_team("shop")
}

fn object(api_version: &str, kind: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "namespace": "shop"}})
}

/// What admins govern a namespace with, each with its collection.
fn governing() -> [(String, Value); 4] {
    let mut binding = object(RBAC, "RoleBinding");
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": "view"});
    [
        (format!("/apis/{RBAC}/namespaces/shop/rolebindings"), binding),
        (format!("/apis/{RBAC}/namespaces/shop/roles"), object(RBAC, "Role")),
        ("/api/v1/namespaces/shop/resourcequotas".into(), object("v1", "ResourceQuota")),
        ("/api/v1/namespaces/shop/limitranges".into(), object("v1", "LimitRange")),
    ]
}

#[test]
fn offline_a_team_judges_no_rbac_object_quota_limit_range_or_cluster_admin() {
    let check = || cli::check(&[veto()]).arg("--explain").arg("-");
    let map = object("v1", "ConfigMap").to_string();
    check().run_with_input(&map).exits(1);
    let of_an_admin = check().flag("--group", "system:masters").run_with_input(&map).exits(0);
    assert_contains!(of_an_admin.stdout, "no request of system:masters");
    for (_, object) in governing() {
        assert_contains!(
            check().run_with_input(object.to_string()).exits(0).stdout,
            "no RBAC object"
        );
    }

    let rules = json!([rule("*", "", "pods"), rule("*", "", "resourcequotas")]);
    let naming = cli::check(&[veto().with("rules", rules)]).arg("-").run_with_input(&map).exits(2);
    assert_contains!(naming.stderr, "spec.rules[1].resources[0]", "never sent resourcequotas");
}

#[test]
fn a_team_cannot_block_its_admins_even_while_tollgate_is_down() {
    let Some(release) = Release::install(json!({})) else { return };
    let cluster = &release.cluster;
    let user = cluster.as_user();
    cluster.create_namespace("shop", json!({}));
    let [mut replica] = release.start(["a"]);
    cluster.apply(&veto().0.to_string());
    let maps = "/api/v1/namespaces/shop/configmaps?dryRun=All";
    let map = object("v1", "ConfigMap");
    wait::until("the veto holds", || user.create(maps, &map).message().contains("shop/veto"));
    let govern = || {
        cluster.create(maps, &map).is(201);
        for (collection, object) in governing() {
            user.create(&collection, &object).is(201);
            user.delete(&format!("{collection}/a")).is(200);
        }
    };
    govern();
    replica.stop();
    user.create(maps, &map).is(500);
    govern();
}

#[test]
fn no_claimed_label_and_no_resize_gets_past_a_policy() {
    let of_namespaces = json!([rule("CREATE", "*", "namespaces")]);
    let denying = json!({"validations": [{"expression": "request.resource.group == ''", "message": "judged"}]});
    let stamp = "Object{metadata: Object.metadata{labels: {'stamped': 'yes'}}}";
    let stamping = json!({"mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": stamp}}]});
    let small = "pod.spec.containers.all(c, quantity(c.resources.limits.memory).isLessThan(quantity('4Gi')))";
    let policies = json!({
        "deny": {"module": "std:cel", "rules": of_namespaces, "settings": denying, "excludeNamespaces": ["lab"]},
        "stamp": {"module": "std:cel", "phase": "mutate", "rules": [rule("CREATE", "", "namespaces")], "settings": stamping},
        "small": {"module": "std:cel", "settings": {"validations": [{"expression": small, "message": "too large"}]}},
    });
    let Some(release) = Release::install(json!({"policies": policies})) else { return };
    let cluster = &release.cluster;
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "namespaces.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Space", "plural": "namespaces"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    });
    cluster.apply(&definition.to_string());
    cluster.create_namespace("lab", json!({}));
    let [mut replica] = release.start(["a"]);
    wait::until("all are live", || replica.policies().iter().all(|it| it["state"] == "live"));
    assert!(!release.paths(VALIDATING).is_empty() && !release.paths(MUTATING).is_empty());

    let space = |namespace: &str, claim: &str| {
        let metadata = json!({"name": "a", "labels": {"kubernetes.io/metadata.name": claim}});
        let object = json!({"apiVersion": "example.com/v1", "kind": "Space", "metadata": metadata});
        let collection = format!("/apis/example.com/v1/namespaces/{namespace}/namespaces");
        cluster.create(&format!("{collection}?dryRun=All"), &object)
    };
    let namespace = |claim: &str| {
        let metadata =
            json!({"generateName": "new-", "labels": {"kubernetes.io/metadata.name": claim}});
        cluster.create("/api/v1/namespaces?dryRun=All", &json!({"metadata": metadata}))
    };
    wait::until("the API server calls both", || {
        space("default", "default").message().contains("judged")
            && namespace("new").body["metadata"]["labels"]["stamped"] == "yes"
    });
    for claim in ["kube-system", "tollgate", "lab"] {
        assert_contains!(space("default", claim).message(), "judged");
        assert_eq!(namespace(claim).is(201).body["metadata"]["labels"]["stamped"], "yes");
    }

    let memory = |amount| json!({"requests": {"memory": "1Gi"}, "limits": {"memory": amount}});
    let mut pod = pod_manifest("web", false);
    pod["spec"]["containers"][0]["resources"] = memory("2Gi");
    wait::until("it is judged", || {
        let mut large = pod.clone();
        large["spec"]["containers"][0]["resources"] = memory("64Gi");
        cluster.create("/api/v1/namespaces/default/pods?dryRun=All", &large).status != 201
    });
    cluster.create("/api/v1/namespaces/default/pods", &pod).is(201);
    let resize = |amount| {
        let patch =
            json!([{"op": "add", "path": "/spec/containers/0/resources", "value": memory(amount)}]);
        let request = cluster.request(Method::PATCH, "/api/v1/namespaces/default/pods/web/resize");
        let request = request.header("content-type", "application/json-patch+json");
        ApiResponse::to(request.body(patch.to_string()))
    };
    resize("3Gi").is(200);
    assert_contains!(resize("64Gi").message(), "too large");

    // What is really in those namespaces stays free while Tollgate is down.
    replica.stop();
    space("default", "kube-system").is(500);
    for namespace in ["kube-system", "tollgate"] {
        space(namespace, "default").is(201);
    }
}
