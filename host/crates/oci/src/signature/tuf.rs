//! `Tuf` fetches Sigstore's trusted root from a repository of The Update Framework, and keeps the
//! last good one in the state directory.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sigstore_tuf::{FileStore, HttpRepository, Updater};
use sigstore_verify::trust_root::SigstoreInstance;
use tollgate_api::digest::Digest;
use url::Url;

use super::Root;
use crate::remote::first_cause;
use crate::{Access, RegistryError};

const TARGET: &str = "trusted_root.json";
/// The limit for a whole refresh, which is five small files and one for each rotation.
const LONGEST: Duration = Duration::from_secs(20);

/// What the flags say. Each part that is missing is the public Sigstore's.
#[derive(Clone, Default)]
pub struct TufSource {
    pub mirror: Option<Url>,
    /// A `root.json` of the repository, from which its later ones are verified.
    pub root: Option<PathBuf>,
}

pub(super) struct Tuf {
    mirror: String,
    first_root: Vec<u8>,
    directory: PathBuf,
    access: Access,
}

impl Tuf {
    pub fn new(source: &TufSource, access: &Access, state: &Path) -> Result<Self, RegistryError> {
        let public = SigstoreInstance::PublicGood;
        let first_root = match &source.root {
            Some(file) => read_first_root(file)?,
            None => public.tuf_root().to_vec(),
        };
        // What one repository signed must not serve under another's keys. The public one keeps its
        // folder when a later release carries a newer first root.
        let name = match source.root {
            Some(_) => Digest::of(&first_root).hex(),
            None => "public".into(),
        };
        Ok(Self {
            mirror: source.mirror.as_ref().map_or(public.tuf_url(), Url::as_str).to_owned(),
            first_root,
            directory: state.join("tuf").join(name),
            access: access.clone(),
        })
    }

    /// The last good trusted root, if a refresh has ever succeeded.
    pub fn kept(&self) -> Option<Root> {
        Root::read(&self.directory.join(TARGET)).ok()
    }

    /// Says whether the trusted root has changed. A failure leaves the kept one.
    pub async fn refresh(&self) -> Result<bool, RegistryError> {
        let slow = |_| RegistryError::Tuf(format!("it took more than {LONGEST:?}"));
        let fetched = tokio::time::timeout(LONGEST, self.fetch()).await.map_err(slow)??;
        Root::parse(&String::from_utf8_lossy(&fetched))
            .map_err(|cause| RegistryError::Tuf(format!("its {TARGET} is unusable: {cause}")))?;
        let file = self.directory.join(TARGET);
        if std::fs::read(&file).is_ok_and(|kept| kept == fetched) {
            return Ok(false);
        }
        std::fs::create_dir_all(&self.directory)?;
        let staged = tempfile::NamedTempFile::new_in(&self.directory)?;
        std::fs::write(&staged, fetched)?;
        staged.persist(file).map_err(|failure| failure.error)?;
        Ok(true)
    }

    async fn fetch(&self) -> Result<Vec<u8>, RegistryError> {
        let client = self.access.http_client(|builder| builder).await?;
        let fetching = async {
            let repository = HttpRepository::new(&self.mirror)?.with_http_client(client);
            // The stored metadata is what stops a mirror from going back to an older version.
            let store = FileStore::new(self.directory.join("metadata"));
            let mut updater = Updater::new(repository, &self.first_root)?.with_store(store);
            let now = std::time::SystemTime::now().try_into().unwrap_or_default();
            updater.refresh(now).await?;
            updater.get_target(TARGET, now).await
        };
        fetching.await.map_err(|error| RegistryError::Tuf(with_first_cause(&error)))
    }
}

fn read_first_root(file: &Path) -> Result<Vec<u8>, RegistryError> {
    let unusable = |cause: String| RegistryError::option("--tuf-root", file, cause);
    let contents = std::fs::read(file).map_err(|error| unusable(error.to_string()))?;
    let json = encoding_rs::UTF_8.decode(&contents).0.into_owned().into_bytes();
    sigstore_tuf::TrustedMetadataSet::from_root(&json).map_err(|error| {
        unusable(format!("it is not a TUF repository's root.json: {}", with_first_cause(&error)))
    })?;
    Ok(json)
}

fn with_first_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", first_cause(cause)),
        None => error.to_string(),
    }
}
