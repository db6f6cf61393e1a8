//! `Kinds` is the API model as a policy sees it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Schema;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
    /// For a kind that is sent only to a subresource, such as Scale, that of a parent.
    pub plural: String,
    pub namespaced: bool,
    /// The name of its schema, if that is known.
    pub schema: Option<String>,
}

pub trait Kinds {
    /// The kinds of the objects that requests under these webhook rules carry. None if the rules
    /// have a wildcard for their resources or groups, or name a kind that is not known.
    fn matched(&self, rules: &Value) -> Option<Vec<Kind>>;

    fn kind(&self, api_version: &str, kind: &str) -> Option<Kind>;

    fn schema(&self, name: &str) -> Option<Arc<Schema>>;

    /// The JSON of an object after the API server has decoded it and filled in its defaults.
    fn with_defaults(&self, object: &[u8]) -> Result<Vec<u8>, String>;

    /// The cluster's version, such as 34 for 1.34, if it is known.
    fn minor_version(&self) -> Option<u32>;
}

/// A model that knows no kind.
pub struct NoKinds;

impl Kinds for NoKinds {
    fn matched(&self, _: &Value) -> Option<Vec<Kind>> {
        None
    }

    fn kind(&self, _: &str, _: &str) -> Option<Kind> {
        None
    }

    fn schema(&self, _: &str) -> Option<Arc<Schema>> {
        None
    }

    fn with_defaults(&self, object: &[u8]) -> Result<Vec<u8>, String> {
        Ok(object.to_vec())
    }

    fn minor_version(&self) -> Option<u32> {
        None
    }
}
