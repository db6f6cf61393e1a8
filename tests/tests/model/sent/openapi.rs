//! What a real API server says of its kinds, read without the product's help.

use serde_json::{Map, Value};
use tollgate_tests::{cluster::Cluster, wait};

pub struct OpenApi {
    pub schemas: Map<String, Value>,
    /// One for each kind that can be written, in order.
    pub endpoints: Vec<Endpoint>,
}

pub struct Endpoint {
    pub api_version: String,
    pub kind: String,
    /// The name of the kind's schema.
    pub schema: String,
    /// With `{namespace}`, and for a subresource `{name}`.
    pub path: String,
}

impl OpenApi {
    /// Waits until it has these API versions, beside the built-in ones.
    pub fn of(cluster: &Cluster, custom: &[&str]) -> Self {
        let late = ["apiextensions.k8s.io/v1", "apiregistration.k8s.io/v1"];
        let index = wait::for_value("OpenAPI is published", || {
            let index = cluster.get("/openapi/v3").body["paths"].as_object()?.clone();
            let has = |version: &&str| index.contains_key(&format!("apis/{version}"));
            late.iter().chain(custom).all(has).then_some(index)
        });
        let mut api = Self { schemas: Map::new(), endpoints: Vec::new() };
        let is_version = |path: &&String| {
            *path == "api/v1" || path.starts_with("apis/") && path.matches('/').count() == 2
        };
        for path in index.keys().filter(is_version) {
            let document = cluster.get(&format!("/openapi/v3/{path}")).is(200).body;
            api.schemas.extend(
                members(&document["components"]["schemas"]).map(|(k, v)| (k.clone(), v.clone())),
            );
            api.endpoints.extend(members(&document["paths"]).filter_map(Endpoint::at));
        }
        api.endpoints.sort_by_key(|it| (it.schema.clone(), it.path.len(), it.path.clone()));
        api.endpoints.dedup_by(|one, other| one.schema == other.schema);
        api
    }

    /// The schema that a node refers to, with its name; or else the node.
    pub fn resolve<'a>(&'a self, node: &'a Value) -> (Option<&'a str>, &'a Value) {
        match reference(node) {
            Some(name) => (Some(name), &self.schemas[name]),
            None => (None, node),
        }
    }

    pub fn endpoint(&self, object: &Value) -> Option<&Endpoint> {
        let mut all = self.endpoints.iter();
        all.find(|it| object["apiVersion"] == it.api_version && object["kind"] == it.kind)
    }
}

impl Endpoint {
    fn at((path, methods): (&String, &Value)) -> Option<Self> {
        let operation = &methods[if path.ends_with("/scale") { "put" } else { "post" }];
        let schema = reference(&members(&operation["requestBody"]["content"]).next()?.1["schema"])?;
        let of = |part| operation["x-kubernetes-group-version-kind"][part].as_str();
        let api_version = format!("{}/{}", of("group")?, of("version")?);
        Some(Self {
            api_version: api_version.trim_start_matches('/').into(),
            kind: of("kind")?.into(),
            schema: schema.into(),
            path: path.clone(),
        })
    }

    pub fn is_namespaced(&self) -> bool {
        self.path.contains("{namespace}")
    }

    pub fn path_in(&self, namespace: &str) -> String {
        self.path.replace("{namespace}", namespace).replace("{name}", "a")
    }
}

fn reference(node: &Value) -> Option<&str> {
    node.get("$ref").unwrap_or(&node["allOf"][0]["$ref"]).as_str()?.rsplit('/').next()
}

/// In order of their keys.
pub fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let mut members: Vec<_> = object.as_object().into_iter().flatten().collect();
    members.sort_by_key(|(key, _)| *key);
    members.into_iter()
}
