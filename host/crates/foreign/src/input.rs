//! An `Input` is one document of another engine.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_api::json::{self, ShapeError};

pub struct Input {
    /// The line of its file on which it starts.
    pub line: usize,
    pub value: Value,
    /// The position of its SOURCE among those that are translated together.
    pub source: usize,
    /// Whether it stands for part of a file in an engine's own format, and is no Kubernetes object.
    pub is_unpacked: bool,
}

impl Input {
    pub fn new(line: usize, value: Value) -> Self {
        Self { line, value, source: 0, is_unpacked: false }
    }

    /// The items of a list, or else the document itself.
    pub(crate) fn flattened(mut self) -> Vec<Self> {
        let is_list = self.kind().ends_with("List");
        match self.value.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list) {
            Some(items) => items.drain(..).map(|item| Self::new(self.line, item)).collect(),
            None => vec![self],
        }
    }

    /// Of the documents that could be what this one names, those in its own source, or else all.
    pub(crate) fn closest<'a>(&self, found: impl Iterator<Item = &'a Self>) -> Vec<&'a Self> {
        let (own, others): (Vec<_>, Vec<_>) = found.partition(|it| it.source == self.source);
        if own.is_empty() { others } else { own }
    }

    pub(crate) fn text(&self, pointer: &str) -> Option<&str> {
        self.value.pointer(pointer)?.as_str()
    }

    pub fn api_version(&self) -> &str {
        self.text("/apiVersion").unwrap_or_default()
    }

    pub(crate) fn group(&self) -> &str {
        tollgate_api::kinds::split(self.api_version()).0
    }

    pub fn kind(&self) -> &str {
        self.text("/kind").unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub fn title(&self) -> String {
        let title = format!("{} {}", self.kind(), self.name());
        if title == " " { "the document".into() } else { title.trim().into() }
    }

    pub(crate) fn spec<T: DeserializeOwned>(&self) -> Result<T, ShapeError> {
        json::typed(self.value.get("spec").filter(|spec| !spec.is_null()).unwrap_or(&json!({})))
    }

    /// The items of the list at `pointer`, or none.
    pub(crate) fn items(&self, pointer: &str) -> &[Value] {
        self.value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
