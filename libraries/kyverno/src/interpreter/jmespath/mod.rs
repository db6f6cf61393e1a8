//! JMESPath as Kyverno has it, with its functions, and with a missing key as an error.
//!
//! The crates for JMESPath follow the specification, which makes a missing key null. A rule's
//! verdict turns on that difference, so the language is written out here.

mod compile;
mod eval;
mod functions;
mod lexer;
mod parser;
mod reads;

pub use compile::write;
pub use eval::Evaluator;
pub use functions::{Ambient, is_known, yaml};
pub use lexer::lexemes;
pub use parser::{Tree, parse};
pub use reads::reads;
use tollgate_cel::Arena;

use super::code::Node;
use super::error::Result;
use super::json;

/// Evaluates an expression on a JSON document, and gives JSON. `now` is in seconds since 1970.
/// `random` always gives the same text here.
pub fn search(expression: &str, document: &[u8], now: i64) -> Result<String> {
    let arena = &Arena::new();
    let ambient = Ambient { now: &|| now, ..Ambient::NONE };
    let tree = parse(expression, arena)?;
    let code = Node::written(arena, |writer| write(writer, tree))?;
    let found = Evaluator { arena, ambient }.eval(code, json::read(document, arena)?)?;
    Ok(json::to_tree(found)?.to_string())
}
