//! Kyverno's calls to services and its global context, from files and after `import`.

use std::path::Path;

use serde_json::{Value, json};
use tollgate_tests::assert_contains;
use tollgate_tests::cli::Tollgate;
use tollgate_tests::folder::Folder;
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::kyverno::{cel_policy, deny, policy, stream};
use tollgate_tests::port::Port;

use super::{allowed, check, merged, pod_in};

fn validating(name: &str, expression: &str) -> Value {
    cel_policy(
        "ValidatingPolicy",
        name,
        "pods",
        json!({"validations": [{"expression": expression}]}),
    )
}

fn imported(documents: &[Value]) -> Folder {
    let out = Folder::default();
    Tollgate::new("import").file("p.yaml", stream(documents)).flag("-o", out.path()).run().exits(0);
    out
}

fn check_with(source: impl AsRef<Path>, objects: &[Value]) -> Tollgate {
    let check = Tollgate::new("check").flag("-o", "json").flag("-p", source.as_ref());
    check.file("objects.yaml", stream(objects))
}

#[test]
fn a_service_decides_and_a_tenant_cannot_call_it() {
    let unused = Port::reserve();
    let service = Front::start(unused.address(), |call| {
        let is_shop = call.path.ends_with("/shop") || call.body == br#"{"team":"shop"}"#;
        Some(Reply::ok(json!({"allowed": is_shop}).to_string()))
    });
    let url = format!("http://{}/teams", service.address);
    let data = json!([{"key": "team", "value": "{{ request.namespace }}"}]);
    let call = json!({"method": "POST", "data": data, "service": {"url": url}});
    let fields = json!({
        "context": [{"name": "answer", "apiCall": call}],
        "validate": deny("{{ answer.allowed }}", "Equals", false),
    });
    let modern = validating("p", &format!("http.Get('{url}/' + request.namespace).allowed"));
    let pods = [pod_in("shop"), pod_in("bank")];
    for (document, tenants_kind, granted) in [
        (policy("p", fields), "Policy", url.clone()),
        (modern, "NamespacedValidatingPolicy", format!("{url}/*")),
    ] {
        let documents = [document];
        assert_eq!(allowed(check(&documents, &pods)), [true, false]);
        let out = imported(&documents);
        assert_contains!(std::fs::read_to_string(out.join("p.yaml")).unwrap(), "urls:", &granted);
        assert_eq!(allowed(check_with(out.path(), &pods)), [true, false]);

        let calls = service.calls().len();
        let changes = json!({"kind": tenants_kind, "metadata": {"namespace": "shop"}});
        let tenants = documents.map(|document| merged(document, changes.clone()));
        assert_contains!(check(&tenants, &pods).run().exits(2).stderr, "cannot call a service");
        assert_eq!(service.calls().len(), calls);
    }
}

#[test]
fn an_entry_is_a_look_up_and_an_exception_adds_values_in_its_own_namespace() {
    let entry = json!({
        "apiVersion": "kyverno.io/v2",
        "kind": "GlobalContextEntry",
        "metadata": {"name": "teams"},
        "spec": {
            "kubernetesResource": {"version": "v1", "resource": "configmaps", "namespace": "teams"},
            "projections": [{"name": "names", "jmesPath": "[].metadata.name"}],
        },
    });
    let exception = json!({
        "apiVersion": "policies.kyverno.io/v1",
        "kind": "PolicyException",
        "metadata": {"name": "e", "namespace": "bank"},
        "spec": {"policyRefs": [{"name": "p", "kind": "ValidatingPolicy"}], "allowedValues": ["bank", "lab"]},
    });
    let known =
        "request.namespace in globalContext.Get('teams', 'names') + exceptions.allowedValues";
    let documents = [validating("p", known), entry, exception];
    let team = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shop", "namespace": "teams"}});
    let pods = ["shop", "bank", "lab"].map(pod_in);
    let out = imported(&documents);
    for check in [check(&documents, &pods), check_with(out.path(), &pods)] {
        let check = check.arg("--context").file("context.json", team.to_string());
        assert_eq!(allowed(check), [true, true, false]);
    }
}
