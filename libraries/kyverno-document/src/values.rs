//! Values that have one form in a document and another in a prepared policy.
//!
//! A prepared policy is in postcard's format, which is not human-readable and has no free-form values.

use std::marker::PhantomData;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;
use tollgate_kubernetes::selector::Selector;

/// A value whose shape is the user's own, such as a pattern. It is kept as text, and parsed only by
/// a request that reaches it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Json(String);

impl Json {
    pub fn new(value: &Value) -> Self {
        Self(value.to_string())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn tree(&self) -> Value {
        serde_json::from_slice(self.0.as_bytes()).unwrap_or_default()
    }
}

impl<'a> Deserialize<'a> for Json {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            Value::deserialize(input).map(|value| Self::new(&value))
        } else {
            String::deserialize(input).map(Self)
        }
    }
}

/// A field that cannot change a verdict. Its shape is checked, and its value is dropped.
pub struct Inert<T>(PhantomData<T>);

impl<T> Default for Inert<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T> Clone for Inert<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<'a, T: Deserialize<'a>> Deserialize<'a> for Inert<T> {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            T::deserialize(input)?;
        }
        Ok(Self::default())
    }
}

impl<T> Serialize for Inert<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_unit()
    }
}

/// Kubernetes' label selector, which leaves out its empty fields and so is prepared as JSON.
#[derive(Clone)]
pub struct LabelSelector(pub Selector);

impl<'a> Deserialize<'a> for LabelSelector {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            return Selector::deserialize(input).map(Self);
        }
        let tree = Json::deserialize(input)?.tree();
        super::reader::read(&tree).map(Self).map_err(de::Error::custom)
    }
}

impl Serialize for LabelSelector {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() {
            return self.0.serialize(out);
        }
        let tree = serde_json::to_value(&self.0).map_err(ser::Error::custom)?;
        Json::new(&tree).serialize(out)
    }
}
