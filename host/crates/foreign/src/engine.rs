//! The `Engine` trait is all that the rest of Tollgate knows of another policy engine.

use std::sync::Arc;

use serde_json::Value;
use tollgate_api::config::PolicySpec;

use crate::input::Input;
use crate::resources::Resources;
use crate::suite::Suites;
use crate::translated::{Part, Reason};

/// API versions, each with its kinds.
pub type Kinds = &'static [(&'static str, &'static [&'static str])];

pub trait Engine: Sync {
    /// The word that the names of its API groups have in common.
    fn name(&self) -> &'static str;

    /// The kinds that hold its policies. A document that is a slip away from one is an error.
    fn kinds(&self) -> Kinds;

    /// Whether the document becomes Policies, as opposed to being read by others' translations.
    fn is_a_policy(&self, input: &Input) -> bool;

    /// Gathers what its translations need from all the documents.
    fn library<'a>(&self, context: &Context<'a>) -> Box<dyn Library + 'a>;

    /// Whether `tollgate import` wrote this spec, in this release or an earlier one. Its output has
    /// no mark, and a resource's status keeps only the spec, so the spec's shape must tell. `abi`
    /// is that of the module.
    fn is_imported(&self, spec: &PolicySpec, abi: &str) -> bool;

    /// Whether a mutator with this spec is the engine's, and the engine would not reinvoke it.
    /// Earlier releases of `tollgate import` did not write that down.
    fn runs_once(&self, _spec: &PolicySpec) -> bool {
        false
    }

    /// Words by which a file that does not parse can be suspected of holding its exceptions.
    fn exception_traces(&self) -> &'static [&'static str] {
        &[]
    }

    /// The documents that stand for a file in a format of its own. None for any other file.
    fn unpack(&self, _file: &Value) -> Option<Vec<Value>> {
        None
    }

    /// None if it has no test format that Tollgate runs.
    fn suites(&self) -> Option<&'static dyn Suites> {
        None
    }
}

/// One engine's view of a set of documents.
pub trait Library {
    /// Gives [`Part::Unrelated`] for a document that is not the engine's.
    fn translate(&self, input: &Input) -> Result<Part, Reason>;

    /// The API versions and kinds that the documents themselves define, or take as parameters.
    fn expected_kinds(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }
}

/// What a translation may draw on. It does no I/O, so the documents may come from anywhere.
pub struct Context<'a> {
    /// The documents of all sources.
    pub inputs: &'a [Input],
    pub resources: Arc<Resources>,
    /// Where a namespaced document is that names no namespace, if the user has said.
    pub namespace: Option<String>,
    /// The namespaces whose exceptions count in every namespace. `*` stands for all.
    pub trusted_exceptions: Vec<String>,
    /// Whether Tollgate has one of Kubewarden's host capabilities.
    pub has_capability: fn(&str) -> bool,
}

impl Context<'_> {
    pub fn default_namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}
