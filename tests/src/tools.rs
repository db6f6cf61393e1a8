//! The other programs that tests run.

use std::{env, fs::File, io::Write, path::PathBuf, process::Command, thread};

use crate::paths;

fn find(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [paths::root(".tools/peers/bin")].into_iter().chain(env::split_paths(&path));
    folders.map(|folder| folder.join(name)).find(|program| program.is_file())
}

pub fn path(name: &str) -> PathBuf {
    find(name).unwrap_or_else(|| panic!("{name} is neither in .tools nor on PATH"))
}

pub fn command(name: &str) -> Command {
    Command::new(path(name))
}

/// A command that runs only on these CPUs, given as to `taskset`.
pub fn pinned(cpus: &str, program: PathBuf) -> Command {
    let mut taskset = command("taskset");
    taskset.args(["--cpu-list", cpus]).arg(program);
    taskset
}

/// Whether the test must return for want of one of these programs. `make test` lists such tests at
/// its end. Under `CI=true` they fail.
#[must_use]
pub fn skip_without(names: &[&str]) -> bool {
    let Some(missing) = names.iter().find(|name| find(name).is_none()) else {
        return false;
    };
    assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{missing} is not installed");
    note_skipped(missing);
    true
}

pub fn note_skipped(missing: &str) {
    let line = format!("{} needs {missing}\n", thread::current().name().unwrap_or("a test"));
    let list = File::options().create(true).append(true).open(paths::root("target/skipped-tests"));
    list.unwrap().write_all(line.as_bytes()).unwrap();
}
