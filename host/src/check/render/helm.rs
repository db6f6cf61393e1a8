//! This module renders a chart, and follows Helm's `# Source:` comments back to its templates.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use tollgate_api::document::{self, Document};

use super::RenderOptions;

const CHART: &str = "Chart.yaml";
const COMMENT: &str = "# Source: ";

pub fn is_chart(directory: &Path) -> bool {
    directory.join(CHART).is_file()
}

/// Helm refuses to render such a chart.
pub fn is_library(directory: &Path) -> bool {
    let chart = document::values(super::source(&directory.join(CHART)).as_bytes());
    chart.unwrap_or_default().iter().any(|(_, chart)| chart["type"] == "library")
}

pub fn render(
    chart: &Path,
    options: &RenderOptions,
    namespace: &str,
) -> Result<Vec<(Arc<str>, Document)>> {
    let mut helm = Command::new("helm");
    helm.args(["template", "--include-crds", "--namespace", namespace]);
    for file in &options.values {
        helm.arg("--values").arg(file);
    }
    for value in &options.set {
        helm.arg("--set").arg(value);
    }
    helm.args(&options.helm_arguments);
    helm.arg("--").args(&options.release).arg(super::argument(chart));
    let output = super::run(&mut helm)?;
    output.pass_on_messages("helm");
    let documents = super::objects(&output.printed, "helm template")?;
    let file_for = |source: Option<&Path>| {
        let template = source.map(|source| chart.join(within_chart(source)));
        // A packed or renamed dependency has no file to point at.
        Some(template.filter(|file| file.is_file()).unwrap_or_else(|| chart.join(CHART)))
    };
    Ok(place(&output.printed, documents, file_for))
}

/// Standard input, which may be what `helm template` printed. A comment gives the chart's name and
/// not its directory, so the template is looked for in the usual places.
pub fn piped(text: &[u8]) -> Result<Vec<(Arc<str>, Document)>> {
    let file_for = |source: Option<&Path>| {
        let source = source?;
        let places = [source.to_owned(), Path::new("charts").join(source), within_chart(source)];
        Some(places.into_iter().find(|file| file.is_file()).unwrap_or_else(|| source.to_owned()))
    };
    Ok(place(text, document::manifests(text)?, file_for))
}

/// Without the chart's name.
fn within_chart(source: &Path) -> PathBuf {
    source.components().skip(1).collect()
}

/// Moves each object to the file that `file_for` gives for the path in its comment.
fn place(
    output: &[u8],
    documents: Vec<Document>,
    file_for: impl Fn(Option<&Path>) -> Option<PathBuf>,
) -> Vec<(Arc<str>, Document)> {
    let output = encoding_rs::UTF_8.decode(output).0;
    let rendered = sections(&output);
    let sources = sources(&rendered);
    let mut templates = HashMap::new();
    let mut placed = Vec::new();
    for mut document in documents {
        let index = rendered.partition_point(|it| it.first_line <= document.line).saturating_sub(1);
        let Some(file) = file_for(sources[index]) else {
            placed.push(("-".into(), document));
            continue;
        };
        let template = templates.entry(file.clone()).or_insert_with(|| super::source(&file));
        document.line = match file.ends_with(CHART) {
            true => line_of_dependency(template, sources[index]),
            false => line_in_template(template, &rendered[index], &document.kind),
        };
        placed.push((file.to_string_lossy().into(), document));
    }
    placed
}

/// The lines between two `---`.
struct Section<'a> {
    first_line: usize,
    lines: Vec<&'a str>,
}

/// There is always at least one.
fn sections(text: &str) -> Vec<Section<'_>> {
    let mut sections = Vec::new();
    let mut current = Section { first_line: 1, lines: Vec::new() };
    for (number, line) in (1..).zip(text.lines()) {
        if line.starts_with("---") {
            let next = Section { first_line: number, lines: Vec::new() };
            sections.push(std::mem::replace(&mut current, next));
        }
        current.lines.push(line.trim_end());
    }
    sections.push(current);
    sections
}

/// The path in each section's comment. A file in `crds/` has one comment for all its documents.
fn sources<'a>(sections: &[Section<'a>]) -> Vec<Option<&'a Path>> {
    let is_in_a_chart = |path: &&Path| {
        path.components().all(|it| matches!(it, Component::Normal(_)))
            && path.iter().skip(1).any(|it| it == "templates" || it == "crds")
    };
    let mut of_crds = None;
    let source = |section: &Section<'a>| {
        let comment = section.lines.iter().find(|line| !line.starts_with("---"));
        let own = comment.and_then(|line| line.strip_prefix(COMMENT)).map(Path::new);
        let source = own.filter(is_in_a_chart).or(of_crds);
        of_crds = source.filter(|path| path.iter().all(|it| it != "templates"));
        source
    };
    sections.iter().map(source).collect()
}

/// Where an object starts in its template. Of several documents, it comes from the one of its kind
/// whose lines are most like its own.
fn line_in_template(template: &str, rendered: &Section, kind: &str) -> usize {
    let printed: HashSet<_> = rendered.lines.iter().map(|line| line.trim()).collect();
    let is_printed = |line: &str| match line.split_once("{{").zip(line.rsplit_once("}}")) {
        None => printed.contains(line),
        Some(((start, _), (_, end))) => {
            printed.iter().any(|it| it.starts_with(start) && it.ends_with(end))
        }
    };
    let likeness = |section: &&Section| {
        let lines = section.lines.iter().map(|line| line.trim());
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(['{', '#']));
        let score: i64 = lines.map(|line| if is_printed(line) { 1 } else { -1 }).sum();
        let stated = section.lines.iter().filter_map(|line| line.strip_prefix("kind:"));
        let mut stated = stated.map(|it| it.trim().trim_matches(['"', '\'']));
        (stated.any(|it| it == kind || it.contains("{{")), score)
    };
    let sections = sections(template);
    // Of equals, `max_by_key` takes the last.
    let Some(best) = sections.iter().rev().max_by_key(likeness) else { return 1 };
    let is_field = |line: &&str| line.starts_with(|it: char| it.is_ascii_alphabetic());
    let is_action = |line: &&str| line.starts_with("{{");
    let start = best.lines.iter().position(|line| line.starts_with("apiVersion:"));
    let start = start.or_else(|| best.lines.iter().position(is_field));
    best.first_line + start.or_else(|| best.lines.iter().position(is_action)).unwrap_or(0)
}

/// The line of Chart.yaml that has the name or alias in `CHART/charts/NAME/templates/FILE`.
fn line_of_dependency(chart: &str, source: Option<&Path>) -> usize {
    let name = source.and_then(|source| source.iter().nth(2)?.to_str());
    let names_it = |line: &str| {
        let Some((key, value)) = line.trim_start_matches([' ', '-']).split_once(':') else {
            return false;
        };
        ["name", "alias"].contains(&key) && Some(value.trim().trim_matches(['"', '\''])) == name
    };
    chart.lines().position(names_it).map_or(1, |index| index + 1)
}
