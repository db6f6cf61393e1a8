//! A `Place` is where a document was written, so that an error can name the line of its field.

use bytes::Bytes;
use tollgate_api::config::ConfigError;
use tollgate_api::document::{line_of, line_of_key};

#[derive(Clone)]
pub struct Place {
    pub(super) file: Bytes,
    /// The line on which the document starts.
    pub(super) line: usize,
    /// The keys that lead to its spec.
    pub(super) spec: Vec<String>,
}

impl Place {
    pub(crate) fn of_field(&self, error: &ConfigError) -> usize {
        let mut path = error.path();
        if path.first().is_some_and(|first| first == "spec") {
            path.splice(..1, self.spec.clone());
        }
        line_of(&self.file, self.line, &path)
    }

    /// The line of the setting that a module's refusal calls unknown, or else that of `field`.
    pub(crate) fn of_refusal(&self, field: &str, refusal: &str) -> usize {
        let path = [&self.spec[..], &[field.to_owned()]].concat();
        let unknown =
            refusal.split_once("unknown field `").and_then(|(_, rest)| rest.split_once('`'));
        let line = unknown.and_then(|(key, _)| line_of_key(&self.file, self.line, &path, key));
        line.unwrap_or_else(|| line_of(&self.file, self.line, &path))
    }
}
