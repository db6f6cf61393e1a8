//! `tollgate crd --for`, and the rights that the chart grants at each stage.

use serde_json::{Value, json};
use tollgate_tests::{assert_contains, chart::helm, cli::Tollgate, peers::Engine, tools};

use super::own_crds;

/// Without the prose, and without the hints that only a server-side apply reads.
pub fn without_descriptions(mut value: Value) -> Value {
    match &mut value {
        Value::Object(fields) => {
            let is_about_merging =
                |name: &str| name.starts_with("x-kubernetes-") && name.ends_with("-type");
            fields.retain(|name, _| name != "description" && !is_about_merging(name));
            fields.values_mut().for_each(|each| *each = without_descriptions(each.take()));
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|each| *each = without_descriptions(each.take()));
        }
        _ => {}
    }
    value
}

fn parse(yaml: &str) -> Vec<Value> {
    let documents = yaml.split("\n---").map(|text| serde_saphyr::from_str(text).unwrap());
    documents.filter(|document: &Value| document.is_object()).collect()
}

/// All of a CRD that a client sees, but for the schemas.
fn outline(crd: &Value) -> Value {
    let mut outline = json!({"names": crd["spec"]["names"], "scope": crd["spec"]["scope"]});
    for version in crd["spec"]["versions"].as_array().unwrap() {
        let fields = ["served", "storage", "subresources", "additionalPrinterColumns"];
        outline[version["name"].as_str().unwrap()] = json!(fields.map(|field| &version[field]));
    }
    without_descriptions(outline)
}

#[test]
fn our_crds_have_the_real_ones_names_versions_and_columns() {
    for (engine, name) in [(Engine::Kyverno, "kyverno"), (Engine::Gatekeeper, "gatekeeper")] {
        if engine.program().is_none() {
            println!("{}", engine.left_out());
            tools::note_skipped(&format!("{engine:?}'s manifest"));
            continue;
        }
        let real = engine.manifests(&["CustomResourceDefinition"]);
        for ours in parse(&own_crds(name)) {
            let name = &ours["metadata"]["name"];
            let theirs = real.iter().find(|crd| crd["metadata"]["name"] == *name).unwrap();
            assert_eq!(outline(&ours), outline(theirs), "{name}");
        }
    }
}

#[test]
fn an_unknown_engine_or_stage_is_refused() {
    let refused = Tollgate::new("crd").flag("--for", "opa").run().exits(2);
    assert_contains!(refused.stderr, "kyverno, gatekeeper, kubewarden");
    if tools::skip_without(&["helm"]) {
        return;
    }
    for follow in [json!({"opa": "observe"}), json!({"kyverno": "audit"})] {
        assert_contains!(
            helm(&["template"], &json!({"follow": follow}), None).exits(1).stderr,
            "follow"
        );
    }
}

#[test]
fn only_replace_may_write_and_only_to_its_own_engine() {
    if tools::skip_without(&["helm"]) {
        return;
    }
    let rules = |follow: Value| {
        let only = ["template", "--show-only", "templates/rbac.yaml"];
        let objects = parse(&helm(&only, &json!({"follow": follow}), None).exits(0).stdout);
        let role = objects.iter().find(|object| object["kind"] == "ClusterRole").unwrap();
        role["rules"].as_array().unwrap().clone()
    };
    let usual = rules(json!({}));
    let engines = ["kyverno", "gatekeeper", "kubewarden"];
    for engine in engines {
        for stage in ["observe", "enforce", "replace"] {
            let mut added = rules(json!({engine: stage}));
            added.retain(|rule| !usual.contains(rule));
            let writes = added.iter().any(|rule| rule["verbs"] != json!(["list", "watch"]));
            assert_eq!(writes, stage == "replace", "{engine} {stage}");
            let added = json!(added).to_string();
            assert!(!added.contains("delete"), "{added}");
            assert!(
                engines.iter().all(|each| added.contains(each) == (*each == engine)),
                "{added}"
            );
        }
    }
}
