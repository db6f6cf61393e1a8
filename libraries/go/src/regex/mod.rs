//! Go's regular expressions.
//!
//! A literal pattern becomes tables inside the program, which a request only walks. A pattern that
//! is computed, or whose tables would be large, is compiled when it is first used and run by a
//! slower engine. Both take time linear in the text.

mod capturing;
mod syntax;
mod table;

use std::cell::RefCell;
use std::ops::Range;

use regex_automata::Input;
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_syntax::hir::{Hir, Look};

pub use self::capturing::{Regex, quote};
use self::syntax::Groups;

const MAX_NFA_BYTES: usize = 4 << 20;
const MAX_CACHED: usize = 8;

/// Why a pattern is refused, in Go's words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("error parsing regexp: {0}")]
pub struct Error(String);

type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn too_large() -> Self {
        Self("expression too large".into())
    }

    /// Whether the pattern passed a limit on size. Go's limits are higher, so it may take it.
    pub fn is_too_large(&self) -> bool {
        *self == Self::too_large()
    }
}

fn nfa(pattern: &Hir, reverse: bool) -> Result<NFA> {
    let captures = if reverse { WhichCaptures::None } else { WhichCaptures::Implicit };
    let config = thompson::Config::new()
        .nfa_size_limit(Some(MAX_NFA_BYTES))
        .which_captures(captures)
        .reverse(reverse);
    let built = thompson::Compiler::new().configure(config).build_from_hir(pattern);
    built.map_err(|_| Error::too_large())
}

/// Checks a pattern and builds its tables, unless they would be large. Only with `spans` can the
/// tables say where a match starts.
pub fn tables(pattern: &str, spans: bool) -> Result<Option<Vec<u8>>> {
    let pattern = syntax::parse(pattern, Groups::Ignore)?;
    let forward = nfa(&pattern, false)?;
    // `\B` holds between the bytes of one character, and the tables cannot tell.
    if pattern.properties().look_set().contains(Look::WordAsciiNegate) {
        return Ok(None);
    }
    let backward = if spans { Some(nfa(&pattern, true)?) } else { None };
    Ok(table::build(&forward, backward.as_ref()))
}

/// The patterns most recently compiled.
#[derive(Default)]
pub struct Cache(RefCell<Vec<(String, PikeVM, pikevm::Cache)>>);

/// A pattern, with its tables if the program has them.
pub struct Pattern<'a> {
    /// The pattern as it was written.
    pub source: &'a str,
    /// What [`tables`] made of it.
    pub tables: Option<&'a [u8]>,
    /// Where it is compiled if it has no tables.
    pub cache: &'a Cache,
}

impl Pattern<'_> {
    /// Whether any part of the text matches.
    pub fn is_match(&self, text: &str) -> Result<bool> {
        match self.tables {
            Some(tables) => Ok(table::is_match(tables, text.as_bytes())),
            None => Ok(self.find(text, 0)?.is_some()),
        }
    }

    /// The leftmost match that starts at or after the byte `from`.
    pub fn find(&self, text: &str, from: usize) -> Result<Option<Range<usize>>> {
        if let Some(tables) = self.tables {
            return Ok(table::find(tables, text.as_bytes(), from));
        }
        let mut cache = self.cache.0.borrow_mut();
        let index = match cache.iter().position(|(source, ..)| source == self.source) {
            Some(index) => index,
            None => {
                let parsed = syntax::parse(self.source, Groups::Ignore)?;
                let engine = PikeVM::new_from_nfa(nfa(&parsed, false)?);
                let engine = engine.map_err(|_| Error::too_large())?;
                let scratch = engine.create_cache();
                cache.truncate(MAX_CACHED - 1);
                cache.insert(0, (self.source.into(), engine, scratch));
                0
            }
        };
        let (_, engine, scratch) = &mut cache[index];
        Ok(engine.find(scratch, Input::new(text).range(from..)).map(|found| found.range()))
    }
}
