//! `audit --rollouts`. No controller runs, so the tests make what controllers would have.

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule, yaml};
use tollgate_tests::review::pod_manifest;

use super::audit;

fn for_pods(policy: Policy) -> Policy {
    policy.with("rules", json!([rule("CREATE", "", "pods")]))
}

/// Stores a workload or a pod, and returns it as stored.
fn create(
    cluster: &Cluster,
    kind: &str,
    name: &str,
    privileged: bool,
    owner: Option<&Value>,
) -> Value {
    let labels = json!({"app": name});
    let mut template =
        json!({"metadata": {"labels": labels}, "spec": pod_manifest("", privileged)["spec"]});
    let (path, spec) = match kind {
        "Pod" => ("api/v1", template["spec"].take()),
        "Job" | "CronJob" => {
            template["spec"]["restartPolicy"] = "Never".into();
            let job = json!({"template": template});
            let scheduled = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}});
            ("apis/batch/v1", if kind == "Job" { job } else { scheduled })
        }
        _ => ("apis/apps/v1", json!({"selector": {"matchLabels": labels}, "template": template})),
    };
    let reference = |owner: &Value| {
        let metadata = &owner["metadata"];
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true})
    };
    let metadata = json!({"name": name, "ownerReferences": Vec::from_iter(owner.map(reference))});
    let collection = format!("/{path}/namespaces/default/{}s", kind.to_lowercase());
    cluster.create(&collection, &json!({"metadata": metadata, "spec": spec})).is(201).body
}

/// Each result as `OWNER POLICY MODE KINDS`.
#[track_caller]
fn broken(audit: Tollgate) -> Vec<String> {
    let output = audit.arg("--rollouts").flag("-o", "json").run();
    let printed = output.json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut rows = Vec::new();
    for owner in printed["owners"].as_array().unwrap() {
        for result in owner["results"].as_array().unwrap() {
            let kinds = Vec::from_iter(result["kinds"].as_array().unwrap().iter().map(text));
            let name = format!("{}/{}", text(&owner["kind"]), text(&owner["name"]));
            assert_eq!(result["outcome"], "denied", "{result}");
            rows.push(
                [name, text(&result["policy"]), text(&result["mode"]), kinds.join(",")].join(" "),
            );
        }
    }
    output.exits(i32::from(!rows.is_empty()));
    rows
}

#[test]
fn it_lists_each_owner_once_whether_or_not_it_has_pods() {
    let Some(cluster) = Cluster::start() else { return };
    let web = create(&cluster, "Deployment", "web", true, None);
    let set = create(&cluster, "ReplicaSet", "web-1", true, Some(&web));
    for number in 0..7 {
        create(&cluster, "Pod", &format!("web-1-{number}"), true, Some(&set));
    }
    // Only its earlier revision is privileged.
    let mended = create(&cluster, "Deployment", "mended", false, None);
    create(&cluster, "ReplicaSet", "mended-1", true, Some(&mended));
    let operator = json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "orders", "uid": "1"}});
    create(&cluster, "StatefulSet", "orders-db", true, Some(&operator));
    for (kind, name) in
        [("CronJob", "yearly"), ("DaemonSet", "agent"), ("Job", "once"), ("Pod", "bare")]
    {
        create(&cluster, kind, name, true, None);
    }
    create(&cluster, "Pod", "ended", true, None);
    let ended = json!({"status": {"phase": "Succeeded"}});
    cluster.merge_patch("/api/v1/namespaces/default/pods/ended/status", &ended).is(200);
    cluster.create("/api/v1/namespaces/kube-system/pods", &pod_manifest("exempt", true)).is(201);

    let policy = Policy::no_privileged().with("mode", "audit");
    assert_eq!(
        broken(audit(&cluster, std::slice::from_ref(&policy))),
        [
            "CronJob/yearly no-privileged audit CronJob,Job,Pod",
            "DaemonSet/agent no-privileged audit DaemonSet,Pod",
            "Database/orders no-privileged audit StatefulSet,Pod",
            "Deployment/web no-privileged audit Deployment,ReplicaSet,Pod",
            "Job/once no-privileged audit Job,Pod",
            "Pod/bare no-privileged audit Pod",
        ]
    );
    let rollouts = |policy: Policy| audit(&cluster, &[policy]).arg("--rollouts");
    let table = rollouts(for_pods(policy.clone())).run().exits(1).stdout;
    assert_contains!(
        table,
        "CronJob/yearly",
        "StatefulSet/orders-db: ",
        "7 objects rolled out, 6 owners would break"
    );
    let sarif = rollouts(policy.clone()).flag("-o", "sarif").run().exits(1).json();
    assert_eq!(sarif["runs"][0]["results"].as_array().unwrap().len(), 6);

    // It leaves out stored objects, whose authors are unknown, and still refuses their pods.
    let unaudited = broken(audit(&cluster, &[policy.clone().with("audit", false)]));
    assert_eq!(unaudited[0], "CronJob/yearly no-privileged audit Job,Pod");
    assert_eq!(unaudited.len(), 5, "{unaudited:?}");

    let owners =
        ["CronJob/yearly", "Deployment/web", "DaemonSet/agent", "Job/once", "StatefulSet/*"];
    let exceptions = json!([{"objects": owners, "descendants": true, "reason": "devices"}]);
    let excepting = policy.with("exceptions", exceptions);
    assert_eq!(broken(audit(&cluster, &[excepting])), ["Pod/bare no-privileged audit Pod"]);
}

