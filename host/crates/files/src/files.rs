//! `Files` reads files and remembers their stamps, so that a later change to any of them is
//! noticed.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::stamp::{Listing, Stamp};
use crate::tree::{Tree, inside, is_document, is_searched};
use crate::writes::{Doubt, Writes};

/// Some file systems keep whole seconds, so a second write soon after the first leaves no trace.
const COARSEST_CLOCK: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is over the limit of {} MiB", path.display(), limit >> 20)]
    TooLarge { path: PathBuf, limit: u64 },
    #[error("{} has over {limit} directories; name those that hold policies", path.display())]
    TooMany { path: PathBuf, limit: usize },
    #[error("{} is still open for writing; it applies once it is closed", .0.display())]
    BeingWritten(PathBuf),
}

/// The files and directories that one load looked at, missing ones included.
#[derive(Default)]
pub struct Files {
    stamps: BTreeMap<PathBuf, Option<Stamp>>,
    /// When to read again because a stamp was too young to be trusted.
    second_look: Option<SystemTime>,
    mounts: BTreeMap<PathBuf, Arc<dyn Tree>>,
    /// Tracks files that are being written. None if files are read without that check.
    writes: Option<Writes>,
}

impl Files {
    /// An empty set for the next load, which will refuse files that are open for writing.
    pub fn for_next_load(&self) -> Self {
        Self {
            writes: Some(self.writes.as_ref().map(Writes::carried_over).unwrap_or_default()),
            ..Self::default()
        }
    }

    /// Treats the files that are open for writing as complete, until they change again.
    pub fn trust_open_files(&mut self) {
        self.writes.iter_mut().for_each(Writes::trust_open_files);
    }

    pub fn has_open_files(&self) -> bool {
        self.writes.as_ref().is_some_and(Writes::has_open_files)
    }

    /// Why a file that was read may be incomplete. The watcher reports a change when the doubt
    /// ends.
    pub fn doubt(&self, path: &Path) -> Option<Doubt> {
        self.writes.as_ref()?.doubt(path)
    }

    /// Makes paths under `root` read from `tree` instead of the disk.
    pub fn mount(&mut self, root: PathBuf, tree: Arc<dyn Tree>) {
        self.mounts.insert(root, tree);
    }

    /// The tree that holds `path`, and its name there.
    fn mounted(&self, path: &Path) -> Option<(&dyn Tree, PathBuf)> {
        let (root, tree) = self.mounts.iter().find(|(root, _)| path.starts_with(root))?;
        Some((&**tree, inside(root, path).unwrap_or_default()))
    }

    pub fn is_directory(&self, path: &Path) -> bool {
        self.mounted(path)
            .map_or_else(|| path.is_dir(), |(tree, name)| !tree.names().contains(&&*name))
    }

    pub fn read(&mut self, path: &Path, limit: u64) -> Result<Vec<u8>, ReadError> {
        let failed = |cause| ReadError::Io { path: path.to_owned(), cause };
        let mut contents = Vec::new();
        let mut size = 0;
        if let Some((tree, name)) = self.mounted(path) {
            contents = tree.read(&name, limit).map_err(failed)?;
        } else {
            self.note(path);
            let file = File::open(path).map_err(failed)?;
            size = file.metadata().map_err(failed)?.len();
            if let (Some(writes), Some(stamp)) = (&mut self.writes, &self.stamps[path])
                && !writes.is_whole(path, &file, stamp)
            {
                return Err(ReadError::BeingWritten(path.to_owned()));
            }
            if size <= limit {
                contents.reserve_exact(size as usize);
                file.take(limit + 1).read_to_end(&mut contents).map_err(failed)?;
            }
        }
        if size.max(contents.len() as u64) > limit {
            return Err(ReadError::TooLarge { path: path.to_owned(), limit });
        }
        Ok(contents)
    }

    /// The YAML and JSON files directly in a directory, in order, without dot files.
    pub fn list(&mut self, directory: &Path) -> Result<Vec<PathBuf>, ReadError> {
        if let Some((tree, folder)) = self.mounted(directory) {
            let names = tree
                .names()
                .into_iter()
                .filter(|name| name.parent() == Some(&folder) && is_document(name));
            return Ok(names
                .filter_map(Path::file_name)
                .map(|name| directory.join(name))
                .collect());
        }
        Ok(self.listing(directory)?.documents)
    }

    /// The directories that [`Self::walk`] reads in this one, less links, so that a caller's own
    /// walk has no cycle.
    pub fn subdirectories(&mut self, directory: &Path) -> Result<Vec<PathBuf>, ReadError> {
        let all = self.listing(directory)?.directories;
        Ok(all.into_iter().filter(|path| !path.is_symlink()).collect())
    }

    pub(crate) fn listing(&mut self, directory: &Path) -> Result<Listing, ReadError> {
        self.note(directory);
        Listing::of(directory).map_err(|cause| ReadError::Io { path: directory.to_owned(), cause })
    }

    /// The documents in and below a directory of a mounted tree. None if it is on disk.
    pub(crate) fn mounted_below(&self, directory: &Path) -> Option<Vec<PathBuf>> {
        let (tree, folder) = self.mounted(directory)?;
        let names = tree.names().into_iter().filter_map(|name| name.strip_prefix(&folder).ok());
        let is_read = |name: &&Path| {
            is_document(name) && name.parent().into_iter().flatten().all(is_searched)
        };
        Some(names.filter(is_read).map(|name| directory.join(name)).collect())
    }

    /// Records the path's stamp. Call it before reading, so that a write in between shows as a
    /// change.
    fn note(&mut self, path: &Path) {
        let stamp = self.stamps.entry(path.to_owned()).or_insert_with(|| Stamp::of(path));
        if let Some(Stamp::File { changed: (seconds, 0), .. }) = *stamp {
            let trusted = UNIX_EPOCH + Duration::from_secs(seconds.unsigned_abs()) + COARSEST_CLOCK;
            if trusted > SystemTime::now() {
                self.second_look = self.second_look.max(Some(trusted));
            }
        }
    }

    /// Whether any file or directory has changed since it was read.
    pub fn differ(&self) -> bool {
        self.stamps.iter().any(|(path, stamp)| Stamp::of(path) != *stamp)
    }

    pub(super) fn need_reading(&self) -> bool {
        self.second_look.is_some_and(|at| at <= SystemTime::now())
            || self.differ()
            || self.writes.as_ref().is_some_and(Writes::have_ended)
    }

    pub(super) fn restamped(&self) -> Self {
        let stamps = self.stamps.keys().map(|path| (path.clone(), Stamp::of(path))).collect();
        Self { stamps, ..Self::default() }
    }

    /// The directories to watch for changes to these files.
    pub(super) fn directories(&self) -> BTreeSet<PathBuf> {
        let directory = |(path, stamp): (&PathBuf, &Option<Stamp>)| {
            let path = std::path::absolute(path).ok()?;
            if let Some(Stamp::Directory(_)) = stamp {
                Some(path)
            } else {
                path.parent().map(Path::to_owned)
            }
        };
        self.stamps.iter().filter_map(directory).collect()
    }
}
