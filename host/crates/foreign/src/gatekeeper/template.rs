//! This module reads a Gatekeeper ConstraintTemplate: its CEL or Rego, defaults and inventory needs.

use std::cmp::Reverse;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::json;

use super::config::texts;
use super::schema;
use crate::opa::Source;
use crate::{Input, Reason, unsupported};

const SYNC_ANNOTATION: &str = "/metadata/annotations/metadata.gatekeeper.sh~1requires-sync-data";

pub struct Template<'a> {
    input: &'a Input,
    target: &'a Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Cel {
    #[serde(default)]
    validations: Vec<Value>,
    #[serde(default)]
    variables: Vec<Value>,
    #[serde(default, alias = "matchCondition")]
    match_conditions: Vec<Value>,
    failure_policy: Option<String>,
    #[serde(rename = "generateVAP")]
    _generates: Option<bool>,
}

#[derive(Deserialize)]
struct SyncRequirement {
    groups: Vec<String>,
    versions: Vec<String>,
    kinds: Vec<String>,
}

impl<'a> Template<'a> {
    pub fn read(input: &'a Input) -> Result<Self, Reason> {
        let [target] = input.items("/spec/targets") else {
            return unsupported("its template must have one target");
        };
        let mut fields = target.as_object().into_iter().flatten();
        match fields.find(|(key, _)| {
            !["code", "libs", "operations", "rego", "target"].contains(&key.as_str())
        }) {
            Some((key, _)) => unsupported(format!("its template's field {key} is not understood")),
            None => Ok(Self { input, target }),
        }
    }

    fn code(&self, engine: &str) -> Option<&'a Value> {
        let mut engines = self.target["code"].as_array()?.iter();
        engines.find(|code| code["engine"] == engine).map(|code| &code["source"])
    }

    /// The settings for `std:cel`, less `params`. As in Gatekeeper, CEL wins over Rego.
    pub fn cel(&self) -> Result<Option<Value>, Reason> {
        let Some(source) = self.code("K8sNativeValidation") else { return Ok(None) };
        let Cel { mut validations, mut variables, match_conditions, failure_policy, .. } =
            json::typed(source)?;
        variables.splice(
            ..0,
            [
                json!({"name": "anyObject", "expression": "object != null ? object : oldObject"}),
                json!({"name": "params", "expression": "params.spec.parameters"}),
            ],
        );
        for validation in validations.iter_mut().filter_map(Value::as_object_mut) {
            validation.entry("reason").or_insert("Forbidden".into());
        }
        Ok(Some(json!({
            "matchConditions": match_conditions, "variables": variables, "validations": validations,
            "failurePolicy": failure_policy.unwrap_or("Fail".into()), "everyFailure": true,
        })))
    }

    pub fn rego(&self) -> Result<Source, Reason> {
        let plain =
            Some(self.target).filter(|it| it["rego"].as_str().is_some_and(|rego| !rego.is_empty()));
        plain.or(self.code("Rego")).map_or_else(
            || unsupported("its template has neither Rego nor CEL"),
            |it| Ok(json::typed(it)?),
        )
    }

    /// Gatekeeper's webhook gets no DELETE unless it is told to. A template that speaks of one
    /// was written for a webhook that does.
    pub fn operations(&self, sent: &[String]) -> Vec<&'static str> {
        let asked: Vec<_> = texts(&self.target["operations"]).chain(sent.iter().cloned()).collect();
        let is_asked = |operation: &str| asked.iter().any(|it| it == operation || it == "*");
        let deletes = is_asked("DELETE")
            || pattern(r#"["']DELETE\\?["']"#).is_match(&self.target.to_string());
        ["CREATE", "UPDATE"]
            .into_iter()
            .chain(deletes.then_some("DELETE"))
            .chain(is_asked("CONNECT").then_some("CONNECT"))
            .collect()
    }

    pub fn file_stem(&self) -> Result<String, Reason> {
        let kind = defined_kind(self.input);
        if kind.is_empty() || !kind.chars().all(|c| c.is_ascii_alphanumeric()) {
            return unsupported(format!("{kind:?} is no kind"));
        }
        Ok(kind.to_lowercase())
    }

    /// The parameters as the API server would store them.
    pub fn parameters(&self, mut parameters: Value) -> Result<Value, Reason> {
        let schema = &self.input.value["spec"]["crd"]["spec"]["validation"]["openAPIV3Schema"];
        // Rego gets an empty map for parameters that are left out, and CEL null.
        if parameters.is_null() && self.code("K8sNativeValidation").is_none() {
            parameters = json!({});
        }
        schema::fill_defaults(&mut parameters, schema);
        schema::mismatch(&parameters, schema, "spec.parameters")
            .map_or(Ok(parameters), |why| Err(Reason::Invalid(why)))
    }

    /// The kinds that must be in `data.inventory`. `synced` is what the cluster puts there.
    pub fn lookups(
        &self,
        source: &Source,
        synced: &[LookupKind],
    ) -> Result<Vec<LookupKind>, Reason> {
        let code = source.libs.iter().chain([&source.rego]).map(String::as_str);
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

pub fn defined_kind(template: &Input) -> &str {
    template.text("/spec/crd/spec/names/kind").unwrap_or_default()
}

pub fn entrypoint(source: &Source) -> Result<String, Reason> {
    match pattern(r"(?m)^\s*package\s+([\w.]+)\s*(?:#.*)?$").captures(&source.rego) {
        Some(line) => Ok(format!("{}/violation", line[1].replace('.', "/"))),
        None => unsupported("the Rego of its template names no package"),
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
