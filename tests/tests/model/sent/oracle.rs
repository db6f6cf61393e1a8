//! The same manifests go to a real API server and to `check`, and policies must be given the same.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use fastrand::Rng;
use serde_json::{Value, json};
use tollgate_tests::cluster::{ApiResponse, Cluster};
use tollgate_tests::{assert_contains, chart, folder::Folder, paths, process, tools};

use super::EVERY_API;
use super::compare::{self, Comparison};
use super::generate::Generator;
use super::openapi::{Endpoint, OpenApi};
use super::recorder::Recorder;

const DEFINITIONS: &str = include_str!("definitions.yaml");
const VALID: &str = include_str!("valid.yaml");
const CUSTOM_VERSIONS: [&str; 1] = ["example.com/v1"];

struct Oracle {
    recorder: Recorder,
    api: OpenApi,
    cluster: Cluster,
}

impl Oracle {
    fn start(flags: &'static [&'static str]) -> Option<Self> {
        let cluster = Cluster::start_with(json!({"level": "None"}), flags)?;
        cluster.apply(DEFINITIONS);
        let api = OpenApi::of(&cluster, &CUSTOM_VERSIONS);
        Some(Self { recorder: Recorder::register(&cluster), api, cluster })
    }

    /// The kinds that are created with a manifest, and that a webhook is sent.
    fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        let all = self.api.endpoints.iter().filter(|it| !it.path.contains("{name}"));
        all.filter(|it| {
            !it.api_version.starts_with("admissionregistration.") && it.kind != "Binding"
        })
    }

    fn collection(&self, manifest: &Value) -> String {
        let namespace = manifest["metadata"]["namespace"].as_str().filter(|it| !it.is_empty());
        let endpoint =
            self.api.endpoint(manifest).unwrap_or_else(|| panic!("not served: {manifest}"));
        endpoint.path_in(namespace.unwrap_or("default"))
    }

    fn try_create(&self, manifest: &Value) -> (ApiResponse, [Option<Value>; 2]) {
        let path = self.collection(manifest) + "?dryRun=All&fieldValidation=Ignore";
        (self.cluster.create(&path, manifest), self.recorder.take())
    }

    fn compare(&self, manifests: Vec<Value>, comparison: &mut Comparison) {
        let sent = manifests.into_iter().map(|manifest| (self.try_create(&manifest).1, manifest));
        let (real, manifests): (Vec<_>, Vec<_>) =
            sent.filter(|(real, _)| real[0].is_some()).unzip();
        let offline = compare::given(check(), &manifests);
        for (index, manifest) in manifests.iter().enumerate() {
            comparison.add(manifest, &real[index], &offline[index]);
        }
    }
}

fn check() -> tollgate_tests::cli::Tollgate {
    compare::check().arg("--context").file("definitions.yaml", DEFINITIONS)
}

fn documents(yaml: &str) -> Option<Vec<Value>> {
    serde_saphyr::from_multiple(yaml).ok()
}

fn valid_manifests() -> Vec<Value> {
    let manifests = serde_saphyr::from_str::<Value>(VALID).unwrap()["items"].take();
    serde_json::from_value(manifests).unwrap()
}

