//! A stamp is enough of a file's or directory's metadata to tell that it has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::tree::is_document;

#[derive(Clone, PartialEq, Eq)]
pub enum Stamp {
    File {
        device: u64,
        inode: u64,
        size: u64,
        changed: (i64, i64),
    },
    /// Lists only YAML and JSON files, so that an editor's swap file changes nothing.
    Directory(Vec<PathBuf>),
}

impl Stamp {
    pub fn is_same_file(&self, other: &Self) -> bool {
        let identity = |stamp: &Self| match stamp {
            Self::File { device, inode, .. } => Some((*device, *inode)),
            Self::Directory(_) => None,
        };
        identity(self) == identity(other)
    }

    /// Follows links, so it sees a ConfigMap's `..data` swap.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        if metadata.is_dir() {
            return documents_in(path).ok().map(Self::Directory);
        }
        // A pipe gets no stamp, since reading it changes its times.
        metadata.is_file().then(|| Self::File {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

pub fn documents_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if is_document(&path) && !path.is_dir() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
