//! A stamp is enough of a file's or directory's metadata to tell that it has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::tree::{is_document, is_searched};

/// Cargo puts this file in its `target` directory, and other tools in their caches.
const CACHE_MARK: &str = "CACHEDIR.TAG";

#[derive(Clone, PartialEq, Eq)]
pub enum Stamp {
    File { device: u64, inode: u64, size: u64, changed: (i64, i64) },
    Directory(Listing),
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
            return Listing::of(path).ok().map(Self::Directory);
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

/// What a directory holds of a SOURCE, in order. An editor's swap file is no part of it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Listing {
    pub documents: Vec<PathBuf>,
    pub directories: Vec<PathBuf>,
}

impl Listing {
    pub fn of(directory: &Path) -> io::Result<Self> {
        let mut listing = Self::default();
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let path = entry.path();
            let kind = entry.file_type()?;
            if !(kind.is_dir() || kind.is_symlink() && path.is_dir()) {
                listing.documents.extend(is_document(&path).then_some(path));
            } else if is_searched(&entry.file_name()) && !path.join(CACHE_MARK).exists() {
                listing.directories.push(path);
            }
        }
        listing.documents.sort();
        listing.directories.sort();
        Ok(listing)
    }
}
