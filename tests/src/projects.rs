//! Building policies' projects, with the tools and caches of the user who runs the tests.

use std::{fs, path::Path, process::Command, time::Duration};

use crate::{
    folder::Folder,
    markdown, paths,
    process::{Output, Process},
};

/// Runs a shell that may have to compile an SDK's dependencies, or a whole interpreter.
pub fn run(mut shell: Command) -> Output {
    shell.env("CARGO_TARGET_DIR", paths::root("target/scaffolds"));
    Process::spawn(shell).finish_within(Duration::from_secs(900))
}

/// The component that `tollgate build` makes of a project. Nothing is written in the project.
pub fn build(project: &Path) -> Vec<u8> {
    let work = Folder::default();
    let mut shell = markdown::shell(r#"tollgate build "$PROJECT" -o built.wasm"#, work.path());
    shell.env("PROJECT", project);
    run(shell).exits(0);
    fs::read(work.join("built.wasm")).unwrap()
}
