//! This crate translates Kubernetes' admission policies, and Kubewarden's and Gatekeeper's
//! configuration, into Policy documents.
//!
//! A policy that cannot be translated in full is reported and left out, never weakened.

mod admission;
mod constraint;
mod gatekeeper;
mod kubewarden;
mod opa;
mod selection;
mod template;

use std::collections::{BTreeMap, HashSet};

pub use admission::{AdmissionPolicies, Part};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_api::config::{API_VERSION, ConfigError, PolicyDocument};
use tollgate_api::json::{self, ShapeError};

/// What a translation needs from the sandbox. The trait keeps wasmtime out of this crate's build.
pub trait Host {
    /// Whether Tollgate has one of Kubewarden's host capabilities.
    fn has_capability(&self, name: &str) -> bool;

    /// Fails if a compiled template could not run.
    fn try_out(&self, wasm: &[u8]) -> impl Future<Output = Result<(), String>>;
}

/// One document of an input file.
pub struct Input {
    /// The document's file and line.
    pub origin: String,
    pub value: Value,
}

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error("{0}")]
    Shape(#[from] ShapeError),
    #[error("{0}")]
    Config(#[from] ConfigError),
    #[error("{0}")]
    Opa(#[from] opa::OpaError),
    #[error("{0}")]
    Unsupported(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {name} is not imported: {reason}")]
pub struct Omission {
    origin: String,
    name: String,
    reason: Reason,
}

#[derive(Default)]
pub struct Import {
    /// Contents by file name.
    pub files: BTreeMap<String, Vec<u8>>,
    pub omissions: Vec<Omission>,
    policies: HashSet<String>,
}

impl Import {
    pub async fn of(inputs: &[Input], host: &impl Host) -> Self {
        let mut import = Self::default();
        let mut gatekeeper = gatekeeper::Library::of(inputs);
        let admission = AdmissionPolicies::of(inputs);
        for input in inputs {
            match admission.translate(input) {
                Ok(Part::Unrelated) => {}
                part => {
                    let imported = part.and_then(|part| import.add_part(input, part));
                    import.report(input, input.title(), imported);
                    continue;
                }
            }
            match input.group() {
                None => kubewarden::import_list(input, host, &mut import),
                Some("policies.kubewarden.io") => {
                    let imported = kubewarden::import_resource(input, host, &mut import);
                    import.report(input, input.title(), imported);
                }
                Some(group) if group.ends_with("gatekeeper.sh") => {
                    let imported = gatekeeper.import(input, host, &mut import).await;
                    import.report(input, input.title(), imported);
                }
                // CRDs only supply the plurals of custom kinds.
                Some("apiextensions.k8s.io") => {}
                Some(_) => {
                    let imported = unsupported(
                        "it is neither Kubewarden's nor Gatekeeper's, nor an admission policy",
                    );
                    import.report(input, input.title(), imported);
                }
            }
        }
        import
    }

    pub fn policy_count(&self) -> usize {
        self.policies.len()
    }

    fn add_part(&mut self, input: &Input, part: Part) -> Result<(), Reason> {
        match part {
            Part::Binding(spec) => self.add(self.free_name(input.name(), input.kind())?, spec),
            Part::Unbound => unsupported("no binding names it, so it does nothing"),
            Part::Used | Part::Unrelated => Ok(()),
        }
    }

    fn report(&mut self, input: &Input, name: String, imported: Result<(), Reason>) {
        let origin = input.origin.clone();
        self.omissions.extend(imported.err().map(|reason| Omission { origin, name, reason }));
    }

    /// `name`, or `QUALIFIER-NAME` if `name` is taken.
    fn free_name(&self, name: &str, qualifier: &str) -> Result<String, Reason> {
        let candidates = [name.to_owned(), format!("{}-{name}", qualifier.to_lowercase())];
        let free = candidates.into_iter().find(|name| !self.policies.contains(name));
        free.map_or_else(|| unsupported("another policy has its name"), Ok)
    }

    fn add(&mut self, name: String, mut spec: Value) -> Result<(), Reason> {
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|_, value| ![json!(null), json!([]), json!({})].contains(value));
        }
        let document = json!({
            "apiVersion": API_VERSION, "kind": "Policy", "metadata": {"name": name}, "spec": spec,
        });
        // Parsing also proves that the name is safe to use as a file name.
        PolicyDocument::parse(&document)?;
        let yaml = tollgate_api::document::to_yaml(&document)
            .map_err(|error| Reason::Unsupported(error.to_string()))?;
        self.files.insert(format!("{name}.yaml"), yaml.into_bytes());
        self.policies.insert(name);
        Ok(())
    }
}

impl Input {
    fn text(&self, pointer: &str) -> Option<&str> {
        self.value.pointer(pointer)?.as_str()
    }

    /// The API group. None if the document is not a Kubernetes object.
    fn group(&self) -> Option<&str> {
        Some(tollgate_api::kinds::split(self.text("/apiVersion")?).0)
    }

    fn kind(&self) -> &str {
        self.text("/kind").unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub fn title(&self) -> String {
        format!("{} {}", self.kind(), self.name())
    }

    fn spec<T: DeserializeOwned>(&self) -> Result<T, ShapeError> {
        json::typed(self.value.get("spec").filter(|spec| !spec.is_null()).unwrap_or(&json!({})))
    }
}

fn unsupported<T>(reason: impl Into<String>) -> Result<T, Reason> {
    Err(Reason::Unsupported(reason.into()))
}
