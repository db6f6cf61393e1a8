//! `Signers` is whom the flags accept as the signers of modules and bundles.

use std::path::{Path, PathBuf};

use tollgate_api::digest::Digest;
use tollgate_api::image::Identity;

use super::{Key, Proof, Root, Verifier};
use crate::RegistryError;

/// An artifact needs a signature from any one signer, or none if there are none.
#[derive(Default)]
pub struct Signers {
    pub keys: Vec<PathBuf>,
    pub keyless: Option<Keyless>,
    /// It also serves for images, so it may be given with no signer.
    pub trusted_root: Option<PathBuf>,
}

pub struct Keyless {
    pub issuer: String,
    pub subject: String,
}

impl Signers {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.keyless.is_none()
    }

    /// Fails if a key file or the trusted root is unusable. Each verification reads them anew.
    pub fn check_files(&self) -> Result<(), RegistryError> {
        self.verifier().map(drop)
    }

    fn verifier(&self) -> Result<Verifier, RegistryError> {
        Ok(Verifier {
            keys: self.keys.iter().map(|file| read_key(file)).collect::<Result<_, _>>()?,
            root: self.trusted_root.as_deref().map(Root::read).transpose()?,
            demands_log: false,
        })
    }

    pub(crate) fn verify(&self, digest: Digest, proofs: &[Proof]) -> Result<(), RegistryError> {
        if self.is_empty() {
            return Ok(());
        }
        let is_wanted = |found: &Identity| {
            (self.keyless.as_ref())
                .is_some_and(|it| it.issuer == found.issuer && it.subject == found.subject)
        };
        let evidence = self.verifier()?.evidence(digest, proofs, &[]);
        let mut reasons = evidence.refused;
        for signature in evidence.signatures {
            if signature.key.is_some() || signature.identity.as_ref().is_some_and(is_wanted) {
                return Ok(());
            }
            reasons.extend(signature.identity.map(|Identity { issuer, subject, .. }| {
                format!("its identity is {subject:?} from the issuer {issuer:?}")
            }));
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
