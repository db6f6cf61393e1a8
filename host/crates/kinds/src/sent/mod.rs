//! This module makes a manifest into the object that the API server would send to a webhook.

use serde_json::Value;

use crate::model::Model;

#[derive(Debug, thiserror::Error)]
pub enum SentError {}

impl Model {
    pub fn as_sent(&self, object: Value) -> Result<Value, SentError> {
        Ok(object)
    }
}
