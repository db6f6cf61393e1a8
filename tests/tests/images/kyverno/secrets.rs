//! Keys in a Secret, and a pod's own pull secrets, under a real API server's RBAC.

use base64::prelude::*;
use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::kyverno::{policy, stream};
use tollgate_tests::registry::Format;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, wait};

use crate::{Signed, pod, reaching};

fn secret(namespace: &str, name: &str, kind: &str, data: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "stringData": data})
}

/// Lets the server's account get one Secret, and nothing else.
fn grant(cluster: &Cluster, namespace: &str, secret: &str) {
    let name = format!("--resource-name={secret}");
    let role =
        ["create", "role", "-n", namespace, secret, "--verb=get", "--resource=secrets", &name];
    cluster.kubectl(&role, "").exits(0);
    let role = format!("--role={secret}");
    let account = "--serviceaccount=default:tollgate";
    cluster
        .kubectl(&["create", "rolebinding", "-n", namespace, secret, &role, account], "")
        .exits(0);
}

#[test]
fn each_is_read_by_name_and_a_pods_login_serves_no_other_pod() {
    let Some((signed, cluster)) = Signed::start(Format::Older).zip(Cluster::start()) else {
        return;
    };
    let password = format!("Basic {}", BASE64_STANDARD.encode("shop:hunter2"));
    let private = Front::start(signed.registry.address(), move |call| {
        let challenge = Reply::status(401).with("www-authenticate", r#"Basic realm="r""#);
        (call.authorization.as_ref() != Some(&password)).then_some(challenge)
    });
    let host = private.address;
    let logins = json!({"auths": {host.to_string(): {"username": "shop", "password": "hunter2"}}});
    let logins = json!({".dockerconfigjson": logins.to_string()});
    for namespace in ["keys", "shop", "bank"] {
        cluster.create_namespace(namespace, json!({}));
    }
    cluster.apply(&stream(&[
        secret("keys", "team", "Opaque", json!({"cosign.pub": signed.rule["keys"][0]})),
        secret("shop", "pull", "kubernetes.io/dockerconfigjson", logins),
    ]));
    cluster.kubectl(&["create", "serviceaccount", "tollgate"], "").exits(0);
    let token = cluster.kubectl(&["create", "token", "tollgate"], "").exits(0).stdout;

    let keys =
        json!({"secret": {"namespace": "keys", "name": "team"}, "rekor": {"ignoreTlog": true}});
    let entry = json!({"image": format!("{host}/*"), "attestors": [{"entries": [{"keys": keys}]}]});
    let policies = stream(&[policy("signed", json!({"verifyImages": [entry]}))]);
    let serve = cli::serve().env("KUBECONFIG", cluster.write_kubeconfig("tollgate", token.trim()));
    let mut server = Server::start(reaching(&[host], serve).file("p.yaml", policies));
    let admit = |namespace: &str, secrets: Value| {
        let pod = pod(&[format!("{host}/app@{}", signed.digest)]).in_namespace(namespace);
        let review = pod.with("object/spec/imagePullSecrets", secrets);
        server.admit("/validate/signed?timeout=30s", &review)
    };
    let own = || json!([{"name": "absent"}, {"name": "pull"}]);

    admit("shop", own()).assert_fault("signed", "needs a Role that lets it get that Secret");
    grant(&cluster, "keys", "team");
    wait::until("the key is read", || {
        format!("{:?}", admit("shop", own())).contains("imagePullSecrets")
    });
    grant(&cluster, "bank", "pull");
    grant(&cluster, "shop", "pull");
    wait::until("the pod's login is used", || admit("shop", own()).allowed);
    // Both the answer and the session are cached by now.
    admit("shop", json!([])).assert_fault("signed", "cannot read");
    admit("bank", own()).assert_fault("signed", "cannot read");
    assert!(!server.stop().contains("hunter2"));
}

#[test]
fn a_key_needs_its_grant_and_a_tenant_can_be_given_no_secret() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let keys = json!({"publicKeys": "k8s://keys/team"});
    let entry = json!({"image": "127.0.0.1:1/*", "attestors": [{"entries": [{"keys": keys}]}]});
    let rules = policy("p", json!({"verifyImages": [entry]}))["spec"]["rules"].take();
    let check = |changes: Value| {
        let mut spec = json!({
            "module": "std:kyverno",
            "rules": [{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}],
            "settings": {"rules": rules},
        });
        json_patch::merge(&mut spec, &changes);
        let policy = json!({"apiVersion": "tollgate.dev/v1", "kind": "Policy", "metadata": {"name": "p"}, "spec": spec});
        let pod = pod(&[format!("127.0.0.1:1/app@{digest}")]).request()["object"].to_string();
        let check = Tollgate::new("check").arg("-p").file("p.json", policy.to_string());
        let output = check.file("pod.json", pod).run();
        output.stdout + &output.stderr
    };
    // Each of these ends before any registry is asked.
    assert_contains!(check(json!({})), "the Secret keys/team: there is no such Secret");
    assert_contains!(
        check(json!({"capabilities": {"keySecrets": ["keys/other"]}})),
        "is not granted"
    );
    let all =
        json!({"registries": ["127.0.0.1:1"], "keySecrets": ["keys/team"], "pullSecrets": true});
    assert_contains!(check(json!({"tenant": "shop", "capabilities": all})), "cannot use Secrets");
}
