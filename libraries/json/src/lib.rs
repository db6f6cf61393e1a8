//! Lazy JSON for the interpreters of CEL, Kyverno and Rego.
//!
//! [`index`] checks a text in one pass, and notes where each value starts and ends. A [`Node`] then
//! reads one level at a time, and passes over a nested value of any size in one step. Each language
//! builds its own values from the nodes that a policy touches.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

// Each module imports only from those above it.
mod scan;
mod text;

mod escapes;
mod index;
mod node;

pub mod fuzz;

pub use escapes::{Escaping, quote, unescape};
pub use index::{Error, Token, index};
pub use node::{Items, Json, Members, Node};
pub use text::{order_text, same_bytes, same_text};
