//! Every sample Constraint of gatekeeper-library at once, then its mutators as well, and then
//! all of those on the pods that workloads generate.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::peers::{self, Engine, Options, Peer};
use tollgate_tests::wait;

use super::library::{self, Library};
use super::requests::Requests;
use super::tally::Tally;
use super::{compare, text, webhook_paths, webhooks};
use crate::expansion::{deployments, expanding};

const WEBHOOKS: [&str; 2] =
    ["gatekeeper-validating-webhook-configuration", "gatekeeper-mutating-webhook-configuration"];
/// The kinds that the library's templates look up.
const INVENTORY: [(&str, &str); 6] = [
    ("", "Service"),
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("networking.k8s.io", "Ingress"),
    ("policy", "PodDisruptionBudget"),
    ("storage.k8s.io", "StorageClass"),
];

#[test]
fn the_library_gets_the_verdicts_of_gatekeepers_server() {
    let Some(library) = Library::named_by("GATEKEEPER_LIBRARY") else { return };
    if peers::skip_or_isolate(&[Engine::Gatekeeper]) {
        return;
    }
    let Some(cluster) = Cluster::start() else { return };
    let mut templates = library.files("library");
    templates.retain(|file| file.ends_with("template.yaml"));
    let reviews = prepare_reviews(&cluster, &templates);

    Engine::Gatekeeper.install(&cluster);
    let synced =
        INVENTORY.map(|(group, kind)| json!({"group": group, "version": "v1", "kind": kind}));
    let config = json!({
        "apiVersion": "config.gatekeeper.sh/v1alpha1",
        "kind": "Config",
        "metadata": {"name": "config", "namespace": Engine::Gatekeeper.namespace()},
        "spec": {"sync": {"syncOnly": synced}},
    });
    peers::create(&cluster, &[config]);
    let mut peer = Engine::Gatekeeper.start(&cluster, Options::default());
    // Only `compare` calls it, so that the Constraints do not judge this test's own writes.
    peer.register(&cluster);
    let webhooks = webhooks(&cluster, WEBHOOKS);
    for path in webhook_paths(WEBHOOKS) {
        cluster.delete(&path).is(200);
    }

    let mut tally = Tally::new("gatekeeper");
    let first = |file: &PathBuf| library::documents(file).remove(0);
    peers::create(&cluster, &Vec::from_iter(templates.iter().map(first)));
    let constraints: Vec<_> = templates.iter().flat_map(|file| constraints(file)).collect();
    enforce(&cluster, &mut peer, &constraints);
    tally.add(&compare(&cluster, &peer, &webhooks, &reviews));

    let mutators = mutators(&library);
    enforce(&cluster, &mut peer, &mutators);
    tally.add(&compare(&cluster, &peer, &webhooks, &reviews));

    expand(&cluster);
    tally.add(&compare(&cluster, &peer, &webhooks, &workloads(&reviews)));
    println!(
        "{} templates, {} Constraints, {} mutators",
        templates.len(),
        constraints.len(),
        mutators.len()
    );
    tally.assert_agreement(&[]);
}

fn samples(template: &Path) -> Vec<PathBuf> {
    library::files_under(&template.with_file_name("samples"))
}

/// Two objects from each folder of tests in Kyverno's library, if that is named.
fn other_objects() -> Vec<Vec<Value>> {
    let files = Library::named_by("KYVERNO_LIBRARY").map(|it| it.files("")).unwrap_or_default();
    let folders = files.chunk_by(|one, other| one.parent() == other.parent());
    folders.map(|files| library::objects(files).into_iter().take(2).collect()).collect()
}

/// Also stores the samples' inventory.
fn prepare_reviews(cluster: &Cluster, templates: &[PathBuf]) -> Vec<Value> {
    let mut objects: Vec<_> = templates.iter().map(|it| library::objects(&samples(it))).collect();
    objects.extend(other_objects());
    let mut requests = Requests::for_objects(cluster, &Vec::from_iter(objects.iter().flatten()));
    let limit = library::objects_for_each_policy();
    let reviews = objects.iter().flat_map(|objects| requests.reviews(objects, limit)).collect();
    let mut inventory: Vec<_> = templates.iter().flat_map(|it| samples(it)).collect();
    inventory.retain(|file| file.file_name().unwrap().to_string_lossy().contains("inventory"));
    inventory.iter().flat_map(|file| library::documents(file)).for_each(|it| requests.store(&it));
    reviews
}

