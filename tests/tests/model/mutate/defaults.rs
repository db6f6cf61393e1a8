//! Each mutation sees the API's defaults for what came before it.

use base64::prelude::*;
use fastrand::Rng;
use serde_json::{Value, json};
use tollgate_tests::cli;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::{Review, pod_manifest};
use tollgate_tests::server::Server;
use tollgate_tests::wait;

use super::{add, applying, cel, patching};

const CASES: usize = 24;
const PODS: &str = "/api/v1/namespaces/default/pods?dryRun=All";

/// Patches that call for defaults, and patches that depend on them.
fn patches() -> Vec<Value> {
    let replace = |path: &str, value: Value| json!({"op": "replace", "path": path, "value": value});
    let side = json!({"name": "side", "image": "side", "ports": [{"containerPort": 81}]});
    let probe = json!({"httpGet": {"port": 80}});
    vec![
        json!([add("/spec/containers/-", json!({"name": "last", "image": "last:1"}))]),
        json!([add("/spec/containers/0", side)]),
        json!([replace("/spec/containers/0/image", "other:2".into())]),
        json!([add(
            "/spec/containers/0/resources/limits",
            json!({"cpu": 0.5, "memory": "1024Mi"})
        )]),
        json!([
            add("/spec/containers/0/livenessProbe", probe),
            add("/spec/containers/0/tty", false)
        ]),
        json!([add("/spec/hostNetwork", true)]),
        json!([add(
            "/spec/volumes",
            json!([{"name": "a"}, {"name": "b", "secret": {"secretName": "b"}}])
        )]),
        json!([{"op": "remove", "path": "/spec/dnsPolicy"}, add("/spec/nodeSelector", json!({}))]),
        json!([{"op": "copy", "from": "/spec/containers/0/imagePullPolicy", "path": "/metadata/labels/pull"}]),
        json!([add("/metadata/labels/team", "shop")]),
    ]
}

/// Some mutators, and then one that warns with the spec that it sees.
fn case(name: &str, rng: &mut Rng) -> Vec<Policy> {
    let mut patches = patches();
    rng.shuffle(&mut patches);
    let mutators = patches.into_iter().take(4).map(|patch| json!({"patchText": patch.to_string()}));
    let policy = |(at, script)| {
        Policy::mutator(&format!("{name}-{at}"), script)
            .with("rules", json!([rule("CREATE", "", "pods")]))
            .with("objectSelector", json!({"matchLabels": {"case": name}}))
            .with("reinvocationPolicy", "Never")
    };
    mutators.chain([json!({"report": "/spec"})]).enumerate().map(policy).collect()
}

fn webhook(server: &Server, name: &str, path: &str, labels: Value) -> Value {
    json!({
        "name": format!("{name}.example.com"),
        "rules": [rule("CREATE", "", "pods")],
        "objectSelector": {"matchLabels": labels},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {
            "url": format!("https://{}{path}", server.endpoint.address),
            "caBundle": BASE64_STANDARD.encode(&server.endpoint.ca),
        },
    })
}

/// It sets what built-in admission would otherwise add, which `check` does not imitate.
fn pod(case: &str, way: &str) -> Value {
    let mut pod = pod_manifest("web", false);
    pod["metadata"]["labels"] = json!({"case": case, "way": way});
    pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    pod["spec"]["priority"] = 0.into();
    pod["spec"]["preemptionPolicy"] = "PreemptLowerPriority".into();
    pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80}]);
    pod
}

/// The spec that the last mutator saw. The API server may add warnings of its own.
fn seen(warnings: &Value) -> Value {
    let unquoted = |text: &str| match text.strip_prefix("299 - ") {
        Some(quoted) => serde_json::from_str::<String>(quoted).unwrap(),
        None => text.to_owned(),
    };
    let mut texts = warnings.as_array().unwrap().iter().filter_map(Value::as_str).map(unquoted);
    let spec = texts.find_map(|text| text.strip_prefix("saw ").map(String::from));
    serde_json::from_str(&spec.unwrap_or_else(|| panic!("{warnings}"))).unwrap()
}

