//! This module prints test results as JSON, for programs.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::coverage::Group;
use super::{Ran, report};
use crate::style;

pub fn write(results: &[Ran], coverage: Option<&[Group]>, out: &mut dyn Write) -> io::Result<()> {
    let mut results = json!({"results": Vec::from_iter(results.iter().map(case))});
    if let Some(groups) = coverage {
        results["coverage"] = json!(groups);
    }
    writeln!(out, "{}", style::json(format_args!("{results:#}")))
}

fn case(ran: &Ran) -> Value {
    let result = if !ran.failures.is_empty() {
        "failed"
    } else if ran.updated {
        "updated"
    } else if ran.is_unmatched {
        "unmatched"
    } else {
        "passed"
    };
    let failures = ran.failures.iter().map(|failure| report::explain(failure).join("\n"));
    json!({
        "file": ran.file.to_string_lossy(),
        "test": ran.test,
        "case": ran.case,
        "result": result,
        "failures": Vec::from_iter(failures),
        "guests": ran.guests,
        "microseconds": ran.elapsed.as_micros(),
    })
}
