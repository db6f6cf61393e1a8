//! This module prints the results of `check` as text, JSON or YAML.

use std::io::{self, Write};

use json_patch::PatchOperation;
use serde::Serialize;
use serde_json::value::RawValue;
use tollgate_api::json;
use tollgate_api::review::{Outcome, PolicyOutcome};
use tollgate_engine::harness::Explanation;
use tollgate_sandbox::GuestReport;

use super::Checked;
use super::shown::Shown;
use crate::guests;
use crate::style::{self, BAD, DIM, GOOD, NOTE, plain};

/// What stands before each detail of a result.
const INDENT: &str = "         ";

pub fn summary(results: &[Checked]) -> String {
    let count = |test: fn(&Checked) -> bool| results.iter().filter(|each| test(each)).count();
    let denied = count(|each| !each.decision.allowed());
    format!(
        "{} {}: {} allowed, {denied} denied, {} mutated, {} matched no policy",
        results.len(),
        if results.len() == 1 { "object" } else { "objects" },
        results.len() - denied,
        count(|each| !each.decision.patch().is_empty()),
        count(|each| each.decision.outcomes.is_empty()),
    )
}

/// Prints each result. Unless `all` is set, only those with a denial or a warning are printed.
pub fn text<'a>(
    results: impl Iterator<Item = Shown<'a>>,
    all: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    for shown in results {
        let Checked { file, line, guests, .. } = shown.checked;
        let decision = &*shown.decision;
        let explanation = shown.explanation();
        let is_quiet = decision.allowed() && decision.warnings().is_empty() && guests.is_empty();
        if !all && explanation.is_none() && is_quiet {
            continue;
        }
        let (style, word) = match decision {
            _ if !decision.allowed() => (BAD, "denied"),
            _ if decision.outcomes.is_empty() => (DIM, "no match"),
            _ if decision.patch().is_empty() => (GOOD, "allowed"),
            _ => (GOOD, "mutated"),
        };
        writeln!(
            out,
            "{style}{word:<8}{style:#} {} {DIM}{}:{line}{DIM:#}",
            plain(&shown.title()),
            plain(file)
        )?;
        if let Some((_, message)) = decision.denial() {
            writeln!(out, "{INDENT}{}", style::block(message, INDENT))?;
        }
        for warning in decision.warnings() {
            writeln!(out, "{INDENT}{NOTE}warning:{NOTE:#} {}", plain(warning))?;
        }
        for line in guests.iter().flat_map(guests::lines) {
            writeln!(out, "{INDENT}{}", plain(&line))?;
        }
        if let Some(explanation) = explanation {
            explain(&explanation, out)?;
            continue;
        }
        for PolicyOutcome { policy, outcome, denies, .. } in &decision.outcomes {
            if let (Outcome::Patched(operations), true) = (outcome, all) {
                for operation in operations {
                    writeln!(out, "{INDENT}{DIM}{policy}: {}{DIM:#}", style::json(operation))?;
                }
            } else if let Outcome::Excepted(reason) = outcome {
                writeln!(out, "{INDENT}{NOTE}excepted:{NOTE:#} {policy}: {}", plain(reason))?;
            } else if let Some(message) = outcome.message().filter(|_| !denies)
                && decision.audit_annotations().contains_key(&**policy)
            {
                writeln!(out, "{INDENT}{NOTE}audit:{NOTE:#} {policy}: {}", plain(&message))?;
            }
        }
    }
    Ok(())
}

/// The policies that matched come first, since they are what the reader looks for.
fn explain(explanations: &[Explanation], out: &mut dyn Write) -> io::Result<()> {
    let (matched, others): (Vec<_>, Vec<_>) = explanations.iter().partition(|each| each.matched);
    for Explanation { policy, reason, patch, microseconds, .. } in matched {
        let time = microseconds.map(|micros| format!(" ({micros} µs)")).unwrap_or_default();
        writeln!(out, "       + {policy}: {}{DIM}{time}{DIM:#}", plain(reason))?;
        for operation in patch {
            writeln!(out, "           {DIM}{}{DIM:#}", style::json(operation))?;
        }
    }
    for Explanation { policy, reason, .. } in others {
        writeln!(out, "       {DIM}- {policy}: {}{DIM:#}", plain(reason))?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Entry<'a> {
    file: &'a str,
    line: usize,
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    allowed: bool,
    code: Option<u16>,
    message: Option<&'a str>,
    warnings: &'a [String],
    patch: &'a [PatchOperation],
    object: Option<&'a RawValue>,
    verdicts: &'a [PolicyOutcome],
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<&'a [Explanation]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    guests: &'a [GuestReport],
}

/// One result on each line.
pub fn json<'a>(results: impl Iterator<Item = Shown<'a>>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{{\"results\": [")?;
    for (index, shown) in results.enumerate() {
        let Checked { file, line, subject, guests, .. } = shown.checked;
        let decision = &shown.decision;
        let attributes = &subject.request.attributes;
        let object = shown.object();
        let explanation = shown.explanation();
        let entry = Entry {
            file,
            line: *line,
            kind: &attributes.kind.kind,
            namespace: attributes.is_namespaced().then_some(&attributes.namespace),
            name: &subject.name,
            allowed: decision.allowed(),
            code: decision.denial().map(|(code, _)| code),
            message: decision.denial().map(|(_, message)| message),
            warnings: decision.warnings(),
            patch: decision.patch(),
            object: object.as_deref().map(serde_json::from_slice).transpose()?,
            verdicts: &decision.outcomes,
            explanation: explanation.as_deref(),
            guests,
        };
        writeln!(out, "{}", if index == 0 { "" } else { "," })?;
        out.write_all(style::json(serde_json::to_string(&entry)?).as_bytes())?;
    }
    writeln!(out, "\n]}}")
}

/// This output is for applying, so it keeps secrets. Denied objects are printed too, so that none
/// is lost. The exit code reports the denial.
pub fn yaml(results: &[Checked], out: &mut dyn Write) -> io::Result<()> {
    let objects = results.iter().filter_map(|checked| Some((checked, checked.object()?)));
    for (index, (checked, object)) in objects.enumerate() {
        let failed = |cause: &dyn std::error::Error| {
            io::Error::other(format!("{}: line {}: {cause}", checked.file, checked.line))
        };
        let tree: serde_json::Value = json::tree(&object).map_err(|error| failed(&error))?;
        let text = style::yaml(&tree).map_err(|error| failed(&error))?;
        write!(out, "{}{text}", if index == 0 { "" } else { "---\n" })?;
    }
    Ok(())
}
