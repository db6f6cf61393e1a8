//! Building policies' projects, with the tools and caches of the user who runs the tests.

use std::{fs, path::Path, process::Command, sync::Once, time::Duration};

use crate::{
    cli::Tollgate,
    folder::Folder,
    markdown, paths,
    process::{Output, Process},
    tools,
};

const PATIENCE: Duration = Duration::from_secs(900);

/// Runs a shell that may have to compile an SDK's dependencies, or a whole interpreter.
pub fn run(mut shell: Command) -> Output {
    shell.env("CARGO_TARGET_DIR", paths::root("target/scaffolds"));
    Process::spawn(shell).finish_within(PATIENCE)
}

/// As [`tools::skip_without`]. With Node, it installs the repository's packages if `make` has not.
#[must_use]
pub fn skip_without_node() -> bool {
    static INSTALL: Once = Once::new();
    if tools::skip_without(&["node", "npm"]) {
        return true;
    }
    let script = "test -e node_modules/.package-lock.json || npm ci --no-audit --no-fund";
    INSTALL.call_once(|| drop(run(markdown::shell(script, &paths::root(""))).exits(0)));
    false
}

/// The component that `tollgate build` makes of a project. Nothing is written in the project.
pub fn build(project: &Path) -> Vec<u8> {
    let work = Folder::default();
    let mut shell = markdown::shell(r#"tollgate build "$PROJECT" -o built.wasm"#, work.path());
    shell.env("PROJECT", project);
    run(shell).exits(0);
    fs::read(work.join("built.wasm")).unwrap()
}

/// `tollgate test` of a folder whose modules may be large and not yet compiled. Their code is then
/// in the cache that the tests share.
pub fn test(folder: &Path) -> Output {
    let mut running = Tollgate::new("test").arg(folder).spawn();
    running.process.finish_within(PATIENCE)
}
