//! Expansion and external data, beside Gatekeeper's real server.

use serde_json::{Value, json};
use tollgate_tests::{
    cli::Tollgate,
    cluster::Cluster,
    peers::{self, Engine, Options, Peer},
    review::Review,
    wait,
};

use crate::expansion::{cron_job, deployment, deployments, jobs, labelling, of_pods, showing};
use crate::external_data::{Provider, pinning, pod_of, telling};
use crate::import::{file_of, serve_as_they_are};

fn start(cluster: &Cluster, documents: &[Value]) -> Peer {
    Engine::Gatekeeper.install(cluster);
    cluster.create_namespace("demo", json!({"tier": "gold"}));
    let mut gatekeeper = Engine::Gatekeeper.start(cluster, Options::default());
    let (constraints, others): (Vec<_>, Vec<_>) = (documents.iter().cloned())
        .partition(|it| it["apiVersion"] == "constraints.gatekeeper.sh/v1beta1");
    cluster.kubectl(&["create", "--validate=false", "--filename=-"], &file_of(&others)).exits(0);
    constraints.iter().for_each(|constraint| gatekeeper.constrain(cluster, constraint));
    gatekeeper
}

/// What each violation says after the name of its Constraint, in order.
fn violations<'a>(lines: impl Iterator<Item = &'a str>, after: &str) -> Vec<String> {
    let mut all: Vec<_> = lines.filter_map(|it| Some(it.split_once(after)?.1.to_owned())).collect();
    all.sort();
    all
}

#[test]
fn generated_objects_get_gatekeepers_denials_and_warnings() {
    if peers::skip_or_isolate(&[Engine::Gatekeeper]) {
        return;
    }
    let Some(cluster) = Cluster::start() else { return };
    let provider = Provider::start(None);
    // While a label waits for its provider, Gatekeeper's selectors see no labels at all. So this is
    // kept from the pod that the mutator `a` must select.
    let mut pinned = labelling("pinned", json!({"source": "Generated", "name": "web-job-pod"}));
    let data = json!({"provider": "pins", "dataSource": "Username"});
    pinned["spec"]["parameters"]["assign"] = json!({"externalData": data});
    let tier = |tier: &str| json!({"namespaceSelector": {"matchLabels": {"tier": tier}}});
    let mut documents = vec![
        showing(),
        deployments(),
        provider.document("pins"),
        pinned,
        labelling("a", json!({"labelSelector": {"matchLabels": {"made": "x"}}})),
        labelling("made", json!({"source": "Generated", "name": "web-pod"})),
        labelling("sent", json!({"source": "Original"})),
        labelling("gold", tier("gold")),
        labelling("lead", tier("lead")),
        of_pods("made", json!({"source": "Generated"})),
        of_pods("sent", json!({"source": "Original"})),
        of_pods("picky", json!({"labelSelector": {"matchLabels": {"a": "b"}}})),
    ];
    documents.extend(jobs());
    let gatekeeper = start(&cluster, &documents);
    let theirs = |review: &Review| {
        let answer = gatekeeper.endpoint.client().admit("/v1/admit", review);
        let warnings = violations(answer.warnings.iter().map(String::as_str), "] [");
        (violations(answer.message.lines(), "] ["), warnings)
    };
    let namespace = cluster.get("/api/v1/namespaces/demo").body.to_string();
    for (review, count) in
        [(deployment(json!({})), 1), (deployment(json!({"a": "b"})), 2), (cron_job(), 1)]
    {
        let check = Tollgate::new("check").arg("-p").file("in.yaml", file_of(&documents));
        let check = check.arg("--context").file("namespace.json", &namespace).flag("-o", "json");
        let result = check.file("in.json", review.0.to_string()).run().json()["results"][0].take();
        let denials = result["message"].as_str().unwrap_or_default().split("; ");
        let warnings = result["warnings"].as_array().into_iter().flatten().flat_map(Value::as_str);
        let ours = (violations(denials, ": ["), violations(warnings, ": ["));
        assert_eq!(ours.0.len() + ours.1.len(), count, "{result}");
        // Gatekeeper takes up its mutators and templates one by one.
        let mut last = None;
        wait::until(&format!("Gatekeeper says {ours:?}"), || {
            let said = theirs(&review);
            if last.replace(said.clone()).as_ref() != Some(&said) {
                println!("Gatekeeper says {said:?}");
            }
            said == ours
        });
    }
}

#[test]
fn a_provider_is_asked_and_understood_as_by_gatekeeper() {
    if peers::skip_or_isolate(&[Engine::Gatekeeper]) {
        return;
    }
    let Some(cluster) = Cluster::start() else { return };
    let provider = Provider::start(None);
    let fallback = json!({"failurePolicy": "UseDefault", "default": "fallback"});
    let documents = [&telling()[..], &[provider.document("pins"), pinning("m", fallback)]].concat();
    let gatekeeper = start(&cluster, &documents);
    let theirs = gatekeeper.endpoint.client();
    let ours = serve_as_they_are(&documents);
    let first = pod_of(&["first"]);
    wait::until("Gatekeeper has the provider and the mutator", || {
        theirs.admit("/v1/mutate", &first).patched(&first).to_string().contains("first:pinned")
    });
    for images in [&["a", "bad"][..], &["b", "a"], &["bad", "a"], &["down", "a"], &["junk"], &[]] {
        let review = pod_of(images);
        provider.asked();
        let told = |message: &str| {
            let mut told: Value =
                serde_json::from_str(&message[message.find('{').unwrap()..]).unwrap();
            // What follows is the wording of Go's parser.
            told["system_error"] = told["system_error"].as_str().unwrap().split(':').next().into();
            (told, provider.asked())
        };
        let expected = told(&theirs.admit("/v1/admit", &review).message);
        assert_eq!(told(&ours.admit("/validate/p", &review).message), expected, "{images:?}");
        let expected = theirs.admit("/v1/mutate", &review).patched(&review);
        assert_eq!(
            ours.admit("/mutate/assign-m", &review).patched(&review),
            expected,
            "{images:?}"
        );
    }
}
