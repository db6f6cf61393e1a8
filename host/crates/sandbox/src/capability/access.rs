//! An `AccessQuestion` is the `spec` of a SubjectAccessReview, as a guest wrote it.
//!
//! The API server is left to validate its fields. The host only bounds its size, and sorts its keys
//! so that equal questions share an answer.

use std::fmt;

use serde_json::{Map, Value};
use tollgate_api::review::Fault;

/// Room for a user with some hundreds of groups.
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AccessQuestion(String);

impl AccessQuestion {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, Fault> {
        if json.len() > MAX_BYTES {
            return Err(Fault::Output("an access check is over 64 KiB".into()));
        }
        let invalid = |error| Fault::Output(format!("an access check is no JSON object: {error}"));
        let mut spec = Value::from(serde_json::from_slice::<Map<_, _>>(json).map_err(invalid)?);
        spec.sort_all_objects();
        Ok(Self(spec.to_string()))
    }

    pub fn json(&self) -> &str {
        &self.0
    }

    /// Whether the question has every field and list item that `pattern` has.
    pub(crate) fn fits(&self, pattern: &Value) -> bool {
        serde_json::from_str(&self.0).is_ok_and(|spec| includes(&spec, pattern))
    }
}

fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, field)| includes(&whole[key], field))
        }
        (Value::Array(all), Value::Array(items)) => items.iter().all(|item| all.contains(item)),
        (Value::Null, Value::String(text)) => text.is_empty(),
        _ => whole == part,
    }
}

impl fmt::Display for AccessQuestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
