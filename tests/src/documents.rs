//! Policy documents, and the test guests that they name.

use std::fs;

use regex::Regex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::paths;

/// A Policy document under construction.
#[derive(Clone)]
pub struct Policy(pub Value);

impl Policy {
    pub fn new(name: &str, module: &str) -> Self {
        Self(json!({
            "apiVersion": "tollgate.dev/v1",
            "kind": "Policy",
            "metadata": {"name": name},
            "spec": {"module": module},
        }))
    }

    /// `std:no-privileged`, under its own name.
    pub fn no_privileged() -> Self {
        Self::new("no-privileged", "std:no-privileged")
    }

    /// `std:cel` with one validation.
    pub fn cel(name: &str, expression: &str) -> Self {
        Self::new(name, "std:cel")
            .with("settings", json!({"validations": [{"expression": expression}]}))
    }

    pub fn inject(name: &str, settings: Value) -> Self {
        Self::new(name, "std:inject").with("phase", "mutate").with("settings", settings)
    }

    /// `tests/guests/scripted-validator`, whose source explains the script.
    pub fn validator(name: &str, script: Value) -> Self {
        Self::guest(name, "scripted-validator").with("settings", script)
    }

    /// A validator that denies everything with this text.
    pub fn denying(name: &str, text: &str) -> Self {
        Self::validator(name, json!({"deny": text}))
    }

    /// `tests/guests/scripted-mutator`, whose source explains the script.
    pub fn mutator(name: &str, script: Value) -> Self {
        Self::guest(name, "scripted-mutator").with("phase", "mutate").with("settings", script)
    }

    /// A mutator that returns this patch.
    pub fn patching(name: &str, patch: Value) -> Self {
        Self::mutator(name, json!({"patchText": patch.to_string()}))
    }

    /// A module of `tests/guests`.
    pub fn guest(name: &str, guest: &str) -> Self {
        Self::new(name, paths::guest(guest).to_str().unwrap())
    }

    /// The same as a NamespacedPolicy.
    #[must_use]
    pub fn of_team(mut self, namespace: &str) -> Self {
        (self.0["kind"], self.0["metadata"]["namespace"]) =
            ("NamespacedPolicy".into(), namespace.into());
        self
    }

    /// A PolicyException, which is built and written as a Policy is.
    pub fn exception(namespace: &str, name: &str, policy: &str) -> Self {
        Self(json!({
            "apiVersion": "tollgate.dev/v1",
            "kind": "PolicyException",
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"policies": [policy], "reason": "it is needed"},
        }))
    }

    /// A PolicyOverlay for the policies that one glob names.
    pub fn overlay(name: &str, policies: &str) -> Self {
        let spec = json!({"policies": [policies]});
        Self(
            json!({"apiVersion": "tollgate.dev/v1", "kind": "PolicyOverlay", "metadata": {"name": name}, "spec": spec}),
        )
    }

    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap()
    }

    /// Has it match every request, if neither it nor its module has rules. Offline it needs some.
    #[must_use]
    pub fn or_for_everything(self) -> Self {
        let spec = &self.0["spec"];
        let module = spec["module"].as_str().unwrap_or_default();
        let reads_pod = Regex::new(r"\bpod( ?[.!=\[)]|\x22)").unwrap();
        let has_default_rules = match module {
            "std:cel" => reads_pod.is_match(&spec["settings"]["validations"].to_string()),
            _ => !module.contains("test-guests") || module.ends_with("prepared.wasm"),
        };
        if has_default_rules || !spec["rules"].is_null() || spec["phase"] == "convert" {
            return self;
        }
        self.for_everything()
    }

    #[must_use]
    pub fn for_everything(self) -> Self {
        self.with("rules", json!([rule("*", "*", "*/*")]))
    }

    /// Sets a field of `spec`.
    #[must_use]
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["spec"][field] = value.into();
        self
    }
}

/// A webhook rule for every version of one resource.
pub fn rule(operation: &str, group: &str, resource: &str) -> Value {
    json!({
        "operations": [operation],
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": [resource],
    })
}

/// The policies as a YAML stream.
pub fn yaml(policies: &[Policy]) -> String {
    policies.iter().map(|policy| format!("---\n{}\n", policy.0)).collect()
}

/// What the module `stamped(number)` denies with.
pub fn stamp(number: usize) -> String {
    format!("stamp-{number:04}")
}

/// A small module that denies everything with `stamp(number)`.
pub fn stamped(number: usize) -> Vec<u8> {
    let mut module = fs::read(paths::guest("stamped")).unwrap();
    let blank = stamp(0).into_bytes();
    let at = module.windows(blank.len()).position(|bytes| bytes == blank).expect("no stamp");
    module[at..][..blank.len()].copy_from_slice(stamp(number).as_bytes());
    module
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}
