//! `pod-security` against the API server's own Pod Security admission.

use std::collections::BTreeSet;

use serde_json::json;
use tollgate_tests::{cluster::Cluster, documents::Policy, pods, review::Review, server::Server};

const PODS: usize = 1000;
const VERSIONS: [&str; 6] = ["latest", "v1.31", "v1.27", "v1.24", "v1.18", "v1.7"];
/// How the plugin names each of its checks.
const CHECKS: [&str; 18] = [
    "allowPrivilegeEscalation != false",
    "AppArmor profile",
    "forbidden annotation seccomp",
    "forbidden sysctls",
    "host namespaces",
    "hostPath volumes",
    "hostPort",
    "hostProcess",
    "non-default capabilities",
    "privileged (",
    "probe or lifecycle host",
    "procMount",
    "restricted volume types",
    "runAsNonRoot != true",
    "runAsUser=0",
    "seLinuxOptions",
    "seccompProfile",
    "unrestricted capabilities",
];

#[test]
fn it_agrees_on_a_thousand_generated_pods() {
    let Some(cluster) = Cluster::start() else { return };
    cluster.create_namespace("open", json!({}));
    let mut policies = Vec::new();
    let name = |level: &str, version: &str| format!("{level}-{}", version.replace('.', "-"));
    for (level, version) in
        ["baseline", "restricted"].into_iter().flat_map(|l| VERSIONS.map(|v| (l, v)))
    {
        let labels = json!({"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": version});
        cluster.create_namespace(&name(level, version), labels);
        let settings = json!({"level": level, "version": version});
        policies.push(
            Policy::new(&name(level, version), "std:pod-security").with("settings", settings),
        );
    }
    let server = Server::with(&policies);
    let dry_run = |namespace: &str, pod: &_| {
        cluster.create(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
    };

    let mut rng = fastrand::Rng::with_seed(1);
    let mut reached = BTreeSet::new();
    let mut compared = 0;
    let mut allowed = 0;
    for _ in 0..2 * PODS {
        // A webhook sees the pod after the API server's defaulting, and only if it is valid.
        let pod = pods::generate(&mut rng);
        let defaulted = dry_run("open", &pod);
        if defaulted.status == 422 {
            continue;
        }
        let review = Review::pod().with("object", defaulted.is(201).body);
        let older = VERSIONS[1 + compared % (VERSIONS.len() - 1)];
        for namespace in
            ["baseline", "restricted"].into_iter().flat_map(|l| [name(l, "latest"), name(l, older)])
        {
            let theirs = dry_run(&namespace, &pod);
            let ours = server.admit(&format!("/validate/{namespace}"), &review);
            assert_eq!(
                u64::from(theirs.status),
                ours.code.unwrap_or(201),
                "{namespace} {pod}\n{}\n{ours:?}",
                theirs.message()
            );
            reached.extend(CHECKS.into_iter().filter(|check| theirs.message().contains(check)));
            allowed += usize::from(ours.allowed);
        }
        compared += 1;
        if compared == PODS {
            break;
        }
    }
    assert_eq!((compared, reached), (PODS, CHECKS.into()));
    assert!((PODS..3 * PODS).contains(&allowed), "{allowed} of {} were allowed", 4 * PODS);
}
