//! An `Input` is one document of another engine.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_api::document::{self, DocumentError};
use tollgate_api::json::{self, ShapeError};

use crate::{kubewarden, near_miss};

pub struct Input {
    /// The line of its file on which it starts.
    pub line: usize,
    pub value: Value,
    /// The position of its SOURCE among those that are translated together.
    pub source: usize,
}

impl Input {
    pub fn new(line: usize, value: Value) -> Self {
        Self { line, value, source: 0 }
    }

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
            inputs.extend(values.into_iter().map(|value| Self::new(line, value)));
        }
        Ok(inputs)
    }

    /// Whether it may stand in a file although it is no Kubernetes object.
    pub fn needs_no_kind(&self) -> bool {
        self.is_an_entry() || near_miss::is_plain_data(&self.value)
    }

    /// Whether it is an entry of a `policies.yml`.
    pub(crate) fn is_an_entry(&self) -> bool {
        self.kind() == kubewarden::ENTRY
    }

    /// Whether it is of a kind that becomes Policies, and not one that their translations read.
    pub fn is_a_policy(&self) -> bool {
        match self.group() {
            "constraints.gatekeeper.sh" | "mutations.gatekeeper.sh" => true,
            kubewarden::GROUP => self.kind() != "PolicyServer",
            "kyverno.io" | "policies.kyverno.io" => self.kind().ends_with("Policy"),
            "admissionregistration.k8s.io" => self.kind().ends_with("PolicyBinding"),
            _ => false,
        }
    }

    /// For a test of gator's or Kyverno's, the files that hold its objects and not its policies.
    pub fn fixtures(&self) -> Vec<&str> {
        let mut files = Vec::new();
        match self.group() {
            "cli.kyverno.io" if self.kind() == "Test" => {
                let inputs = ["resources", "targetResources", "variables", "context", "userinfo"];
                files.extend(named_files(&self.value, &inputs));
                for result in self.items("/results") {
                    files.extend(named_files(result, &["patchedResources", "generatedResource"]));
                }
                let policies = named_files(&self.value, &["policies", "exceptions"]);
                files.retain(|file| !policies.contains(file));
            }
            "test.gatekeeper.sh" => {
                let cases = self.items("/tests").iter().filter_map(|test| test["cases"].as_array());
                files.extend(
                    cases.flatten().flat_map(|case| named_files(case, &["object", "inventory"])),
                );
            }
            _ => {}
        }
        files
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

/// Whether a file, however broken, shows a trace of Kyverno's exceptions or of Gatekeeper's Config.
pub fn may_hold_exceptions(file: &[u8]) -> bool {
    let text = String::from_utf8_lossy(file);
    let traces = ["xception", "policyRefs", "ruleNames", "config.gatekeeper", "processes", "gvks"];
    traces.iter().any(|trace| text.contains(trace))
}

/// Each field holds one name or a list of them.
fn named_files<'a>(holder: &'a Value, fields: &[&str]) -> Vec<&'a str> {
    let values = fields.iter().map(|field| &holder[field]);
    let values =
        values.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
    values.filter_map(Value::as_str).collect()
}
