//! `std:cel`, prepared policies, match conditions and the authorizer.

mod authorizer;
mod conditions;
mod differential;
mod generate;
mod lookups;
mod policy;
mod prepared;

use std::path::PathBuf;

use serde_json::{Value, json};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::Policy;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::server::Server;

fn cel(name: &str, settings: Value) -> Policy {
    Policy::new(name, "std:cel").with("settings", settings)
}

fn applying(name: &str, expression: &str) -> Policy {
    cel(name, json!({"mutations": [{"applyConfiguration": {"expression": expression}}]}))
        .with("phase", "mutate")
}

/// `tollgate check` of a harmless pod in `default`.
fn check_pod(policy: Policy) -> Tollgate {
    cli::check(&[policy]).file("pod.json", pod_manifest("web", false).to_string())
}

/// What `check` says of a policy that does not load.
#[track_caller]
fn refusal(policy: Policy) -> String {
    check_pod(policy).run().exits(2).stderr
}

fn serve(kubeconfig: PathBuf, policies: &[Policy]) -> Server {
    Server::start(cli::serve().env("KUBECONFIG", kubeconfig).policies(policies))
}

/// Gives a user these RBAC rules everywhere.
fn grant(cluster: &Cluster, user: &str, rules: Value) {
    let version = "rbac.authorization.k8s.io/v1";
    let name = user.replace(':', "-");
    let role = json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules});
    let binding = json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": user}],
    });
    cluster.apply(&format!("{role}\n{binding}"));
}

/// The kubeconfig of a ServiceAccount with only these rules.
fn account(cluster: &Cluster, rules: Value) -> PathBuf {
    grant(cluster, "system:serviceaccount:default:gate", rules);
    cluster.kubectl(&["create", "serviceaccount", "gate"], "").exits(0);
    let token = cluster.kubectl(&["create", "token", "gate"], "").exits(0).stdout;
    cluster.write_kubeconfig("gate", token.trim())
}

/// `tollgate test` of one policy.
fn policy_test(policy: Policy, context: Value, cases: Value) -> Tollgate {
    let test = json!({
        "apiVersion": "tollgate.dev/v1", "kind": "PolicyTest", "metadata": {"name": "t"},
        "spec": {"policies": [policy.name()], "context": context, "cases": cases},
    });
    Tollgate::new("test").file("t.yaml", format!("{}\n---\n{test}", policy.or_for_everything().0))
}
