//! What `make fuzz` runs.

use crate::{Call, Term, resolve};

/// Asserts that a term parses back from its source, and that no builtin panics. An array that ends
/// in a builtin's name is a call of it.
pub fn fuzz(input: &[u8]) {
    let Ok(term) = Term::parse(input.trim_ascii_end()) else { return };
    assert_eq!(Term::parse(term.source().as_bytes()).ok().as_ref(), Some(&term));
    if let Term::Array(mut arguments) = term
        && let Some(Term::String(name)) = arguments.pop()
        && let Ok(found) = resolve([(name, 0)].into())
    {
        found[&0](&Call { arguments, now: jiff::Timestamp::UNIX_EPOCH, trace: &|_| {} }).ok();
    }
}
