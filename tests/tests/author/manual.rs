//! The docs keep up with the code.

use std::{fs, path::PathBuf};

use tollgate_tests::{cli::Tollgate, paths};

#[test]
fn the_reference_is_current() {
    let written = fs::read_to_string(paths::root("docs/reference/reference.md")).unwrap();
    assert!(written == Tollgate::new("reference").run().exits(0).stdout, "run `make generated`");
}

fn pages() -> Vec<PathBuf> {
    let within =
        |folder| fs::read_dir(paths::root(folder)).unwrap().map(|entry| entry.unwrap().path());
    let readmes =
        within("policies").chain(within("examples")).map(|folder| folder.join("README.md"));
    let all = within("docs").chain(readmes).chain([paths::root("README.md")]);
    all.filter(|page| page.is_file() && page.extension().is_some_and(|it| it == "md")).collect()
}

#[test]
fn every_link_leads_somewhere() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        // A call of a generic function in Go looks like a link.
        let prose: String = text.split("```").step_by(2).collect();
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
