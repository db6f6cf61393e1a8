//! YAML as `sigs.k8s.io/yaml` turns it into JSON, for kubectl and OPA.
//!
//! The reader keeps line numbers, and bounds nesting and the expansion of aliases.

#![forbid(unsafe_code)]

mod measure;
mod scalar;

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Tag};

pub use self::measure::{Extent, measure};

/// The most levels that a document may nest.
pub const MAX_DEPTH: usize = 512;
/// Anchors and aliases may take this much memory, plus [`ALIAS_RATIO`] times the file's size.
/// That is for the tree of the document being read, together with the JSON of those before it.
const ALIAS_BYTES: usize = 32 << 20;
const ALIAS_RATIO: usize = 4;

pub struct Document {
    pub value: Value,
    /// The line on which it starts, counted from 1.
    pub line: usize,
    /// The line of each of its `items`.
    pub item_lines: Vec<usize>,
}

/// What becomes of a key that is given twice with different values.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Duplicates {
    #[default]
    Refused,
    LastWins,
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

/// Hands each document to `keep`, which returns how many bytes it has kept of it. That many fewer
/// are left for later aliases. Reading ends early if it returns None.
pub fn read(
    text: &str,
    duplicates: Duplicates,
    mut keep: impl FnMut(Document) -> Option<usize>,
) -> Result<(), Error> {
    let mut options = Options::default();
    options.flow_nesting_limit = MAX_DEPTH + 1;
    options.block_nesting_limit = MAX_DEPTH + 1;
    options.strict_indentation = false;
    let alias_budget = ALIAS_BYTES + ALIAS_RATIO * text.len();
    let mut builder = Builder { alias_budget, duplicates, ..Builder::default() };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| Error {
            line: error.marker().line(),
            cause: format!("invalid YAML: {}", error.info()),
        })?;
        let line = span.start.line();
        builder.accept(event, line).map_err(|cause| Error { line, cause: cause.to_string() })?;
        if let Some(document) = builder.finished.take() {
            let Some(kept) = keep(document) else { break };
            builder.alias_budget = builder.alias_budget.saturating_sub(kept);
        }
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("its aliases expand to too much; write the repeated parts out")]
    AliasBomb,
    #[error("an alias refers to an anchor that is not complete or is in another document")]
    UnknownAlias,
    #[error("a key must be a string; if this is a template, render it first")]
    Key,
    #[error("the key {0:?} is given twice with different values; keep one")]
    Duplicate(String),
    #[error("a merge key (<<) takes a mapping or a sequence of mappings")]
    Merge,
    #[error("!!binary takes base64")]
    Binary,
    #[error(transparent)]
    Scalar(#[from] scalar::NotFinite),
}

#[derive(Default)]
struct Builder {
    /// The document that the last event ended.
    finished: Option<Document>,
    open: Vec<Container>,
    /// The memory that this document's anchors and aliases take.
    alias_bytes: usize,
    anchors: HashMap<usize, (Value, Extent)>,
    alias_budget: usize,
    item_lines: Vec<usize>,
    duplicates: Duplicates,
}

struct Container {
    content: Content,
    anchor: usize,
    line: usize,
}

enum Content {
    Sequence(Vec<Value>),
    Mapping(Mapping),
}

#[derive(Default)]
struct Mapping {
    entries: Map<String, Value>,
    /// Keys that came from a merge, and so may be given again.
    merged: HashSet<String>,
    key: Option<Key>,
}

#[derive(PartialEq)]
enum Key {
    Name(String),
    Merge,
}

