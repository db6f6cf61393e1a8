//! This module compares what policies are given by `check` and by an API server.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tollgate_tests::{cli, cli::Tollgate, documents::Policy};

const PHASES: [&str; 2] = ["mutator", "validator"];

/// `check`, with a mutator and a validator that show all that they are given.
pub fn check() -> Tollgate {
    let rules = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]}]);
    let dump = json!({"dump": true});
    let policies = [Policy::mutator(PHASES[0], dump.clone()), Policy::validator(PHASES[1], dump)];
    cli::check(&policies.map(|policy| policy.with("rules", rules.clone())))
        .flag("--user", "admin")
        .flag("--group", "system:masters")
        .flag("--output", "json")
        .arg("--show-secrets")
}

/// For each manifest, the request that the mutator saw and the one that the validator saw.
pub fn given(check: Tollgate, manifests: &[Value]) -> Vec<[Value; 2]> {
    let input: String = manifests.iter().map(|manifest| format!("{manifest}\n")).collect();
    let output = check.arg("-").run_with_input(input).exits(0).json();
    let request = |result: &Value, phase: &str| {
        let warnings = result["warnings"].as_array().unwrap().iter().filter_map(Value::as_str);
        let parts = warnings.filter_map(|warning| {
            let (label, part) = warning.split_once('<')?;
            part.strip_suffix('>').filter(|_| label.contains(phase))
        });
        let text: String = parts.collect();
        let [mut request, object, old]: [Value; 3] = serde_json::from_str(&text)
            .unwrap_or_else(|_| panic!("the {phase} saw nothing: {result}"));
        for (field, object) in [("object", object), ("oldObject", old)] {
            request[field] = if object == "absent" { Value::Null } else { object };
        }
        request
    };
    let results = output["results"].as_array().unwrap();
    assert_eq!(results.len(), manifests.len());
    results.iter().map(|result| PHASES.map(|phase| request(result, phase))).collect()
}

#[derive(Default)]
pub struct Comparison {
    /// Whether the cluster runs its built-in admission plugins, with its usual feature gates.
    pub has_built_in_admission: bool,
    /// The kinds that were compared in each phase, with the number of requests.
    pub compared: [BTreeMap<String, usize>; 2],
    /// The number of requests to which each excuse applied.
    excused: BTreeMap<&'static str, usize>,
    /// One example for each kind and field that differs.
    differences: BTreeMap<String, String>,
    differing: usize,
}

impl Comparison {
    pub fn new(has_built_in_admission: bool) -> Self {
        Self { has_built_in_admission, ..Self::default() }
    }

    /// The API server calls no webhook for what it cannot decode, and no validator for what is not
    /// valid.
    pub fn add(&mut self, manifest: &Value, real: &[Option<Value>; 2], offline: &[Value; 2]) {
        for (phase, (real, offline)) in real.iter().zip(offline).enumerate() {
            let Some(real) = real else { continue };
            let kind = manifest["kind"].as_str().unwrap();
            let api_version = manifest["apiVersion"].as_str().unwrap();
            *self.compared[phase].entry(format!("{api_version} {kind}")).or_default() += 1;
            let mut excuses = BTreeSet::new();
            let real = with_stand_ins(real, offline, manifest, &mut excuses);
            let has_old = real["oldObject"].is_object();
            let mut is_different = false;
            each_difference("", Some(&real), Some(offline), &mut |pointer, real, offline| {
                let excuse =
                    chosen_by_cluster(kind, has_old, pointer, real, offline).or_else(|| {
                        by_built_in_admission(manifest, pointer, real, offline)
                            .filter(|_| self.has_built_in_admission)
                    });
                excuses.extend(excuse);
                if excuse.is_none() {
                    is_different = true;
                    let show =
                        |value: Option<&Value>| value.map_or("nothing".into(), Value::to_string);
                    let field = pointer.replace(|it: char| it.is_ascii_digit(), "");
                    let example = format!(
                        "the cluster has {:.300} and check {:.300}, for {:.600}",
                        show(real),
                        show(offline),
                        manifest.to_string()
                    );
                    self.differences
                        .entry(format!("{api_version} {kind} {} {field}", PHASES[phase]))
                        .or_insert(example);
                }
            });
            self.differing += usize::from(is_different);
            excuses.into_iter().for_each(|excuse| *self.excused.entry(excuse).or_default() += 1);
        }
    }

    /// Prints the figures, and fails on any difference that has no excuse.
    pub fn finish(&self) {
        for (phase, kinds) in PHASES.iter().zip(&self.compared) {
            println!(
                "{phase}: {} requests of {} kinds",
                kinds.values().sum::<usize>(),
                kinds.len()
            );
        }
        println!("excused: {:#?}", self.excused);
        self.differences.iter().for_each(|(field, example)| println!("DIFFERS {field}: {example}"));
        assert_eq!(self.differing, 0, "requests that differ");
    }
}

