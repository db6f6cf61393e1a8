//! `spec.modes` gives a policy another mode in some namespaces, so that one policy can be rolled
//! out in stages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_kubernetes::wildcard;

use super::{ConfigError, Mode, PolicySpec, Selector, names};
use crate::review::Labels;

const MAX_ENTRIES: usize = 100;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ScopedMode {
    /// Globs of the namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Matches the labels of the namespace. With `namespaces`, both must fit.
    #[serde(default, skip_serializing_if = "Selector::is_empty")]
    pub namespace_selector: Selector,
    /// `enforce`, `warn` or `audit`.
    pub mode: Mode,
}

impl ScopedMode {
    fn names(&self, namespace: &str) -> bool {
        let fits = |glob: &String| wildcard::matches(glob, namespace);
        !namespace.is_empty() && (self.namespaces.is_empty() || self.namespaces.iter().any(fits))
    }
}

pub(super) fn validate(modes: &[ScopedMode]) -> Result<(), ConfigError> {
    if modes.len() > MAX_ENTRIES {
        let cause = format!("it may have {MAX_ENTRIES} entries; use globs or a label");
        return Err(ConfigError::field("spec.modes", cause));
    }
    for (index, entry) in modes.iter().enumerate() {
        let fail = |cause: String| ConfigError::field(format!("spec.modes[{index}]"), cause);
        if entry.namespaces.is_empty() && entry.namespace_selector.is_empty() {
            return Err(fail("give it namespaces or a namespaceSelector, or use spec.mode".into()));
        }
        if let Some(glob) = entry.namespaces.iter().find(|it| !names::is_namespace_glob(it)) {
            return Err(fail(format!("{glob:?} can match no namespace")));
        }
        entry.namespace_selector.validate().map_err(|cause| fail(cause.to_string()))?;
    }
    Ok(())
}

impl PolicySpec {
    /// The strictest mode that it has anywhere.
    pub fn strictest_mode(&self) -> Mode {
        self.modes.iter().map(|entry| entry.mode).fold(self.mode, Mode::min)
    }

    /// Whether some entry of `modes` reads a namespace's labels.
    pub fn has_modes_by_label(&self) -> bool {
        self.modes.iter().any(|entry| !entry.namespace_selector.is_empty())
    }

    /// Whether a namespace's labels decide if it applies, or in which mode.
    pub fn selects_namespaces(&self) -> bool {
        !self.namespace_selector.is_empty() || self.has_modes_by_label()
    }

    /// Its mode in a namespace, which is empty for a cluster-scoped object. Where that rests on
    /// labels that are not known, the error holds the strictest mode that they could give.
    pub fn mode_in(&self, namespace: &str, labels: Option<&Labels>) -> Result<Mode, Mode> {
        let mut possible = Vec::new();
        let mut certain = self.mode;
        for entry in self.modes.iter().filter(|entry| entry.names(namespace)) {
            let selector = &entry.namespace_selector;
            if selector.is_empty() || labels.is_some_and(|labels| selector.matches(labels)) {
                certain = entry.mode;
                break;
            }
            possible.extend(labels.is_none().then_some(entry.mode));
        }
        if possible.iter().all(|mode| *mode == certain) {
            return Ok(certain);
        }
        Err(possible.into_iter().fold(certain, Mode::min))
    }

    /// What `mode` alone does not say: its other modes, and the overlays that have changed it.
    pub fn local_notes(&self) -> Vec<String> {
        let place = |entry: &ScopedMode| {
            let selected = (!entry.namespace_selector.is_empty()).then(|| {
                let keys: Vec<_> = entry.namespace_selector.keys().map(String::as_str).collect();
                format!("by the label {}", keys.join(" and "))
            });
            let named = (!entry.namespaces.is_empty())
                .then(|| format!("in {}", entry.namespaces.join(", ")));
            let words = [entry.mode.to_string()].into_iter().chain(named).chain(selected);
            words.collect::<Vec<_>>().join(" ")
        };
        let overlays = self.overlays.iter().map(|name| format!("changed by PolicyOverlay {name}"));
        self.modes.iter().map(place).chain(overlays).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::PolicyDocument;

    #[test]
    fn the_first_entry_that_fits_wins_and_unknown_labels_give_the_strictest() {
        let modes = json!([
            {"namespaces": ["team-a"], "mode": "enforce"},
            {"namespaceSelector": {"matchLabels": {"stage": "canary"}}, "mode": "warn"},
            {"namespaces": ["team-*"], "mode": "enforce"},
        ]);
        let spec = json!({"module": "std:any", "mode": "audit", "modes": modes});
        let spec = PolicyDocument::named("p", &spec).unwrap().spec;
        let canary = Labels([("stage".into(), "canary".into())].into());
        let plain = Labels::default();
        for (namespace, labels, expected) in [
            ("team-a", Some(&canary), Ok(Mode::Enforce)),
            ("team-a", None, Ok(Mode::Enforce)),
            ("team-b", Some(&canary), Ok(Mode::Warn)),
            ("team-b", Some(&plain), Ok(Mode::Enforce)),
            ("team-b", None, Err(Mode::Enforce)),
            ("shop", Some(&plain), Ok(Mode::Audit)),
            ("shop", None, Err(Mode::Warn)),
            ("", None, Ok(Mode::Audit)),
        ] {
            assert_eq!(spec.mode_in(namespace, labels), expected, "{namespace} {labels:?}");
        }
        assert_eq!(spec.strictest_mode(), Mode::Enforce);
    }

    #[test]
    fn an_entry_that_could_never_mean_what_it_says_is_refused() {
        for entry in [
            json!({"mode": "warn"}),
            json!({"namespaces": ["Team_A"], "mode": "warn"}),
            json!({"namespaces": ["a"]}),
            json!({"namespace": "a", "mode": "warn"}),
        ] {
            let spec = json!({"module": "std:any", "modes": [entry]});
            let error = PolicyDocument::named("p", &spec).unwrap_err().to_string();
            assert!(error.contains("modes[0]"), "{error}");
        }
    }
}
