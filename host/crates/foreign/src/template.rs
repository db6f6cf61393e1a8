//! This module reads a Gatekeeper ConstraintTemplate: its Rego, defaults and inventory needs.

use std::cmp::Reverse;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::json;

use super::{Input, Reason, unsupported};

const SYNC_ANNOTATION: &str = "/metadata/annotations/metadata.gatekeeper.sh~1requires-sync-data";

pub struct Template<'a> {
    input: &'a Input,
    pub source: Source,
}

#[derive(Deserialize)]
pub struct Source {
    pub rego: String,
    #[serde(default, deserialize_with = "json::or_default")]
    pub libs: Vec<String>,
    /// The Rego version. Anything but `v1` means `v0`.
    pub version: Option<String>,
}

#[derive(Deserialize)]
struct SyncRequirement {
    groups: Vec<String>,
    versions: Vec<String>,
    kinds: Vec<String>,
}

impl<'a> Template<'a> {
    pub fn read(input: &'a Input) -> Result<Self, Reason> {
        let target = &input.value["spec"]["targets"][0];
        let mut engines = target["code"].as_array().into_iter().flatten();
        let coded = engines.find(|code| code["engine"] == "Rego").map(|code| &code["source"]);
        let plain = Some(target).filter(|_| target["rego"].as_str().is_some_and(|r| !r.is_empty()));
        let Some(source) = plain.or(coded) else {
            return unsupported(format!("its template {} has no Rego, only CEL", input.name()));
        };
        let operations = target["operations"].as_array().into_iter().flatten();
        if let Some(other) = operations.into_iter().find(|op| *op == "DELETE" || *op == "CONNECT") {
            return unsupported(format!("its template asks for the operation {other}"));
        }
        Ok(Self { input, source: json::typed(source)? })
    }

    pub fn file_stem(&self) -> Result<String, Reason> {
        let kind = self.input.text("/spec/crd/spec/names/kind").unwrap_or_default();
        if kind.is_empty() || !kind.chars().all(|c| c.is_ascii_alphanumeric()) {
            return unsupported(format!("{kind:?} is no kind"));
        }
        Ok(kind.to_lowercase())
    }

    pub fn package(&self) -> Result<&str, Reason> {
        let line = pattern(r"(?m)^\s*package\s+([\w.]+)\s*(?:#.*)?$").captures(&self.source.rego);
        let name = line.and_then(|line| line.get(1)).map(|name| name.as_str());
        name.map_or_else(|| unsupported("the Rego of its template names no package"), Ok)
    }

    /// Adds the schema's defaults to `parameters`, as the API server does when it stores a
    /// Constraint.
    pub fn with_defaults(&self, parameters: Value) -> Value {
        let mut parameters = if parameters.is_null() { json!({}) } else { parameters };
        let schema = &self.input.value["spec"]["crd"]["spec"]["validation"]["openAPIV3Schema"];
        fill_defaults(&mut parameters, schema);
        parameters
    }

    /// The kinds that must be in `data.inventory`. `synced` is what the cluster puts there.
    pub fn lookups(&self, synced: &[LookupKind]) -> Result<Vec<LookupKind>, Reason> {
        let code = self.source.libs.iter().chain([&self.source.rego]).map(String::as_str);
        let code = code.flat_map(str::lines).filter(|line| !line.trim_start().starts_with('#'));
        let code = code.collect::<Vec<_>>().join("\n");
        let uses =
            pattern(r#"\bdata\s*(?:\.inventory\b|\[\s*"inventory")"#).find_iter(&code).count();
        if uses == 0 {
            return Ok(Vec::new());
        }
        let literal = pattern(
            r#"data\.inventory\.(?:cluster|namespace\[[^\]]+\])(?:\["([^"]+)"\]|\.(v\w+))(?:\["(\w+)"\]|\.(\w+))"#,
        );
        let named = literal.captures_iter(&code).map(|found| {
            let (_, [api_version, kind]) = found.extract();
            LookupKind { api_version: api_version.into(), kind: kind.into() }
        });
        let mut kinds: Vec<_> = named.collect();
        if kinds.len() < uses {
            let declared = [self.required_kinds()?, synced.to_vec()].concat();
            if declared.is_empty() {
                return unsupported(
                    "its template reads data.inventory and does not say which kinds; \
                     add Gatekeeper's Config or SyncSet to the files",
                );
            }
            kinds.extend(declared);
        }
        kinds.sort();
        kinds.dedup();
        Ok(kinds)
    }

    /// The kinds in `requires-sync-data`. Among alternatives, the newest stable version is taken.
    fn required_kinds(&self) -> Result<Vec<LookupKind>, Reason> {
        let Some(text) = self.input.text(SYNC_ANNOTATION) else { return Ok(Vec::new()) };
        let lists: Vec<Vec<SyncRequirement>> = serde_json::from_str(text.trim().trim_matches('"'))
            .or_else(|error| unsupported(format!("its requires-sync-data is invalid: {error}")))?;
        let mut kinds = Vec::new();
        for alternatives in &lists {
            let mut choices = Vec::new();
            for each in alternatives {
                for (kind, group) in
                    each.kinds.iter().flat_map(|k| each.groups.iter().map(move |g| (k, g)))
                {
                    choices.extend(each.versions.iter().map(|version| (kind, group, version)));
                }
            }
            choices.sort_by_key(|(kind, group, version)| {
                let is_preview = version.contains("alpha") || version.contains("beta");
                (*kind, *group == "extensions", is_preview, Reverse(*version))
            });
            choices.dedup_by_key(|(kind, ..)| *kind);
            kinds.extend(choices.iter().map(|(k, g, v)| LookupKind::new(g, v, k)));
        }
        Ok(kinds)
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| fill_defaults(it, &schema["items"])),
        Value::Object(members) => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default")
                    && members.get(name).is_none_or(Value::is_null)
                {
                    members.insert(name.clone(), default.clone());
                }
            }
            for (name, member) in members {
                let property = schema["properties"].get(name);
                fill_defaults(member, property.unwrap_or(&schema["additionalProperties"]));
            }
        }
        _ => {}
    }
}
