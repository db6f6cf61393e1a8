//! Errors of compilation, which show the line and a caret under the place.

use std::fmt;

/// How many characters of a long line are shown on either side of the caret.
const CONTEXT: usize = 80;

/// What is wrong with an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Problem {
    #[error("syntax error: {0}")]
    Syntax(String),
    #[error("unknown variable `{0}`")]
    UnknownVariable(String),
    #[error("unknown function `{0}`")]
    UnknownFunction(String),
    #[error("unknown type `{0}`")]
    UnknownType(String),
    #[error("wrong arguments: {0}")]
    Arguments(String),
    #[error("bad literal: {0}")]
    Literal(String),
    #[error("too large: {0}")]
    TooLarge(&'static str),
    /// Only a [`crate::Checker`] finds these.
    #[error("{0}")]
    Type(String),
}

/// A problem at a byte of the source. It is boxed to keep the frames of recursion small.
pub type Located<T> = Result<T, Box<(usize, Problem)>>;

impl Problem {
    pub(crate) fn at<T>(self, at: usize) -> Located<T> {
        Err(Box::new((at, self)))
    }
}

/// Why an expression does not compile, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct CompileError {
    /// What is wrong.
    pub problem: Problem,
    /// The line within the expression, from 1.
    pub line: usize,
    /// The character within that line, from 1.
    pub column: usize,
    /// The known name that an unknown one is nearest to.
    pub suggestion: Option<String>,
    excerpt: String,
}

impl CompileError {
    pub(crate) fn new(source: &str, (at, problem): (usize, Problem)) -> Self {
        let (before, after) = source.split_at(source.floor_char_boundary(at));
        let start = before.rsplit('\n').next().unwrap_or_default();
        let length = start.chars().count();
        let shown = start.chars().skip(length.saturating_sub(CONTEXT));
        let end = after.lines().next().unwrap_or_default().chars().take(CONTEXT);
        let plain = |letter: char| if letter.is_control() { ' ' } else { letter };
        let excerpt = shown.chain(end).map(plain).collect();
        let line = before.matches('\n').count() + 1;
        Self { problem, line, column: length + 1, suggestion: None, excerpt }
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { problem, line, column, suggestion, excerpt } = self;
        let width = (*column).min(CONTEXT + 1);
        write!(out, "line {line}, column {column}: {problem}")?;
        if let Some(name) = suggestion {
            write!(out, "; did you mean `{name}`?")?;
        }
        write!(out, "\n | {excerpt}\n | {:>width$}", "^")
    }
}
