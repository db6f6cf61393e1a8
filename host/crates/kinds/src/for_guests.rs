//! This module lets the languages' libraries run on the host's model, as their tests do.

use std::sync::Arc;

use serde_json::Value;
use tollgate_api::config::Rule;
use tollgate_api::json;
use tollgate_kubernetes::{Kind, Kinds, Schema};

use crate::model::Model;

impl Kinds for Model {
    fn matched(&self, rules: &Value) -> Option<Vec<Kind>> {
        self.matched(&json::typed::<Vec<Rule>>(rules).ok()?)
    }

    fn kind(&self, api_version: &str, kind: &str) -> Option<Kind> {
        self.kind(api_version, kind)
    }

    fn schema(&self, name: &str) -> Option<Arc<Schema>> {
        self.schema(name)
    }

    fn with_defaults(&self, object: &[u8]) -> Result<Vec<u8>, String> {
        let object = json::tree(object).map_err(|error| format!("the object is {error}"))?;
        let sent = self.decoded(object).map_err(|error| error.to_string())?;
        Ok(json::bytes(&sent))
    }

    fn minor_version(&self) -> Option<u32> {
        self.minor_version()
    }
}
