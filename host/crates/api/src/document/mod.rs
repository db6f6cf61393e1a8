//! This module reads YAML and JSON files the way kubectl does, so that a manifest means the same to
//! Tollgate as to a cluster.

mod edit;
mod lines;

use bytes::Bytes;
pub use edit::replace;
pub use lines::{line_of, line_of_key};
use serde::{Deserialize, Serialize};
use tollgate_yaml::{self as yaml, Duplicates};

use crate::json::{self, Cursor, SyntaxError};

/// The size limit for one file of documents.
pub const MAX_FILE_BYTES: u64 = 512 << 20;

/// One object from a file.
#[derive(Clone, Debug)]
pub struct Document {
    pub json: Bytes,
    /// The line on which the object starts, counted from 1.
    pub line: usize,
    pub api_version: String,
    pub kind: String,
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct DocumentError {
    pub line: usize,
    pub cause: String,
}

impl DocumentError {
    pub fn new(line: usize, cause: impl ToString) -> Self {
        Self { line, cause: cause.to_string() }
    }
}

/// A document before any `List` is split into its items.
struct Parsed {
    json: Bytes,
    line: usize,
    /// The line of each of its `items`.
    item_lines: Vec<usize>,
}

/// Every object in a file. Empty documents are passed over, and lists give their items. A key may
/// not be given twice, since half of a policy would then be lost.
pub fn parse(file: &[u8]) -> Result<Vec<Document>, DocumentError> {
    objects(file, Duplicates::Refused)
}

/// As [`parse`], for what kubectl will be given. It takes the last value of a key that is given twice.
pub fn manifests(file: &[u8]) -> Result<Vec<Document>, DocumentError> {
    objects(file, Duplicates::LastWins)
}

fn objects(file: &[u8], duplicates: Duplicates) -> Result<Vec<Document>, DocumentError> {
    let mut documents = Vec::new();
    for parsed in split(file, duplicates)? {
        flatten(parsed, None, 0, &mut documents)?;
    }
    Ok(documents)
}

/// Every document in a file, whatever it holds, with its line.
pub fn values(file: &[u8]) -> Result<Vec<(usize, serde_json::Value)>, DocumentError> {
    let tree = |Parsed { json, line, .. }| {
        Ok((line, json::tree(&json).map_err(|error| DocumentError::new(line, error))?))
    };
    split(file, Duplicates::Refused)?.into_iter().map(tree).collect()
}

/// Writes one YAML document, quoting each string that kubectl would read as another type.
pub fn to_yaml(value: &impl Serialize) -> Result<String, serde_saphyr::SerializeError> {
    serde_saphyr::to_string(value)
}

fn split(file: &[u8], duplicates: Duplicates) -> Result<Vec<Parsed>, DocumentError> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(file);
    if damaged {
        let line =
            text.split(char::REPLACEMENT_CHARACTER).next().map_or(1, |t| t.split('\n').count());
        return Err(DocumentError::new(line, "the text is not UTF-8; save the file as UTF-8"));
    }
    let Some(inside) = text.trim_start().strip_prefix('{') else {
        return split_yaml(&text, duplicates);
    };
    // YAML can start with a brace too.
    split_json(&text).or_else(|json_error| {
        let meant_as_json = inside.trim_start().starts_with('"') && !text.contains("\n---");
        split_yaml(&text, duplicates)
            .map_err(|error| if meant_as_json { json_error } else { error })
    })
}

/// Passes over empty documents.
fn split_yaml(text: &str, duplicates: Duplicates) -> Result<Vec<Parsed>, DocumentError> {
    let mut documents = Vec::new();
    let read = yaml::read(text, duplicates, |yaml::Document { value, line, item_lines }| {
        if value.is_null() || value.as_object().is_some_and(|members| members.is_empty()) {
            return Some(0);
        }
        let json = Bytes::from(json::bytes(&value));
        let kept = json.len();
        documents.push(Parsed { json, line, item_lines });
        Some(kept)
    });
    read.map_err(|error| DocumentError::new(error.line, error.cause))?;
    Ok(documents)
}

