//! A file that `import` writes says where its policy came from. A later import may replace or
//! remove that file only if it has read the same place, which is what `Extent` knows.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// In a written file the path starts from that file's directory, so that both can move.
    File(PathBuf),
    Cluster {
        /// The uid of `kube-system`, which outlasts any address of the API server.
        id: String,
        /// As `KIND.GROUP`. The policy cannot exist once this kind is not served.
        kind: String,
    },
    /// Nothing tells whether a later stream is the same one, or all of it.
    Stream,
}

/// All that one import has read.
pub enum Extent {
    /// Each is an absolute path with no `..` in it.
    Files {
        files: BTreeSet<PathBuf>,
        directories: Vec<PathBuf>,
    },
    Cluster {
        id: String,
        kinds: BTreeSet<String>,
    },
}

impl Origin {
    /// As a file in `directory` is to record it.
    pub fn seen_from(&self, directory: &Path) -> Self {
        let Self::File(path) = self else { return self.clone() };
        let relative = pathdiff::diff_paths(path, directory);
        // The record is text.
        relative.filter(|it| it.to_str().is_some()).map_or(Self::Stream, Self::File)
    }
}

impl Extent {
    /// Whether this import would have found the policy if it were still where it came from.
    /// `origin` is as a file in `directory` records it.
    pub fn covers(&self, origin: &Origin, directory: &Path) -> bool {
        match (self, origin) {
            (Self::Files { files, directories }, Origin::File(relative)) => {
                let path = resolved(directory, relative);
                // A file that is there and was not read may be hidden, or closed to this user.
                let is_deleted =
                    path.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound);
                files.contains(&path)
                    || is_deleted && directories.iter().any(|it| path.starts_with(it))
            }
            (Self::Cluster { id, kinds }, Origin::Cluster { id: its_id, kind }) => {
                id == its_id && kinds.contains(kind)
            }
            _ => false,
        }
    }
}

/// Joins the two without asking the disk, since the file may be gone.
fn resolved(directory: &Path, relative: &Path) -> PathBuf {
    let mut path = directory.to_owned();
    for component in relative.components() {
        match component {
            Component::ParentDir => _ = path.pop(),
            other => path.push(other),
        }
    }
    path
}