#[test]
fn generated_manifests_of_every_kind_arrive_as_in_a_cluster() {
    let Some(oracle) = Oracle::start(EVERY_API) else { return };
    let number = |name, usual| env::var(name).map_or(usual, |it| it.parse().unwrap());
    let mut rng = Rng::with_seed(number("TOLLGATE_SEED", 1));
    let valid = valid_manifests();
    for manifest in &valid {
        let (answer, real) = oracle.try_create(manifest);
        assert!(real[1].is_some(), "{manifest} is not valid: {}", answer.message());
    }
    let mut manifests = valid.clone();
    for endpoint in oracle.endpoints() {
        let bare = json!({"apiVersion": endpoint.api_version, "kind": endpoint.kind, "metadata": {"name": "a"}});
        let is_own =
            |it: &&Value| it["kind"] == bare["kind"] && it["apiVersion"] == bare["apiVersion"];
        let mut bases: Vec<_> = valid.iter().filter(is_own).collect();
        // `check` learns from a CRD, and refuses one that has no names.
        bases.extend((endpoint.kind != "CustomResourceDefinition").then_some(&bare));
        for base in bases {
            for round in 0..number("TOLLGATE_ROUNDS", 6) {
                let is_gentle = round % 2 == 0 && base != &bare;
                let additions = if is_gentle { 0.4 } else { 4.0 };
                let mut generator =
                    Generator { api: &oracle.api, rng: rng.fork(), additions, is_gentle };
                let mut manifest = base.clone();
                generator.vary(&mut manifest, &oracle.api.schemas[&endpoint.schema], "");
                if !endpoint.is_namespaced() && round % 3 == 0 {
                    manifest["metadata"]["namespace"] = "stray".into();
                }
                if endpoint.kind == "CustomResourceDefinition" {
                    manifest["spec"]["group"] = base["spec"]["group"].clone();
                    manifest["spec"]["names"] = base["spec"]["names"].clone();
                    manifest["spec"]["versions"][0]["name"] = "v1".into();
                }
                manifests.push(manifest);
            }
        }
    }
    println!("{} manifests", manifests.len());
    let mut comparison = Comparison::new(false);
    oracle.compare(manifests, &mut comparison);
    comparison.finish();
    for endpoint in oracle.endpoints() {
        let kind = format!("{} {}", endpoint.api_version, endpoint.kind);
        assert!(comparison.compared[0].contains_key(&kind), "no {kind} reached a mutator");
        let is_stable =
            !endpoint.api_version.contains("alpha") && !endpoint.api_version.contains("beta");
        assert!(
            !is_stable || comparison.compared[1].contains_key(&kind),
            "no {kind} reached a validator"
        );
    }
}

#[test]
fn updates_and_deletions_arrive_as_in_a_cluster() {
    let Some(oracle) = Oracle::start(EVERY_API) else { return };
    let mut names = BTreeSet::new();
    let mut old = valid_manifests();
    // A stored object keeps a status that its manifest states, where a new one does not.
    old.retain(|it| {
        it["status"].is_null()
            && it["metadata"]["name"].is_string()
            && it["metadata"]["uid"].is_null()
    });
    old.retain(|it| !it["kind"].as_str().unwrap().ends_with("Review"));
    old.retain(|it| {
        !["APIService", "CustomResourceDefinition"].contains(&it["kind"].as_str().unwrap())
    });
    old.retain(|it| names.insert((it["kind"].to_string(), it["metadata"]["name"].to_string())));
    let mut new = old.clone();
    let mut updates = Vec::new();
    let mut deletions = Vec::new();
    for manifest in &mut new {
        let collection = oracle.collection(manifest);
        oracle.cluster.create(&collection, manifest).is(201);
        oracle.recorder.take();
        let path =
            format!("{collection}/{}?dryRun=All", manifest["metadata"]["name"].as_str().unwrap());
        // As `kubectl apply` does, it sends only what changed.
        let mut patch = json!({"metadata": {"annotations": {"changed": "yes"}}});
        if manifest["spec"]["replicas"].is_number() {
            patch["spec"]["replicas"] = 7.into();
        }
        // An empty list is stored as none, so to kubectl it is always a change.
        if manifest["rules"] == json!([]) {
            patch["rules"] = json!([]);
        }
        json_patch::merge(manifest, &patch);
        oracle.cluster.merge_patch(&path, &patch);
        updates.push(oracle.recorder.take());
        oracle.cluster.delete(&path);
        deletions.push(oracle.recorder.take());
    }
    let stored = json!({"apiVersion": "v1", "kind": "List", "items": old}).to_string();
    let updating = check().arg("--context").file("old.json", stored).flag("--operation", "UPDATE");
    let updated = compare::given(updating, &new);
    let deleted = compare::given(check().flag("--operation", "DELETE"), &old);
    let mut comparison = Comparison::new(false);
    for index in 0..old.len() {
        comparison.add(&new[index], &updates[index], &updated[index]);
        comparison.add(&old[index], &deletions[index], &deleted[index]);
    }
    comparison.finish();
    assert!(comparison.compared[1].len() > 40, "{:?}", comparison.compared[1]);
}

