//! `SentError` says why the API server could not decode an object.

use std::fmt;

use serde_json::Value;

/// It never quotes the value, which may be a Secret's.
#[derive(Debug, thiserror::Error)]
#[error(
    "{path} must be {expected}, but is {found}, so the API server would refuse the object{fix}"
)]
pub struct SentError {
    path: Path,
    expected: &'static str,
    found: &'static str,
    fix: &'static str,
}

/// The steps to a value, the innermost first.
#[derive(Debug, Default)]
struct Path(Vec<Step>);

#[derive(Debug)]
enum Step {
    Key(String),
    Index(usize),
}

impl SentError {
    pub(super) fn wrong_type(expected: &'static str, found: &Value) -> Self {
        let is_unquoted = expected == "a string" && (found.is_boolean() || found.is_number());
        let found = match found {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::Array(_) => "a list",
            Value::Object(_) => "a mapping",
        };
        let fix = if is_unquoted { "; put it in quotes" } else { "" };
        Self { path: Path::default(), expected, found, fix }
    }

    /// For a value of the right type in the wrong form.
    pub(super) fn malformed(expected: &'static str) -> Self {
        Self { path: Path::default(), expected, found: "not", fix: "" }
    }

    pub(super) fn at_key(mut self, key: &str) -> Self {
        self.path.0.push(Step::Key(key.to_owned()));
        self
    }

    pub(super) fn at_index(mut self, index: usize) -> Self {
        self.path.0.push(Step::Index(index));
        self
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return out.write_str("the object");
        }
        for (position, step) in self.0.iter().rev().enumerate() {
            match step {
                Step::Index(index) => write!(out, "[{index}]")?,
                Step::Key(key) if !key.chars().all(char::is_alphanumeric) => {
                    write!(out, "[{key:?}]")?;
                }
                Step::Key(key) if position == 0 => out.write_str(key)?,
                Step::Key(key) => write!(out, ".{key}")?,
            }
        }
        Ok(())
    }
}
