//! The logic of `std:kyverno`.

// Each module imports only from those above it.
mod api_path;
mod error;
mod host;
mod json;
mod plan;
mod template;
mod units;

mod code;
mod image;
mod typed;
mod x509;

mod jmespath;
mod pattern;
mod rule;

mod cluster;
mod extract;
mod kind;
mod operators;
mod scope;
mod service;

mod global;
mod skip;
mod status;
mod variables;

mod conditions;
mod context;
mod matching;

mod cel;
mod mutate;
mod pod_security;
mod verify;

mod image_policy;
mod manifests;
mod templates;

mod validate;

mod evaluate;
mod prepare;

pub mod fuzz;

pub use error::Error;
pub use evaluate::{EXCEPTED, evaluate, judge};
pub use host::Host;
pub use jmespath::search;
pub use prepare::{Prepared, Usage, prepare};
