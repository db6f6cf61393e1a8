//! Followed Kyverno policies that need more than the request: a registry, or global context.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::Tollgate,
    fleet::Fleet,
    kyverno::cel_policy,
    registry::{Format, Registry},
    review::pod_manifest,
    wait,
};

use super::{apply, install_crds, namespace, try_pod};

#[test]
fn an_image_validating_policy_pins_signed_images_and_refuses_others() {
    let Some(registry) = Registry::start() else { return };
    let key = registry.new_key("team");
    let digest = registry.push_image("app:v1");
    registry.sign("team", "app", &digest, Format::Bundle);
    registry.push_image("app:v2");
    let options = json!({"insecure": [registry.address()]});
    let values = json!({"follow": {"kyverno": "replace"}, "registry": options});
    let Some(mut fleet) = Fleet::install(values) else { return };
    install_crds(&fleet.release, "kyverno");
    let cosign = json!({"key": {"data": key}, "ctlog": {"insecureIgnoreTlog": true}});
    let is_signed = "images.containers.all(it, verifyImageSignatures(it, [attestors.team]) > 0)";
    let spec = json!({
        "matchImageReferences": [{"glob": registry.name("app*")}],
        "attestors": [{"name": "team", "cosign": cosign}],
        "validations": [{"expression": is_signed, "message": "it is unsigned"}],
    });
    apply(&fleet.release, &cel_policy("ImageValidatingPolicy", "signed", "pods", spec));
    fleet.grow();
    fleet.wait_until_live(&["imagevalidatingpolicy.signed", "imagevalidatingpolicy.signed_pin"]);

    let create = |image: &str| {
        let mut pod = pod_manifest("web", false);
        pod["spec"]["containers"][0]["image"] = registry.name(image).into();
        fleet.release.cluster.create("/api/v1/namespaces/default/pods?dryRun=All", &pod)
    };
    wait::until("the unsigned image is refused", || {
        create("app:v2").message().contains("it is unsigned")
    });
    let stored = create("app:v1").is(201).body;
    assert_eq!(
        stored["spec"]["containers"][0]["image"],
        registry.name(&format!("app:v1@{digest}"))
    );
}

/// The names of the ConfigMaps in that namespace.
fn entry(namespace: &str) -> Value {
    json!({
        "apiVersion": "kyverno.io/v2", "kind": "GlobalContextEntry", "metadata": {"name": "teams"},
        "spec": {
            "kubernetesResource": {"version": "v1", "resource": "configmaps", "namespace": namespace},
            "projections": [{"name": "names", "jmesPath": "[].metadata.name"}],
        },
    })
}

#[test]
fn a_policy_follows_its_global_context_entry_and_has_a_finding_once_that_is_gone() {
    let lookups = json!([{"apiGroups": [""], "resources": ["configmaps"]}]);
    let values = json!({"follow": {"kyverno": "enforce"}, "rbac": {"lookups": lookups}});
    let Some(mut fleet) = Fleet::install(values) else { return };
    let release = &fleet.release;
    install_crds(release, "kyverno");
    for (list, team) in [("old-teams", "shop"), ("new-teams", "lab")] {
        namespace(release, list);
        namespace(release, team);
        let metadata = json!({"name": team, "namespace": list});
        apply(release, &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    }
    let is_listed = "request.namespace in globalContext.Get('teams', 'names')";
    let spec = json!({"validations": [{"expression": is_listed, "message": "no such team"}]});
    apply(release, &entry("old-teams"));
    apply(release, &cel_policy("ValidatingPolicy", "listed", "pods", spec));
    fleet.grow();
    let admits_only = |fleet: &Fleet, listed, other| {
        let pod_in = |namespace| try_pod(&fleet.release, namespace, false);
        wait::until("the other is refused", || pod_in(other).status != 201);
        assert_contains!(pod_in(other).message(), "no such team");
        pod_in(listed).is(201);
    };
    admits_only(&fleet, "shop", "lab");

    apply(&fleet.release, &entry("new-teams"));
    admits_only(&fleet, "lab", "shop");

    fleet.release.cluster.kubectl(&["delete", "globalcontextentry", "teams"], "").exits(0);
    let status = || Tollgate::new("status").env("KUBECONFIG", fleet.release.cluster.kubeconfig());
    wait::until("status names the entry", || {
        status().run().stdout.contains("there is no GlobalContextEntry teams")
    });
    assert_ne!(try_pod(&fleet.release, "lab", false).status, 201);
}
