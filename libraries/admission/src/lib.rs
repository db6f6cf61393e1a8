//! The logic of `std:cel`: Kubernetes' admission policies, with no tie to any Wasm interface.
//!
//! [`prepare`] turns settings into bytes once. [`evaluate`] and [`matches`] judge a request from
//! those bytes alone. Which requests reach a policy, and reinvocation, are the caller's business.

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each module imports only from those above it.
mod error;
mod host;
mod plan;
mod settings;
mod verdict;

mod inputs;
mod params;

mod conditions;
mod prepare;

mod mutate;
mod validate;

mod evaluate;

pub use conditions::Match;
pub use error::{Fault, SettingsError};
pub use evaluate::{evaluate, matches};
pub use host::{Answer, Host, Request};
pub use mutate::apply_patch;
pub use prepare::{Prepared, prepare, prepare_extended};
pub use tollgate_cel::Access;
pub use verdict::{Denial, Reason, Verdict};
