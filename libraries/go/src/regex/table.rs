//! Deterministic automata as tables that are walked where they lie.
//!
//! `regex-automata` builds the automata. Its own serialised form must be aligned and checked in
//! full before use, which a request cannot afford, so the states are copied into a plainer one:
//! the table's length as a word, the class of each byte, and then 16-bit cells. The first cells
//! are the width of a row and the start states; a row of transitions for each state follows, ending
//! with the one for the end of the text. A state is the index of its row's first cell, doubled,
//! plus one if a match ended a byte earlier. Zero is the state from which nothing matches.

use std::collections::BTreeMap;
use std::ops::Range;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::NFA;
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

/// Bounds the builder's tables, whose cells are twice the size of ours, and its scratch space.
const MAX_BUILD_BYTES: usize = 256 << 10;
const CLASSES_AT: usize = 4;
const CELLS_AT: usize = CLASSES_AT + 256;
/// A byte of each kind that anchors tell apart when it comes just before the search.
const PRECEDING: [Option<u8>; 4] = [None, Some(b'\n'), Some(b'a'), Some(b' ')];

fn kind_of(preceding: Option<&u8>) -> usize {
    match preceding {
        None => 0,
        Some(b'\n') => 1,
        Some(byte) if byte.is_ascii_alphanumeric() || *byte == b'_' => 2,
        Some(_) => 3,
    }
}

/// The table that finds where a match ends, followed by the one that goes back to its start.
pub fn build(forward: &NFA, backward: Option<&NFA>) -> Option<Vec<u8>> {
    let mut tables = build_one(forward, Anchored::No)?;
    if let Some(backward) = backward {
        tables.extend(build_one(backward, Anchored::Yes)?);
    }
    Some(tables)
}

fn build_one(nfa: &NFA, anchored: Anchored) -> Option<Vec<u8>> {
    let (starts, matches) = match anchored {
        Anchored::No => (StartKind::Unanchored, MatchKind::LeftmostFirst),
        _ => (StartKind::Anchored, MatchKind::All),
    };
    let config = dense::Config::new()
        .start_kind(starts)
        .match_kind(matches)
        .accelerate(false)
        .dfa_size_limit(Some(MAX_BUILD_BYTES))
        .determinize_size_limit(Some(MAX_BUILD_BYTES));
    let dfa = dense::Builder::new().configure(config).build_from_nfa(nfa).ok()?;
    let classes: Vec<u8> = (0..=255).map(|byte| dfa.byte_classes().get(byte)).collect();
    let mut examples: Vec<u8> = (0..=255).collect();
    examples.dedup_by_key(|byte| classes[usize::from(*byte)]);
    let width = examples.len() + 1;

    let mut rows = BTreeMap::new();
    let mut states = Vec::new();
    let mut cell_for = |state: StateID, states: &mut Vec<StateID>| {
        if dfa.is_dead_state(state) {
            return Some(0);
        }
        let row = *rows.entry(state).or_insert_with(|| {
            states.push(state);
            states.len() - 1
        });
        let first_cell = 1 + PRECEDING.len() + row * width;
        u16::try_from(2 * first_cell + usize::from(dfa.is_match_state(state))).ok()
    };
    let mut cells = vec![width as u16];
    for preceding in PRECEDING {
        let config = start::Config::new().anchored(anchored).look_behind(preceding);
        cells.push(cell_for(dfa.start_state(&config).ok()?, &mut states)?);
    }
    let mut row = 0;
    while let Some(&state) = states.get(row) {
        for &byte in &examples {
            cells.push(cell_for(dfa.next_state(state, byte), &mut states)?);
        }
        cells.push(cell_for(dfa.next_eoi_state(state), &mut states)?);
        row += 1;
    }
    let mut table = ((CELLS_AT + 2 * cells.len()) as u32).to_le_bytes().to_vec();
    table.extend(classes);
    table.extend(cells.iter().flat_map(|cell| cell.to_le_bytes()));
    Some(table)
}

#[derive(Clone, Copy)]
struct Table<'a>(&'a [u8]);

impl Table<'_> {
    #[inline]
    fn cell(self, index: usize) -> usize {
        let bytes = self.0.get(CELLS_AT + 2 * index..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u16::from_le_bytes(*bytes).into())
    }

    fn start(self, preceding: Option<&u8>) -> usize {
        self.cell(1 + kind_of(preceding))
    }

    /// The state after a byte, or after the end of the text.
    #[inline]
    fn next(self, state: usize, byte: Option<&u8>) -> usize {
        let column = match byte {
            Some(&byte) => self.0.get(CLASSES_AT + usize::from(byte)).map_or(0, |&it| it.into()),
            None => self.cell(0).saturating_sub(1),
        };
        self.cell(state / 2 + column)
    }

    fn end_of_match(self, text: &[u8], from: usize, any: bool) -> Option<usize> {
        let mut state = self.start(text.get(from.wrapping_sub(1)));
        let mut end = None;
        for at in from..=text.len() {
            if state == 0 || (any && end.is_some()) {
                break;
            }
            state = self.next(state, text.get(at));
            end = if state % 2 == 1 { Some(at) } else { end };
        }
        end
    }
}

pub fn is_match(tables: &[u8], text: &[u8]) -> bool {
    Table(tables).end_of_match(text, 0, true).is_some()
}

pub fn find(tables: &[u8], text: &[u8], from: usize) -> Option<Range<usize>> {
    let end = Table(tables).end_of_match(text, from, false)?;
    let forward_length = u32::from_le_bytes(*tables.first_chunk()?);
    let backward = Table(tables.get(forward_length as usize..)?);
    let mut state = backward.start(text.get(end));
    let mut start = end;
    for at in (from..=end).rev() {
        if state == 0 {
            break;
        }
        state = backward.next(state, text.get(at.wrapping_sub(1)));
        start = if state % 2 == 1 { at } else { start };
    }
    Some(start..end)
}
