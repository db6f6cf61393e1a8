//! Kubernetes' words for a call whose arguments fit no overload.
//!
//! How much it says depends on how the function is dispatched there. An operator is named only
//! when its left side has no such operation at all.

use super::Function;
use crate::error::{Error, ErrorKind};
use crate::value::Value::{self, *};

impl Function {
    /// Rewords an error of this function's, if it is about overloads.
    #[cold]
    pub fn explain(&self, error: Error, arguments: &[Value]) -> Error {
        let (ErrorKind::NoSuchOverload, Some(first)) = (error.kind(), arguments.first()) else {
            return error;
        };
        let name = self.name.trim_start_matches('.');
        if name.starts_with('@') {
            return error;
        }
        let detail = match (name, first) {
            ("<" | "<=" | ">" | ">=", Bool(_))
            | ("+", List(_))
            | ("<" | "<=" | ">" | ">=" | "+", String(_) | Bytes(_))
            | ("<" | "<=" | ">" | ">=" | "+" | "-", Duration(_) | Timestamp(_))
            | ("<" | "<=" | ">" | ">=" | "+" | "-" | "*" | "/", Int(_) | Uint(_) | Double(_))
            | ("%", Int(_) | Uint(_))
            | ("!" | "in" | "matches" | "contains" | "startsWith" | "endsWith", _) => {
                return error;
            }
            ("<" | "<=" | ">" | ">=" | "+" | "-" | "*" | "/" | "%", _) => format!("_{name}_"),
            ("size", _) => name.into(),
            _ => {
                let types: Vec<_> = arguments.iter().map(|argument| argument.type_name()).collect();
                format!("{name}({})", types.join(", "))
            }
        };
        Error::new(ErrorKind::NoSuchOverload, format_args!("no such overload: {detail}"))
    }
}
