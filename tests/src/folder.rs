//! Temporary folders, and the ways in which files get replaced.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

/// A private temporary folder.
pub struct Folder(TempDir);

#[derive(Clone, Copy, Debug)]
pub enum Update {
    /// As the kubelet updates a ConfigMap or Secret volume.
    DataSwap,
    Rename,
    InPlace,
}

impl Default for Folder {
    fn default() -> Self {
        let private = Permissions::from_mode(0o700);
        Self(tempfile::Builder::new().prefix("tollgate-").permissions(private).tempdir().unwrap())
    }
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// Creates or replaces a file atomically, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let staged = self.join(".staged");
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&staged, content).unwrap();
        fs::rename(staged, &path).unwrap();
        path
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.join(name)).unwrap();
    }

    /// Creates or replaces files. A `DataSwap` must be given all of them.
    pub fn update(&self, how: Update, files: &[(&str, &[u8])]) {
        match how {
            Update::DataSwap => self.swap_data(files),
            Update::Rename => files.iter().for_each(|(name, bytes)| drop(self.write(name, bytes))),
            Update::InPlace => {
                files.iter().for_each(|(name, bytes)| fs::write(self.join(name), bytes).unwrap());
            }
        }
    }

    fn swap_data(&self, files: &[(&str, &[u8])]) {
        let version = format!("..{:016x}", fastrand::u64(..));
        fs::create_dir(self.join(&version)).unwrap();
        for (name, bytes) in files {
            fs::write(self.join(&version).join(name), bytes).unwrap();
        }
        let previous = fs::read_link(self.join("..data"));
        symlink(&version, self.join("..data_tmp")).unwrap();
        fs::rename(self.join("..data_tmp"), self.join("..data")).unwrap();
        for (name, _) in files.iter().filter(|(name, _)| !self.join(name).is_symlink()) {
            symlink(Path::new("..data").join(name), self.join(name)).unwrap();
        }
        if let Ok(previous) = previous {
            fs::remove_dir_all(self.path().join(previous)).unwrap();
        }
    }
}