#[test]
fn what_a_mutator_or_the_api_server_would_mend_does_not_break() {
    let Some(cluster) = Cluster::start() else { return };
    create(&cluster, "Deployment", "web", false, None);
    let labelled = for_pods(Policy::cel("labelled", "'team' in object.metadata.labels"));
    let labelling = |path: &str| {
        let patch =
            json!([{"op": "add", "path": format!("{path}/metadata/labels/team"), "value": "a"}]);
        Policy::patching("label", patch)
    };
    let of_pods = for_pods(labelling(""));
    let of_deployments =
        labelling("/spec/template").with("rules", json!([rule("CREATE", "apps", "deployments")]));
    let unmended = ["Deployment/web labelled enforce Pod"];
    let with = |mutator: Policy| broken(audit(&cluster, &[labelled.clone(), mutator]));
    assert_eq!(with(of_pods.clone().with("mode", "audit")), unmended);
    let useless = json!([{"op": "add", "path": "/metadata/labels/other", "value": "a"}]);
    let useless = Policy::patching("label", useless).0["spec"]["settings"].take();
    let shadowed = of_pods.clone().with("shadow", json!({"settings": useless}));
    assert_eq!(with(shadowed), ["Deployment/web label shadow Pod"]);
    assert_eq!(with(of_pods), [""; 0]);
    assert_eq!(with(of_deployments), [""; 0]);

    // While Kyverno is only observed, its own webhook still mutates.
    cluster.apply(&Tollgate::new("crd").flag("--for", "kyverno").run().exits(0).stdout);
    let mutate = json!({"patchStrategicMerge": {"metadata": {"labels": {"team": "a"}}}});
    let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let of_kyverno = json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "label"},
        "spec": {"rules": [{"name": "label", "match": pods, "mutate": mutate}]},
    });
    cluster.apply(&of_kyverno.to_string());
    let following = audit(&cluster, &[labelled]).flag("--follow", "kyverno=observe");
    assert_eq!(broken(following), [""; 0]);

    let as_sent = "object.spec.serviceAccountName == 'default' \
        && request.userInfo.username.endsWith(':replicaset-controller') \
        && object.spec.containers.all(c, has(c.resources.limits) && 'memory' in c.resources.limits)";
    let limited = || broken(audit(&cluster, &[for_pods(Policy::cel("limited", as_sent))]));
    assert_eq!(limited(), ["Deployment/web limited enforce Pod"]);
    let limits = json!([{"type": "Container", "default": {"memory": "1Gi"}}]);
    let range = json!({"metadata": {"name": "defaults"}, "spec": {"limits": limits}});
    cluster.create("/api/v1/namespaces/default/limitranges", &range).is(201);
    assert_eq!(limited(), [""; 0]);
}

#[test]
fn against_earlier_policies_or_under_a_shadow_it_lists_only_what_is_new() {
    let Some(cluster) = Cluster::start() else { return };
    for name in ["old", "new", "fine"] {
        create(&cluster, "Deployment", name, false, None);
    }
    let banning = |names: &str| {
        for_pods(Policy::cel("ban", &format!("!(object.metadata.labels.app in {names})")))
    };
    let before = banning("['old']");
    let after = banning("['old', 'new']");
    let against = |after: &Policy, before: &Policy| {
        let audit = audit(&cluster, std::slice::from_ref(after)).arg("--against");
        broken(audit.file("before.yaml", yaml(std::slice::from_ref(before))))
    };
    assert_eq!(against(&after, &before), ["Deployment/new ban enforce Pod"]);
    assert_eq!(against(&before, &after), [""; 0]);
    let auditing = before.clone().with("mode", "audit");
    assert_eq!(against(&before, &auditing), ["Deployment/old ban enforce Pod"]);
    let first_here =
        auditing.clone().with("modes", json!([{"namespaces": ["default"], "mode": "enforce"}]));
    assert_eq!(against(&first_here, &auditing), ["Deployment/old ban enforce Pod"]);

    let shadowed = before.clone().with("shadow", json!({"settings": after.0["spec"]["settings"]}));
    assert_eq!(
        broken(audit(&cluster, std::slice::from_ref(&shadowed))),
        ["Deployment/new ban shadow Pod", "Deployment/old ban enforce Pod"]
    );
    assert_eq!(against(&shadowed, &before), ["Deployment/new ban shadow Pod"]);
    assert_eq!(against(&shadowed, &shadowed), [""; 0]);

    cluster.apply(&Tollgate::new("crd").run().exits(0).stdout);
    cluster.apply(&before.0.to_string());
    let served = audit(&cluster, &[after]).flag("--against", "cluster");
    assert_eq!(broken(served), ["Deployment/new ban enforce Pod"]);
    let alone = Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()).arg("--rollouts");
    assert_contains!(
        alone.flag("--against", "new.yaml").run().exits(2).stderr,
        "--against cluster"
    );
}
