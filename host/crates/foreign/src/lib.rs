//! This crate translates Kubernetes' admission policies, and Kubewarden's, Gatekeeper's and Kyverno's
//! documents, into Policy documents. A SOURCE and `tollgate import` both use it.
//!
//! A policy that cannot be translated in full is refused, never weakened.

mod admission;
mod gatekeeper;
mod input;
mod kubewarden;
mod kyverno;
pub mod opa;
mod translator;

pub use input::Input;
use serde_json::Value;
use tollgate_api::config::ConfigError;
use tollgate_api::json::ShapeError;
use tollgate_kinds::Finding;
pub use translator::{Options, Translator};

/// What one document is to the translation.
pub enum Part {
    /// The Policies that it becomes.
    Policies(Vec<Translated>),
    /// The Policies that some of it becomes, and why the rest is refused.
    Partly(Vec<Translated>, Reason),
    /// A policy that no binding names, which does nothing.
    Unbound,
    /// Something that other documents' translations read, such as a template or a parameter object.
    Used,
    Unrelated,
}

pub struct Translated {
    pub name: String,
    pub spec: Value,
    /// The module that `spec.module` names, if the translation compiled it.
    pub wasm: Option<bytes::Bytes>,
    /// Whether a document in another file could have changed it.
    pub may_need_others: bool,
    /// What in the document cannot do what it says.
    pub findings: Vec<Finding>,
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

impl Translated {
    fn new(name: &str, spec: Value) -> Self {
        Self {
            name: name.to_owned(),
            spec,
            wasm: None,
            may_need_others: true,
            findings: Vec::new(),
        }
    }
}

impl From<Translated> for Part {
    fn from(only: Translated) -> Self {
        Self::Policies(vec![only])
    }
}

fn unsupported<T>(reason: impl Into<String>) -> Result<T, Reason> {
    Err(Reason::Unsupported(reason.into()))
}
