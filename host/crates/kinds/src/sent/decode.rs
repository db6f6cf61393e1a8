//! `Decoder` changes a tree as reading it into a Go type and writing it again would.

use serde_json::{Map, Value};
use tollgate_kubernetes::{Schema, Type};

use super::error::SentError;
use super::{conversion, defaults, fields, go_types, scalar};
use crate::model::Model;

const JSON_SCHEMA: &str =
    "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps";
const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";

pub struct Decoder<'a> {
    pub model: &'a Model,
    pub route: Route,
}

/// How far an object goes. Each includes those above it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Route {
    Decoded,
    /// To the API server's internal type and back.
    Converted,
    /// To storage and back, which does not tell an empty list from none.
    Stored,
}

impl Decoder<'_> {
    /// Decodes a value of the type of this name.
    pub fn named(&self, value: &mut Value, name: &str) -> Result<(), SentError> {
        let Some(schema) = self.model.schema(name) else { return Ok(()) };
        if !schema.properties.is_empty() {
            return self.structure(value, name, &schema);
        }
        match go_types::short_name(name) {
            "MicroTime" => scalar::time(value, true),
            // A CRD's schema holds others in fields that OpenAPI cannot give a type.
            union if union.starts_with("JSONSchemaPropsOr") && value.is_object() => {
                self.named(value, JSON_SCHEMA)
            }
            // Such as RawExtension, which holds any JSON.
            _ if schema.kind == Some(Type::Object) && schema.additional_properties.is_none() => {
                Ok(())
            }
            _ => self.value(value, &schema, name),
        }
    }

    fn structure(&self, value: &mut Value, name: &str, schema: &Schema) -> Result<(), SentError> {
        if value.is_null() {
            *value = Map::new().into();
        }
        let Value::Object(written) = value else {
            return Err(SentError::wrong_type("a mapping", value));
        };
        let go_type = go_types::get(name);
        let mut failure = None;
        written.retain(|key, value| {
            let Some(field) = schema.properties.get(key).filter(|_| !value.is_null()) else {
                return false;
            };
            if let Err(error) = self.value(value, field, name) {
                failure.get_or_insert(error.at_key(key));
            }
            if self.route == Route::Stored
                && value.as_array().is_some_and(Vec::is_empty)
                && field.items.is_some()
            {
                return false;
            }
            let omits_zero = || go_type.is_some_and(|it| it.omits_zero.contains(key));
            !(value.is_null() || fields::is_zero(value) && omits_zero())
        });
        if let Some(error) = failure {
            return Err(error);
        }
        for (key, absent) in go_type.iter().flat_map(|it| &it.absent) {
            if let Some(field) = schema.properties.get(key).filter(|_| !written.contains_key(key)) {
                let mut absent = absent.clone();
                if absent.is_object() {
                    self.value(&mut absent, field, name)?;
                }
                written.insert(key.clone(), absent);
            }
        }
        defaults::fill_in(name, value);
        if self.route >= Route::Converted {
            conversion::round_trip(name, value);
        }
        Ok(())
    }

    /// `owner` names the type whose field holds the value. Null is an item of a list or a map here,
    /// and becomes the zero value.
    pub fn value(&self, value: &mut Value, node: &Schema, owner: &str) -> Result<(), SentError> {
        if let Some(name) = &node.reference {
            return self.named(value, name);
        }
        if node.int_or_string {
            return scalar::integer_or_string(value);
        }
        let Some(kind) = node.kind else { return Ok(()) };
        let format = node.format.as_deref().unwrap_or_default();
        match (kind, &mut *value) {
            (Type::String, _) if format == "quantity" => return scalar::quantity(value, false),
            (Type::String, Value::Null) if format.is_empty() => *value = "".into(),
            (Type::Integer | Type::Number, Value::Null) => *value = 0.into(),
            (Type::Boolean, Value::Null) => *value = false.into(),
            (_, Value::Null) => {}
            (Type::String, _) if format == "byte" => return scalar::bytes(value),
            (Type::String, _) if format == "date-time" => return scalar::time(value, false),
            (Type::String, Value::String(_)) | (Type::Boolean, Value::Bool(_)) => {}
            (Type::Integer, _) => return scalar::integer(value, format == "int32"),
            (Type::Number, Value::Number(_)) => scalar::drop_point(value),
            (Type::Array, Value::Array(items)) => {
                let Some(node) = &node.items else { return Ok(()) };
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(item, node, owner).map_err(|error| error.at_index(index))?;
                }
            }
            (Type::Object, Value::Object(entries)) => {
                let Some(node) = &node.additional_properties else { return Ok(()) };
                let is_resource_list = node.reference.as_deref() == Some(QUANTITY)
                    && owner.starts_with("io.k8s.api.core.");
                for (key, entry) in entries.iter_mut() {
                    let decoded = match is_resource_list {
                        true => scalar::quantity(entry, true),
                        false => self.value(entry, node, owner),
                    };
                    decoded.map_err(|error| error.at_key(key))?;
                }
                entries.sort_keys();
            }
            (Type::String, _) => return Err(SentError::wrong_type("a string", value)),
            (Type::Boolean, _) => return Err(SentError::wrong_type("true or false", value)),
            (Type::Number, _) => return Err(SentError::wrong_type("a number", value)),
            (Type::Array, _) => return Err(SentError::wrong_type("a list", value)),
            (Type::Object, _) => return Err(SentError::wrong_type("a mapping", value)),
        }
        Ok(())
    }
}
