//! This module renders test results as JUnit XML, for CI systems.

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Ran, report};
use crate::style::plain;

pub fn render(results: &[Ran]) -> Result<String> {
    let mut report = Report::new("tollgate");
    for cases in results.chunk_by(|a, b| (&a.file, &a.test) == (&b.file, &b.test)) {
        let mut suite = TestSuite::new(plain(&cases[0].test));
        suite.add_test_cases(cases.iter().map(case));
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn case(ran: &Ran) -> TestCase {
    let mut status = match ran.is_unmatched {
        true => TestCaseStatus::skipped(),
        false => TestCaseStatus::success(),
    };
    if let Some(first) = ran.failures.first() {
        let lines: Vec<_> = report::details(ran).iter().map(|line| plain(line)).collect();
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(plain(&first.to_string())).set_description(lines.join("\n"));
    }
    let mut case = TestCase::new(plain(&ran.case), status);
    case.set_classname(plain(&ran.test)).set_time(ran.elapsed);
    case
}
