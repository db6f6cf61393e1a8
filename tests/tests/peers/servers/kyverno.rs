//! The policies of kyverno/policies, a batch at a time. Each judges the objects of its whole batch.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;
use serde_json::{Value, json};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::peers::{self, Engine, Options, Peer};
use tollgate_tests::wait;

use super::library::{self, Library};
use super::requests::Requests;
use super::tally::Tally;
use super::{compare, items, text, webhooks};

const WEBHOOKS: [&str; 2] =
    ["kyverno-resource-validating-webhook-cfg", "kyverno-resource-mutating-webhook-cfg"];
const UNTHROTTLED: [&str; 2] = ["--clientRateLimitQPS=5000", "--clientRateLimitBurst=5000"];
/// Why a policy is left out, and how to tell from its `spec`.
const LEFT_OUT: [(&str, &str); 4] = [
    (
        "is a controller's work",
        r#""(generate|targets|targetMatchConstraints)":|"mutateExisting":\{"enabled":true"#,
    ),
    (
        "needs a registry or a service",
        r#""(verifyImages|imageRegistry|service|manifests)":|GetMetadata|http\."#,
    ),
    ("reads the clock or a random number", r"random\(|time_now|time_since|now\(\)"),
    ("reads /version, which Tollgate refuses", r#""urlPath":"/version""#),
];
/// The differences that docs/switch/conformance.md explains.
const KNOWN: [&str; 4] = [
    "UPDATE clusterpolicy.allowed-image-repos",
    "clusterpolicy.unique-routes",
    "policy clusterpolicy.check-linkerd-authorizationpolicy",
    "verify-vpa-target",
];

struct Sample {
    policy: Value,
    objects: Vec<Value>,
    reviews: Vec<Value>,
}

#[test]
fn the_librarys_validators_get_the_verdicts_of_kyvernos_server() {
    run("kyverno-validators", 25, |policy| !mutates(policy));
}

/// One at a time, since Kyverno applies several policies in no fixed order.
#[test]
fn the_librarys_mutators_make_the_objects_of_kyvernos_server() {
    run("kyverno-mutators", 1, mutates);
}

fn mutates(policy: &Value) -> bool {
    policy["kind"] == "MutatingPolicy"
        || items(&policy["spec"]["rules"]).iter().any(|rule| rule.get("mutate").is_some())
}

fn run(name: &str, batch_size: usize, is_wanted: fn(&Value) -> bool) {
    let Some(library) = Library::named_by("KYVERNO_LIBRARY") else { return };
    if peers::skip_or_isolate(&[Engine::Kyverno]) {
        return;
    }
    let Some(cluster) = Cluster::start() else { return };
    let mut left_out = BTreeMap::<_, usize>::new();
    let mut samples = Vec::new();
    let reasons = LEFT_OUT.map(|(reason, pattern)| (reason, Regex::new(pattern).unwrap()));
    for file in library.files("") {
        let Some(policy) = policy_in(&file, samples.len()).filter(is_wanted) else { continue };
        let spec = policy["spec"].to_string();
        match reasons.iter().find(|(_, pattern)| pattern.is_match(&spec)) {
            Some((reason, _)) => *left_out.entry(*reason).or_default() += 1,
            None => {
                let objects = library::objects(&library::files_under(file.parent().unwrap()));
                samples.push(Sample { policy, objects, reviews: Vec::new() });
            }
        }
    }
    prepare_reviews(&cluster, &mut samples);

    Engine::Kyverno.install(&cluster);
    // The policies must not judge this test's own writes.
    let excluded = json!({"data": {"excludeGroups": "system:nodes,system:masters"}});
    cluster.merge_patch("/api/v1/namespaces/kyverno/configmaps/kyverno", &excluded).is(200);
    let mut peer = Engine::Kyverno.start(&cluster, Options { flags: &UNTHROTTLED, cpus: None });
    let mut tally = Tally::new(name);
    let mut compared = 0;
    for batch in samples.chunks(batch_size) {
        let reviews: Vec<_> = batch.iter().flat_map(|it| it.reviews.iter().cloned()).collect();
        if reviews.is_empty() {
            *left_out.entry("has no object that the API server takes").or_default() += batch.len();
            continue;
        }
        let created: Vec<_> = batch.iter().filter_map(|it| create(&cluster, &it.policy)).collect();
        *left_out.entry("is refused by Kyverno").or_default() += batch.len() - created.len();
        if !created.is_empty() {
            wait_for(&cluster, &mut peer, &created);
            tally.add(&compare(&cluster, &peer, &webhooks(&cluster, WEBHOOKS), &reviews));
            compared += created.len();
            remove(&cluster, &created);
        }
    }
    println!("{compared} policies compared; left out: {left_out:?}");
    tally.assert_agreement(&KNOWN);
}

/// A policy's file has the name of its folder. The policy is set to deny, and numbered,
/// since the library has several of one name.
fn policy_in(file: &Path, number: usize) -> Option<Value> {
    let name = file.parent()?.file_name().filter(|it| Some(*it) == file.file_stem())?.to_str()?;
    let kinds = ["ClusterPolicy", "ValidatingPolicy", "MutatingPolicy"];
    let documents = library::documents(file);
    let mut policy = documents.into_iter().find(|it| kinds.contains(&text(it, "/kind")))?;
    // A ClusterPolicy's name has at most 63 characters.
    policy["metadata"]["name"] = format!("{name:.58}-{number}").to_lowercase().into();
    if policy["kind"] == "ValidatingPolicy" {
        policy["spec"]["validationActions"] = json!(["Deny"]);
    } else if policy["kind"] == "ClusterPolicy" {
        policy["spec"]["validationFailureAction"] = "Enforce".into();
        for rule in policy["spec"]["rules"].as_array_mut()? {
            if let Some(action) = rule.pointer_mut("/validate/failureAction") {
                *action = "Enforce".into();
            }
        }
    }
    Some(policy)
}

/// Also stores the ConfigMaps, which policies look up.
fn prepare_reviews(cluster: &Cluster, samples: &mut [Sample]) {
    let objects = Vec::from_iter(samples.iter().flat_map(|sample| &sample.objects));
    let mut requests = Requests::for_objects(cluster, &objects);
    for sample in samples.iter_mut() {
        sample.reviews = requests.reviews(&sample.objects, library::objects_for_each_policy());
    }
    let objects = samples.iter().flat_map(|sample| &sample.objects);
    objects.filter(|it| it["kind"] == "ConfigMap").for_each(|it| requests.store(it));
}

/// Returns the policy's path, unless Kyverno refuses it.
fn create(cluster: &Cluster, policy: &Value) -> Option<String> {
    let plural = text(policy, "/kind").to_lowercase().replace("policy", "policies");
    let collection = format!("/apis/{}/{plural}", text(policy, "/apiVersion"));
    let name = text(policy, "/metadata/name");
    let created = cluster.create(&collection, policy);
    if created.status != 201 {
        println!("Kyverno refuses {name}: {:.300}", created.message());
        return None;
    }
    Some(format!("{collection}/{name}"))
}

fn wait_for(cluster: &Cluster, peer: &mut Peer, policies: &[String]) {
    for path in policies {
        wait::until(&format!("Kyverno has registered {path}"), || {
            peer.process.assert_running();
            let status = cluster.get(path).body["status"].take();
            let of_cel = items(&status["conditionStatus"]["conditions"]);
            items(&status["conditions"]).iter().chain(of_cel).any(|it| {
                ["Ready", "WebhookConfigured"].contains(&text(it, "/type"))
                    && it["status"] == "True"
            })
        });
    }
}

fn remove(cluster: &Cluster, policies: &[String]) {
    for path in policies {
        cluster.delete(path).is(200);
    }
    wait::until("Kyverno has withdrawn its webhooks", || {
        let configurations = webhooks(cluster, WEBHOOKS);
        let mut all = configurations.iter().flat_map(|it| items(&it["webhooks"]));
        all.all(|webhook| items(&webhook["rules"]).is_empty())
    });
}
