//! Results as SARIF 2.1.0, for code review tools.

use std::collections::BTreeSet;
use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Checked;
use crate::review::Outcome;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A denial that stands is an error. One that its mode lets pass is a warning.
pub fn write(results: &[Checked], out: &mut dyn Write) -> io::Result<()> {
    let mut policies = BTreeSet::new();
    let mut findings = Vec::new();
    for checked in results {
        for each in &checked.decision.outcomes {
            policies.insert(&each.policy);
            let Some(message) =
                each.outcome.message().filter(|_| !matches!(each.outcome, Outcome::Excepted(_)))
            else {
                continue;
            };
            findings.push(json!({
                "ruleId": each.policy,
                "level": if each.denies { "error" } else { "warning" },
                "message": {"text": format!("{}: {message}", checked.title())},
                "locations": [location(checked)],
            }));
        }
    }
    let rules: Vec<_> = policies.into_iter().map(|id| json!({"id": id})).collect();
    let driver = json!({"name": "Tollgate", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": findings}],
    });
    writeln!(out, "{log:#}")
}

fn location(checked: &Checked) -> Value {
    let path = checked.file.strip_prefix("./").unwrap_or(&checked.file);
    json!({"physicalLocation": {
        "artifactLocation": {"uri": utf8_percent_encode(path, ESCAPED).to_string()},
        "region": {"startLine": checked.line},
    }})
}
