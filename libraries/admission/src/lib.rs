//! The logic of `std:cel`: Kubernetes' admission policies, with no tie to any Wasm interface.
//!
//! [`prepare`] turns settings into bytes once. A [`Policy`] judges a [`Review`] from those bytes
//! alone, and many can judge one. Which requests reach a policy, and reinvocation, are the caller's business.

#![cfg_attr(doctest, doc = include_str!("../README.md"))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each module imports only from those above it.
mod error;
mod host;
mod verdict;

mod settings;

mod plan;
mod review;

mod inputs;
mod params;

mod conditions;
mod prepare;

mod validate;

mod mutate;

mod evaluate;

pub use conditions::Match;
pub use error::{Fault, SettingsError};
pub use evaluate::{Policy, evaluate, matches};
pub use host::{Answer, Dialect, Extensions, Host, Request};
pub use mutate::apply_patch;
pub use prepare::{Prepared, prepare, prepare_extended};
pub use review::{Document, Review, with_scratch};
pub use tollgate_cel::{Access, Arena, Lookups};
pub use verdict::{Denial, Reason, Verdict};
