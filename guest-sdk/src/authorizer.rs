//! Asking the cluster what a user may do.
//!
//! The Policy needs `capabilities: {authorizer: true}`. A check that gets no answer ends the
//! evaluation as a fault. A native test has no authorizer, so cover it with a PolicyTest.

use serde::{Deserialize, Serialize};

use crate::{Result, json};

/// The `status` of a SubjectAccessReview.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Access {
    /// Whether access is granted.
    pub allowed: bool,
    /// The authorizer's reason, or nothing.
    pub reason: String,
    /// An error that the authorizer met on its way to this answer.
    pub evaluation_error: Option<String>,
}

/// Checks the `spec` of a SubjectAccessReview.
pub fn check(spec: &impl Serialize) -> Result<Access> {
    json::read_tracked(&ask(&serde_json::to_vec(spec)?)?)
}

#[cfg(target_arch = "wasm32")]
fn ask(spec: &[u8]) -> Result<Vec<u8>> {
    Ok(bindings::tollgate::policy::authorizer::check(spec))
}

#[cfg(not(target_arch = "wasm32"))]
fn ask(_: &[u8]) -> Result<Vec<u8>> {
    Err("a native test has no authorizer; give the answer in a PolicyTest's context".into())
}

#[cfg(target_arch = "wasm32")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-authorizer;
            world authorizing { import tollgate:policy/authorizer@1.0.0; }",
        world: "tollgate:sdk-authorizer/authorizing",
        generate_all,
    });
}
