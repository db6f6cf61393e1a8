//! This module defines the reviews that the API server sends, and the answers to them.
//!
//! A guest returns a `Verdict` or ends in a `Fault`. Either becomes the policy's `Outcome`, and the
//! outcomes of all policies make one `Decision`.

pub mod conversion;
mod decision;
mod labels;
pub mod raw;
mod redacted;
mod request;
mod response;
mod verdict;

pub use decision::{Decision, Outcome, PolicyOutcome, clip};
pub use labels::Labels;
pub use request::{Attributes, Operation, Request, ReviewError, as_text, assemble};
pub use response::encode;
pub use verdict::{Fault, Verdict};