impl Builder {
    fn accept(&mut self, event: Event<'_>, line: usize) -> Result<(), Problem> {
        match event {
            Event::SequenceStart { anchor_id, .. } => {
                self.enter(Content::Sequence(Vec::new()), anchor_id, line)
            }
            Event::MappingStart { anchor_id, .. } => {
                self.enter(Content::Mapping(Mapping::default()), anchor_id, line)
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Container { content, anchor, line }) = self.open.pop() else {
                    return Ok(());
                };
                let value = match content {
                    Content::Sequence(items) => Value::Array(items),
                    Content::Mapping(mapping) => Value::Object(mapping.entries),
                };
                self.place(value, anchor, line)
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                if value == "<<"
                    && matches!(style, ScalarStyle::Plain { .. })
                    && let Some(Container { content: Content::Mapping(mapping), .. }) =
                        self.open.last_mut()
                    && mapping.key.is_none()
                {
                    mapping.key = Some(Key::Merge);
                    return Ok(());
                }
                self.place(scalar_value(&value, style, tag.as_deref())?, anchor_id, line)
            }
            Event::Alias { anchor_id, .. } => {
                let (value, extent) = self.anchors.get(&anchor_id).ok_or(Problem::UnknownAlias)?;
                if self.open.len() + extent.depth > MAX_DEPTH {
                    return Err(Problem::TooDeep);
                }
                spend(&mut self.alias_bytes, self.alias_budget, extent)?;
                self.place(value.clone(), 0, line)
            }
            _ => Ok(()),
        }
    }

    fn enter(&mut self, content: Content, anchor: usize, line: usize) -> Result<(), Problem> {
        self.open.push(Container { content, anchor, line });
        if self.open.len() > MAX_DEPTH { Err(Problem::TooDeep) } else { Ok(()) }
    }

    /// Adds a finished value to its container, or ends the document. `anchor` is 0 if there is
    /// none.
    fn place(&mut self, value: Value, anchor: usize, line: usize) -> Result<(), Problem> {
        if anchor != 0 {
            let extent = measure(&value);
            spend(&mut self.alias_bytes, self.alias_budget, &extent)?;
            self.anchors.insert(anchor, (value.clone(), extent));
        }
        if let [Container { content: Content::Mapping(root), .. }, _] = self.open.as_slice()
            && matches!(&root.key, Some(Key::Name(name)) if name == "items")
        {
            self.item_lines.push(line);
        }
        match self.open.last_mut().map(|container| &mut container.content) {
            Some(Content::Sequence(items)) => items.push(value),
            Some(Content::Mapping(mapping)) => mapping.accept(value, self.duplicates)?,
            None => {
                self.anchors.clear();
                self.alias_bytes = 0;
                let item_lines = std::mem::take(&mut self.item_lines);
                self.finished = Some(Document { value, line, item_lines });
            }
        }
        Ok(())
    }
}

fn spend(spent: &mut usize, budget: usize, extent: &Extent) -> Result<(), Problem> {
    *spent += extent.bytes;
    if *spent > budget { Err(Problem::AliasBomb) } else { Ok(()) }
}

impl Mapping {
    fn accept(&mut self, value: Value, duplicates: Duplicates) -> Result<(), Problem> {
        match self.key.take() {
            None => {
                self.key = Some(Key::Name(match value {
                    Value::String(name) => name,
                    Value::Bool(_) | Value::Number(_) => value.to_string(),
                    _ => return Err(Problem::Key),
                }));
            }
            Some(Key::Name(name)) => {
                let overrides_merge = self.merged.remove(&name);
                if duplicates == Duplicates::Refused
                    && !overrides_merge
                    && self.entries.get(&name).is_some_and(|first| *first != value)
                {
                    return Err(Problem::Duplicate(name));
                }
                self.entries.insert(name, value);
            }
            // kubectl lets a merge override the keys above it. In a sequence the first one wins.
            Some(Key::Merge) => {
                let sources = if let Value::Array(items) = value { items } else { vec![value] };
                for source in sources.into_iter().rev() {
                    let Value::Object(entries) = source else { return Err(Problem::Merge) };
                    self.merged.extend(entries.keys().cloned());
                    self.entries.extend(entries);
                }
            }
        }
        Ok(())
    }
}

fn scalar_value(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Problem> {
    match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        None if matches!(style, ScalarStyle::Plain { .. }) => Ok(scalar::resolve(text)?),
        Some(Some(name)) if matches!(&*name, "int" | "float" | "bool" | "null") => {
            Ok(scalar::resolve(text)?)
        }
        Some(Some(name)) if name == "binary" => {
            let encoded: String = text.split_whitespace().collect();
            let decoded = BASE64_STANDARD.decode(encoded).map_err(|_| Problem::Binary)?;
            Ok(String::from_utf8_lossy(&decoded).into())
        }
        _ => Ok(text.into()),
    }
}
