//! Go's and Kubernetes' text forms, for other languages that have them too.

pub use tollgate_go::duration::parse as duration;
pub use tollgate_go::regex::Regex;

use crate::{Arena, Result, Value};

/// The timestamp at these seconds after 1970.
pub fn timestamp(seconds: i64, arena: &Arena) -> Result<Value<'_>> {
    Value::timestamp(seconds, arena)
}
