//! This module makes manifests from a kind's schema, with all that a chart's template may leave in
//! one: nulls, empty values, unknown fields and odd spellings.

use fastrand::Rng;
use serde_json::{Value, json};

use super::openapi::{OpenApi, members};

/// The URL and the test give these, and the API server refuses a request in which they differ.
const FIXED: [&str; 6] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/managedFields",
    "/metadata/resourceVersion",
];
const MAX_DEPTH: usize = 14;

pub struct Generator<'a> {
    pub api: &'a OpenApi,
    pub rng: Rng,
    /// About how many fields each mapping gains.
    pub additions: f64,
    /// Whether to add only empty values and to change none, which often leaves a manifest valid.
    pub is_gentle: bool,
}

impl Generator<'_> {
    /// Adds to a value, and to all within it.
    pub fn vary(&mut self, value: &mut Value, node: &Value, pointer: &str) {
        let schema = self.api.resolve(node).1;
        if let Value::Array(items) = value {
            items
                .iter_mut()
                .for_each(|item| self.vary(item, &schema["items"], &format!("{pointer}/-")));
        }
        let (Value::Object(fields), Some(properties)) = (value, schema["properties"].as_object())
        else {
            return;
        };
        let chance = (self.additions / properties.len() as f64).min(0.6);
        for (key, node) in members(&schema["properties"]) {
            let pointer = format!("{pointer}/{key}");
            let is_chosen = self.rng.f64() < chance && pointer.matches('/').count() < MAX_DEPTH;
            match fields.get_mut(key) {
                _ if FIXED.contains(&&*pointer) => {}
                Some(given) if given.is_object() || given.is_array() || self.is_gentle => {
                    self.vary(given, node, &pointer)
                }
                _ if is_chosen => drop(fields.insert(key.clone(), self.value(key, node, &pointer))),
                _ => {}
            }
        }
        if self.rng.u8(..10) == 0 {
            fields.insert("unheardOf".into(), json!({"b": null, "a": [1]}));
        }
    }

    fn value(&mut self, key: &str, node: &Value, pointer: &str) -> Value {
        let (name, schema) = self.api.resolve(node);
        let is_empty = self.is_gentle || self.rng.u8(..5) == 0;
        if self.rng.u8(..if self.is_gentle { 2 } else { 10 }) == 0 {
            return Value::Null;
        }
        match name.and_then(|name| name.rsplit('.').next()) {
            Some("Quantity") => return self.quantity(),
            Some("IntOrString") => return self.one_of(json!([0, 8080, "", "http", "25%"])),
            Some("Time") => {
                return self
                    .one_of(json!(["2030-01-02T03:04:05Z", "2030-01-02T23:04:05.678-07:30"]));
            }
            Some("MicroTime") => return json!("2030-01-02T03:04:05.600000+01:00"),
            Some(union) if union.starts_with("JSONSchemaPropsOr") => {
                return json!({"type": "string", "description": "", "nullable": false});
            }
            _ => {}
        }
        let count = if is_empty { 0 } else { self.rng.usize(1..3) };
        match schema["type"].as_str() {
            Some("boolean") => json!(!is_empty && self.rng.bool()),
            Some("integer" | "number") if is_empty => json!(0),
            Some("integer" | "number") => self.one_of(json!([-1, 1, 2.0, 443, 30000])),
            Some("string") if is_empty => json!(""),
            Some("string") => self.text(key, schema),
            Some("array") => (0..count)
                .map(|_| self.value(key, &schema["items"], &format!("{pointer}/-")))
                .collect(),
            Some("object") if schema["additionalProperties"].is_object() => {
                let entries = (0..count).map(|_| {
                    let name = self
                        .rng
                        .choice(["memory", "cpu", "hugepages-2Mi", "example.com/a"])
                        .unwrap();
                    (
                        name,
                        self.value(name, &schema["additionalProperties"], &format!("{pointer}/-")),
                    )
                });
                entries.collect()
            }
            Some("object") => {
                let mut object = json!({});
                self.vary(&mut object, schema, pointer);
                object
            }
            _ => self.one_of(json!([1, "a", {"z": null, "a": [{}, null]}])),
        }
    }

    fn text(&mut self, key: &str, schema: &Value) -> Value {
        let digest = format!("@sha256:{}", "ab".repeat(32));
        self.one_of(match key {
            _ if schema["enum"].is_array() => schema["enum"].clone(),
            _ if schema["format"] == "byte" => json!(["YQ==", "YR==", "YWJj\nZGVm\n"]),
            "image" | "reference" => json!([
                "app",
                "app:1",
                "app:latest",
                "localhost:5000/app",
                "App",
                "${IMAGE}",
                format!("app{digest}"),
                format!("app:latest{digest}"),
                "app:latest@sha256:0",
            ]),
            "kind" => json!(["User", "Group", "ServiceAccount", "PersistentVolumeClaim"]),
            "restartPolicy" => json!(["Always", "Never"]),
            "type" => json!(["Container", "Pod"]),
            _ => json!(["a", "b", "<é>"]),
        })
    }

    fn quantity(&mut self) -> Value {
        if self.rng.u8(..4) == 0 {
            return self.one_of(json!([0, 1, 0.5, 1000, 1e-5, 1e-7, 1.25e3, 1073741824]));
        }
        let sign = self.rng.choice(["", "", "", "", "+", "-", " "]).unwrap();
        let whole = self
            .rng
            .choice(["0", "1", "01", "8", "100", "1000", "1024", "1536", "123456789"])
            .unwrap();
        let fraction =
            self.rng.choice(["", "", "", ".", ".0", ".5", ".500", ".0001", ".0000000001"]).unwrap();
        let suffixes =
            ["", "", "n", "u", "m", "k", "M", "G", "Ki", "Mi", "Gi", "Ti", "e3", "E2", "e-4"];
        json!([sign, whole, fraction, self.rng.choice(suffixes).unwrap()].concat())
    }

    fn one_of(&mut self, choices: Value) -> Value {
        self.rng.choice(choices.as_array().unwrap()).unwrap().clone()
    }
}
