//! This module prints the results of `check` for GitHub Actions, for GitLab, and as JUnit XML.

use std::collections::HashMap;
use std::env;
use std::io::{self, Write};
use std::path::{self, Path};

use serde_json::json;
use tollgate_api::digest::Digest;
use tollgate_api::review::Outcome;
use tollgate_engine::routes::Routes;

use super::shown::Shown;
use crate::junit::{self, Case, Status};
use crate::style::{self, plain};

/// What a policy holds against an object, or warns of.
struct Remark {
    /// None for a warning of a policy that allows, which the decision does not name.
    policy: Option<String>,
    denies: bool,
    message: String,
}

fn remarks(shown: &Shown, routes: &Routes) -> Vec<Remark> {
    /// A warning is cut short, so only a message's start is looked for in it.
    const START_CHARACTERS: usize = 60;
    let mut remarks = Vec::new();
    let mut untold = Vec::from_iter(shown.decision.warnings());
    let objecting = shown.decision.outcomes.iter();
    for each in objecting.filter(|each| !matches!(each.outcome, Outcome::Excepted(_))) {
        let Some(mut message) = each.outcome.message() else { continue };
        let start = message.chars().take_while(|it| !it.is_control()).take(START_CHARACTERS);
        let start = String::from_iter(start);
        if !each.denies
            && let Some(index) = untold.iter().position(|warning| warning.contains(&start))
        {
            untold.remove(index);
        }
        let policy = routes.policies().find(|policy| policy.name == each.policy);
        if let Some(advice) = policy.and_then(|policy| policy.spec.message.as_ref())
            && matches!(each.outcome, Outcome::Denied { .. })
        {
            message += &format!(" ({advice})");
        }
        let policy = Some(each.policy.to_string());
        remarks.push(Remark { policy, denies: each.denies, message });
    }
    let unnamed = |text: &String| Remark { policy: None, denies: false, message: text.clone() };
    remarks.extend(untold.into_iter().map(unnamed));
    remarks
}

/// Both systems want a path from the repository's root, which they have in `root_variable`.
fn in_repository(file: &str, root_variable: &str) -> String {
    let from_root = || {
        let root = Path::new(&env::var_os(root_variable)?).canonicalize().ok()?;
        let file = Path::new(file).canonicalize().or_else(|_| path::absolute(file)).ok()?;
        Some(file.strip_prefix(root).ok()?.to_string_lossy().into_owned())
    };
    from_root().unwrap_or_else(|| file.trim_start_matches("./").to_owned())
}

/// A workflow command for each remark, which becomes an annotation.
pub fn github<'a>(
    results: impl Iterator<Item = Shown<'a>>,
    routes: &Routes,
    out: &mut dyn Write,
) -> io::Result<()> {
    let data = |text: &str| {
        let lines: Vec<_> = text.lines().map(|line| plain(line).replace('%', "%25")).collect();
        lines.join("%0A")
    };
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    for shown in results {
        for Remark { policy, denies, message } in remarks(&shown, routes) {
            let level = if denies { "error" } else { "warning" };
            let file = property(&in_repository(&shown.checked.file, "GITHUB_WORKSPACE"));
            let line = shown.checked.line;
            let title = property(policy.as_deref().unwrap_or("Tollgate"));
            let message = data(&format!("{}: {message}", shown.title()));
            writeln!(out, "::{level} file={file},line={line},title={title}::{message}")?;
        }
    }
    Ok(())
}

/// A Code Quality report.
pub fn gitlab<'a>(
    results: impl Iterator<Item = Shown<'a>>,
    routes: &Routes,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut issues = Vec::new();
    let mut seen = HashMap::<String, usize>::new();
    for shown in results {
        for Remark { policy, denies, message } in remarks(&shown, routes) {
            let path = in_repository(&shown.checked.file, "CI_PROJECT_DIR");
            let description = format!("{}: {message}", shown.title());
            // GitLab shows one issue for each fingerprint, and calls it new if the target branch
            // lacks it. So it leaves out the line, which an edit above the object would change.
            let identity = json!([path, policy, description]).to_string();
            let repeats = seen.entry(identity.clone()).or_default();
            *repeats += 1;
            issues.push(json!({
                "description": description,
                "check_name": policy.as_deref().unwrap_or("tollgate"),
                "fingerprint": Digest::of(format!("{identity}{repeats}")).hex(),
                "severity": if denies { "major" } else { "minor" },
                "location": {"path": path, "lines": {"begin": shown.checked.line}},
            }));
        }
    }
    writeln!(out, "{}", style::json(format_args!("{:#}", json!(issues))))
}

/// A suite for each file, and a case for each object.
pub fn junit<'a>(
    results: impl Iterator<Item = Shown<'a>>,
    routes: &Routes,
    out: &mut dyn Write,
) -> io::Result<()> {
    let case = |shown: Shown| {
        let file = &shown.checked.file;
        let line = shown.checked.line;
        let describe = |Remark { policy, message, .. }| match policy {
            Some(policy) => format!("{file}:{line}: {policy}: {message}"),
            None => format!("{file}:{line}: {message}"),
        };
        let status = match shown.decision.denial() {
            Some((_, message)) => Status::Failed(message.into()),
            None if shown.decision.outcomes.is_empty() => Status::Skipped,
            None => Status::Passed,
        };
        let details = remarks(&shown, routes).into_iter().map(describe).collect();
        Case { name: shown.title(), status, details, time: None }
    };
    let mut suites: Vec<(String, Vec<Case>)> = Vec::new();
    for shown in results {
        let file = shown.checked.file.to_string();
        match suites.last_mut() {
            Some((name, cases)) if *name == file => cases.push(case(shown)),
            _ => suites.push((file, vec![case(shown)])),
        }
    }
    out.write_all(junit::render(suites).map_err(io::Error::other)?.as_bytes())
}
