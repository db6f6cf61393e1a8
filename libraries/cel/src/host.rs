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

    /// What `lookup.get`, `lookup.list` and `lookup.find` read.
    fn lookups(&self) -> Result<&dyn Lookups> {
        Err(Error::host("look-ups are not available"))
    }
}

/// The cluster's objects. Any `Err` ends the evaluation as a fault.
pub trait Lookups {
    /// The JSON of one object. A cluster-scoped object has no namespace.
    fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Vec<u8>>, String>;

    /// The JSON of each object in one namespace, or of all.
    fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Vec<u8>>, String>;

    /// The JSON of each object that has `value` at `pointer`.
    fn find(
        &self,
        api_version: &str,
        kind: &str,
        pointer: &str,
        value: &str,
    ) -> Result<Vec<Vec<u8>>, String>;
}

/// A host whose inputs are named JSON documents. An input that it lacks is null.
pub struct JsonInputs<'a>(pub &'a [(&'a str, &'a [u8])]);

impl<'a> Host<'a> for JsonInputs<'a> {
    fn input(&self, name: &str, arena: &'a Arena) -> Result<Value<'a>> {
        let found = self.0.iter().find(|(declared, _)| *declared == name);
        found.map_or(Ok(Value::Null), |(_, json)| Value::from_json(json, arena))
    }
}
