//! Writing under `--state-dir`: private to the user, and never half a file.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

pub fn create_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Replaces the file in one step.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    staged(path, contents)?.persist(path)?;
    Ok(())
}

/// Like [`write`], but when processes race the first one's file stays.
pub fn write_once(path: &Path, contents: &[u8]) -> io::Result<()> {
    match staged(path, contents)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

fn staged(path: &Path, contents: &[u8]) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(Path::new("."));
    create_private(directory)?;
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(contents)?;
    Ok(file)
}
