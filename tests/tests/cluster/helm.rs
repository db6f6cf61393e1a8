//! Installs, upgrades and uninstalls with `--wait`, while requests flow.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    chart::{MUTATING, Release, SERVICE, VALIDATING},
    deployer::Deployer,
    documents::rule,
    wait,
};

use crate::hooks::{make_crds_stale, stale_crds};
use crate::{load, tls_secret, values_with};

const JOBS_ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/tollgate-jobs";

fn deployer(helm: &'static str, more: Value) -> Option<Deployer> {
    Deployer::start(helm, values_with(more))
}

fn lives_its_whole_life(deployer: &mut Deployer) {
    let harmless = load(&deployer.release, false, &[201]);
    deployer.helm("install", json!({})).exits(0);
    deployer.release.try_pod(true).is(403);

    let traffic = deployer.release.traffic();
    let labelled = |labels| {
        let rules = [rule("CREATE", "", "configmaps")];
        json!({"policies": {"labels": {"module": "std:required-metadata", "rules": rules, "settings": labels}}})
    };
    let create_map = |deployer: &Deployer| {
        let maps = "/api/v1/namespaces/default/configmaps?dryRun=All";
        deployer.release.cluster.create(maps, &json!({"metadata": {"name": "bare"}})).status
    };
    make_crds_stale(&deployer.release.cluster);
    deployer.helm("upgrade", labelled(json!({"labels": {"team": ""}}))).exits(0);
    assert_eq!(create_map(deployer), 403);
    assert_eq!(stale_crds(&deployer.release.cluster), [""; 0]);
    assert!(deployer.servers().all(|server| server.policy("labels")["state"] == "live"));

    make_crds_stale(&deployer.release.cluster);
    let refused = deployer.helm("upgrade", labelled(json!({"lables": {}}))).exits(1);
    assert_contains!(refused.stderr, "tollgate-check-see-logs");
    assert_contains!(deployer.job_logs.last().unwrap(), "policy labels", "lables");
    assert_eq!(create_map(deployer), 403);
    assert_eq!(stale_crds(&deployer.release.cluster), ["policies", "policyexceptions"]);
    traffic.finish();

    deployer.helm("uninstall", Value::Null).exits(0);
    deployer.until("the pods have gone", |deployer| deployer.servers().next().is_none());
    harmless.finish();
    for path in [VALIDATING, MUTATING, JOBS_ROLE] {
        deployer.release.cluster.get(path).is(404);
    }
}

#[test]
fn helm_4_with_a_post_renderer_returns_once_the_policies_are_enforced_and_no_request_fails() {
    let Some(mut deployer) = deployer("helm", json!({})) else { return };
    deployer.kustomization = Some(json!({"commonAnnotations": {"rendered-by": "kustomize"}}));
    lives_its_whole_life(&mut deployer);
    // An uninstall leaves the Job that failed. It shows that the hooks were post-rendered too.
    let job = "/apis/batch/v1/namespaces/tollgate/jobs/tollgate-check-see-logs";
    let job = deployer.release.cluster.get(job).is(200).body;
    assert_eq!(job["metadata"]["annotations"]["rendered-by"], "kustomize");
}

#[test]
fn helm_3_returns_once_the_policies_are_enforced_and_no_request_fails() {
    let Some(mut deployer) = deployer("helm3", json!({})) else { return };
    lives_its_whole_life(&mut deployer);
}

#[test]
fn a_release_that_cannot_be_enforced_fails_and_its_job_says_why() {
    let values =
        json!({"certificates": {"source": "existing"}, "waitForPolicies": {"timeout": "1s"}});
    let Some(release) = Release::install(values_with(values)) else {
        return;
    };
    release.cluster.apply(&release.render_with("replicas", 1.into(), "templates/wait.yaml"));
    let job = release.cluster.get("/apis/batch/v1/namespaces/tollgate/jobs/tollgate-wait-see-logs");
    // On a busy machine, the second may pass before the API server has listed the replicas.
    let said = wait::for_value("the Job sees the replicas", || {
        let waited = release.command("wait", &job.body["spec"]["template"]["spec"]).run().exits(2);
        Some(waited.stderr).filter(|said| !said.contains("cannot see the replicas"))
    });
    assert_contains!(said, "not enforced after 1s", "no replica is ready");
}

#[test]
fn new_ports_lose_no_request() {
    let Some(mut deployer) = deployer("helm", json!({})) else { return };
    deployer.helm("install", json!({})).exits(0);
    let traffic = deployer.release.traffic();
    let port = deployer.spare_port.address.port();
    let ports = json!({"service": {"port": port}, "ports": {"webhook": 10250, "health": 9441}});
    deployer.helm("upgrade", ports).exits(0);
    deployer.until("the new port is registered", |deployer| {
        let stored = deployer.release.cluster.get(VALIDATING).body;
        stored["webhooks"][0]["clientConfig"]["service"]["port"] == port
    });
    deployer.helm("upgrade", json!({})).exits(0);
    let service = deployer.release.cluster.get(SERVICE).body;
    assert_eq!(service["spec"]["ports"].as_array().unwrap().len(), 2, "the old port stayed");
    traffic.wait_for_calls(20);
    traffic.finish();
    assert!(deployer.spare_port.connections() > 0);
}

#[test]
fn leader_only_passes_the_wait_and_switching_loses_no_request() {
    let Some(mut deployer) = deployer("helm", json!({"readiness": "leader-only"})) else { return };
    let only_the_leader = |deployer: &Deployer| deployer.endpoints == [deployer.release.leader()];
    deployer.helm("install", json!({})).exits(0);
    let traffic = deployer.release.traffic();
    deployer.until("only the leader is called", only_the_leader);

    deployer.helm("upgrade", json!({"podLabels": {"rolled": "once"}})).exits(0);
    deployer.until("only the new leader is called", only_the_leader);
    deployer.helm("upgrade", json!({"readiness": "all"})).exits(0);
    deployer.until("both are called", |deployer| deployer.endpoints.len() == 2);
    deployer.helm("upgrade", json!({"readiness": "leader-only"})).exits(0);
    deployer.until("only the leader is called again", only_the_leader);
    traffic.finish();
}

#[test]
fn a_new_secret_with_another_authority_loses_no_request() {
    let existing = |name| json!({"certificates": {"source": "existing", "secretName": name}});
    let Some(mut deployer) = deployer("helm3", existing("first")) else { return };
    deployer.release.cluster.create_namespace("tollgate", json!({}));
    tls_secret(&deployer.release, "first");
    deployer.helm("install", json!({})).exits(0);
    let traffic = deployer.release.traffic();
    let second = tls_secret(&deployer.release, "second");
    deployer.helm("upgrade", existing("second")).exits(0);
    deployer
        .until("only the new CA is trusted", |it| it.release.ca_bundle().trim() == second.trim());
    traffic.wait_for_calls(20);
    traffic.finish();
}
