//! An `Input` is one document of another engine.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_api::document::{self, DocumentError};
use tollgate_api::json::{self, ShapeError};

use crate::kubewarden;

pub struct Input {
    /// The line of its file on which it starts.
    pub line: usize,
    pub value: Value,
}

impl Input {
    /// Every document of a file. A list gives its items, and Kubewarden's `policies.yml` its entries.
    pub fn read(file: &[u8]) -> Result<Vec<Self>, DocumentError> {
        let mut inputs = Vec::new();
        for (line, mut value) in document::values(file)? {
            let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
            let items = value
                .get_mut("items")
                .and_then(Value::as_array_mut)
                .filter(|_| is_list)
                .map(std::mem::take);
            let values =
                items.or_else(|| kubewarden::entries(&value)).unwrap_or_else(|| vec![value]);
            inputs.extend(values.into_iter().map(|value| Self { line, value }));
        }
        Ok(inputs)
    }

    /// Whether it is an entry of a `policies.yml`, which unlike all others is no Kubernetes object.
    pub fn is_an_entry(&self) -> bool {
        self.kind() == kubewarden::ENTRY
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
        format!("{} {}", self.kind(), self.name())
    }

    pub(crate) fn spec<T: DeserializeOwned>(&self) -> Result<T, ShapeError> {
        json::typed(self.value.get("spec").filter(|spec| !spec.is_null()).unwrap_or(&json!({})))
    }

    /// The items of the list at `pointer`, or none.
    pub(crate) fn items(&self, pointer: &str) -> &[Value] {
        self.value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}
