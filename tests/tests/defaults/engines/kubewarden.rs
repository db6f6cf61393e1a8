//! What a policy of Kubewarden's is sent, and what it may reach.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::rule,
    kyverno::stream,
    paths,
    review::{Review, pod_manifest},
    server::Server,
};

use super::{check, document};

fn module() -> String {
    format!("file://{}", paths::guest("kubewarden/kubewarden-wapc").display())
}

#[test]
fn an_entry_takes_its_rules_from_its_webhook_and_does_not_load_without_any() {
    let entries = json!({"p": {"module": module(), "settings": {"forbid": "web"}}});
    let webhooks = |resource: &str| {
        let service = json!({"namespace": "kubewarden", "name": "server", "path": "/validate/p"});
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "p"},
            "webhooks": [{"clientConfig": {"service": service}, "rules": [rule("CREATE", "", resource)]}],
        })
    };
    let judge = |beside: Option<Value>| {
        let mut check = check(std::slice::from_ref(&entries), &pod_manifest("web", false));
        if let Some(webhooks) = beside {
            check = check.arg("-p").file("webhooks.json", webhooks.to_string());
        }
        check.run()
    };
    assert_contains!(judge(None).exits(2).stderr, "spec.rules", "webhook configuration");
    assert_contains!(judge(Some(webhooks("pods"))).exits(1).stdout, "forbidden");
    judge(Some(webhooks("services"))).exits(0);

    let import =
        Tollgate::new("import").file("policies.yml", entries.to_string()).flag("-o", "out");
    assert_contains!(import.run().exits(1).stderr, "p is not imported", "spec.rules");
}

#[test]
fn a_namespaced_policy_cannot_hold_back_the_clusters_admins() {
    let spec = json!({
        "module": module(), "settings": {"misbehave": "count"}, "rules": [rule("CREATE", "*", "*")],
    });
    let mut policy = document("policies.kubewarden.io/v1", "AdmissionPolicy", "p", spec);
    policy["metadata"]["namespace"] = "demo".into();
    let server = Server::start(cli::serve().file("in.yaml", stream(&[policy])));
    let by = |group: &str| Review::pod().with("userInfo/groups", json!([group]));
    let of = |group: &str, resource: &str| {
        by("shop").with("resource", json!({"group": group, "version": "v1", "resource": resource}))
    };
    server.admit("/validate/p", &by("shop")).assert_denied("count");
    for spared in [
        by("system:masters"),
        by("shop").in_namespace("other"),
        of("rbac.authorization.k8s.io", "rolebindings"),
        of("", "resourcequotas"),
        of("", "secrets"),
    ] {
        server.admit("/validate/p", &spared).assert_passed();
    }
}