/// The real request, with the uid and the generated name that `check` made up.
fn with_stand_ins(
    real: &Value,
    offline: &Value,
    manifest: &Value,
    excuses: &mut BTreeSet<&str>,
) -> Value {
    let mut text = real.to_string();
    for (field, excuse) in [("uid", "the object's uid"), ("name", "a generated name")] {
        let of = |request: &Value| {
            let mut both = ["object", "oldObject"].into_iter();
            both.find_map(|object| request[object]["metadata"][field].as_str().map(String::from))
        };
        let is_chosen = field == "uid" || manifest["metadata"]["name"].is_null();
        if let Some((real, offline)) = of(real)
            .zip(of(offline))
            .filter(|(real, offline)| is_chosen && real != offline && real.len() == offline.len())
        {
            text = text.replace(&real, &offline);
            excuses.insert(excuse);
        }
    }
    serde_json::from_str(&text).unwrap()
}

type Visit<'a> = dyn FnMut(&str, Option<&Value>, Option<&Value>) + 'a;

fn each_difference(
    pointer: &str,
    real: Option<&Value>,
    offline: Option<&Value>,
    visit: &mut Visit,
) {
    match (real, offline) {
        _ if real == offline => {}
        (Some(Value::Object(real)), Some(Value::Object(offline))) => {
            for key in real.keys().chain(offline.keys()).collect::<BTreeSet<_>>() {
                each_difference(
                    &format!("{pointer}/{key}"),
                    real.get(key),
                    offline.get(key),
                    visit,
                );
            }
        }
        (Some(Value::Array(real)), Some(Value::Array(offline))) if real.len() == offline.len() => {
            for (index, (real, offline)) in real.iter().zip(offline).enumerate() {
                each_difference(&format!("{pointer}/{index}"), Some(real), Some(offline), visit);
            }
        }
        _ => visit(pointer, real, offline),
    }
}

fn chosen_by_cluster(
    kind: &str,
    has_old: bool,
    pointer: &str,
    real: Option<&Value>,
    offline: Option<&Value>,
) -> Option<&'static str> {
    let field = pointer.strip_prefix("/object").or(pointer.strip_prefix("/oldObject"));
    let last = pointer.rsplit('/').next()?;
    let is_missing = offline.is_none_or(Value::is_null);
    let is_now = || {
        let time = real.and_then(Value::as_str).and_then(|it| it.parse::<jiff::Timestamp>().ok());
        time.is_some_and(|time| jiff::Timestamp::now().duration_since(time).abs().as_mins() < 30)
    };
    Some(match (pointer, field) {
        ("/uid", _) if !is_missing => "the request's uid",
        ("/dryRun" | "/options/dryRun" | "/options/fieldValidation" | "/userInfo/uid", _) => {
            "how the test sends it"
        }
        (_, Some("/spec/uid")) if kind == "CertificateSigningRequest" => "how the test sends it",
        ("/options/gracePeriodSeconds" | "/options/preconditions", _) => {
            "what a deletion's options gain"
        }
        (_, Some(field)) if field.starts_with("/metadata/managedFields") => "managedFields",
        (_, Some("/spec/username" | "/spec/groups"))
            if is_missing && has_old && kind == "CertificateSigningRequest" =>
        {
            "who made an old request for a certificate"
        }
        (_, Some("/status/conditions")) if has_old && kind == "FlowSchema" => {
            "a status that a controller wrote"
        }
        (_, Some("/metadata/resourceVersion")) if is_missing => "resourceVersion",
        (_, Some(_)) if is_now() && is_missing => "a time that is absent offline",
        (_, Some(_)) if is_now() => "the time",
        (_, Some(_)) if kind == "Service" && is_missing && ALLOCATED.contains(&last) => {
            "a Service's addresses and ports"
        }
        _ => return None,
    })
}

const ALLOCATED: [&str; 5] =
    ["clusterIP", "clusterIPs", "ipFamilies", "nodePort", "healthCheckNodePort"];

fn by_built_in_admission(
    manifest: &Value,
    pointer: &str,
    real: Option<&Value>,
    offline: Option<&Value>,
) -> Option<&'static str> {
    let list = |value: Option<&Value>| value.and_then(Value::as_array).cloned().unwrap_or_default();
    let kind = manifest["kind"].as_str()?;
    let has_image_volume =
        list(manifest.pointer("/spec/volumes")).iter().any(|it| it["image"].is_object());
    let is_appended = list(real).starts_with(&list(offline));
    Some(match (kind, pointer) {
        ("Pod", "/object/spec/priority" | "/object/spec/preemptionPolicy") if offline.is_none() => {
            "the plugin Priority"
        }
        ("Pod", "/object/spec/tolerations") if is_appended => "the plugin DefaultTolerationSeconds",
        _ if has_image_volume
            && (pointer.contains("/volumes") || pointer.contains("/volumeMounts")) =>
        {
            "the gate ImageVolume"
        }
        ("Node", "/object/spec/taints") if is_appended => "the plugin TaintNodesByCondition",
        (
            "PersistentVolume" | "PersistentVolumeClaim" | "VolumeAttributesClass",
            "/object/metadata/finalizers",
        ) if is_appended => "the plugin StorageObjectInUseProtection",
        _ => return None,
    })
}
