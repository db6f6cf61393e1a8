//! `Signatures` is those of one object's message. Keys are ECDSA on P-256, as cosign makes them.

use base64::prelude::{BASE64_STANDARD, Engine};
use p256::ecdsa::signature::hazmat::PrehashVerifier;
use p256::ecdsa::{Signature, VerifyingKey};
use p256::pkcs8::DecodePublicKey;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::document::AttestorSet;
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::verify::split_keys;

/// Anyone can add signatures, and each takes milliseconds for each key.
const MAX_SIGNATURES: usize = 16;

pub struct Signatures<'a> {
    digest: [u8; 32],
    all: Vec<Signature>,
    annotations: &'a Value,
}

fn key(pem: &str) -> Option<VerifyingKey> {
    let body = pem.strip_prefix("-----BEGIN PUBLIC KEY-----")?;
    let body = body.strip_suffix("-----END PUBLIC KEY-----")?;
    let der = BASE64_STANDARD.decode(body.replace('\n', "")).ok()?;
    VerifyingKey::from_public_key_der(&der).ok()
}

pub fn check_keys(sets: &[AttestorSet]) -> Result<()> {
    let keys = sets.iter().flat_map(AttestorSet::keys);
    if keys.flat_map(|keys| split_keys(&keys.public_keys)).all(|pem| key(&pem).is_some()) {
        return Ok(());
    }
    Err(invalid("each of publicKeys must be an ECDSA key on P-256 in PEM, as cosign makes it"))
}

impl<'a> Signatures<'a> {
    /// They are in the annotations `signature`, `signature_1` and so on.
    pub fn of(signed: &[u8], annotations: &'a Value, domain: &str) -> Result<Self, String> {
        let annotation = |index| match index {
            0 => annotations[format!("{domain}/signature")].as_str(),
            _ => annotations[format!("{domain}/signature_{index}")].as_str(),
        };
        let encoded = Vec::from_iter((0..=MAX_SIGNATURES).map_while(annotation));
        if encoded.len() > MAX_SIGNATURES {
            return Err(format!("it has over {MAX_SIGNATURES} signatures"));
        }
        let decoded = |text| Signature::from_der(&BASE64_STANDARD.decode(text).ok()?).ok();
        let all = encoded.into_iter().filter_map(decoded).collect();
        Ok(Self { digest: Sha256::digest(signed).into(), all, annotations })
    }

    /// Each key in a `publicKeys` counts as an entry of its own.
    pub fn suffice_for(&self, set: &AttestorSet) -> bool {
        let mut votes = Vec::new();
        for entry in &set.entries {
            let is_annotated =
                entry.annotations.iter().all(|(name, value)| self.annotations[name] == *value);
            if let Some(nested) = &entry.attestor {
                votes.push(self.suffice_for(nested));
            }
            for pem in entry.keys.iter().flat_map(|keys| split_keys(&keys.public_keys)) {
                votes.push(is_annotated && self.include_one_by(&pem));
            }
        }
        set.is_met_by(&votes)
    }

    fn include_one_by(&self, pem: &str) -> bool {
        let Some(key) = key(pem) else { return false };
        self.all.iter().any(|signature| key.verify_prehash(&self.digest, signature).is_ok())
    }
}
