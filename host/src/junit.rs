//! This module renders results as JUnit XML, for CI systems.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::style::plain;

pub struct Case {
    pub name: String,
    pub status: Status,
    /// Lines that say why it failed, or what else there is to know.
    pub details: Vec<String>,
    pub time: Option<Duration>,
}

pub enum Status {
    Passed,
    Skipped,
    Failed(String),
}

/// Takes each suite's name and cases.
pub fn render(suites: impl IntoIterator<Item = (String, Vec<Case>)>) -> Result<String> {
    let mut report = Report::new("tollgate");
    for (name, cases) in suites {
        let name = plain(&name);
        let mut suite = TestSuite::new(&name);
        suite.add_test_cases(cases.into_iter().map(|case| test_case(case, &name)));
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn test_case(Case { name, status, details, time }: Case, suite: &str) -> TestCase {
    let details = Vec::from_iter(details.iter().map(|line| plain(line))).join("\n");
    let mut case = TestCase::new(plain(&name), TestCaseStatus::success());
    match status {
        Status::Passed if details.is_empty() => {}
        Status::Passed => case.system_out = Some(details.into()),
        Status::Skipped => case.status = TestCaseStatus::skipped(),
        Status::Failed(message) => {
            case.status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            case.status.set_message(plain(&message)).set_description(details);
        }
    }
    case.set_classname(suite);
    case.time = time;
    case
}
