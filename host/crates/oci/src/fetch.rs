//! `Fetcher` turns a reference into an artifact. It gets the manifest, checks the signature, and
//! only then downloads the blobs that the store lacks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use tokio::task::block_in_place;
use tollgate_api::digest::Digest;

use super::artifact::{self, Artifact};
use super::remote::{Client, MAX_MANIFEST_BYTES, Purpose, Remote};
use super::signature::{CurrentRoot, Gathered, Proof};
use super::store::Store;
use super::{Access, OciRef, RegistryError, Signers, signature};

/// The limit for a whole fetch, since a slow trickle of bytes never trips the other timeouts.
const LONGEST: Duration = Duration::from_secs(600);

pub struct Fetcher {
    pub(super) access: Access,
    signers: Arc<Signers>,
    pub(super) root: Arc<CurrentRoot>,
    pub(super) store: Store,
}

impl Fetcher {
    pub fn new(
        access: Access,
        signers: Signers,
        directory: PathBuf,
    ) -> Result<Self, RegistryError> {
        access.certificates()?;
        signers.check_keys()?;
        let root = Arc::new(CurrentRoot::new(&signers, &access, &directory)?);
        Ok(Self { access, signers: Arc::new(signers), root, store: Store(directory) })
    }

    /// Returns `held` if the reference still names it.
    pub async fn fetch(
        &self,
        reference: &OciRef,
        held: Option<&Arc<Artifact>>,
        progress: &ProgressBar,
    ) -> Result<Arc<Artifact>, RegistryError> {
        if let Some(stored) = reference.digest().and_then(|digest| self.stored(digest)) {
            return Ok(stored);
        }
        let fetch = async {
            let client = Client::open(&self.access, Purpose::Pull).await?;
            let remote = Remote::new(client, reference.repository())?;
            let digest = match reference.digest() {
                Some(digest) => digest,
                None => remote.resolve(reference.tag().unwrap_or_default()).await?,
            };
            match held.filter(|held| held.digest == digest).cloned().or_else(|| self.stored(digest))
            {
                Some(known) => Ok(known),
                None => self.download(&remote, digest, progress).await,
            }
        };
        let slow = |_| RegistryError::Failed(format!("the fetch took more than {LONGEST:?}"));
        tokio::time::timeout(LONGEST, fetch).await.map_err(slow)?
    }

    /// The last artifact that served for `reference`, if the store has all of it and its signature
    /// is still accepted.
    pub fn kept(&self, reference: &OciRef) -> Option<Arc<Artifact>> {
        self.stored(self.store.kept(reference)?)
    }

    fn stored(&self, digest: Digest) -> Option<Arc<Artifact>> {
        block_in_place(|| {
            let manifest =
                artifact::plan(&self.store.read(digest, MAX_MANIFEST_BYTES).ok()?).ok()?;
            self.signers.verify(&self.root, digest, &self.store.proofs(digest)).ok()?;
            let is_here =
                |layer| artifact::digest_of(layer).is_ok_and(|blob| self.store.holds(blob));
            manifest.layers.iter().all(is_here).then_some(())?;
            Artifact::assemble(digest, &manifest, self.store.clone()).ok().map(Arc::new)
        })
    }

    async fn verify(&self, digest: Digest, proofs: Vec<Proof>) -> Result<(), RegistryError> {
        let signers = self.signers.clone();
        let verify = move |root: &CurrentRoot| signers.verify(root, digest, &proofs);
        let unknown_in = |result: &Result<(), _>| match result {
            Err(RegistryError::Unverifiable { cause, .. }) => Some(cause.clone()),
            _ => None,
        };
        self.root.verifying(verify, unknown_in).await
    }

    async fn download(
        &self,
        remote: &Remote,
        digest: Digest,
        progress: &ProgressBar,
    ) -> Result<Arc<Artifact>, RegistryError> {
        let raw = remote.manifest(digest).await?;
        if !self.signers.is_empty() {
            let Gathered { proofs, unread } = signature::gather(remote, digest, &[]).await?;
            self.verify(digest, proofs.clone())
                .await
                .map_err(|refusal| unread.unwrap_or(refusal))?;
            self.store.write_proofs(digest, &proofs)?;
        }
        let manifest = artifact::plan(&raw)?;
        block_in_place(|| self.store.collect());
        progress.set_length(manifest.layers.iter().map(|layer| layer.size).sum());
        for layer in &manifest.layers {
            let wanted = artifact::digest_of(layer)?;
            if block_in_place(|| self.store.holds(wanted)) {
                progress.inc(layer.size);
                continue;
            }
            let mut staged = self.store.stage()?;
            remote.download(wanted, layer.size, &mut staged, progress).await?;
            if block_in_place(|| self.store.commit(staged))? != wanted {
                return Err(RegistryError::Corrupt(wanted));
            }
        }
        self.store.copy(&*raw)?;
        block_in_place(|| Artifact::assemble(digest, &manifest, self.store.clone())).map(Arc::new)
    }
}
