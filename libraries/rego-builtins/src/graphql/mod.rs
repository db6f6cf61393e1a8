//! The builtins for GraphQL.
//!
//! A document is held as the JSON tree that OPA gives it, since a policy may pass one back in place
//! of text. `apollo-compiler` would validate too, but it does not build for a guest's target as it
//! is, and needs some forty crates.

mod merging;
mod parser;
mod query;
mod scanner;
mod schema;
mod tree;
mod values;

use serde_json::{Value, json};

use self::parser::{parse_query, parse_schema};
use self::schema::Schema;
use crate::error::{Stop, or_undefined, require};
use crate::{Builtin, Call, Term};

type Parse = fn(&str) -> Result<Value, Stop>;

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "graphql.parse_query" => fallible!(|call| or_undefined(parse_query(call.text(0)?))),
        "graphql.parse_schema" => fallible!(|call| or_undefined(parse_schema(call.text(0)?))),
        "graphql.parse" => fallible!(|call| or_undefined(verified(call))),
        "graphql.is_valid" => {
            fallible!(|call| or_undefined(verified(call)).map(|both| Some(both.is_some())))
        }
        "graphql.parse_and_verify" => fallible!(|call| or_undefined(verified(call)).map(|both| {
            Some(
                both.map_or(json!([false, {}, {}]), |[query, schema]| json!([true, query, schema])),
            )
        })),
        "graphql.schema_is_valid" => fallible!(|call| {
            let schema = argument(call, 0, parse_schema).and_then(|it| Schema::new(&it));
            or_undefined(schema).map(|schema| Some(schema.is_some()))
        }),
        _ => return None,
    })
}

/// An argument is text, or what an earlier call made of some.
fn argument(call: &Call, index: usize, parse: Parse) -> Result<Value, Stop> {
    match call.arguments.get(index) {
        Some(Term::String(text)) => parse(text),
        Some(given @ Term::Object(_)) => {
            let mut document = crate::json::of(given);
            tree::prune(&mut document);
            require(tree::read_back(&mut document)).map(|()| document)
        }
        _ => Err(Stop::Invalid),
    }
}

/// The query and the schema, if the one fits the other.
fn verified(call: &Call) -> Result<[Value; 2], Stop> {
    let query = argument(call, 0, parse_query)?;
    let schema = argument(call, 1, parse_schema)?;
    query::check(&Schema::new(&schema)?, &query)?;
    Ok([query, schema])
}
