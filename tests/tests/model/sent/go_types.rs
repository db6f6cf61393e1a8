//! This module makes the product's table of Go types, by probing a real API server.
//!
//! Each type is sent in every place where it occurs, once with no field and once with every field
//! empty. The audit log shows what was decoded. Unlike a webhook, it sees every kind, and sees it
//! before built-in admission does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::{env, fs};

use reqwest::Method;
use serde_json::{Map, Value, json};
use tollgate_tests::{cluster::Cluster, paths, wait};

use super::EVERY_API;
use super::openapi::{OpenApi, members};

const TABLE: &str = "host/crates/kinds/src/sent/go-types.json";

#[derive(Clone, Copy, PartialEq)]
enum Filling {
    Absent,
    Zero,
}

/// Builds an object in which the structs at one depth have the filling.
struct Probe<'a> {
    api: &'a OpenApi,
    filling: Filling,
    /// The JSON Pointer and the type of each such struct.
    places: Vec<(String, &'a str)>,
    ancestors: Vec<&'a str>,
}

/// What became of one field in each place.
#[derive(Default)]
struct Seen {
    when_absent: Vec<Option<Value>>,
    keeps_zero: Vec<bool>,
}

impl<'a> Probe<'a> {
    fn structure(&mut self, name: &'a str, pointer: String, depth: usize) -> Value {
        let properties = members(&self.api.schemas[name]["properties"]);
        if depth == 0 {
            self.places.push((pointer, name));
            let wanted = properties.filter(|_| self.filling == Filling::Zero);
            return wanted.filter_map(|(key, node)| Some((key.clone(), zero(node)?))).collect();
        }
        self.ancestors.push(name);
        let fields = properties.filter_map(|(key, node)| {
            Some((key.clone(), self.holder(node, format!("{pointer}/{key}"), depth - 1)?))
        });
        let built = fields.collect();
        self.ancestors.pop();
        built
    }

    /// None for a field that holds no struct.
    fn holder(&mut self, node: &'a Value, pointer: String, depth: usize) -> Option<Value> {
        if let Some(items) = node.get("items") {
            return Some(json!([self.holder(items, pointer + "/0", depth)?]));
        }
        if let Some(values) = node.get("additionalProperties") {
            return Some(json!({"a": self.holder(values, pointer + "/a", depth)?}));
        }
        let (name, schema) = self.api.resolve(node);
        let name =
            name.filter(|name| schema["properties"].is_object() && !self.ancestors.contains(name))?;
        Some(self.structure(name, pointer, depth))
    }
}

/// None for a struct, which Go never takes for empty.
fn zero(node: &Value) -> Option<Value> {
    Some(match node["type"].as_str()? {
        "string" => json!(""),
        "integer" | "number" => json!(0),
        "boolean" => json!(false),
        "array" => json!([]),
        _ => json!({}),
    })
}

/// Each probe's filling and places, with the object that the API server decoded.
fn probe<'a>(cluster: &Cluster, api: &'a OpenApi) -> Vec<(Probe<'a>, Value)> {
    let mut probes = Vec::new();
    for endpoint in &api.endpoints {
        for filling in [Filling::Absent, Filling::Zero] {
            for depth in 0.. {
                let mut probe = Probe { api, filling, places: Vec::new(), ancestors: Vec::new() };
                let object = probe.structure(&endpoint.schema, String::new(), depth);
                if probe.places.is_empty() {
                    break;
                }
                let method = if endpoint.kind == "Scale" { Method::PUT } else { Method::POST };
                let path = endpoint.path_in("default") + "?dryRun=All&fieldValidation=Ignore";
                let request = cluster.request(method, &path).json(&object);
                let answer =
                    request.header("Audit-ID", probes.len()).send().unwrap().text().unwrap();
                probes.push((probe, format!("{path}: {answer}")));
            }
        }
    }
    let mut logged = wait::for_value("each probe is in the audit log", || {
        let log = fs::read_to_string(cluster.audit_log()).ok()?;
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let numbered = events.filter_map(|mut event| {
            Some((event["auditID"].as_str()?.parse().ok()?, event["requestObject"].take()))
        });
        Some(numbered.collect::<HashMap<usize, Value>>()).filter(|all| all.len() == probes.len())
    });
    let decoded = probes.into_iter().enumerate().map(|(number, (probe, answer))| {
        let object = logged.remove(&number).filter(Value::is_object);
        (probe, object.unwrap_or_else(|| panic!("a probe was not decoded: {answer}")))
    });
    decoded.collect()
}