#[test]
fn what_the_api_server_cannot_decode_is_an_error_with_its_path() {
    let Some(oracle) = Oracle::start(&[]) else { return };
    let container = |fields: Value| json!({"kind": "Pod", "spec": {"containers": [fields]}});
    for (mut manifest, message) in [
        (
            container(json!({"env": [{"name": "a", "value": 1}]})),
            "spec.containers[0].env[0].value must be a string, but is a number",
        ),
        (
            container(json!({"ports": [{"containerPort": "80"}]})),
            "containerPort must be an integer, but is a string",
        ),
        (
            container(json!({"ports": [{"containerPort": 1_u64 << 31}]})),
            "containerPort must be an integer of 32 bits",
        ),
        (
            container(json!({"resources": {"limits": {"memory": "1GB"}}})),
            "limits.memory must be a quantity",
        ),
        (
            container(json!({"securityContext": {"privileged": "true"}})),
            "privileged must be true or false",
        ),
        (container(json!({"args": "a"})), "args must be a list"),
        (
            container(json!({"livenessProbe": {"tcpSocket": {"port": 1.5}}})),
            "port must be an integer",
        ),
        (
            json!({"kind": "Secret", "data": {"tls.key": "hunter2"}}),
            "data[\"tls.key\"] must be text in base64",
        ),
        (json!({"kind": "Event", "eventTime": "2030-01-02T03:04:05Z"}), "eventTime must be a time"),
        (json!({"kind": "Event", "lastTimestamp": "2030-01-02"}), "lastTimestamp must be a time"),
        (json!({"kind": "Service", "spec": []}), "spec must be a mapping, but is a list"),
    ] {
        manifest["apiVersion"] = "v1".into();
        manifest["metadata"] = json!({"name": "a"});
        oracle.try_create(&manifest).0.is(400);
        let output = check().arg("-").run_with_input(manifest.to_string()).exits(2);
        assert_contains!(output.stderr, "line 1", message);
        assert!(!output.stderr.contains("hunter2"));
    }
}

/// Every object in the YAML and JSON below a folder, with those within tests and reviews.
fn collect(folder: &Path, found: &mut Vec<Value>) {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        if path.is_dir() {
            collect(&path, found);
        } else if path.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json") {
            let documents = fs::read_to_string(&path).ok().and_then(|text| documents(&text));
            documents.iter().flatten().for_each(|document| objects_in(document, found));
        }
    }
}

fn objects_in(value: &Value, found: &mut Vec<Value>) {
    if value["apiVersion"].is_string() && value["metadata"].is_object() {
        found.push(value.clone());
    }
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(value.as_array().into_iter().flatten()).for_each(|inner| objects_in(inner, found));
}

/// `TOLLGATE_MANIFESTS` may name a folder of more.
#[test]
fn real_manifests_arrive_as_in_a_usual_cluster() {
    if tools::skip_without(&["helm"]) {
        return;
    }
    let Some(oracle) = Oracle::start(&[]) else { return };
    let rendered = Folder::default();
    rendered.write(
        "chart.yaml",
        chart::helm(&["template", "--include-crds"], &json!({}), None).exits(0).stdout,
    );
    let home = Folder::default();
    let helm = |arguments: &[&str]| {
        let mut helm = tools::command("helm");
        helm.current_dir(home.path()).env("HOME", home.path()).args(arguments);
        process::run(helm).exits(0).stdout
    };
    helm(&["create", "new"]);
    rendered.write(
        "new.yaml",
        helm(&["template", "new", "--set=ingress.enabled=true,autoscaling.enabled=true"]),
    );
    let mut manifests = Vec::new();
    match env::var_os("TOLLGATE_MANIFESTS") {
        Some(folder) => collect(Path::new(&folder), &mut manifests),
        None => {
            collect(rendered.path(), &mut manifests);
            for folder in ["examples", "policies", "tests/reviews"] {
                collect(&paths::root(folder), &mut manifests);
            }
        }
    }
    let mut seen = BTreeSet::new();
    manifests.retain(|it| seen.insert(it.to_string()));
    manifests.retain(|it| {
        oracle
            .endpoints()
            .any(|served| it["apiVersion"] == served.api_version && it["kind"] == served.kind)
    });
    let namespaces: BTreeSet<_> =
        manifests.iter().filter_map(|it| it["metadata"]["namespace"].as_str()).collect();
    for name in namespaces {
        oracle.cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    }
    oracle.recorder.take();
    println!("{} manifests", manifests.len());
    let mut comparison = Comparison::new(true);
    oracle.compare(manifests, &mut comparison);
    comparison.finish();
    assert!(comparison.compared[1].values().sum::<usize>() > 100);
}