/// The oracle is the API server calling each mutator as a webhook of its own.
#[test]
fn mutators_in_one_call_see_and_make_what_they_would_as_separate_webhooks() {
    let Some(cluster) = Cluster::start() else { return };
    let rng = &mut Rng::with_seed(24);
    let names: Vec<_> = (0..CASES).map(|number| format!("c{number}")).collect();
    let policies: Vec<_> = names.iter().flat_map(|name| case(name, rng)).collect();
    let chained: Vec<_> = policies.iter().map(|it| it.clone().with("path", "chain")).collect();
    let server = Server::with(&policies);
    let chain_server = Server::with(&chained);

    let shared = server.policy("c0-0")["sharedPath"].as_str().unwrap().to_owned();
    let mut webhooks = vec![
        webhook(&server, "shared", &shared, json!({"way": "shared"})),
        webhook(&chain_server, "chain", "/chain", json!({"way": "chain"})),
    ];
    webhooks.extend(policies.iter().map(|policy| {
        let name = policy.name();
        let labels = json!({"way": "apart", "case": name.split('-').next()});
        webhook(&server, name, &format!("/mutate/{name}"), labels)
    }));
    let configuration = json!({"metadata": {"name": "all"}, "webhooks": webhooks});
    let collection = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    cluster.create(collection, &configuration).is(201);
    wait::until("the webhooks are called", || {
        !cluster.create(PODS, &pod("c0", "apart")).warnings.is_empty()
    });

    let manifests: String = names.iter().map(|name| format!("{}\n", pod(name, "none"))).collect();
    let checked = cli::check(&policies).flag("-o", "json").file("pods.json", manifests).run();
    let checked: Value = serde_json::from_str(&checked.exits(0).stdout).unwrap();
    for (name, offline) in names.iter().zip(checked["results"].as_array().unwrap()) {
        let [apart, shared, chain] = ["apart", "shared", "chain"].map(|way| {
            let answer = cluster.create(PODS, &pod(name, way)).is(201);
            let labels = &answer.body["metadata"]["labels"];
            json!({"seen": seen(&json!(answer.warnings)), "made": answer.body["spec"], "pull": labels["pull"]})
        });
        for (way, ours) in [("shared", shared), ("chain", chain)] {
            assert!(apart == ours, "{name}, {way}: {}", json_patch::diff(&apart, &ours));
        }
        let offline = seen(&offline["warnings"]);
        assert!(apart["seen"] == offline, "{name}: {}", json_patch::diff(&apart["seen"], &offline));
    }
}

fn chain_patch(patches: &[Value], review: &Review) -> Value {
    let policy = |(at, patch): (usize, &Value)| {
        Policy::patching(&format!("p{at}"), json!([patch])).with("path", "chain")
    };
    let policies: Vec<_> = patches.iter().enumerate().map(policy).collect();
    let answer = Server::with(&policies).admit("/chain", review);
    answer.patched(review);
    answer.patch.unwrap()
}

#[test]
fn the_answer_holds_a_default_only_if_a_later_patch_depends_on_it() {
    let side = add("/spec/containers/-", json!({"name": "side", "image": "side"}));
    let hostname = add("/spec/hostname", "h");
    let limits = add("/spec/containers/1/resources/limits", json!({"cpu": "1"}));
    let pinned = add("/spec/containers/1/image", "side:1");
    let after_side = |next: &Value| chain_patch(&[side.clone(), next.clone()], &Review::pod());

    assert_eq!(after_side(&hostname), json!([side, hostname]));
    assert_eq!(
        after_side(&limits),
        json!([side, add("/spec/containers/1/resources", json!({})), limits])
    );
    let pull_policy = add("/spec/containers/1/imagePullPolicy", "Always");
    assert!(after_side(&pinned).as_array().unwrap().contains(&pull_policy));
}

/// A review that was written by hand lacks defaults, and a newer cluster's has unknown fields.
#[test]
fn what_no_mutation_wrote_is_taken_as_it_is() {
    let own = json!({"name": "app", "image": "app", "ofTomorrow": true});
    let review = Review::pod().with("object/spec", json!({"containers": [own]}));
    let side = json!({"name": "side", "image": "side", "ofTomorrow": false});
    let operations = [add("/spec/containers/-", side), add("/spec/containers/1/image", "side:1")];
    let in_cel = [
        "[JSONPatch{op: 'add', path: '/spec/containers/-', value: params}]",
        "[JSONPatch{op: 'add', path: '/spec/containers/1/image', value: 'side:1'}]",
    ];
    let settings = json!({"params": operations[0]["value"], "mutations": in_cel.map(patching)});
    let answer = Server::with(&[cel("p", settings)]).admit("/mutate/p", &review);

    for patch in [chain_patch(&operations, &review), answer.patch.unwrap()] {
        let mut object = review.request()["object"].clone();
        json_patch::patch(
            &mut object,
            &serde_json::from_value::<json_patch::Patch>(patch).unwrap(),
        )
        .unwrap();
        let side = object["spec"]["containers"].as_array_mut().unwrap().pop().unwrap();
        assert_eq!(object, review.request()["object"]);
        assert_eq!(side["ofTomorrow"], false);
        assert_eq!(side["imagePullPolicy"], "Always");
    }
}

#[test]
fn a_later_mutation_and_a_validator_see_the_defaults_and_the_output_does_not() {
    let mutations = [
        "Object{spec: Object.spec{initContainers: [Object.spec.initContainers{name: 'warm', image: 'warm:1'}]}}",
        "Object{metadata: Object.metadata{labels: {'pull': object.spec.initContainers[0].imagePullPolicy}}}",
    ];
    let policies = [
        cel("warm", json!({"mutations": mutations.map(applying)})),
        Policy::cel("pulls", "object.spec.initContainers[0].imagePullPolicy == 'IfNotPresent'")
            .with("rules", json!([rule("CREATE", "", "pods")])),
    ];
    for input in [pod_manifest("web", false), Review::pod().0] {
        let checked =
            cli::check(&policies).flag("-o", "json").file("in.json", input.to_string()).run();
        let checked: Value = serde_json::from_str(&checked.exits(0).stdout).unwrap();
        let object = &checked["results"][0]["object"];
        assert_eq!(object["metadata"]["labels"]["pull"], "IfNotPresent");
        assert_eq!(object["spec"]["initContainers"], json!([{"name": "warm", "image": "warm:1"}]));
    }
}
