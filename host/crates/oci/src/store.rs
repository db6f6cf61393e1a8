//! `Store` keeps blobs under the state directory, named by digest and checked at every use.
//!
//! `blobs/HEX` is a blob or a manifest, and `blobs/HEX.signatures` the signatures that came with a
//! manifest. `kept/HEX` records the last version of one reference that served.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_files::state_dir;

use super::signature::Proof;
use super::{Artifact, OciRef};

/// A blob that no record needs is kept for this long, since another process may be about to use it.
const GRACE: Duration = Duration::from_secs(600);
/// A record is deleted when no server has used it for this long.
const RECORD_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone)]
pub struct Store(pub PathBuf);

#[derive(Deserialize, Serialize)]
struct Record {
    version: u32,
    reference: String,
    manifest: Digest,
    blobs: Vec<Digest>,
}

impl Store {
    fn blob(&self, digest: Digest) -> PathBuf {
        self.0.join("blobs").join(digest.hex())
    }

    fn record(&self, reference: &OciRef) -> PathBuf {
        self.0.join("kept").join(Digest::of(reference.to_string()).hex())
    }

    /// Opens a blob without checking its digest, so call [`Self::holds`] first.
    pub fn open(&self, digest: Digest) -> io::Result<File> {
        let file = File::open(self.blob(digest))?;
        file.set_modified(SystemTime::now()).ok();
        Ok(file)
    }

    pub fn holds(&self, digest: Digest) -> bool {
        let Ok(found) = self.open(digest).and_then(Digest::of_reader) else { return false };
        if found != digest {
            tracing::warn!(%digest, "a cached blob is corrupt; fetching it again");
            fs::remove_file(self.blob(digest)).ok();
        }
        found == digest
    }

    /// Stops one byte past `limit`, and so returns more than that for a blob that is too large.
    pub fn read(&self, digest: Digest, limit: u64) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.open(digest)?.take(limit + 1).read_to_end(&mut contents)?;
        if contents.len() as u64 <= limit && Digest::of(&contents) != digest {
            return Err(io::Error::other("its cached copy is corrupt"));
        }
        Ok(contents)
    }

    pub fn stage(&self) -> io::Result<NamedTempFile> {
        let blobs = self.0.join("blobs");
        state_dir::create_private(&blobs)?;
        NamedTempFile::new_in(blobs)
    }

    /// Stores a staged file under the digest of its actual contents.
    pub fn commit(&self, staged: NamedTempFile) -> io::Result<Digest> {
        let digest = Digest::of_reader(staged.reopen()?)?;
        staged.persist(self.blob(digest))?;
        Ok(digest)
    }

    pub fn copy(&self, mut from: impl Read) -> io::Result<Digest> {
        let mut staged = self.stage()?;
        io::copy(&mut from, &mut staged)?;
        self.commit(staged)
    }

    pub fn proofs(&self, manifest: Digest) -> Vec<Proof> {
        let stored = fs::read(self.blob(manifest).with_extension("signatures")).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    pub fn write_proofs(&self, manifest: Digest, proofs: &[Proof]) -> io::Result<()> {
        state_dir::write(&self.blob(manifest).with_extension("signatures"), &json::bytes(&proofs))
    }

    pub fn kept(&self, reference: &OciRef) -> Option<Digest> {
        Some(read_record(&self.record(reference))?.manifest)
    }

    pub fn keep(&self, reference: &OciRef, artifact: &Artifact) -> io::Result<()> {
        let record = Record {
            version: 1,
            reference: reference.to_string(),
            manifest: artifact.digest,
            blobs: artifact.blobs(),
        };
        state_dir::write(&self.record(reference), &json::bytes(&record))
    }

    /// Marks the record of `reference` as still in use.
    pub fn touch(&self, reference: &OciRef) {
        File::open(self.record(reference))
            .and_then(|file| file.set_modified(SystemTime::now()))
            .ok();
    }

    /// Removes old records, and the blobs and half-written files that no record needs.
    pub fn collect(&self) {
        let mut needed = HashSet::new();
        for (path, age) in self.entries("kept") {
            if age > RECORD_LIFE {
                fs::remove_file(path).ok();
            } else if let Some(record) = read_record(&path) {
                needed.extend(record.blobs.iter().map(Digest::hex));
            }
        }
        for (path, age) in self.entries("blobs") {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            if age > GRACE && !needed.contains(&*stem) {
                fs::remove_file(&path).ok();
            }
        }
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = (PathBuf, Duration)> {
        fs::read_dir(self.0.join(folder)).into_iter().flatten().filter_map(|entry| {
            let entry = entry.ok()?;
            Some((entry.path(), entry.metadata().ok()?.modified().ok()?.elapsed().ok()?))
        })
    }
}

fn read_record(path: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
