//! A string that is borrowed where it can be.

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
    #[inline(always)]
    pub(crate) fn part(&self, pick: impl FnOnce(&str) -> &str) -> Self {
        match self {
            Self::Borrowed(text) => Self::Borrowed(pick(text)),
            Self::Shared(text) => Self::copy(pick(text)),
        }
    }

    /// The same for a `piece` that is a slice of this text.
    #[inline(always)]
    pub(crate) fn piece(&self, piece: &str) -> Self {
        let start = piece.as_ptr().addr() - self.as_ptr().addr();
        self.part(|text| &text[start..start + piece.len()])
    }

    #[inline(never)]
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
