//! A `Tree` holds files that are not on disk, such as a bundle's. This module also has the rules
//! for file names that trees and directories share.

use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};

pub trait Tree: Send + Sync {
    fn names(&self) -> Vec<&Path>;

    /// Reads a file. An implementation may stop early once it has more than `limit` bytes.
    fn read(&self, name: &Path, limit: u64) -> io::Result<Vec<u8>>;
}

/// `path` relative to `root`, without `.` or `..`. None if it leads outside. Links are not
/// followed.
pub fn inside(root: &Path, path: &Path) -> Option<PathBuf> {
    let mut name = PathBuf::new();
    for component in path.strip_prefix(root).ok()?.components() {
        match component {
            Component::Normal(part) => name.push(part),
            Component::CurDir => {}
            Component::ParentDir if name.pop() => {}
            _ => return None,
        }
    }
    name.file_name().is_some().then_some(name)
}

/// Whether a file of this name is read as part of its directory: YAML or JSON, and not hidden.
///
/// A TypeScript policy's tsconfig.json is not. It may have comments, and its `module` would make it
/// look like one of Kubewarden's policies.
pub fn is_document(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_data = [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
    let is_tsconfig = name.starts_with("tsconfig.") && name.ends_with(".json");
    is_data && !is_tsconfig && !name.starts_with('.')
}

/// Whether a subdirectory of this name is read. A ConfigMap's `..data` is among the hidden ones,
/// and `lost+found` is a volume's, which only root may open.
pub fn is_searched(name: &OsStr) -> bool {
    !name.as_encoded_bytes().starts_with(b".") && name != "node_modules" && name != "lost+found"
}
