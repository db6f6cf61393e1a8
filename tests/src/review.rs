//! AdmissionReviews to send. Those in `tests/reviews` are as kube-apiserver 1.34 sent them.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::paths;

#[derive(Clone)]
pub struct Review(pub Value);

impl Review {
    /// The file of a captured review.
    pub fn path(name: &str) -> PathBuf {
        paths::root(&format!("tests/reviews/{name}.json"))
    }

    pub fn captured(name: &str) -> Self {
        Self(serde_json::from_slice(&fs::read(Self::path(name)).unwrap()).unwrap())
    }

    /// The names of all captured AdmissionReviews.
    pub fn captured_names() -> Vec<String> {
        let files = fs::read_dir(paths::root("tests/reviews")).unwrap();
        let mut names: Vec<String> = files
            .map(|file| file.unwrap().path().file_stem().unwrap().display().to_string())
            .filter(|name| Self::captured(name).0["kind"] == "AdmissionReview")
            .collect();
        names.sort();
        names
    }

    /// The CREATE of a harmless pod `hello` in `demo`.
    pub fn pod() -> Self {
        Self::captured("pod-create-small")
    }

    pub fn privileged_pod() -> Self {
        Self::captured("pod-create-typical-privileged")
    }

    pub fn request(&self) -> &Value {
        &self.0["request"]
    }

    /// Sets a part of the request, such as `object/metadata/labels`.
    #[must_use]
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('/').fold(&mut self.0["request"], |part, key| &mut part[key]) = value.into();
        self
    }

    #[must_use]
    pub fn named(self, name: &str) -> Self {
        self.with("name", name).with("object/metadata/name", name)
    }

    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        self.with("namespace", namespace).with("object/metadata/namespace", namespace)
    }
}

/// The manifest of a pod with one container, `app`.
pub fn pod_manifest(name: &str, privileged: bool) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {"containers": [{
            "name": "app",
            "image": "registry.example.com/app:1.0",
            "securityContext": {"privileged": privileged},
        }]},
    })
}
