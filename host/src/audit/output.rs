//! This module prints an audit's findings as they come, so that it need not keep them.

use std::io::{self, Write};

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};
use tollgate_api::review::{Decision, Outcome};
use tollgate_cluster::audit::Audited;

use crate::print;
use crate::sarif::Sarif;
use crate::style::{self, plain};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Json,
    Sarif,
}

pub struct Output {
    format: Format,
    sarif: Sarif,
    objects: u64,
    rows: u64,
    violations: u64,
}

impl Output {
    pub fn begin(format: Format) -> Result<Self> {
        let mut sarif = Sarif::default();
        print(|out| match format {
            Format::Table => Ok(()),
            Format::Json => write!(out, "{{\"results\": ["),
            Format::Sarif => Sarif::begin(out).map(|begun| sarif = begun),
        })?;
        Ok(Self { format, sarif, objects: 0, rows: 0, violations: 0 })
    }

    pub fn add(&mut self, judged: &[(Audited, Decision)]) -> Result<()> {
        self.objects += judged.len() as u64;
        let outcomes = judged.iter().flat_map(|(_, decision)| &decision.outcomes);
        self.violations += outcomes
            .filter(|each| matches!(each.outcome, Outcome::Denied { .. } | Outcome::Fault(_)))
            .count() as u64;
        print(|out| {
            judged.iter().try_for_each(|(object, decision)| self.write(object, decision, out))
        })
    }

    fn write(
        &mut self,
        object: &Audited,
        decision: &Decision,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Audited { kind, namespace, name, .. } = object;
        if self.format == Format::Sarif {
            let (path, location) = sarif_location(namespace, kind, name);
            return self.sarif.add(&path, &location, decision, out);
        }
        for each in &decision.outcomes {
            let Some(message) = each.outcome.message() else { continue };
            let is_first = self.rows == 0;
            let outcome = each.outcome.name();
            self.rows += 1;
            if self.format == Format::Json {
                let mut entry = json!(object);
                entry["policy"] = json!(each.policy);
                entry["outcome"] = json!(outcome);
                entry["message"] = json!(message);
                write!(out, "{}\n{}", if is_first { "" } else { "," }, style::json(entry))?;
                continue;
            }
            if is_first {
                row(["NAMESPACE", "OBJECT", "POLICY", "OUTCOME", "MESSAGE"], out)?;
            }
            row([namespace, &format!("{kind}/{name}"), &each.policy, outcome, &message], out)?;
        }
        Ok(())
    }

    pub fn objects(&self) -> u64 {
        self.objects
    }

    /// Returns the number of denials and faults.
    pub fn end(self, problems: &[String]) -> Result<u64> {
        let Self { objects, violations, .. } = self;
        print(|out| match self.format {
            Format::Table => writeln!(out, "{objects} objects audited, {violations} violations"),
            Format::Json => {
                let counts = format!("\"objects\": {objects}, \"violations\": {violations}");
                writeln!(out, "\n], {counts}, \"problems\": {}}}", style::json(json!(problems)))
            }
            Format::Sarif => self.sarif.end(out),
        })?;
        Ok(violations)
    }
}

/// An object's full name, and its place for SARIF.
pub fn sarif_location(namespace: &str, kind: &str, name: &str) -> (String, Value) {
    let path = format!("{namespace}/{kind}/{name}").trim_start_matches('/').to_owned();
    let location = json!({"name": name, "fullyQualifiedName": path, "kind": "resource"});
    (path, json!({"logicalLocations": [location]}))
}

fn row(cells: [&str; 5], out: &mut dyn Write) -> io::Result<()> {
    let [namespace, object, policy, outcome, message] = cells.map(plain);
    writeln!(out, "{namespace:<20} {object:<40} {policy:<24} {outcome:<8} {message}")
}
