//! A `Key` is a public key, with each hash that cosign has used with its kind.

use sigstore_verify::crypto::{SigningScheme, VerificationKey};
use sigstore_verify::types::{DerPublicKey, SignatureBytes};

pub(super) struct Key {
    pub der: DerPublicKey,
    schemes: Vec<VerificationKey>,
}

impl Key {
    pub fn parse(pem: &str) -> Result<Self, String> {
        let der = DerPublicKey::from_pem(pem)
            .map_err(|_| "it is not a public key in PEM, such as cosign.pub")?;
        let usual = VerificationKey::from_spki(&der).map_err(|error| error.to_string())?;
        // With a P-384 key, cosign 3 hashes with SHA-384 and cosign 2 with SHA-256.
        let older = VerificationKey::from_spki_with_scheme(&der, SigningScheme::EcdsaP384Sha256);
        Ok(Self { schemes: [usual].into_iter().chain(older).collect(), der })
    }

    pub fn verifies(&self, signed: &[u8], signature: &SignatureBytes) -> bool {
        self.schemes.iter().any(|key| key.verify(signed, signature).is_ok())
    }
}
