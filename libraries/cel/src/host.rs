//! What the embedder supplies: inputs, look-ups and access checks.
//!
//! Calls are made only when an expression reaches them, so an input that no expression reads is
//! never parsed.

use crate::Arena;
use crate::error::{Error, Result};
use crate::value::{Access, Decision, Value};

/// The world outside an expression. By default look-ups and access checks fail.
pub trait Host<'a> {
    /// The value of an input that was declared to the compiler. A session asks once for each.
    fn input(&self, name: &str, arena: &'a Arena) -> Result<Value<'a>>;

    /// Runs one of the scope's `extensions`.
    fn call(&self, name: &str, _arguments: &[Value<'a>], _arena: &'a Arena) -> Result<Value<'a>> {
        Err(Error::host(format_args!("{name} is not available")))
    }

    /// Answers the authorizer's `check`.
    fn authorize(&self, _access: &Access<'a>, _arena: &'a Arena) -> Result<Decision<'a>> {
        Err(Error::host("access checks are not available"))
    }

    /// The JSON of one object, for `lookup.get`. A cluster-scoped object has no namespace.
    fn get(
        &self,
        _api_version: &str,
        _kind: &str,
        _namespace: Option<&str>,
        _name: &str,
    ) -> Result<Option<Vec<u8>>> {
        Err(Error::host("look-ups are not available"))
    }

    /// The JSON of each object in one namespace or all, for `lookup.list`.
    fn list(
        &self,
        _api_version: &str,
        _kind: &str,
        _namespace: Option<&str>,
    ) -> Result<Vec<Vec<u8>>> {
        Err(Error::host("look-ups are not available"))
    }

    /// The JSON of each object that has `value` at `pointer`, for `lookup.find`.
    fn find(
        &self,
        _api_version: &str,
        _kind: &str,
        _pointer: &str,
        _value: &str,
    ) -> Result<Vec<Vec<u8>>> {
        Err(Error::host("look-ups are not available"))
    }
}

/// A host whose inputs are named JSON documents. An input that it lacks is null.
pub struct JsonInputs<'a>(pub &'a [(&'a str, &'a [u8])]);

impl<'a> Host<'a> for JsonInputs<'a> {
    fn input(&self, name: &str, arena: &'a Arena) -> Result<Value<'a>> {
        let found = self.0.iter().find(|(declared, _)| *declared == name);
        found.map_or(Ok(Value::Null), |(_, json)| Value::from_json(json, arena))
    }
}
