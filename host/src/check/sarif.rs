//! This module prints the results of `check` as SARIF, with each object's file and line.

use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Checked;
use super::shown::Shown;
use crate::sarif::Sarif;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn write<'a>(results: impl Iterator<Item = Shown<'a>>, out: &mut dyn Write) -> io::Result<()> {
    let mut sarif = Sarif::begin(out)?;
    for shown in results {
        sarif.add(&shown.title(), &location(shown.checked), &shown.decision, out)?;
    }
    sarif.end(out)
}

fn location(checked: &Checked) -> Value {
    let path = checked.file.strip_prefix("./").unwrap_or(&checked.file);
    json!({"physicalLocation": {
        "artifactLocation": {"uri": utf8_percent_encode(path, ESCAPED).to_string()},
        "region": {"startLine": checked.line},
    }})
}
