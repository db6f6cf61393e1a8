//! This module renders test results as JUnit XML, with a suite for each test.

use anyhow::Result;

use super::{Ran, report};
use crate::junit::{self, Case, Status};

pub fn render(results: &[Ran]) -> Result<String> {
    let tests = results.chunk_by(|a, b| (&a.file, &a.test) == (&b.file, &b.test));
    junit::render(tests.map(|cases| (cases[0].test.clone(), cases.iter().map(case).collect())))
}

fn case(ran: &Ran) -> Case {
    let (status, details) = match ran.failures.first() {
        Some(first) => (Status::Failed(first.to_string()), report::details(ran)),
        None if ran.is_unmatched => (Status::Skipped, Vec::new()),
        None => (Status::Passed, Vec::new()),
    };
    Case { name: ran.case.clone(), status, details, time: Some(ran.elapsed) }
}
