//! `Globs` is a list of patterns with `*` and `?`.

use tollgate_kubernetes::wildcard;

#[derive(PartialEq)]
pub(super) struct Globs(Vec<String>);

impl Globs {
    pub(super) fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(patterns.into_iter().map(|pattern| pattern.as_ref().to_owned()).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// An absent value, such as the namespace of a Node, matches no pattern.
    pub(super) fn match_any<'a>(&self, values: impl IntoIterator<Item = &'a String>) -> bool {
        let mut present = values.into_iter().filter(|value| !value.is_empty());
        present.any(|value| self.0.iter().any(|glob| wildcard::matches(glob, value)))
    }

    /// Like [`Self::match_any`], but an empty list sets no condition.
    pub(super) fn match_any_or_are_empty<'a>(
        &self,
        values: impl IntoIterator<Item = &'a String>,
    ) -> bool {
        self.is_empty() || self.match_any(values)
    }
}
