//! The API server judges the same pods twice: by its own admission policies, and by calling
//! Tollgate with those policies as `std:cel` settings. Its user must see the same either way.
//!
//! `TOLLGATE_SEED` chooses other policies and pods.

use std::collections::BTreeSet;
use std::env;

use base64::prelude::*;
use fastrand::Rng;
use serde_json::{Value, json};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::server::Server;
use tollgate_tests::wait;

use crate::{cel, generate, serve};

const API: &str = "/apis/admissionregistration.k8s.io";
const POLICIES: usize = 60;
const PODS: usize = 6;

#[test]
fn users_see_what_the_api_servers_own_policies_would_show() {
    let Some(cluster) = Cluster::start_mutating() else { return };
    let seed = env::var("TOLLGATE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = &mut Rng::with_seed(seed);
    cluster.create_namespace("team", json!({"env": "prod"}));
    cluster
        .kubectl(&["create", "configmap", "-n=team", "limits", "--from-literal=most=2"], "")
        .exits(0);

    let mut policies = Vec::new();
    for number in 0..POLICIES {
        let spec =
            if number % 3 == 0 { generate::mutating(rng) } else { generate::validating(rng) };
        let action = if rng.u8(..4) == 0 { "Warn" } else { "Deny" };
        policies.push(install(&cluster, &format!("p{number}"), spec, action));
    }
    // Policies take effect in the order of their creation, so these two show that all have.
    let param_kind = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    let configuration =
        json!({"expression": "Object{spec: Object.spec{hostname: string(params.metadata.name)}}"});
    for (name, mut spec) in [
        (
            "last-m",
            json!({"mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": configuration}]}),
        ),
        (
            "last-v",
            json!({"validations": [{"expression": "params == null", "reason": "RequestEntityTooLarge"}]}),
        ),
    ] {
        spec["paramKind"] = param_kind.clone();
        policies.push(install(&cluster, name, spec, "Deny"));
    }
    let server = serve(cluster.kubeconfig(), &policies);
    register(&cluster, &server);
    let pod = generate::pod(rng);
    for side in ["native", "tollgate"] {
        wait::until("every policy is in effect", || {
            create(&cluster, &pod, "last-m", side)["object"]["spec"]["hostname"] == "limits"
                && create(&cluster, &pod, "last-v", side)["code"] == 413
        });
    }

    let mut differences = Vec::new();
    let mut codes = BTreeSet::new();
    let mut warned = false;
    for policy in &policies {
        for pod in [(); PODS].map(|()| generate::pod(rng)) {
            let [native, ours] =
                ["native", "tollgate"].map(|side| create(&cluster, &pod, policy.name(), side));
            codes.extend(native["code"].as_u64());
            warned |= native["warnings"] != json!([]);
            if native != ours {
                let difference = json_patch::diff(&native, &ours);
                differences.push(format!(
                    "{}\n{pod}\n{native}\n{difference}",
                    policy.0["spec"]["settings"]
                ));
            }
        }
    }
    assert!(differences.is_empty(), "seed {seed}:\n{}", differences.join("\n\n"));
    assert!(warned && codes.is_superset(&[201, 403, 413, 422].into()), "{codes:?}");
}

/// Creates the policy and its binding, and returns the Policy that should mean the same.
fn install(cluster: &Cluster, name: &str, mut settings: Value, action: &str) -> Policy {
    let mutates = settings.get("mutations").is_some();
    let param_ref = json!({"name": "limits", "parameterNotFoundAction": "Deny"});
    let selector = json!({"matchLabels": {"case": name, "side": "native"}});
    let mut binding = json!({"policyName": name, "paramRef": param_ref, "matchResources": {"objectSelector": selector}});
    let mut spec = settings.clone();
    spec["matchConstraints"] = json!({"resourceRules": [rule("CREATE", "", "pods")]});
    let (phase, collection) = if mutates {
        spec["reinvocationPolicy"] = "Never".into();
        ("mutate", format!("{API}/v1beta1/mutatingadmissionpolic"))
    } else {
        (binding["validationActions"], settings["validationActions"]) =
            (json!([action]), json!([action]));
        ("validate", format!("{API}/v1/validatingadmissionpolic"))
    };
    for (ending, spec) in [("ies", spec), ("ybindings", binding)] {
        cluster
            .create(
                &format!("{collection}{ending}"),
                &json!({"metadata": {"name": name}, "spec": spec}),
            )
            .is(201);
    }
    (settings["policyName"], settings["bindingName"], settings["paramRef"]) =
        (name.into(), name.into(), param_ref);
    cel(name, settings)
        .with("phase", phase)
        .with("path", phase)
        .with("objectSelector", json!({"matchLabels": {"case": name}}))
        .with("capabilities", json!({"authorizer": true}))
}

fn register(cluster: &Cluster, server: &Server) {
    for (kind, path) in [("validating", "validate"), ("mutating", "mutate")] {
        let webhook = json!({
            "name": "cel.example.com",
            "rules": [rule("CREATE", "", "pods")],
            "objectSelector": {"matchLabels": {"side": "tollgate"}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "clientConfig": {
                "url": format!("https://{}/{path}", server.endpoint.address),
                "caBundle": BASE64_STANDARD.encode(&server.endpoint.ca),
            },
        });
        let configuration = json!({"metadata": {"name": "cel"}, "webhooks": [webhook]});
        cluster.create(&format!("{API}/v1/{kind}webhookconfigurations"), &configuration).is(201);
    }
}

/// What the user sees of a dry run, less the words that say which side refused it.
fn create(cluster: &Cluster, pod: &Value, case: &str, side: &str) -> Value {
    let mut pod = pod.clone();
    pod["metadata"]["labels"]["case"] = case.into();
    pod["metadata"]["labels"]["side"] = side.into();
    let answer = cluster.create("/api/v1/namespaces/team/pods?dryRun=All", &pod);
    let mut seen = json!({"code": answer.status, "warnings": answer.warnings});
    if answer.status == 201 {
        let mut object = answer.body;
        for field in ["uid", "creationTimestamp", "managedFields"] {
            object["metadata"][field].take();
        }
        object["metadata"]["labels"]["side"].take();
        seen["object"] = object;
    } else {
        let prefix = match side {
            "native" => "pods \"web\" is forbidden: ",
            _ => "admission webhook \"cel.example.com\" denied the request: ",
        };
        seen["message"] = answer.message().trim_start_matches(prefix).into();
        seen["reason"] = answer.body["reason"].clone();
    }
    seen
}
