//! Write a Tollgate admission policy as one function.
//!
//! ```ignore
//! use tollgate_sdk::prelude::*;
//!
//! #[derive(Deserialize)]
//! struct Container {
//!     name: String,
//!     stdin: Option<bool>,
//! }
//!
//! #[policy(validate, workloads)]
//! fn no_stdin(request: &Request) -> Result<Verdict> {
//!     let containers = request.containers::<Container>()?;
//!     let offenders = containers.iter().filter(|container| container.stdin == Some(true));
//!     request.judge_pod(offenders.map(|container| format!("{} keeps stdin open", container.name)))
//! }
//! ```
//!
//! `?` means that the policy broke, and [`deny!`] that it decided.

#[cfg(any(target_arch = "wasm32", test))]
mod arena;
pub mod authorizer;
pub mod cluster;
mod containers;
mod envelope;
pub mod http;
mod image;
mod json;
mod logging;
pub mod lookup;
mod patch;
mod prepare;
mod quantity;
pub mod registry;
pub mod rego;
mod request;
mod roles;
pub mod testing;
#[cfg(test)]
mod tests;
mod verdict;
mod workload;

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod abi;
#[cfg(all(target_arch = "wasm32", feature = "interpreter"))]
#[doc(hidden)]
pub mod interpreter;

pub use containers::fit_to_pod;
pub use envelope::{Envelope, GroupVersionKind, GroupVersionResource, Operation, UserInfo};
pub use image::{Image, ImagePrefix};
#[cfg(feature = "k8s-openapi")]
pub use k8s_openapi;
pub use logging::{Level, log};
pub use patch::edit;
pub use prepare::Prepared;
pub use quantity::Quantity;
pub use request::Request;
pub use serde_json;
pub use tollgate_sdk_macros::policy;
pub use verdict::{Verdict, allow, deny};
pub use workload::{Located, Location};

/// Why a policy broke, or refused its settings. `?` converts any error, and `.into()` any text.
pub type Error = Box<dyn std::error::Error>;

/// The result of a policy.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What nearly every policy needs.
pub mod prelude {
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    pub use crate::{Prepared, Request, Result, Verdict, allow, deny, policy};
}

/// For the code that `#[policy]` writes. It may change in any release.
#[doc(hidden)]
pub mod __private {
    #[cfg(target_arch = "wasm32")]
    pub use crate::abi;
    pub use crate::json::read_tracked;
    pub use crate::roles::{Configure, Converter, Mutator, NoSettings, Preparer, Validator};
}
