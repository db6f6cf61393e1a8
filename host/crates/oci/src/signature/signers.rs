//! `Signers` is whom the flags accept as the signers of modules and bundles.

use std::path::{Path, PathBuf};

use tollgate_api::digest::Digest;
use tollgate_api::image::Identity;

use super::{CurrentRoot, Key, Proof, TufSource, Verifier};
use crate::RegistryError;

/// An artifact needs a signature from any one signer, or none if there are none.
#[derive(Default)]
pub struct Signers {
    pub keys: Vec<PathBuf>,
    pub keyless: Option<Keyless>,
    /// It also serves for images, so it may be given with no signer.
    pub trusted_root: Option<PathBuf>,
    /// Where a newer trusted root comes from.
    pub tuf: Option<TufSource>,
}

pub struct Keyless {
    pub issuer: String,
    pub subject: String,
}

impl Signers {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.keyless.is_none()
    }

    /// Fails if a key file is unusable. Each verification reads them anew.
    pub fn check_keys(&self) -> Result<(), RegistryError> {
        self.read_keys().map(drop)
    }

    fn read_keys(&self) -> Result<Vec<Key>, RegistryError> {
        self.keys.iter().map(|file| read_key(file)).collect()
    }

    pub(crate) fn verify(
        &self,
        current: &CurrentRoot,
        digest: Digest,
        proofs: &[Proof],
    ) -> Result<(), RegistryError> {
        if self.is_empty() {
            return Ok(());
        }
        let is_wanted = |found: &Identity| {
            (self.keyless.as_ref())
                .is_some_and(|it| it.issuer == found.issuer && it.subject == found.subject)
        };
        let verifier = Verifier {
            keys: self.read_keys()?,
            root: current.read()?,
            demands_log: false,
            is_keyless: self.keyless.is_some(),
        };
        let evidence = verifier.evidence(digest, proofs, &[]);
        let mut reasons = evidence.refused;
        for signature in evidence.signatures {
            if signature.key.is_some() || signature.identity.as_ref().is_some_and(is_wanted) {
                return Ok(());
            }
            reasons.extend(signature.identity.map(|Identity { issuer, subject, .. }| {
                format!("its identity is {subject:?} from the issuer {issuer:?}")
            }));
        }
        if verifier.is_keyless && verifier.root.is_none() {
            return Err(current.lacking());
        }
        if let Some(cause) = evidence.unverifiable {
            return Err(RegistryError::Unverifiable { digest, cause });
        }
        reasons.dedup();
        Err(match reasons.is_empty() {
            true => RegistryError::Unsigned(digest),
            false => RegistryError::Untrusted { digest, reasons: reasons.join("; ") },
        })
    }
}

fn read_key(file: &Path) -> Result<Key, RegistryError> {
    let unusable = |cause: String| RegistryError::option("--verify-key", file, cause);
    let contents = std::fs::read(file).map_err(|error| unusable(error.to_string()))?;
    Key::parse(&encoding_rs::UTF_8.decode(&contents).0).map_err(unusable)
}
