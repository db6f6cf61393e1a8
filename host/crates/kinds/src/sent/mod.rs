//! This module makes a manifest into the object that the API server would send to a webhook.
//!
//! The API server decodes the manifest, fills in defaults, and converts the result to its internal
//! type and back. Mutators are sent that. It then prepares the object for storage, and validators
//! are sent that.

// Each module imports only from those above it.
mod error;
mod fields;
mod go_types;
mod scalar;

mod pod_resources;

mod conversion;
mod defaults;

mod decode;

mod custom;
mod pod_creation;
mod settled;

mod storage;
mod written;

use std::collections::HashSet;

pub use error::SentError;
use serde_json::Value;
pub use storage::Creation;
pub use written::with_changes;

use self::decode::{Decoder, Route};
use crate::model::Model;

impl Model {
    /// The object as the first mutator is sent it.
    pub fn as_sent(&self, mut object: Value) -> Result<Value, SentError> {
        Decoder { model: self, route: Route::Converted }.object(&mut object)?;
        let (api_version, kind) = fields::type_of(&object);
        if !self.resource(api_version, kind).namespaced {
            fields::remove(&mut object, "/metadata", "namespace");
        }
        if let Some(Value::Array(owners)) = object.pointer_mut("/metadata/ownerReferences") {
            let mut seen = HashSet::new();
            owners.retain(|owner| seen.insert(owner.clone()));
        }
        Ok(object)
    }

    /// The object decoded and with its defaults, as a mutator is sent what an earlier one left.
    /// Nothing is converted between mutators, so a Secret keeps any `stringData`.
    pub fn decoded(&self, mut object: Value) -> Result<Value, SentError> {
        Decoder { model: self, route: Route::Decoded }.object(&mut object)?;
        Ok(object)
    }
}

impl Decoder<'_> {
    fn object(&self, object: &mut Value) -> Result<(), SentError> {
        let (api_version, kind) = fields::type_of(object);
        match self.model.schema_name(api_version, kind) {
            Some(name) if tollgate_kubernetes::is_go_type(name) => self.named(object, name),
            // Such as PodExecOptions. OpenAPI has no schema for these, which come from a query.
            None if api_version == "v1" && kind.ends_with("Options") => {
                if let Some(fields) = object.as_object_mut() {
                    fields.retain(|_, value| !fields::is_zero(value));
                }
                Ok(())
            }
            name => custom::decode(self, object, name),
        }
    }
}
