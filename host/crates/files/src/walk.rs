//! This module finds the documents in a directory and below it, so that every command sees the same
//! tree.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use crate::{Files, ReadError};

/// A server compares every directory's listing each second.
const MAX_DIRECTORIES: usize = 10_000;

impl Files {
    /// The YAML and JSON files in `root` and below it, in order.
    ///
    /// Links are followed, since a ConfigMap's volume has one for each subdirectory. What several
    /// paths lead to is listed once, and a link to `root` or above it is a loop and is left out.
    pub fn walk(&mut self, root: &Path) -> Result<Vec<PathBuf>, ReadError> {
        if let Some(documents) = self.mounted_below(root) {
            return Ok(documents);
        }
        let real_root = real(root)?;
        let mut seen = HashSet::new();
        let mut documents = Vec::new();
        let mut pending = VecDeque::from([root.to_owned()]);
        while let Some(directory) = pending.pop_front() {
            let target = real(&directory)?;
            let is_loop = directory != root && real_root.starts_with(&target);
            if is_loop || !seen.insert(target) {
                continue;
            } else if seen.len() > MAX_DIRECTORIES {
                return Err(ReadError::TooMany { path: root.to_owned(), limit: MAX_DIRECTORIES });
            }
            let listing = self.listing(&directory)?;
            documents.extend(listing.documents);
            for below in listing.directories {
                // Links wait, so that a directory is known by its own name if it has one here.
                if below.is_symlink() {
                    pending.push_back(below)
                } else {
                    pending.push_front(below)
                }
            }
        }
        // A link that leads nowhere stays, so that reading it reports the error.
        documents.sort_by_cached_key(|path| (path.is_symlink(), path.clone()));
        documents.retain(|path| real(path).map_or(true, |target| seen.insert(target)));
        documents.sort();
        Ok(documents)
    }
}

fn real(path: &Path) -> Result<PathBuf, ReadError> {
    path.canonicalize().map_err(|cause| ReadError::Io { path: path.to_owned(), cause })
}
