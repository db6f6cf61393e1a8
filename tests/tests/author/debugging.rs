//! The commands of the manual's sections on debugging print what it says.

use regex::Regex;
use tollgate_tests::{assert_contains, folder::Folder, markdown, projects};

#[test]
fn the_page_can_be_followed() {
    // Figures differ from one run to the next, and so do the lines of Rust's own library.
    let varying = Regex::new(r"[\d.]+ (µs|ms|MiB)|library/\S+").unwrap();
    let steady =
        |text: &str| Vec::from_iter(varying.replace_all(text, "_").split_whitespace()).join(" ");
    let work = Folder::default();
    let mut directory = work.path().to_owned();
    let blocks: Vec<_> = ["A failing test", "Time and memory", "A profile"]
        .into_iter()
        .flat_map(|heading| markdown::blocks_under("docs/write/testing.md", heading))
        .collect();
    let (steps, unpaired) = blocks.as_chunks();
    assert!(steps.len() == 3 && unpaired.is_empty());
    for [script, expected] in steps {
        let shell = markdown::shell(&format!("exec 2>&1\n{script}"), &directory);
        let output = steady(&projects::run(shell).stdout);
        for line in expected.lines() {
            assert_contains!(output, &steady(line));
        }
        directory = work.join("require-owner");
    }
}
