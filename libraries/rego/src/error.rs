//! What is wrong with a program, and where.

use std::fmt::Write;

/// How much of a long line is shown on each side of the caret.
const SHOWN: usize = 100;

/// Why a program is refused, or why its evaluation has no result. The text is for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The Rego cannot be compiled.
    #[error("{0}")]
    Compile(String),
    /// The settings around the Rego are wrong.
    #[error("{0}")]
    Settings(String),
    /// Rules gave different values for one thing, or a builtin that may not fail did.
    #[error("{0}")]
    Conflict(String),
    /// A regular expression that Go might take compiles to too much here.
    #[error("a regular expression is too large")]
    LargePattern,
    /// The entrypoint's value is not what its convention asks for.
    #[error("{0}")]
    Result(String),
    /// The policy reads the request's Namespace, and the cluster has none of this name.
    #[error("the request's Namespace, {0}, is not found")]
    NoNamespace(String),
    /// The bytes are not what the compiler wrote.
    #[error("the program is damaged")]
    Damaged,
}

/// A byte offset in a program's modules, as if they were one text with a gap after each.
pub(crate) type Position = usize;

/// A compile error before it is put into words with its line.
pub(crate) struct Problem {
    pub at: Position,
    pub message: String,
}

impl Problem {
    pub fn new(at: Position, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }
}

/// The text of one module.
#[derive(Clone, Debug)]
pub struct Source<'t> {
    /// What errors call it.
    pub name: String,
    /// The Rego.
    pub text: &'t str,
}

/// The source that holds a position, with its text before and after that.
fn split<'s>(sources: &'s [Source], mut at: Position) -> Option<(&'s str, &'s str, &'s str)> {
    for Source { name, text } in sources {
        match text.split_at_checked(at) {
            Some((before, after)) => return Some((name, before, after)),
            None => at = at.saturating_sub(text.len() + 1),
        }
    }
    None
}

/// The name of the source that holds a position, and the line in it.
pub(crate) fn line_of<'s>(sources: &'s [Source], at: Position) -> Option<(&'s str, usize)> {
    split(sources, at).map(|(name, before, _)| (name, before.matches('\n').count() + 1))
}

/// Puts `NAME:LINE:COLUMN` before the message, and the line and a caret below it.
pub(crate) fn locate(sources: &[Source], at: Position, message: &str) -> String {
    let Some((name, before, after)) = split(sources, at) else { return message.into() };
    let line = before.matches('\n').count() + 1;
    let left = before.rsplit('\n').next().unwrap_or_default();
    let column = left.chars().count() + 1;
    let plain = |character: char| if character.is_control() { ' ' } else { character };
    let left: String = left.chars().skip(column.saturating_sub(SHOWN)).map(plain).collect();
    let left = left.trim_start();
    let mut out = format!("{name}:{line}:{column}: {message}\n | {left}");
    out.extend(after.lines().next().unwrap_or_default().chars().take(SHOWN).map(plain));
    _ = write!(out, "\n | {}^", " ".repeat(left.chars().count()));
    out
}
