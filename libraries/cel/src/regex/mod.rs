//! Go's regular expressions.
//!
//! A literal pattern becomes tables inside the program, which a request only walks. A pattern that
//! is computed, or whose tables would be large, is compiled when it is first used and run by a
//! slower engine. Both take time linear in the text.

mod syntax;
mod table;

use std::cell::RefCell;
use std::ops::Range;

use regex_automata::Input;
use regex_automata::nfa::thompson::pikevm::{self, PikeVM};
use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_syntax::hir::{Hir, Look};

use crate::error::{Result, invalid};

const MAX_NFA_BYTES: usize = 4 << 20;
const MAX_CACHED: usize = 8;

fn nfa(pattern: &Hir, reverse: bool) -> Result<NFA> {
    let captures = if reverse { WhichCaptures::None } else { WhichCaptures::Implicit };
    let config = thompson::Config::new()
        .nfa_size_limit(Some(MAX_NFA_BYTES))
        .which_captures(captures)
        .reverse(reverse);
    let built = thompson::Compiler::new().configure(config).build_from_hir(pattern);
    built.map_err(|_| too_large())
}

pub fn capturing(pattern: &str) -> Result<PikeVM> {
    let config = thompson::Config::new().nfa_size_limit(Some(MAX_NFA_BYTES));
    let built = thompson::Compiler::new()
        .configure(config)
        .build_from_hir(&syntax::parse_as(pattern, true)?);
    built.and_then(PikeVM::new_from_nfa).map_err(|_| too_large())
}

fn too_large() -> crate::Error {
    invalid!("error parsing regexp: expression too large")
}

/// Checks a pattern and builds its tables, unless they would be large. Only with `spans` can the
/// tables say where a match starts.
pub fn tables(pattern: &str, spans: bool) -> Result<Option<Vec<u8>>> {
    let pattern = syntax::parse(pattern)?;
    let forward = nfa(&pattern, false)?;
    // `\B` holds between the bytes of one character, and the tables cannot tell.
    if pattern.properties().look_set().contains(Look::WordAsciiNegate) {
        return Ok(None);
    }
    let backward = if spans { Some(nfa(&pattern, true)?) } else { None };
    Ok(table::build(&forward, backward.as_ref()))
}

/// The patterns most recently compiled during one session.
#[derive(Default)]
pub struct Cache(RefCell<Vec<(String, PikeVM, pikevm::Cache)>>);

/// A pattern, with its tables if the program has them.
pub struct Pattern<'a> {
    pub source: &'a str,
    pub tables: Option<&'a [u8]>,
    pub cache: &'a Cache,
}

impl Pattern<'_> {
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
                let engine = PikeVM::new_from_nfa(nfa(&syntax::parse(self.source)?, false)?);
                let engine = engine.map_err(|_| too_large())?;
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
