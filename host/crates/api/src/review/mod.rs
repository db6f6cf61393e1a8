//! What the API server sends and accepts, and what a policy can say. No I/O.

pub mod conversion;
mod decision;
mod labels;
mod request;
mod response;
mod verdict;

pub use decision::{Decision, Outcome, PolicyOutcome, clip};
pub use labels::Labels;
pub use request::{Attributes, Operation, Request, ReviewError, as_text, assemble};
pub use response::encode;
pub use verdict::{Fault, Verdict};
