//! Errors of evaluation, in Kubernetes' wording.
//!
//! An error is boxed, so that the result of the common, successful step stays small.

use std::fmt;

/// The result of a step of evaluation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(ErrorKind, String)>);

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A map lacks the key that was selected.
    NoSuchKey,
    /// An operator or function was given types that it does not take.
    NoSuchOverload,
    /// A value is unfit: an overflow, an index out of range, text that does not parse.
    Invalid,
    /// One expression cost more than Kubernetes allows.
    CostLimit,
    /// The session's expressions together cost more than its budget.
    Budget,
    /// A limit on memory or nesting was reached.
    TooLarge,
    /// The embedder could not supply an input, a look-up or an access check.
    Host,
    /// The bytes are not a program made by this version of the crate.
    Corrupt,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub(crate) fn new(kind: ErrorKind, message: fmt::Arguments) -> Self {
        Self(Box::new((kind, fmt::format(message))))
    }

    /// A failure of the embedder's. No `||`, `&&`, `all` or `exists` forgives it.
    pub fn host(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Host, format_args!("{message}"))
    }

    /// An ordinary error of one of the embedder's functions.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, format_args!("{message}"))
    }

    /// An input that has no value here. It is an ordinary error, as in Kubernetes.
    pub fn unbound(name: &str) -> Self {
        Self::new(ErrorKind::NoSuchKey, format_args!("no such attribute(s): {name}"))
    }

    #[cold]
    pub(crate) fn overload() -> Self {
        Self::new(ErrorKind::NoSuchOverload, format_args!("no such overload"))
    }

    #[cold]
    pub(crate) fn corrupt() -> Self {
        Self::new(ErrorKind::Corrupt, format_args!("the bytes are not a compiled CEL program"))
    }

    #[cold]
    pub(crate) fn too_large(what: &str) -> Self {
        Self::new(ErrorKind::TooLarge, format_args!("operation cancelled: {what}"))
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Whether the error ends the expression even where the other side of `||` or `&&` decides.
    pub fn is_fatal(&self) -> bool {
        !matches!(
            self.kind(),
            ErrorKind::NoSuchKey | ErrorKind::NoSuchOverload | ErrorKind::Invalid
        )
    }
}

/// Formats an error of the kind [`ErrorKind::Invalid`].
macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::Invalid, format_args!($($message)*))
    };
}
pub(crate) use invalid;
