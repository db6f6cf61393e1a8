//! This module handles JSON as bytes, and builds a tree only where one is needed.
//!
//! Most requests are only forwarded to a guest, and a scan costs far less than a tree.

mod cursor;
pub mod patch;
mod reads;
mod skip;
mod token;

pub use cursor::Cursor;
pub use reads::Reads;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
pub use token::SyntaxError;
use tollgate_yaml::measure;

/// The deepest nesting for which a tree is built. Scanning has no limit.
pub const MAX_DEPTH: usize = tollgate_yaml::MAX_DEPTH;
/// The stack size that a thread needs for trees of [`MAX_DEPTH`], even in a debug build.
pub const TREE_STACK_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    #[error("nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error(transparent)]
    Shape(#[from] serde_json::Error),
}

/// Parses up to [`MAX_DEPTH`] levels, where serde_json alone would stop at 128.
pub fn tree<T: DeserializeOwned>(json: &[u8]) -> Result<T, TreeError> {
    let mut cursor = Cursor::new(json);
    cursor.value()?;
    cursor.end()?;
    if cursor.deepest() > MAX_DEPTH {
        return Err(TreeError::TooDeep);
    }
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    deserializer.disable_recursion_limit();
    Ok(T::deserialize(&mut deserializer)?)
}

/// Deserialises, naming the field at fault.
pub fn typed<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, ShapeError> {
    serde_path_to_error::deserialize(value).map_err(ShapeError)
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ShapeError(serde_path_to_error::Error<serde_json::Error>);

impl ShapeError {
    /// The keys and list indexes that lead to the field at fault.
    pub fn path(&self) -> Vec<String> {
        let step = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        self.0.path().iter().map(step).collect()
    }
}

/// For `deserialize_with`, where null means the same as absent.
pub fn or_default<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The raw value of one member of an object. Of repeated keys the last counts, as in Kubernetes.
pub fn member<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut found = None;
    let scanned = Cursor::new(object).members(|key, cursor| {
        let value = cursor.value()?;
        if key.is(name) {
            found = Some(value);
        }
        Ok(())
    });
    scanned.ok().and(found).filter(|value| *value != b"null")
}

/// Serialises a type whose keys are all strings, which cannot fail.
pub fn bytes(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a value with string keys serialises")
}
