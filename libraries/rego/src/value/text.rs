//! A string that is borrowed where it can be.

use std::cmp::Ordering;
use std::ops::Deref;
use std::rc::Rc;

/// The text of a string or a number.
#[derive(Clone)]
pub enum Text<'a> {
    /// Part of the request or the program.
    Borrowed(&'a str),
    /// Computed, or part of an object that was looked up.
    Shared(Rc<str>),
}

impl Text<'_> {
    /// The part that `pick` chooses. A part of shared text is a copy, so that keeping one name
    /// does not keep the whole object that it came from.
    #[inline]
    pub(crate) fn part(&self, pick: impl FnOnce(&str) -> &str) -> Self {
        match self {
            Self::Borrowed(text) => Self::Borrowed(pick(text)),
            Self::Shared(text) => Self::copy(pick(text)),
        }
    }

    pub(crate) fn copy(text: &str) -> Self {
        Self::Shared(text.into())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self::Borrowed(text)
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self::Shared(text.into())
    }
}

/// Most keys differ in their first byte, and Wasm has no instruction that compares memory.
#[inline]
pub(super) fn order(a: &str, b: &str) -> Ordering {
    a.as_bytes().first().cmp(&b.as_bytes().first()).then_with(|| a.cmp(b))
}
