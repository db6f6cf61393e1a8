//! Code that was compiled ahead of time, and what a long compilation says.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tollgate_tests::assert_contains;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, stamp, stamped};
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;

fn entries(directory: &Path) -> Vec<PathBuf> {
    let listed = fs::read_dir(directory).into_iter().flatten();
    listed.map(|entry| entry.unwrap().path()).collect()
}

/// Returns the one entry.
fn precompile(number: usize, directory: &Folder) -> PathBuf {
    let command = Tollgate::new("precompile").flag("--output", directory.path());
    command.file("m.wasm", stamped(number)).run().exits(0);
    entries(directory.path()).remove(0)
}

/// Judges a pod by the first stamped module. Returns whether it had to be compiled, and the warnings.
fn judge(precompiled: &Folder) -> (bool, String) {
    let state = Folder::default();
    let check = cli::check(&[Policy::new("p", "m.wasm").for_everything()]);
    let check =
        check.flag("--state-dir", state.path()).flag("--precompiled-dir", precompiled.path());
    check.work.write("m.wasm", stamped(1));
    let output = check.arg(Review::path("pod-create-small")).run().exits(1);
    assert_contains!(output.stdout, &stamp(1));
    (!entries(&state.join("compiled")).is_empty(), output.stderr)
}

#[test]
fn precompiled_code_is_used_unless_another_user_could_have_written_it() {
    let directory = Folder::default();
    let entry = precompile(1, &directory);
    assert_eq!(fs::metadata(&entry).unwrap().permissions().mode() & 0o777, 0o644);
    assert_eq!(judge(&directory), (false, String::new()));

    for (path, open, closed) in [(&*entry, 0o666, 0o644), (directory.path(), 0o777, 0o755)] {
        fs::set_permissions(path, Permissions::from_mode(open)).unwrap();
        let (has_compiled, warnings) = judge(&directory);
        assert!(has_compiled);
        assert_contains!(warnings, "another user can write");
        fs::set_permissions(path, Permissions::from_mode(closed)).unwrap();
    }
}

#[test]
fn precompiled_code_of_another_module_or_machine_is_passed_over() {
    let directory = Folder::default();
    let entry = precompile(1, &directory);
    // The last part of its name stands for the processor and the compiler.
    let (module, _) = entry.to_str().unwrap().rsplit_once('-').unwrap();
    fs::rename(&entry, format!("{module}-0000000000000000")).unwrap();
    assert_eq!(judge(&directory), (true, String::new()));

    let other = Folder::default();
    fs::copy(precompile(2, &other), &entry).unwrap();
    let (has_compiled, warnings) = judge(&directory);
    assert!(has_compiled);
    assert_contains!(warnings, "corrupt");
}

#[test]
fn precompiling_names_a_module_that_cannot_be_had() {
    for (module, cause) in
        [("std:nothing", "no such standard policy"), ("notes.txt", "not WebAssembly")]
    {
        let directory = Folder::default();
        let command = Tollgate::new("precompile").flag("--output", directory.path());
        command.work.write("notes.txt", "text");
        let errors = command.arg(module).run().exits(2).stderr;
        assert_contains!(errors, module);
        assert_contains!(errors, cause);
    }
}

#[test]
fn a_server_logs_a_long_compilation() {
    // It takes seconds, and half a second is long.
    let serve = cli::serve().cold().policies(&[Policy::cel("cel", "true")]);
    let log = serve.arg("--dry-run").run().exits(0).stderr;
    for message in ["compiling; the code will be cached", "compiling has ended"] {
        assert!(
            log.lines().any(|line| line.contains(message) && line.contains("std:cel")),
            "{log}"
        );
    }
}
