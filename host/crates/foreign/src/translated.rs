//! What a translation gives: Policies, or the reason why there are none.

use serde_json::Value;
use tollgate_api::config::ConfigError;
use tollgate_api::json::ShapeError;
use tollgate_kinds::Finding;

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
    /// Any other object, which is passed over.
    Unrelated,
}

#[derive(Clone)]
pub struct Translated {
    pub name: String,
    pub spec: Value,
    /// Where a document that failed to load could have changed it.
    pub depends_on: Dependence,
    /// Whether another document could take requests from it, as a Kyverno exception does.
    pub takes_exceptions: bool,
    /// Whether its name got a prefix, since another document of its source has the same.
    pub is_renamed: bool,
    /// Whether it lacks rules that its engine would have had, which only a raw policy can do without.
    pub must_be_raw: bool,
    /// The kinds that it names and that wait for their CRDs.
    pub awaited: Vec<String>,
    /// What in the document cannot do what it says.
    pub findings: Vec<Finding>,
}

/// Which other documents a translation would be weaker without.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dependence {
    Nothing,
    ItsSource,
    /// Its own source lacks its parameters, or a CRD.
    AnySource,
}

#[derive(Debug, thiserror::Error)]
pub enum Reason {
    #[error("{0}")]
    Shape(#[from] ShapeError),
    #[error("{0}")]
    Config(#[from] ConfigError),
    #[error("{0}")]
    Model(#[from] tollgate_kinds::ModelError),
    /// The document's own engine would refuse it too.
    #[error("{0}")]
    Invalid(String),
    /// It names a document that no source holds.
    #[error("{0}")]
    Missing(String),
    #[error("{0}")]
    Unsupported(String),
    /// Each of these is a controller's work, and has no part in a verdict.
    #[error("{}", .0.join("; "))]
    NotAdmission(Vec<String>),
}

impl Translated {
    pub fn new(name: &str, spec: Value) -> Self {
        Self {
            name: name.to_owned(),
            spec,
            depends_on: Dependence::ItsSource,
            takes_exceptions: false,
            is_renamed: false,
            must_be_raw: false,
            awaited: Vec::new(),
            findings: Vec::new(),
        }
    }
}

impl From<Translated> for Part {
    fn from(only: Translated) -> Self {
        Self::Policies(vec![only])
    }
}

pub(crate) fn unsupported<T>(reason: impl Into<String>) -> Result<T, Reason> {
    Err(Reason::Unsupported(reason.into()))
}

pub(crate) fn not_admission(what: &str) -> Reason {
    Reason::NotAdmission(vec![what.to_owned()])
}
