//! This crate translates Kubernetes' admission policies, and Kubewarden's, Gatekeeper's and Kyverno's
//! documents, into Policy documents. A SOURCE and `tollgate import` both use it.
//!
//! A policy that cannot be translated in full is refused, never weakened.
//!
//! Each engine is a folder that implements `engine::Engine`, and an entry of `engines::ENGINES`.

mod admission;
mod classification;
mod engine;
mod engines;
mod fields;
pub mod follow;
mod gatekeeper;
mod input;
mod kubewarden;
mod kyverno;
pub mod messages;
mod near_miss;
pub mod replace;
mod resources;
pub mod suite;
mod translated;
mod translator;

#[cfg(test)]
mod tests;

pub use admission::is_admission_kind;
pub use engines::{
    fixtures, is_a_policy, is_imported, may_hold_exceptions, read, runs_once, suites,
};
pub use input::Input;
pub use near_miss::{OWN_KINDS, needs_no_kind};
use translated::unsupported;
pub use translated::{Dependence, Part, Reason, Translated};
pub use translator::{Options, Purpose, Translator};
