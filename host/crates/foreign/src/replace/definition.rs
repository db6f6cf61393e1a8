//! This module builds a CRD from the few facts that clients of a kind rely on.
//!
//! A `spec` keeps every field. The translation reads each one and refuses what it does not know,
//! whereas the API server would drop a misspelt field, and so perhaps weaken a policy.

use serde_json::{Value, json};

/// One kind of an engine.
#[derive(Clone)]
pub struct Definition {
    pub group: &'static str,
    pub kind: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub categories: &'static [&'static str],
    pub is_namespaced: bool,
    pub has_status: bool,
    /// The first is the one that is stored.
    pub versions: Vec<Version>,
}

#[derive(Clone)]
pub struct Version {
    pub name: &'static str,
    /// The schema of `spec`.
    pub spec: Value,
    pub columns: Vec<Value>,
}

impl Definition {
    /// A cluster-scoped kind that has a status, and no version yet.
    pub fn new(group: &'static str, kind: &str, plural: &str) -> Self {
        Self {
            group,
            kind: kind.into(),
            plural: plural.into(),
            short_names: Vec::new(),
            categories: &[],
            is_namespaced: false,
            has_status: true,
            versions: Vec::new(),
        }
    }

    pub fn short_name(mut self, name: &str) -> Self {
        self.short_names.push(name.into());
        self
    }

    pub fn categories(self, categories: &'static [&'static str]) -> Self {
        Self { categories, ..self }
    }

    pub fn namespaced(self) -> Self {
        Self { is_namespaced: true, ..self }
    }

    pub fn without_status(self) -> Self {
        Self { has_status: false, ..self }
    }

    /// Adds versions that are alike.
    pub fn versions(mut self, names: &[&'static str], spec: &Value, columns: &[Value]) -> Self {
        let version = |&name| Version { name, spec: spec.clone(), columns: columns.to_vec() };
        self.versions.extend(names.iter().map(version));
        self
    }

    pub fn document(&self) -> Value {
        let mut names = json!({
            "kind": self.kind,
            "listKind": format!("{}List", self.kind),
            "plural": self.plural,
            "singular": self.kind.to_lowercase(),
        });
        if !self.short_names.is_empty() {
            names["shortNames"] = json!(self.short_names);
        }
        if !self.categories.is_empty() {
            names["categories"] = json!(self.categories);
        }
        let versions = self.versions.iter().enumerate();
        let versions: Vec<_> = versions.map(|(index, it)| self.version(it, index == 0)).collect();
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{}.{}", self.plural, self.group)},
            "spec": {
                "group": self.group,
                "scope": if self.is_namespaced { "Namespaced" } else { "Cluster" },
                "names": names,
                "versions": versions,
            },
        })
    }

    fn version(&self, version: &Version, is_stored: bool) -> Value {
        let mut document = json!({"name": version.name, "served": true, "storage": is_stored});
        let mut properties = json!({"spec": version.spec});
        if self.has_status {
            document["subresources"] = json!({"status": {}});
            properties["status"] = open(json!({}));
        }
        if !version.columns.is_empty() {
            document["additionalPrinterColumns"] = json!(version.columns);
        }
        document["schema"] = json!({"openAPIV3Schema": closed(properties)});
        document
    }
}

/// An object that has these properties, and keeps any other.
pub fn open(properties: Value) -> Value {
    let mut schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    if properties != json!({}) {
        schema["properties"] = properties;
    }
    schema
}

/// An object that has only these properties.
pub fn closed(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

pub fn list_of(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

/// A property of the type that its default has.
pub fn defaulting_to(default: impl Into<Value>) -> Value {
    let default = default.into();
    let kind = match default {
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        _ => "string",
    };
    json!({"type": kind, "default": default})
}

/// A column of `kubectl get`.
pub fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

/// A column that only `kubectl get -o wide` shows.
pub fn wide_column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path, "priority": 1})
}

pub fn age_column(name: &str) -> Value {
    column(name, "date", ".metadata.creationTimestamp")
}
