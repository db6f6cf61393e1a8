//! `StandIns` is what answers a policy's look-ups and calls in a Kyverno test: its `paramResources`,
//! `clusterResources`, `apiCallResponses` and `globalContextEntries`.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_api::config::API_VERSION;
use tollgate_api::json::{self, or_default};
use tollgate_kinds::Model;

use crate::suite::{Run, SuiteError, invalid};

/// A mocked call to the API server becomes a call to this service, so that one kind of fixture
/// answers both. No test makes a connection.
const API_SERVER: &str = "https://api-server.invalid";
const FIXTURE: &str = "HttpFixture";

#[derive(Default)]
pub struct StandIns {
    /// What look-ups find, and the fixtures that answer calls.
    pub objects: Vec<Value>,
    /// Knows the CRDs among the objects.
    pub model: Model,
    /// By name, in the form in which `std:kyverno` takes them.
    pub global_entries: Map<String, Value>,
    has_cluster: bool,
    has_services: bool,
    /// The paths of the API server that have a mocked answer.
    api_paths: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MockCall {
    url: Option<String>,
    url_path: Option<String>,
    #[serde(default)]
    method: String,
    response: MockResponse,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct MockResponse {
    status_code: Option<u16>,
    body: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GlobalEntry {
    name: String,
    data: Option<Value>,
    resources: Option<Vec<Value>>,
    resource_files: Option<Vec<PathBuf>>,
    field_path: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    projections: Vec<Value>,
}

/// The spec of a ClusterResource.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ClusterContents {
    #[serde(default, deserialize_with = "or_default")]
    crds: Vec<PathBuf>,
    #[serde(default, deserialize_with = "or_default")]
    resources: Vec<Value>,
}

impl StandIns {
    /// As in Kyverno's CLI, such a cluster also holds the objects that the test judges.
    pub fn add_cluster(
        &mut self,
        files: &[PathBuf],
        judged: &[Value],
        run: &mut Run,
    ) -> Result<(), SuiteError> {
        self.has_cluster = true;
        self.objects.extend_from_slice(judged);
        for document in run.values(files)? {
            let contents: ClusterContents = json::typed(&document["spec"])
                .map_err(|error| SuiteError::from(error).within("clusterResources: spec"))?;
            for definition in run.values(&contents.crds)? {
                (self.model.learn_definition(&definition))
                    .or_else(|error| invalid(format!("clusterResources: {error}")))?;
                self.objects.push(definition);
            }
            self.objects.extend(contents.resources);
        }
        Ok(())
    }

    pub fn add_calls(&mut self, calls: &[MockCall]) -> Result<(), SuiteError> {
        // The last fixture that fits answers, and one for a method must win over one for any.
        let mut calls = Vec::from_iter(calls);
        calls.sort_by_key(|call| !call.method.is_empty());
        for call in calls {
            let url = match (&call.url, &call.url_path) {
                (Some(url), None) => {
                    self.has_services = true;
                    url.clone()
                }
                (None, Some(path)) => {
                    self.api_paths.push(path.clone());
                    format!("{API_SERVER}{path}")
                }
                _ => return invalid("apiCallResponses: give each either a url or a urlPath"),
            };
            let status = call.response.status_code.unwrap_or(200);
            let mut spec = json!({"url": url, "status": status, "body": call.response.body});
            if !call.method.is_empty() {
                spec["method"] = call.method.to_uppercase().into();
            }
            self.objects.push(json!({"apiVersion": API_VERSION, "kind": FIXTURE, "spec": spec}));
        }
        Ok(())
    }

    pub fn add_global_entries(
        &mut self,
        entries: &[GlobalEntry],
        run: &mut Run,
    ) -> Result<(), SuiteError> {
        for entry in entries {
            let data = match (&entry.data, &entry.resources, &entry.resource_files) {
                (Some(data), None, None) => data.clone(),
                (None, Some(resources), None) => json!(resources),
                (None, None, Some(files)) => run.values(files)?.into(),
                _ => {
                    return invalid(format!(
                        "globalContextEntries: give {} one of data, resources and resourceFiles",
                        entry.name
                    ));
                }
            };
            let mut given = json!({"data": data});
            if let Some(path) = &entry.field_path {
                given["fieldPath"] = path.as_str().into();
            }
            if !entry.projections.is_empty() {
                given["projections"] = json!(entry.projections);
            }
            self.global_entries.insert(entry.name.clone(), given);
        }
        Ok(())
    }

    /// Removes each entry of a `context` that nothing here answers. The test's values stand for
    /// what it would have found.
    pub fn settle_lookups(&self, holder: &mut Value) {
        if let Some(Value::Array(entries)) = holder.get_mut("context") {
            entries.iter_mut().for_each(|entry| self.redirect(entry));
            entries.retain(|entry| self.answers(entry));
        }
        for field in ["spec", "rules", "validate", "mutate", "foreach"] {
            match holder.get_mut(field) {
                Some(Value::Array(all)) => all.iter_mut().for_each(|it| self.settle_lookups(it)),
                Some(one) => self.settle_lookups(one),
                None => {}
            }
        }
    }

    fn redirect(&self, entry: &mut Value) {
        let Some(call) = entry.get_mut("apiCall").and_then(Value::as_object_mut) else { return };
        let Some(template) = call.get("urlPath").and_then(Value::as_str) else { return };
        if self.api_paths.iter().any(|path| could_give(template, path)) {
            let url = format!("{API_SERVER}{template}");
            call.remove("urlPath");
            call.insert("service".into(), json!({"url": url}));
        }
    }

    fn answers(&self, entry: &Value) -> bool {
        if let Some(url) = entry["apiCall"]["service"]["url"].as_str() {
            self.has_services || url.starts_with(API_SERVER)
        } else if !entry["globalReference"].is_null() {
            let name = entry["globalReference"]["name"].as_str().unwrap_or_default();
            self.global_entries.keys().any(|given| {
                // The name of a projection follows that of its entry.
                could_give(name, given) || name.split('.').next() == Some(given.as_str())
            })
        } else if !entry["apiCall"].is_null() || !entry["configMap"].is_null() {
            self.has_cluster
        } else {
            entry["imageRegistry"].is_null()
        }
    }
}

/// Kyverno's CLI gives CEL a mocked answer under the key `body`, although its server does that only
/// with one that is no map.
pub fn wrap_answer(object: &mut Value) {
    if object["apiVersion"] == API_VERSION && object["kind"] == FIXTURE {
        object["spec"]["body"] = json!({"body": object["spec"]["body"].take()});
    }
}

/// Whether some values of the template's `{{ variables }}` could make it this text.
fn could_give(template: &str, text: &str) -> bool {
    match (template.split_once("{{"), template.rsplit_once("}}")) {
        (Some((start, _)), Some((_, end))) => text.starts_with(start) && text.ends_with(end),
        _ => template == text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The entries that are left of a rule's context.
    fn settled(stand_ins: &StandIns) -> Vec<Value> {
        let context = json!([
            {"name": "variable", "variable": {"value": 1}},
            {"name": "map", "configMap": {"name": "a"}},
            {"name": "pods", "apiCall": {"urlPath": "/api/v1/namespaces/{{ ns }}/pods"}},
            {"name": "service", "apiCall": {"service": {"url": "https://a.example"}}},
            {"name": "global", "globalReference": {"name": "nodes"}},
            {"name": "image", "imageRegistry": {"reference": "a"}},
        ]);
        let mut policy = json!({"spec": {"rules": [{"context": context}]}});
        stand_ins.settle_lookups(&mut policy);
        policy["spec"]["rules"][0]["context"].as_array().unwrap().clone()
    }

    fn names(stand_ins: &StandIns) -> Value {
        settled(stand_ins).iter().map(|entry| entry["name"].clone()).collect()
    }

    fn mocking(field: &str, target: &str) -> StandIns {
        let call = json::typed(&json!({field: target, "response": {"body": {}}})).unwrap();
        let mut stand_ins = StandIns::default();
        stand_ins.add_calls(&[call]).unwrap();
        stand_ins
    }

    #[test]
    fn a_look_up_stays_only_if_something_answers_it() {
        assert_eq!(names(&StandIns::default()), json!(["variable"]));
        let cluster = StandIns { has_cluster: true, ..StandIns::default() };
        assert_eq!(names(&cluster), json!(["variable", "map", "pods"]));
        assert_eq!(names(&mocking("url", "https://a.example")), json!(["variable", "service"]));
        assert_eq!(names(&mocking("urlPath", "/api/v1/nodes")), json!(["variable"]));
        let mut global = StandIns::default();
        global.global_entries.insert("nodes".into(), json!({"data": []}));
        assert_eq!(names(&global), json!(["variable", "global"]));
    }

    #[test]
    fn a_mocked_path_is_answered_as_a_service() {
        let entries = settled(&mocking("urlPath", "/api/v1/namespaces/shop/pods"));
        let url = "https://api-server.invalid/api/v1/namespaces/{{ ns }}/pods";
        assert_eq!(entries[1]["apiCall"], json!({"service": {"url": url}}));
    }
}
