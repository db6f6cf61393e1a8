//! This module streams findings as SARIF 2.1.0, for code review tools.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_api::review::{Decision, Outcome};

use crate::style;

#[derive(Default)]
pub struct Sarif {
    policies: BTreeSet<Arc<str>>,
    has_results: bool,
}

impl Sarif {
    pub fn begin(out: &mut dyn Write) -> io::Result<Self> {
        let schema = "https://json.schemastore.org/sarif-2.1.0.json";
        write!(out, r#"{{"$schema": "{schema}", "version": "2.1.0", "runs": [{{"results": ["#)?;
        Ok(Self::default())
    }

    /// An outcome that denies the request is an error. One that the policy's mode or failure policy
    /// lets pass is a warning.
    pub fn add(
        &mut self,
        title: &str,
        location: &Value,
        decision: &Decision,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for each in &decision.outcomes {
            self.policies.insert(each.policy.clone());
            let is_finding = !matches!(each.outcome, Outcome::Excepted(_));
            let Some(message) = each.outcome.message().filter(|_| is_finding) else { continue };
            let result = json!({
                "ruleId": each.policy,
                "level": if each.denies { "error" } else { "warning" },
                "message": {"text": literal(&format!("{title}: {message}"))},
                "locations": [location],
            });
            let separator = if std::mem::replace(&mut self.has_results, true) { "," } else { "" };
            write!(out, "{separator}\n{}", style::json(result))?;
        }
        Ok(())
    }

    pub fn end(&self, out: &mut dyn Write) -> io::Result<()> {
        let rules: Vec<_> = self.policies.iter().map(|id| json!({"id": id})).collect();
        let driver =
            json!({"name": "Tollgate", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
        writeln!(out, "\n], \"tool\": {}}}]}}", style::json(json!({"driver": driver})))
    }
}

/// Escapes what SARIF reads as markup even in a plain message: `[text](link)` and `{0}`.
fn literal(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '[' | ']' | '\\' => escaped.extend(['\\', character]),
            '{' | '}' => escaped.extend([character, character]),
            _ => escaped.push(character),
        }
    }
    escaped
}
