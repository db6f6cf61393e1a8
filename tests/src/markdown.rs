//! Running the commands that the docs give.

use std::{env, fs, path::Path, process::Command};

use crate::paths;

/// The text of each fenced block in one of the project's pages.
pub fn blocks(page: &str) -> Vec<String> {
    fenced(&fs::read_to_string(paths::root(page)).unwrap())
}

/// The same for the part of a page under one heading of the second level.
pub fn blocks_under(page: &str, heading: &str) -> Vec<String> {
    let text = fs::read_to_string(paths::root(page)).unwrap();
    let mut sections = text.split("\n## ");
    fenced(sections.find(|section| section.lines().next() == Some(heading)).unwrap())
}

fn fenced(text: &str) -> Vec<String> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap().1.to_owned()).collect()
}

/// Asserts that the output has each line that a page shows, in which `…` stands for any text.
#[track_caller]
pub fn assert_shows(output: &str, shown: &str) {
    for line in shown.lines() {
        let fits = |printed: &str| {
            let rest =
                line.split('…').try_fold(printed, |rest, part| Some(rest.split_once(part)?.1));
            rest.is_some()
        };
        assert!(output.lines().any(fits), "{line:?} is not in:\n{output}");
    }
}

/// A shell with `tollgate` and the project's own tools on its PATH.
pub fn shell(script: &str, directory: &Path) -> Command {
    let own = [
        paths::binary().parent().unwrap().to_owned(),
        paths::root(".tools/rust/bin"),
        paths::root(".tools/peers/bin"),
    ];
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(own.into_iter().chain(env::split_paths(&inherited))).unwrap();
    let mut bash = Command::new("bash");
    bash.args(["-c", script]).current_dir(directory).env("PATH", path);
    bash.env("TOLLGATE_STATE_DIR", directory.join(".state"));
    bash
}