fn split_json(text: &str) -> Result<Vec<Parsed>, DocumentError> {
    let bytes = Bytes::copy_from_slice(text.as_bytes());
    let mut counted = 0;
    let mut line = 1;
    let mut line_at = |offset: usize| {
        line += bytes[counted..offset].iter().filter(|byte| **byte == b'\n').count();
        counted = offset;
        line
    };
    let mut documents = Vec::new();
    let mut cursor = Cursor::new(&bytes);
    while cursor.peek().is_some() {
        let start = cursor.offset();
        let line = line_at(start);
        let mut item_lines = Vec::new();
        let scanned = cursor.members(|key, cursor| {
            if !key.is("items") || cursor.peek() != Some(b'[') {
                return cursor.value().map(drop);
            }
            item_lines.clear();
            cursor.items(|cursor| {
                cursor.peek();
                item_lines.push(line_at(cursor.offset()));
                cursor.value().map(drop)
            })
        });
        scanned.map_err(|SyntaxError { expected, offset }| {
            DocumentError::new(line_at(offset), format!("invalid JSON: expected {expected}"))
        })?;
        documents.push(Parsed { json: bytes.slice(start..cursor.offset()), line, item_lines });
    }
    Ok(documents)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Type {
    api_version: Option<String>,
    kind: Option<String>,
}

/// `implied` is the type that the enclosing list, such as a PodList, gives its items.
fn flatten(
    Parsed { mut json, line, item_lines }: Parsed,
    implied: Option<(&str, &str)>,
    depth: usize,
    out: &mut Vec<Document>,
) -> Result<(), DocumentError> {
    const MAX_LIST_DEPTH: usize = 16;
    let fail = |cause: &str| DocumentError::new(line, cause);
    if json.first() != Some(&b'{') {
        return Err(fail("expected an object with apiVersion and kind"));
    }
    let stated: Type = serde_json::from_slice(&json)
        .map_err(|_| fail("apiVersion and kind must each be one string"))?;
    let (api_version, kind) = match (stated.api_version, stated.kind, implied) {
        (Some(api_version), Some(kind), _) if !api_version.is_empty() && !kind.is_empty() => {
            (api_version, kind)
        }
        (None, None, Some((api_version, kind))) => {
            let mut object: serde_json::Value =
                json::tree(&json).map_err(|error| DocumentError::new(line, error))?;
            object["apiVersion"] = api_version.into();
            object["kind"] = kind.into();
            json = json::bytes(&object).into();
            (api_version.to_owned(), kind.to_owned())
        }
        (None, Some(kind), _) if kind == "List" => ("v1".to_owned(), kind),
        (_, Some(kind), _) if !kind.is_empty() => return Err(fail("the object has no apiVersion")),
        _ => return Err(fail("the object has no kind")),
    };

    // As in kubectl, `items` makes a list, whatever the kind is called.
    let Some(items) = json::member(&json, "items").filter(|items| items[0] == b'[') else {
        if kind != "List" {
            out.push(Document { json, line, api_version, kind });
        } else if json::member(&json, "items").is_some() {
            return Err(fail("the items of a List must be a sequence"));
        }
        return Ok(());
    };
    if depth == MAX_LIST_DEPTH {
        return Err(fail("lists are nested more than 16 deep"));
    }
    let mut slices = Vec::new();
    Cursor::new(items)
        .items(|cursor| cursor.value().map(|item| slices.push(json.slice_ref(item))))
        .map_err(|error| DocumentError::new(line, error))?;
    let item_kind =
        Some(kind.strip_suffix("List").unwrap_or(&kind)).filter(|kind| !kind.is_empty());
    for (index, json) in slices.into_iter().enumerate() {
        let line = item_lines.get(index).copied().unwrap_or(line);
        let implied = item_kind.map(|kind| (api_version.as_str(), kind));
        flatten(Parsed { json, line, item_lines: Vec::new() }, implied, depth + 1, out)?;
    }
    Ok(())
}
