//! `Coverage` is a policy's validations and rules, and which of them requests have failed.
//!
//! The module names them, so the host need not know their language.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Coverage {
    /// Equal for policies that run the same rules, such as the Constraints of one template.
    pub identity: String,
    pub checks: Vec<Check>,
}

/// One validation or rule.
#[derive(Debug, Deserialize)]
pub struct Check {
    id: String,
    /// Tells a person which one it is.
    pub label: String,
    #[serde(skip)]
    has_failed: AtomicBool,
}

impl Coverage {
    pub(super) fn note_failure(&self, id: &str) {
        for check in self.checks.iter().filter(|check| check.id == id) {
            check.has_failed.store(true, Relaxed);
        }
    }
}

impl Check {
    /// Whether a request has failed it since this was last asked.
    pub fn take_failure(&self) -> bool {
        self.has_failed.swap(false, Relaxed)
    }
}