/// What stands for an absent field wherever its type is used.
fn when_absent(api: &OpenApi, node: &Value, seen: &Seen) -> Option<Value> {
    let values: Vec<_> = seen.when_absent.iter().map(Option::as_ref).collect::<Option<_>>()?;
    // A struct that is no pointer is decoded from nothing, and so gets its own type's defaults.
    if node["default"] == json!({}) && api.resolve(node).1["properties"].is_object() {
        return Some(json!({}));
    }
    let is_now = |value: &&Value| api.resolve(node).1["format"] == "date-time" && value.is_string();
    // Where places differ, some have a default of their own in place of the zero value.
    let mut least =
        values.into_iter().min_by_key(|it| it.to_string().len()).filter(|it| !is_now(it))?.clone();
    least.sort_all_objects();
    Some(least)
}

fn table(cluster: &Cluster) -> String {
    let api = OpenApi::of(cluster, &[]);
    let mut types = BTreeMap::<&str, BTreeMap<&str, Seen>>::new();
    for (probe, decoded) in probe(cluster, &api) {
        for (pointer, name) in &probe.places {
            // A default of its parent may have removed it.
            let Some(Value::Object(found)) = decoded.pointer(pointer) else { continue };
            let is_type = |key: &str| pointer.is_empty() && ["apiVersion", "kind"].contains(&key);
            for (key, node) in
                members(&api.schemas[*name]["properties"]).filter(|(key, _)| !is_type(key))
            {
                let seen = types.entry(name).or_default().entry(key).or_default();
                match probe.filling {
                    Filling::Absent => seen.when_absent.push(found.get(key).cloned()),
                    Filling::Zero => {
                        seen.keeps_zero.extend(zero(node).map(|zero| found.get(key) == Some(&zero)))
                    }
                }
            }
        }
    }
    let lines = types.iter().filter_map(|(name, fields)| {
        let is_omitted =
            |seen: &Seen| !seen.keeps_zero.is_empty() && !seen.keeps_zero.contains(&true);
        let omits_zero: BTreeSet<_> =
            fields.iter().filter(|(_, seen)| is_omitted(seen)).map(|(key, _)| key).collect();
        let absent = fields.iter().filter_map(|(key, seen)| {
            Some((
                key.to_string(),
                when_absent(&api, &api.schemas[*name]["properties"][key], seen)?,
            ))
        });
        let mut entry = Map::new();
        entry.insert("absent".into(), absent.collect());
        entry.insert("omitsZero".into(), json!(omits_zero));
        entry.retain(|_, value| *value != json!({}) && *value != json!([]));
        (!entry.is_empty()).then(|| format!("\"{name}\":{}", Value::Object(entry)))
    });
    format!("{{\n{}\n}}\n", lines.collect::<Vec<_>>().join(",\n"))
}

#[test]
fn the_table_of_go_types_is_current() {
    let audit = json!({"level": "Request", "users": ["admin"], "omitStages": ["RequestReceived"], "verbs": ["create", "update"]});
    let Some(cluster) = Cluster::start_with(audit, EVERY_API) else { return };
    let made = table(&cluster);
    if env::var_os("TOLLGATE_GENERATE").is_some() {
        fs::write(paths::root(TABLE), &made).unwrap();
    }
    let committed = fs::read_to_string(paths::root(TABLE)).unwrap();
    let first = made.lines().zip(committed.lines()).find(|(made, committed)| made != committed);
    assert!(made == committed, "{TABLE} is stale, so run `make generated`: {first:#?}");
}
