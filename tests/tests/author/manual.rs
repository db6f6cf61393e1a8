//! The docs keep up with the code.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;
use tollgate_tests::{assert_contains, cli::Tollgate, markdown, paths, projects};

/// The words of the internals' glossary that have no everyday use in a user's page.
const INTERNAL_WORDS: [&str; 9] = [
    "allowance",
    "announcement",
    "basis",
    "catalog",
    "detour",
    "exemption",
    "journal",
    "retiree",
    "stand-in",
];

#[test]
fn the_reference_is_current() {
    let written = fs::read_to_string(paths::root("docs/reference/reference.md")).unwrap();
    assert!(written == Tollgate::new("reference").run().exits(0).stdout, "run `make generated`");
}

/// Every Markdown file below a folder, apart from what tools have put there.
fn pages(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name == "target" || name == "node_modules" {
            continue;
        }
        let path = entry.path();
        if entry.file_type().unwrap().is_dir() {
            found.extend(pages(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            found.push(path);
        }
    }
    found
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let pages = pages(&paths::root(""));
    assert!(pages.contains(&paths::root("docs/start/tutorial.md")));
    for page in pages {
        // A call of a generic function in Go looks like a link.
        let prose = prose(&page);
        let links = prose.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", page.display());
            let is_anchor = |line: &str| {
                // GitHub leaves a heading's punctuation out of its anchor.
                let words = line.replace(|it: char| it.is_ascii_punctuation() && it != '-', "");
                line.starts_with('#') && words.trim().to_lowercase().replace(' ', "-") == anchor
            };
            let found = || fs::read_to_string(&target).unwrap().lines().any(is_anchor);
            assert!(anchor.is_empty() || found(), "{}: {link}", page.display());
        }
    }
}

#[test]
fn the_index_lists_every_page() {
    let docs = paths::root("docs");
    let index = docs.join("README.md");
    let text = prose(&index);
    for page in pages(&docs).iter().filter(|page| **page != index) {
        assert_contains!(text, &format!("]({})", page.strip_prefix(&docs).unwrap().display()));
    }
}

#[test]
fn a_users_page_has_no_word_of_the_internals() {
    let architecture = prose(&paths::root("docs/internals/architecture.md"));
    let (_, glossary) = architecture.split_once("\n## Glossary\n").unwrap();
    for word in INTERNAL_WORDS {
        assert_contains!(glossary, &format!("\n| {word} |"));
    }
    let internal = Regex::new(&format!(r"(?i)\b({})s?\b", INTERNAL_WORDS.join("|"))).unwrap();
    let sections = ["start", "write", "operate", "switch", "reference"];
    let for_users = sections.iter().flat_map(|name| pages(&paths::root("docs").join(name)));
    for page in for_users.chain([paths::root("README.md")]) {
        let text = prose(&page);
        let found = internal.find(&text).map(|word| word.as_str());
        assert_eq!(found, None, "{}", page.display());
    }
}

#[test]
fn the_example_among_the_concepts_prints_what_the_page_says() {
    let blocks = markdown::blocks("docs/start/concepts.md");
    let [script, expected]: [String; 2] = blocks.try_into().unwrap();
    // This lends its folders, which share the compiled code of the other tests.
    let tollgate = Tollgate::new("check");
    let mut shell = markdown::shell(&format!("exec 2>&1\n{script}"), tollgate.work.path());
    shell.env("TOLLGATE_STATE_DIR", tollgate.state.path());
    markdown::assert_shows(&projects::run(shell).exits(0).stdout, &expected);
}

#[test]
fn each_message_in_the_troubleshooting_page_is_in_the_code() {
    let mut grep = std::process::Command::new("grep");
    grep.args(["-rh", "--include=*.rs", ""]).arg(paths::root("host"));
    let code = tollgate_tests::process::run(grep).exits(0).stdout;
    let page = std::fs::read_to_string(paths::root("docs/operate/troubleshooting.md")).unwrap();
    let cells = page.lines().flat_map(|line| line.split(" | "));
    let cells =
        cells.filter_map(|cell| cell.trim_start_matches("| ").strip_prefix('`')?.strip_suffix('`'));
    let messages: Vec<_> = cells.filter(|cell| cell.contains(' ') && !cell.contains('`')).collect();
    assert!(messages.len() > 20);
    for part in messages.iter().flat_map(|message| message.split('…')) {
        assert!(code.contains(part.trim()), "no message has {part:?}");
    }
}
