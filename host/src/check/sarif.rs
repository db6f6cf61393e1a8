//! This module prints the results of `check` as SARIF, with each object's file and line.

use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Checked;
use crate::sarif::Sarif;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn write(results: &[Checked], out: &mut dyn Write) -> io::Result<()> {
    let mut sarif = Sarif::begin(out)?;
    for checked in results {
        sarif.add(&checked.title(), &location(checked), &checked.decision, out)?;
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
