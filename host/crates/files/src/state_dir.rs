//! This module writes under `--state-dir`. Files are private to the user, and appear atomically.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

#[derive(Debug, thiserror::Error)]
#[error(
    "another user can write to {}, and could have native code run from there; make it yours with \
     mode 700, or set --state-dir",
    .0.display()
)]
pub struct NotPrivate(PathBuf);

/// Refuses a directory that is another user's, or that another user can write to.
///
/// A pod's volume is accepted. The kubelet makes it root's and writable by all or by the pod's
/// group, but only the pod can reach it.
pub fn check_private(directory: &Path) -> Result<(), NotPrivate> {
    const GROUP_OR_OTHERS_WRITE: u32 = 0o022;
    let Ok(own) = directory.metadata() else { return Ok(()) };
    let is_ours = own.uid() == 0 || own.uid() == rustix::process::geteuid().as_raw();
    let is_mount = directory.join("..").metadata().is_ok_and(|parent| parent.dev() != own.dev());
    let is_pod_volume = is_mount && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    match is_ours && (own.mode() & GROUP_OR_OTHERS_WRITE == 0 || is_pod_volume) {
        true => Ok(()),
        false => Err(NotPrivate(directory.to_owned())),
    }
}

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
