//! `Evidence` is what a Kyverno test's policies made of its resources, to which each entry of its
//! `results` is held.

use serde_json::Value;

use super::expected::{Expected, names};
use super::given::items;
use super::subjects::{Judged, Subjects};
use crate::suite::Failure;

pub struct Evidence<'a> {
    pub subjects: &'a Subjects,
    /// The documents from which `subjects` were made.
    pub written: &'a [Value],
    pub objects: &'a [Value],
    /// For each of `objects`, what each policy made of it.
    pub judged: &'a [Vec<Judged<'a>>],
}

/// One line of the report.
pub struct Row {
    pub resource: String,
    pub failures: Vec<Failure>,
    pub is_unmatched: bool,
}

impl Row {
    fn failing(resource: &str, why: impl Into<String>) -> Self {
        let failures = vec![Failure::Message(why.into())];
        Self { resource: resource.to_owned(), failures, is_unmatched: false }
    }
}

impl Evidence<'_> {
    /// There is at least one row, so that no entry vanishes from the report.
    pub fn rows(&self, expected: &Expected, patched: &[Value]) -> Vec<Row> {
        if let Some(why) = expected.misnaming(self.written) {
            return vec![Row::failing("", why)];
        }
        let resources = expected.resources();
        if resources.is_empty() {
            return self.of_every_object(expected, patched);
        }
        let mut rows = Vec::new();
        for resource in &resources {
            let found = expected.find(resource, self.objects);
            if found.is_empty() {
                rows.push(Row::failing(resource, "the test's resources have none of this name"));
            }
            let of_name = found.into_iter().map(|at| self.row(expected, patched, at));
            rows.extend(requiring_a_match(expected, of_name.collect()));
        }
        rows
    }

    fn of_every_object(&self, expected: &Expected, patched: &[Value]) -> Vec<Row> {
        if self.objects.is_empty() {
            return vec![Row::failing("", "the test has no resources")];
        }
        let rows = (0..self.objects.len()).map(|at| self.row(expected, patched, at));
        requiring_a_match(expected, rows.collect())
    }

    fn row(&self, expected: &Expected, patched: &[Value], at: usize) -> Row {
        let resource = names(&self.objects[at]).join("/");
        if self.is_refused(expected) {
            let why = self.subjects.refusal_of(expected.policy_name());
            return Row::failing(&resource, format!("this rule is refused: {why}"));
        }
        let mut row = Row { resource, failures: Vec::new(), is_unmatched: true };
        for own in self.judged[at].iter().filter(|it| it.policy == expected.policy_name()) {
            for result in own.results.iter().filter(|it| expected.is_about(&it.rule)) {
                row.is_unmatched = false;
                row.failures.extend(expected.failure(result, patched, &own.object));
            }
        }
        row
    }

    fn is_refused(&self, expected: &Expected) -> bool {
        let has_rule = |spec: &Value| {
            items(&spec["rules"])
                .iter()
                .any(|rule| expected.is_about(rule["name"].as_str().unwrap_or_default()))
        };
        let is_written = |policy: &Value| {
            names(policy)[2] == expected.policy_name()
                && (policy["spec"]["rules"].is_null() || has_rule(&policy["spec"]))
        };
        let mut loaded = self.subjects.rules_of(expected.policy_name());
        self.written.iter().any(is_written) && !loaded.any(|rule| expected.is_about(rule))
    }
}

/// Where the rule matches none of these objects, `skip` is the only result that holds.
fn requiring_a_match(expected: &Expected, mut rows: Vec<Row>) -> Vec<Row> {
    if rows.iter().all(|row| row.is_unmatched) {
        for row in &mut rows {
            row.is_unmatched = false;
            if expected.result != "skip" {
                row.failures.push(Failure::Message(format!(
                    "expected {}, but the rule does not match it; if that is the point, expect skip",
                    expected.result
                )));
            }
        }
    }
    rows
}
