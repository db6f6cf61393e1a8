//! Tells `tollgate test --coverage` which validations and rules a policy has, and which of them fail.

use std::cell::Cell;
use std::fmt::Arguments;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::bindings::tollgate::policy::coverage;
use crate::Result;

/// How much of a check's own words its label has.
const SUMMARY_CHARACTERS: usize = 100;

thread_local! {
    /// Whether the policy that is judging was prepared for coverage.
    pub(super) static IS_MEASURED: Cell<bool> = const { Cell::new(false) };
}

/// The validations and rules of one policy.
pub struct Checks {
    identity: u64,
    listed: Vec<Value>,
}

impl Checks {
    /// Policies whose `rules` are equal cover them together, whatever their parameters.
    pub fn of(rules: &[&Value]) -> Self {
        let mut hasher = DefaultHasher::new();
        rules.iter().for_each(|part| part.to_string().hash(&mut hasher));
        Self { identity: hasher.finish(), listed: Vec::new() }
    }

    /// `id` is what [`note_failure`] is given. A person is shown the `name` and the `summary`.
    pub fn add(&mut self, id: &str, name: &str, summary: &str) {
        let mut summary = Vec::from_iter(summary.split_whitespace()).join(" ");
        if let Some((end, _)) = summary.char_indices().nth(SUMMARY_CHARACTERS) {
            summary.replace_range(end.., "…");
        }
        let label = if summary.is_empty() { name.into() } else { format!("{name}: {summary}") };
        self.listed.push(json!({"id": id, "label": label}));
    }

    /// Adds a list of validations in CEL. Their ids and names start as given.
    pub fn add_validations(&mut self, id: &str, name: &str, validations: &[Value]) {
        for (index, validation) in validations.iter().enumerate() {
            let message = validation["message"].as_str().filter(|it| !it.trim().is_empty());
            let summary = message.or(validation["expression"].as_str()).unwrap_or_default();
            let own = format!("validations[{index}]");
            self.add(&format!("{id}{own}"), &format!("{name}{own}"), summary);
        }
    }

    pub(super) fn added_to(self, needs: &[u8]) -> Result<Vec<u8>> {
        let mut needs: Value = serde_json::from_slice(needs)?;
        needs["coverage"] = json!({"identity": self.identity.to_string(), "checks": self.listed});
        Ok(needs.to_string().into())
    }
}

/// `policy` is what the prepare step is given beside the settings.
pub(super) fn is_asked_for(policy: &[u8]) -> bool {
    serde_json::from_slice(policy).is_ok_and(|policy: Value| policy["coverage"] == true)
}

/// Says that the request fails a check. It does nothing in a server.
pub fn note_failure(id: Arguments) {
    if IS_MEASURED.get() {
        coverage::failed(&id.to_string());
    }
}
