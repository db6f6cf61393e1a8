use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::Release,
    cli::Tollgate,
    fleet::Fleet,
    kyverno::{no_privileged, pattern, policy},
    review::pod_manifest,
    wait,
};

use super::{
    RECORDS, apply, failure_policies, install_crds, namespace, problems, roll_out, try_pod,
    until_privileged_gets, until_problem, until_recorded,
};

const POLICIES: &str = "/apis/kyverno.io/v1/clusterpolicies";
const SERVED: &str = "clusterpolicy.safe";

fn safe() -> Value {
    let mut safe = no_privileged("safe");
    safe["spec"]["rules"][0]["validate"]["message"] = "a container is privileged".into();
    safe
}

fn broken() -> Value {
    let mut broken = safe();
    broken["spec"]["rules"][0]["preconditions"] = malformed_conditions();
    broken
}

fn malformed_conditions() -> Value {
    json!({"all": [{"key": "{{ a.[ }}", "operator": "Equals", "value": 1}]})
}

fn labelling() -> Value {
    let labels = json!({"metadata": {"labels": {"owner": "platform"}}});
    policy("label", json!({"mutate": {"patchStrategicMerge": labels}}))
}

fn exception(namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "exceptions": [{"policyName": "safe", "ruleNames": ["*"]}],
            "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
        },
    })
}

fn owner(release: &Release) -> Value {
    try_pod(release, "default", false).is(201).body["metadata"]["labels"]["owner"].take()
}

#[test]
fn each_stage_does_what_it_says_and_a_rollout_between_them_costs_no_request() {
    let Some(mut fleet) = Fleet::install(json!({"follow": {"kyverno": "observe"}})) else { return };
    install_crds(&fleet.release, "kyverno");
    apply(&fleet.release, &safe());
    apply(&fleet.release, &labelling());
    let stored = |fleet: &Fleet| fleet.release.cluster.get(POLICIES).body["items"].take();
    let written = stored(&fleet);
    let served = ["clusterpolicy.label", SERVED];
    fleet.grow();
    fleet.grow();
    fleet.wait_until_live(&served);

    try_pod(&fleet.release, "default", true).is(201);
    assert_eq!(owner(&fleet.release), Value::Null);
    wait::until("the refusal that it would make is logged", || {
        fleet.replicas.iter().flat_map(|it| it.logged("denied")).any(|it| it["policy"] == SERVED)
    });
    assert_eq!(failure_policies(&fleet.release), ["Ignore", "Ignore"]);

    let harmless = crate::load(&fleet.release, false, &[201]);
    roll_out(&mut fleet, json!({"kyverno": "enforce"}));
    fleet.wait_until_live(&served);
    harmless.finish();
    let traffic = fleet.traffic();
    assert_eq!(owner(&fleet.release), Value::Null);
    assert_eq!(stored(&fleet), written);

    roll_out(&mut fleet, json!({"kyverno": "replace"}));
    wait::until("the mutator patches", || owner(&fleet.release) == "platform");
    traffic.finish();
}

#[test]
fn a_broken_edit_keeps_the_last_good_version_on_every_replica_but_not_a_deleted_exception() {
    let Some(mut fleet) = Fleet::start(json!({"follow": {"kyverno": "enforce"}})) else { return };
    until_problem(&fleet.replicas[0], "none of its policies' CRDs");
    install_crds(&fleet.release, "kyverno");
    namespace(&fleet.release, "shop");
    apply(&fleet.release, &safe());
    apply(&fleet.release, &exception("shop", "legacy"));
    fleet.wait_until_live(&[SERVED]);
    fleet.replicas[0].wait_for_health(200);
    let traffic = fleet.traffic();
    until_privileged_gets(&fleet.release, "shop", 201);
    wait::until("it counts as excepted, under its own name", || {
        try_pod(&fleet.release, "shop", true);
        let mut lines = fleet.replicas.iter().flat_map(|it| it.logged("excepted"));
        lines.any(|it| it["reason"] == "PolicyException shop/legacy")
    });
    until_recorded(&fleet.release, "a container is privileged");

    apply(&fleet.release, &broken());
    fleet.replicas.iter().for_each(|it| until_problem(it, "ClusterPolicy safe"));
    fleet
        .release
        .cluster
        .kubectl(&["delete", "-n", "shop", "policyexceptions.kyverno.io", "legacy"], "")
        .exits(0);
    fleet.restart();
    assert_contains!(try_pod(&fleet.release, "shop", true).is(403).message(), "is privileged");
    traffic.finish();

    let kubeconfig = fleet.release.cluster.kubeconfig();
    let run = |command| Tollgate::new(command).env("KUBECONFIG", &kubeconfig);
    assert_contains!(run("status").run().exits(1).stdout, "ClusterPolicy safe");
    let check = run("check").arg("--cluster").arg("-");
    let output = check.run_with_input(pod_manifest("web", true).to_string()).exits(1);
    assert_contains!(output.stdout, SERVED);

    fleet.release.cluster.kubectl(&["delete", "crd", "clusterpolicies.kyverno.io"], "").exits(0);
    until_problem(&fleet.replicas[0], "clusterpolicies.kyverno.io has been deleted");
    until_privileged_gets(&fleet.release, "default", 201);
    wait::until("no record is left", || {
        fleet.release.cluster.get(RECORDS).body["items"] == json!([])
    });
}