/// The template's distinct samples, each with a name of its own and set to deny.
fn constraints(template: &Path) -> Vec<Value> {
    let mut seen = HashSet::new();
    let mut constraints: Vec<_> =
        samples(template).iter().flat_map(|file| library::documents(file)).collect();
    constraints.retain(|it| {
        text(it, "/apiVersion").starts_with("constraints.") && seen.insert(it["spec"].to_string())
    });
    for (index, constraint) in constraints.iter_mut().enumerate() {
        let name = format!("{}-{index}", text(constraint, "/kind").to_lowercase());
        constraint["metadata"] = json!({"name": name});
        constraint["spec"]["enforcementAction"] = "deny".into();
    }
    constraints
}

fn mutators(library: &Library) -> Vec<Value> {
    let files = library.files("mutation");
    let mut mutators: Vec<_> = files.iter().flat_map(|file| library::documents(file)).collect();
    mutators.retain(|it| text(it, "/apiVersion").starts_with("mutations."));
    for (index, mutator) in mutators.iter_mut().enumerate() {
        mutator["metadata"] =
            json!({"name": format!("{}-{index}", text(mutator, "/metadata/name").to_lowercase())});
    }
    mutators
}

/// Makes Gatekeeper expand Deployments to Pods, and CronJobs to Jobs and those to Pods.
fn expand(cluster: &Cluster) {
    const TEMPLATES: &str = "/apis/expansion.gatekeeper.sh/v1beta1/expansiontemplate";
    for template in [
        deployments(),
        expanding("crons", ["batch", "CronJob"], "spec.jobTemplate", ["batch", "Job"]),
        expanding("jobs", ["batch", "Job"], "spec.template", ["", "Pod"]),
    ] {
        cluster.create(TEMPLATES, &template).is(201);
        let path = format!("{TEMPLATES}/{}", text(&template, "/metadata/name"));
        wait::until(&format!("Gatekeeper has {path}"), || {
            cluster.get(&path).body["status"]["byPod"][0]["observedGeneration"] == 1
        });
    }
}

/// Each write of a pod, as that of a Deployment or a CronJob which would create it.
fn workloads(reviews: &[Value]) -> Vec<Value> {
    let mut reviews = reviews.to_vec();
    reviews.retain(|review| review["request"]["object"]["kind"] == "Pod");
    for (index, review) in reviews.iter_mut().enumerate() {
        let (group, kind) = [("apps", "Deployment"), ("batch", "CronJob")][index % 2];
        let request = &mut review["request"];
        for field in ["kind", "requestKind"] {
            request[field] = json!({"group": group, "version": "v1", "kind": kind});
        }
        for field in ["resource", "requestResource"] {
            let resource = kind.to_lowercase() + "s";
            request[field] = json!({"group": group, "version": "v1", "resource": resource});
        }
        for field in ["object", "oldObject"] {
            let pod = request[field].take();
            if pod.is_null() {
                continue;
            }
            let spec = json!({"template": {"metadata": pod["metadata"], "spec": pod["spec"]}});
            request[field] = json!({
                "apiVersion": format!("{group}/v1"),
                "kind": kind,
                "metadata": {"name": pod["metadata"]["name"], "namespace": pod["metadata"]["namespace"]},
                "spec": if kind == "CronJob" { json!({"jobTemplate": {"spec": spec}}) } else { spec },
            });
        }
    }
    reviews
}

/// Creates Constraints or mutators, and waits until Gatekeeper enforces them all.
fn enforce(cluster: &Cluster, peer: &mut Peer, resources: &[Value]) {
    let collection = |resource: &Value| {
        let plural = text(resource, "/kind").to_lowercase();
        format!("/apis/{}/{plural}", text(resource, "/apiVersion"))
    };
    for resource in resources {
        let collection = collection(resource);
        wait::until(&format!("{collection} is served"), || {
            peer.process.assert_running();
            cluster.get(&collection).status == 200
        });
        cluster.create(&collection, resource).is(201);
    }
    for resource in resources {
        let path = format!("{}/{}", collection(resource), text(resource, "/metadata/name"));
        wait::until(&format!("Gatekeeper enforces {path}"), || {
            cluster.get(&path).body["status"]["byPod"][0]["enforced"] == true
        });
    }
}
