//! This module prints test results for people, with a diff where objects differ.

use std::io::{self, Write};

use anstyle::Style;
use serde_json::Value;
use similar::TextDiff;
use tollgate_api::{document, redact};
use tollgate_engine::harness::Failure;

use super::Ran;
use crate::guests;
use crate::style::{BAD, DIM, GOOD, NOTE, plain};

pub fn write(results: &[Ran], out: &mut dyn Write) -> io::Result<()> {
    for ran in results {
        let (style, word) = match (ran.failures.is_empty(), ran.updated) {
            (false, _) => (BAD, "FAIL"),
            (true, true) => (NOTE, "updated"),
            _ if ran.is_unmatched => (NOTE, "unmatched"),
            (true, false) => (GOOD, "ok"),
        };
        writeln!(out, "{style}{word:<7}{style:#} {}/{}", plain(&ran.test), plain(&ran.case))?;
        if !ran.failures.is_empty() {
            writeln!(out, "        {DIM}in {}{DIM:#}", plain(&ran.file.to_string_lossy()))?;
        }
        for line in details(ran) {
            let style = match line.chars().next() {
                Some('-') => BAD,
                Some('+') => GOOD,
                Some('@') => DIM,
                _ => Style::new(),
            };
            writeln!(out, "        {style}{}{style:#}", plain(&line))?;
        }
    }
    let failed = results.iter().filter(|ran| !ran.failures.is_empty()).count();
    let unmatched = results.iter().filter(|ran| ran.is_unmatched).count();
    let more = if unmatched == 0 { String::new() } else { format!(", {unmatched} unmatched") };
    writeln!(out, "\n{} passed, {failed} failed{more}", results.len() - failed - unmatched)
}

/// Why a case failed, and then its policies' logs and stacks. The lines are yet to be escaped.
pub fn details(ran: &Ran) -> Vec<String> {
    let mut lines: Vec<_> = ran.failures.iter().flat_map(explain).collect();
    // `--update` may have made it pass.
    if !lines.is_empty() {
        lines.extend(ran.guests.iter().flat_map(guests::lines));
    }
    lines
}

/// The failure, and then any difference as a unified diff.
pub fn explain(failure: &Failure) -> Vec<String> {
    // A message may quote an object, so its further lines must not pass for results or for a diff.
    let mut lines: Vec<_> = failure.to_string().lines().map(str::to_owned).collect();
    lines.iter_mut().skip(1).for_each(|line| line.insert_str(0, "| "));
    if let Some((wanted, got)) = failure.difference() {
        let [wanted, got] = redact::pair(wanted, got).map(|object| sorted_yaml(&object));
        let diff = TextDiff::from_lines(&wanted, &got);
        let diff = diff.unified_diff().header("expected", "actual").to_string();
        lines.extend(diff.lines().map(str::to_owned));
    }
    lines
}

/// The order of keys means nothing, so it must not show as a difference.
fn sorted_yaml(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    document::to_yaml(&value).unwrap_or_else(|_| format!("{value:#}"))
}