#[test]
fn a_tenant_holds_up_only_itself_and_the_config_map_outlasts_its_deletion() {
    let values = json!({"follow": {"kyverno": "enforce"}, "trustedExceptions": ["platform"]});
    let Some(mut fleet) = Fleet::install(values) else { return };
    let release = &fleet.release;
    install_crds(release, "kyverno");
    for name in ["shop", "lab", "platform", "kyverno", "filtered", "vendor"] {
        namespace(release, name);
    }
    let mut mixed = safe();
    let generate = json!({"name": "copy", "match": {"any": [{"resources": {"kinds": ["Namespace"]}}]},
        "generate": {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "namespace": "b", "data": {}}});
    mixed["spec"]["rules"].as_array_mut().unwrap().push(generate);
    apply(release, &mixed);
    let mut refused = exception("lab", "refused");
    refused["spec"]["conditions"] = malformed_conditions();
    apply(release, &refused);
    apply(release, &exception("shop", "own"));
    let mut trusted = exception("platform", "for-vendor");
    trusted["spec"]["match"]["any"][0]["resources"]["namespaces"] = json!(["vendor"]);
    apply(release, &trusted);
    for (name, mut own) in
        [("safe", policy("safe", pattern(json!({"hostname": "a"})))), ("broken", broken())]
    {
        own["kind"] = "Policy".into();
        own["metadata"] = json!({"name": name, "namespace": "lab"});
        apply(release, &own);
    }
    let data = json!({"resourceFilters": "[Event,*,*] [Pod,filtered,pro*]", "excludeUsernames": "operator"});
    let metadata = json!({"name": "kyverno", "namespace": "kyverno"});
    let mut config =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    apply(release, &config);
    fleet.grow();
    fleet.wait_until_live(&[SERVED, "lab/policy.safe"]);

    let release = &fleet.release;
    fleet.replicas[0].wait_for_health(200);
    for (namespace, status) in
        [("default", 403), ("lab", 403), ("shop", 201), ("vendor", 201), ("filtered", 201)]
    {
        assert_eq!(try_pod(release, namespace, true).status, status, "{namespace}");
    }
    let operator = release.cluster.as_user();
    let as_operator = |namespace: &str, is_privileged| {
        let pods = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        operator.create(&pods, &pod_manifest("web", is_privileged))
    };
    as_operator("default", true).is(201);
    config["data"]["excludeUsernames"] = "".into();
    apply(release, &config);
    wait::until("the tenant's policy judges the user", || {
        as_operator("lab", false).message().contains("lab/policy.safe")
    });
    as_operator("shop", false).is(201);

    until_recorded(release, r#""excludeUsernames":"""#);
    release.cluster.delete("/api/v1/namespaces/kyverno/configmaps/kyverno").is(200);
    fleet.restart();
    try_pod(&fleet.release, "filtered", true).is(201);
    try_pod(&fleet.release, "default", true).is(403);
}

#[test]
fn an_exception_that_is_too_large_for_its_policy_costs_no_other_tenant_theirs() {
    let Some(mut fleet) = Fleet::install(json!({"follow": {"kyverno": "enforce"}})) else { return };
    let release = &fleet.release;
    install_crds(release, "kyverno");
    // Each rule gets a copy of an exception, so that these together pass the memory limit.
    let mut many_rules = safe();
    let rule = |number| {
        let mut rule = safe()["spec"]["rules"][0].take();
        rule["name"] = format!("rule-{number}").into();
        rule
    };
    many_rules["spec"]["rules"] = (0..40).map(rule).collect();
    let mut large = exception("lab", "large");
    large["spec"]["match"]["any"] = json!(vec![json!({"resources": {"kinds": ["Pod"]}}); 7000]);
    namespace(release, "shop");
    namespace(release, "lab");
    for document in [many_rules, exception("shop", "small"), large] {
        apply(release, &document);
    }
    fleet.grow();
    until_problem(&fleet.replicas[0], "ClusterPolicy safe");
    until_privileged_gets(&fleet.release, "lab", 403);
    try_pod(&fleet.release, "shop", true).is(201);
}

#[test]
fn a_list_that_is_forbidden_is_reported_and_removes_no_policy() {
    let Some(mut fleet) = Fleet::install(json!({"follow": {"kyverno": "enforce"}})) else { return };
    install_crds(&fleet.release, "kyverno");
    apply(&fleet.release, &safe());
    fleet.grow();
    fleet.wait_until_live(&[SERVED]);
    until_recorded(&fleet.release, "a container is privileged");
    let traffic = fleet.traffic();

    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/tollgate";
    let mut rules = fleet.release.cluster.get(path).is(200).body["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| rule["apiGroups"] != json!(["kyverno.io"]));
    fleet.release.cluster.merge_patch(path, &json!({"rules": rules})).is(200);
    fleet.restart();
    until_problem(&fleet.replicas[0], "kyverno's clusterpolicies");
    assert_contains!(problems(&fleet.replicas[0]), "forbidden");
    fleet.wait_until_live(&[SERVED]);
    traffic.finish();
}
