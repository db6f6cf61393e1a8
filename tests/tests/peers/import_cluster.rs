//! `import --cluster`, against an API server that holds every engine's resources.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    cluster::{CRDS, Cluster},
    documents::rule,
    folder::Folder,
    kyverno,
    process::Output,
    wait,
};

use crate::import::{file_of, names, resource, written};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let (namespace, name) = name.split_once('/').map_or((None, name), |it| (Some(it.0), it.1));
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn install_kinds(cluster: &Cluster) {
    for engine in ["kyverno", "gatekeeper", "kubewarden"] {
        cluster.apply(&Tollgate::new("crd").flag("--for", engine).run().exits(0).stdout);
    }
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({
        "group": "constraints.gatekeeper.sh", "scope": "Cluster", "names": {"kind": "Never", "plural": "never"},
        "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
    });
    let name = "never.constraints.gatekeeper.sh";
    cluster
        .create(CRDS, &object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec))
        .is(201);
    cluster.wait_for_crds();
}

fn kyvernos() -> Vec<Value> {
    let pods = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    let generate = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "data": {}});
    let mut tenants = kyverno::no_privileged("privileged");
    json_patch::merge(&mut tenants, &json!({"kind": "Policy", "metadata": {"namespace": "shop"}}));
    let exception =
        json!({"exceptions": [{"policyName": "privileged", "ruleNames": ["r"]}], "match": pods});
    let in_cel = json!({
        "matchConstraints": {"resourceRules": [rule("CREATE", "", "configmaps")]},
        "validations": [{"expression": "true"}],
    });
    let settings = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kyverno", "namespace": "kyverno"},
        "data": {"resourceFilters": "[*/*,filtered,*]"},
    });
    vec![
        kyverno::no_privileged("privileged"),
        tenants,
        kyverno::policy("generating", json!({"generate": generate})),
        object("kyverno.io/v2", "PolicyException", "shop/old", exception),
        object("policies.kyverno.io/v1", "NamespacedValidatingPolicy", "shop/in-cel", in_cel),
        settings,
    ]
}

fn gatekeepers() -> Vec<Value> {
    let source = json!({"validations": [{"expression": "false"}]});
    let code = json!([{"engine": "K8sNativeValidation", "source": source}]);
    let template = json!({
        "crd": {"spec": {"names": {"kind": "Never"}}},
        "targets": [{"target": "admission.k8s.gatekeeper.sh", "code": code}],
    });
    let services = json!({"match": {"kinds": [{"apiGroups": [""], "kinds": ["Service"]}]}});
    let excluding = |name: &str, namespace: &str| {
        let spec = json!({"match": [{"excludedNamespaces": [namespace], "processes": ["*"]}]});
        object("config.gatekeeper.sh/v1alpha1", "Config", name, spec)
    };
    vec![
        object("templates.gatekeeper.sh/v1", "ConstraintTemplate", "never", template),
        object("constraints.gatekeeper.sh/v1beta1", "Never", "no-services", services),
        excluding("gatekeeper-system/config", "by-the-operator"),
        excluding("shop/config", "by-a-tenant"),
    ]
}

/// A policy and its binding, both of this name.
fn admission_policy(name: &str, owners: Value) -> Vec<Value> {
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule("CREATE", "batch", "jobs")]},
        "validations": [{"expression": "true"}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let mut both = vec![
        object(ADMISSION, "ValidatingAdmissionPolicy", name, policy),
        object(ADMISSION, "ValidatingAdmissionPolicyBinding", name, binding),
    ];
    both.iter_mut().for_each(|it| it["metadata"]["ownerReferences"] = owners.clone());
    both
}

#[test]
fn every_engines_policies_are_written_and_only_deleted_ones_are_removed() {
    let Some(cluster) = Cluster::start() else { return };
    install_kinds(&cluster);
    for namespace in ["shop", "kyverno", "gatekeeper-system"] {
        cluster.create_namespace(namespace, json!({}));
    }
    let kubewardens = json!({
        "module": "registry.example.com/p:v1", "mutating": false, "rules": [rule("CREATE", "", "pods")],
    });
    let owner = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "name": "privileged", "uid": "1"});
    let documents = [
        kyvernos(),
        gatekeepers(),
        vec![resource("ClusterAdmissionPolicy", "signed", kubewardens)],
        admission_policy("jobs", json!([])),
        admission_policy("generated", json!([owner])),
    ];
    cluster.apply(&file_of(&documents.concat()));
    let out = Folder::default();
    let import_as = |kubeconfig| -> Output {
        let import = Tollgate::new("import").arg("--cluster").flag("-o", out.path());
        import.env("KUBECONFIG", kubeconfig).run()
    };
    let import = || import_as(cluster.kubeconfig());
    let files = || Vec::from_iter(names(&out).iter().map(|it| it.replace(".yaml", ""))).join(" ");

    assert_contains!(import().exits(0).stderr, "ClusterPolicy generating is left where it is");
    let all = "gatekeeper.ignore-label in-cel jobs no-services privileged shop-privileged signed";
    assert_eq!(files(), all);
    assert_contains!(written(&out, "privileged"), "exceptions:", "filtered");
    assert_contains!(written(&out, "shop-privileged"), "tenant: shop");
    let constraint = written(&out, "no-services");
    assert_contains!(constraint, "by-the-operator", "admission.gatekeeper.sh/ignore");
    assert!(!constraint.contains("by-a-tenant"), "{constraint}");
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"},
        "spec": {"containers": [{"name": "app", "image": "app:1", "securityContext": {"privileged": true}}]},
    });
    for (namespace, code) in [("default", 1), ("shop", 0), ("filtered", 0)] {
        let check = Tollgate::new("check").flag("-p", out.join("privileged.yaml"));
        check.flag("-n", namespace).file("pod.json", pod.to_string()).run().exits(code);
    }

    cluster.delete("/apis/kyverno.io/v2/namespaces/shop/policyexceptions/old").is(200);
    cluster.delete(&format!("/apis/{ADMISSION}/validatingadmissionpolicies/jobs")).is(200);
    let reader = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "reader"},
        "rules": [{"apiGroups": ["", "admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["get", "list"]}],
    });
    cluster.apply(&file_of(&[reader]));
    let kubectl = |line: &str| cluster.kubectl(&Vec::from_iter(line.split(' ')), "");
    kubectl("create serviceaccount reader").exits(0);
    kubectl(
        "create clusterrolebinding reader --clusterrole=reader --serviceaccount=default:reader",
    )
    .exits(0);
    let token = kubectl("create token reader").exits(0).stdout;
    let limited = cluster.write_kubeconfig("reader", token.trim());
    wait::until("the reader's role to count", || {
        import_as(limited.clone()).exits(2).stderr.contains("cannot list")
    });
    assert_eq!(files(), all);

    // Uninstalling an engine deletes its policies, and their files are then all that is left.
    kubectl("delete crd clusteradmissionpolicies.policies.kubewarden.io").exits(0);
    wait::until("the kind to go", || {
        let kinds = kubectl("api-resources --api-group=policies.kubewarden.io -o=name");
        !kinds.stdout.contains("clusteradmissionpolicies.")
    });
    assert_contains!(import().exits(0).stdout, "removed", "jobs.yaml");
    assert_eq!(files(), all.replace(" jobs", ""));
    assert!(!written(&out, "privileged").contains("exceptions:"));
}
