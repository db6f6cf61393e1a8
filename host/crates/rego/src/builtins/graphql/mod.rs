//! The builtins for GraphQL. apollo-compiler parses and validates, and `tree` gives OPA's form.

mod text;
mod tree;

use apollo_compiler::Schema;
use apollo_compiler::ast::Document;
use apollo_compiler::parser::Parser;
use apollo_compiler::validation::Valid;
use serde_json::{Value, json};
use tollgate_api::review::Fault;

use super::budget::MAX_DEPTH;
use super::{Builtin, Call, Term};

/// Validation takes more than linear time.
const MAX_TOKENS: usize = 15_000;

type Found<T> = Result<Option<T>, Fault>;

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "graphql.parse_query" => {
            bounded!(|call| parse(call.text(0)?, true).map(|it| it.as_ref().map(tree::of)))
        }
        "graphql.parse_schema" => {
            bounded!(|call| parse(call.text(0)?, false).map(|it| it.as_ref().map(tree::of)))
        }
        "graphql.parse" => bounded!(|call| verified(call)),
        "graphql.is_valid" => bounded!(|call| valid_pair(call).map(|it| Some(it.is_some()))),
        "graphql.parse_and_verify" => bounded!(|call| verified(call).map(|it| {
            Some(it.map_or(json!([false, {}, {}]), |[query, schema]| json!([true, query, schema])))
        })),
        "graphql.schema_is_valid" => {
            bounded!(|call| argument(call, 0, false)
                .map(|it| Some(it.as_ref().and_then(schema).is_some())))
        }
        _ => return None,
    })
}

fn parse(text: &str, is_query: bool) -> Found<Document> {
    if text.trim().is_empty() {
        return Ok(Some(Document::new()));
    }
    let mut parser = Parser::new().recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS);
    let parsed = parser.parse_ast(text, "").ok();
    if parser.recursion_reached() > MAX_DEPTH || parser.tokens_reached() > MAX_TOKENS {
        return Err(Fault::Error(format!(
            "GraphQL may have up to {MAX_TOKENS} tokens and {MAX_DEPTH} levels"
        )));
    }
    Ok(parsed
        .filter(|it| it.definitions.iter().all(|it| it.is_executable_definition() == is_query)))
}

/// An argument is text, or what an earlier call made of some.
fn argument(call: &Call, index: usize, is_query: bool) -> Found<Document> {
    match call.arguments.get(index) {
        Some(Term::String(text)) => parse(text, is_query),
        Some(tree @ Term::Object(_)) => parse(&text::of(&tree.json()), is_query),
        _ => Ok(None),
    }
}

fn schema(document: &Document) -> Option<Valid<Schema>> {
    let invalid = match document.to_schema_validate() {
        Ok(valid) => return Some(valid),
        Err(invalid) => invalid,
    };
    // OPA does not insist on a type for queries.
    let is_harmless = invalid
        .errors
        .iter()
        .all(|it| it.error.unstable_error_name() == Some("QueryRootOperationType"));
    is_harmless.then(|| Valid::assume_valid(invalid.partial))
}

fn verified(call: &Call) -> Found<[Value; 2]> {
    Ok(valid_pair(call)?.map(|(query, types)| [&query, &types].map(tree::of)))
}

/// The query and the schema, if the one fits the other.
fn valid_pair(call: &Call) -> Found<(Document, Document)> {
    let both = argument(call, 0, true)?.zip(argument(call, 1, false)?);
    let is_valid = |(query, types): &(Document, Document)| {
        schema(types).is_some_and(|it| query.to_executable_validate(&it).is_ok())
    };
    Ok(both.filter(is_valid))
}
