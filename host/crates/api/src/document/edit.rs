//! This module replaces one value in a YAML or JSON file, and keeps the rest, comments included.

use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, StructureStyle};

use super::{parse, to_yaml};
use crate::json;

#[derive(Debug, thiserror::Error)]
#[error("it cannot be rewritten in place; move it to a file of its own")]
pub struct NotEditable;

/// Replaces the mapping at `pointer` in the document that starts on `line`.
pub fn replace(
    text: &str,
    line: usize,
    pointer: &str,
    value: &Value,
) -> Result<String, NotEditable> {
    let Place { characters, column, in_block } = locate(text, line, pointer).ok_or(NotEditable)?;
    let offset = |index| text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset);
    let start = offset(characters.start);
    let end = start + text[start..offset(characters.end)].trim_end().len();
    let replacement = if in_block {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let yaml = to_yaml(value).map_err(|_| NotEditable)?;
        yaml.trim_end().replace('\n', &format!("{newline}{:column$}", ""))
    } else {
        value.to_string()
    };
    let edited = [&text[..start], &replacement, &text[end..]].concat();

    // Anchors, merges and block scalars can all make an edit reach further than it looks.
    let trees = |text: &str| -> Option<Vec<(usize, Value)>> {
        let documents = parse(text.as_bytes()).ok()?;
        documents.iter().map(|each| Some((each.line, json::tree(&each.json).ok()?))).collect()
    };
    let (mut wanted, got) = trees(text).zip(trees(&edited)).ok_or(NotEditable)?;
    let target = wanted.iter_mut().find(|(start, _)| *start == line);
    *target.and_then(|(_, tree)| tree.pointer_mut(pointer)).ok_or(NotEditable)? = value.clone();
    let same = wanted.iter().map(|(_, tree)| tree).eq(got.iter().map(|(_, tree)| tree));
    if same { Ok(edited) } else { Err(NotEditable) }
}

struct Place {
    characters: Range<usize>,
    column: usize,
    in_block: bool,
}

/// A mapping or sequence that the parser is inside.
struct Frame {
    /// The container's JSON Pointer in the wanted document. None outside that document.
    pointer: Option<String>,
    is_mapping: bool,
    nodes: usize,
    key: String,
    place: Place,
}

fn locate(text: &str, line: usize, pointer: &str) -> Option<Place> {
    let mut open: Vec<Frame> = Vec::new();
    let mut last_end = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.ok()?;
        if let Event::MappingEnd { .. } | Event::SequenceEnd { .. } = event {
            let mut frame = open.pop()?;
            if !frame.place.in_block {
                last_end = span.start.index() + 1;
            }
            if frame.pointer.as_deref() == Some(pointer) {
                frame.place.characters.end = last_end;
                return Some(frame.place);
            }
            continue;
        }
        if !event.is_node() {
            continue;
        }
        last_end = span.end.index();
        let mut own = None;
        if let Some(parent) = open.last_mut() {
            if parent.is_mapping && parent.nodes % 2 == 0 {
                parent.key = event.scalar().map_or("", |(key, _)| key).to_owned();
            }
            let step =
                if parent.is_mapping { parent.key.clone() } else { parent.nodes.to_string() };
            own = parent.pointer.as_ref().map(|base| format!("{base}/{step}"));
            parent.nodes += 1;
        }
        if let Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } = event {
            let is_mapping = matches!(event, Event::MappingStart { .. });
            let place = Place {
                characters: span.start.index()..span.start.index(),
                column: span.start.col(),
                in_block: matches!(style, StructureStyle::Block),
            };
            let pointer = own.or((is_mapping && span.start.line() == line).then(String::new));
            open.push(Frame { pointer, is_mapping, nodes: 0, key: String::new(), place });
        }
    }
    None
}
