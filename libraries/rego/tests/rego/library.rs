//! Compares each template of gatekeeper-library with `opa eval`, under each of its sample
//! Constraints, on the sample objects and on damaged copies of them. `GATEKEEPER_LIBRARY` names the
//! folder of a clone.

use std::path::Path;
use std::{env, fs};

use fastrand::Rng;
use serde_json::{Value as Json, json};
use tollgate_rego::{Version, admission};

use crate::support::{Cluster, judge, opa, opa_eval, skip, yaml_files};

const HARNESS: &str = r#"package harness
results := [sort([v.msg | v := data.PACKAGE.violation[_] with input as given]) |
    given := {"review": data.reviews[_], "parameters": data.parameters}
]"#;

fn documents(folder: &Path) -> Vec<Json> {
    let read =
        |file| serde_saphyr::from_multiple(&fs::read_to_string(file).unwrap()).unwrap_or_default();
    yaml_files(folder).into_iter().flat_map(read).collect()
}

fn is_of(document: &Json, group: &str) -> bool {
    document["apiVersion"].as_str().is_some_and(|version| version.contains(group))
}

fn objects(folder: &Path) -> Vec<Json> {
    let is_object = |it: &Json| it["metadata"]["name"].is_string() && !is_of(it, "gatekeeper.sh");
    documents(folder).into_iter().filter(is_object).collect()
}

/// Removes a few values, and gives a few another type.
fn damage(value: &mut Json, rng: &mut Rng) {
    match value {
        _ if rng.u8(..40) == 0 => {
            let others =
                json!([null, false, true, 0, "", "1.5Ei", "*", [], {}, {"a": value}, [value]]);
            *value = rng.choice(others.as_array().unwrap()).unwrap().clone();
        }
        Json::Object(fields) => {
            fields.retain(|_, _| rng.u8(..20) > 0);
            fields.values_mut().for_each(|it| damage(it, rng));
        }
        Json::Array(items) => items.iter_mut().for_each(|it| damage(it, rng)),
        _ => {}
    }
}

fn review(object: &Json, old_object: Option<&Json>) -> Json {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "name": object["metadata"]["name"],
        "operation": if old_object.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": "dev", "groups": ["devs"]},
        "object": object,
        "oldObject": old_object,
    })
}

#[test]
fn each_template_gives_the_messages_that_opa_gives() {
    let (Some(root), Some(opa)) = (env::var_os("GATEKEEPER_LIBRARY"), opa()) else {
        return skip("Comparing Gatekeeper's templates needs GATEKEEPER_LIBRARY");
    };
    let root = Path::new(&root).join("library");
    let all_objects = objects(&root);
    let cluster = Cluster::new(&all_objects);
    let rng = &mut Rng::with_seed(1);
    let mut differences = Vec::new();
    let mut compared = 0;
    let mut denied = 0;
    let mut failed = 0;
    for file in yaml_files(&root).iter().filter(|file| file.ends_with("template.yaml")) {
        let folder = file.parent().unwrap();
        let documents = documents(folder);
        let template = documents.iter().find(|it| it["kind"] == "ConstraintTemplate").unwrap();
        let target = &template["spec"]["targets"][0];
        let code =
            target["code"].as_array().into_iter().flatten().find(|it| it["engine"] == "Rego");
        let code = code.map_or(target, |code| &code["source"]);
        let Some(source) = code["rego"].as_str().filter(|it| !it.contains("external_data")) else {
            continue;
        };

        let mut reviews: Vec<_> = all_objects.iter().map(|object| review(object, None)).collect();
        for object in objects(folder).iter().cycle().take(200) {
            let mut damaged = object.clone();
            damaged.as_object_mut().unwrap().values_mut().for_each(|it| damage(it, rng));
            reviews.push(review(&damaged, (rng.u8(..5) == 0).then_some(object)));
        }
        let constraints = documents.iter().filter(|it| is_of(it, "constraints.gatekeeper.sh"));
        let given = |it: &Json| it["spec"].get("parameters").filter(|it| !it.is_null()).cloned();
        let parameters: Vec<_> = constraints.map(|it| given(it).unwrap_or(json!({}))).collect();

        let package = source.lines().find_map(|line| line.strip_prefix("package ")).unwrap();
        let harness = HARNESS.replace("PACKAGE", package.trim());
        let libs = code["libs"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let modules: Vec<_> = libs.chain([source, &harness]).collect();
        let inventory = cluster.inventory();
        let ask_opa = |reviews: &[&Json], parameters: &Json| {
            let data =
                json!({"reviews": reviews, "parameters": parameters, "inventory": inventory});
            opa_eval(&opa, (&modules, Version::V0), &data, "data.harness.results")
        };

        for parameters in &parameters {
            let settings = json!({"source": source, "libs": code["libs"], "version": "v0", "parameters": parameters});
            let prepared = admission::prepare(&settings.to_string(), r#"{"lookups": [{}]}"#);
            let prepared = prepared.unwrap_or_else(|why| panic!("{file:?}: {why}"));
            println!("{package}: {} bytes, {}", prepared.bytes.len(), prepared.needs);
            // One error ends all of OPA's query, so each that fails here is asked alone.
            let mut judged = Vec::new();
            let mut verdicts = Vec::new();
            for review in &reviews {
                compared += 1;
                match judge(&prepared, review, &cluster) {
                    Ok(verdict) => {
                        judged.push(review);
                        verdicts.push(json!(verdict.violations));
                    }
                    Err(_) if ask_opa(&[review], parameters).is_err() => failed += 1,
                    Err(why) => differences.push(format!("{file:?} on {review}\n  {why}")),
                }
            }
            let theirs =
                ask_opa(&judged, parameters).unwrap_or_else(|why| panic!("{file:?}: {why}"));
            assert_eq!(theirs.as_array().unwrap().len(), judged.len());
            for (index, (review, ours)) in judged.iter().zip(verdicts).enumerate() {
                let theirs = &theirs[index];
                denied += usize::from(*theirs != json!([]));
                if ours != *theirs {
                    differences
                        .push(format!("{file:?} on {review}\n  ours {ours}\n  OPA's {theirs}"));
                }
            }
        }
    }
    println!("{compared} compared, {denied} denied, {failed} conflicts in both");
    let shown = differences[..differences.len().min(8)].join("\n");
    assert!(differences.is_empty(), "{} differ:\n{shown}", differences.len());
    assert!(compared > 20_000 && denied > 5_000, "{compared} compared, {denied} denied");
}
