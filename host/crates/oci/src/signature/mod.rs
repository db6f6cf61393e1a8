//! This module verifies cosign's signatures offline, without asking a transparency log.

mod gather;
mod keyless;

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
pub(super) use gather::gather;
pub use keyless::Keyless;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sigstore_verify::crypto::VerificationKey;
use sigstore_verify::types::{DerPublicKey, SignatureBytes, pae};
use tollgate_api::digest::Digest;

use super::RegistryError;

/// The only predicate that counts as a signature. Another attestation by the same signer, such as a
/// scan's report, approves nothing.
const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";

/// A signature as fetched from the registry, not yet verified.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    /// cosign 3's format: a Sigstore bundle.
    Bundle(Value),
    /// The older one: a payload, with the signature in its layer's annotations.
    Simple { payload: String, annotations: Value },
}

/// The accepted signers. An artifact needs a signature from any one, or none if there are none.
#[derive(Default)]
pub struct Signers {
    pub keys: Vec<PathBuf>,
    pub keyless: Option<Keyless>,
}

impl Signers {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.keyless.is_none()
    }

    /// Fails if a key file or the trusted root is unusable. Each verification reads them anew.
    pub fn check_files(&self) -> Result<(), RegistryError> {
        self.keys.iter().try_for_each(|file| read_key(file).map(drop))?;
        self.keyless.iter().try_for_each(|keyless| keyless.verifier().map(drop))
    }

    pub(super) fn verify(&self, digest: Digest, proofs: &[Proof]) -> Result<(), RegistryError> {
        if self.is_empty() {
            return Ok(());
        }
        let keys: Vec<_> = self.keys.iter().map(|file| read_key(file)).collect::<Result<_, _>>()?;
        let verifier = self.keyless.as_ref().map(Keyless::verifier).transpose()?;
        let mut reasons = Vec::new();
        for proof in proofs {
            let Some((signed, signatures)) = proof.covering(digest) else {
                reasons.push("it signs something else".to_owned());
                continue;
            };
            if keys.iter().any(|key| {
                signatures.iter().any(|signature| key.verify(&signed, signature).is_ok())
            }) {
                return Ok(());
            }
            match verifier.as_ref().map(|verifier| verifier.verify(digest, proof)) {
                Some(Ok(())) => return Ok(()),
                Some(Err(error)) => reasons.push(error.to_string()),
                None => reasons.push("it was made with another key".to_owned()),
            }
        }
        reasons.dedup();
        Err(match reasons.is_empty() {
            true => RegistryError::Unsigned(digest),
            false => RegistryError::Untrusted { digest, reasons: reasons.join("; ") },
        })
    }
}

impl Proof {
    /// The bytes that were signed and their signatures, if they approve this manifest.
    fn covering(&self, digest: Digest) -> Option<(Vec<u8>, Vec<SignatureBytes>)> {
        let decode = |text: &Value| BASE64_STANDARD.decode(text.as_str()?).ok();
        let signature = |text: &Value| decode(text).map(SignatureBytes::new);
        match self {
            Self::Bundle(bundle) => {
                let envelope = &bundle["dsseEnvelope"];
                let payload = decode(&envelope["payload"])?;
                let statement: Value = serde_json::from_slice(&payload).ok()?;
                let covers = envelope["payloadType"] == IN_TOTO
                    && statement["predicateType"] == PREDICATE
                    && (statement["subject"].as_array()?.iter())
                        .any(|subject| subject["digest"]["sha256"] == digest.hex());
                let signatures = envelope["signatures"]
                    .as_array()?
                    .iter()
                    .filter_map(|each| signature(&each["sig"]));
                covers.then(|| (pae(IN_TOTO, &payload), signatures.collect()))
            }
            Self::Simple { payload, annotations } => {
                let claim: Value = serde_json::from_str(payload).ok()?;
                let covers =
                    claim["critical"]["image"]["docker-manifest-digest"] == digest.to_string();
                let signature = signature(&annotations[gather::SIGNATURE])?;
                covers.then(|| (payload.clone().into_bytes(), vec![signature]))
            }
        }
    }
}

fn read_key(file: &Path) -> Result<VerificationKey, RegistryError> {
    let unusable = |cause: String| RegistryError::option("--verify-key", file, cause);
    let contents = std::fs::read(file).map_err(|error| unusable(error.to_string()))?;
    let der = DerPublicKey::from_pem(&encoding_rs::UTF_8.decode(&contents).0)
        .map_err(|_| unusable("it is not a public key in PEM, such as cosign.pub".into()))?;
    VerificationKey::from_spki(&der).map_err(|error| unusable(error.to_string()))
}
