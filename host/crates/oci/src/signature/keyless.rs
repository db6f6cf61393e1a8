//! This module verifies keyless signatures, in which a certificate from a trusted root vouches for
//! the signer's identity.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use sigstore_verify::VerificationPolicy;
use sigstore_verify::trust_root::TrustedRoot;
use sigstore_verify::types::{Bundle, Sha256Hash};
use tollgate_api::digest::Digest;

use super::Proof;
use super::gather::SIGNATURE;
use crate::RegistryError;

pub struct Keyless {
    pub issuer: String,
    pub subject: String,
    pub trusted_root: PathBuf,
}

pub(super) struct Verifier(sigstore_verify::Verifier, VerificationPolicy);

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it has no certificate")]
    NoCertificate,
    #[error(transparent)]
    Malformed(#[from] sigstore_verify::types::Error),
    #[error(transparent)]
    Invalid(#[from] Box<sigstore_verify::Error>),
}

impl Keyless {
    pub(super) fn verifier(&self) -> Result<Verifier, RegistryError> {
        let unusable = |cause: &dyn ToString| {
            RegistryError::option("--trusted-root", &self.trusted_root, cause.to_string())
        };
        let contents = std::fs::read(&self.trusted_root).map_err(|error| unusable(&error))?;
        let root = TrustedRoot::from_json(&encoding_rs::UTF_8.decode(&contents).0)
            .map_err(|error| unusable(&error))?;
        // The root says which logs there are. A private Sigstore may have only a time authority.
        let mut policy = VerificationPolicy::new(self.subject.as_str(), self.issuer.as_str());
        if root.tlogs.is_empty() {
            policy = policy.skip_tlog_unsafe();
        }
        if root.ctlogs.is_empty() {
            policy = policy.skip_sct();
        }
        Ok(Verifier(
            sigstore_verify::Verifier::new(&root).map_err(|error| unusable(&error))?,
            policy,
        ))
    }
}

impl Verifier {
    pub(super) fn verify(&self, digest: Digest, proof: &Proof) -> Result<(), Refusal> {
        let (bundle, signed) = match proof {
            Proof::Bundle(bundle) => (bundle.clone(), digest),
            Proof::Simple { payload, annotations } => {
                let signed = Digest::of(payload);
                (as_bundle(signed, annotations).ok_or(Refusal::NoCertificate)?, signed)
            }
        };
        let bundle = Bundle::from_json(&bundle.to_string())?;
        self.0.verify(Sha256Hash::from_hex(&signed.hex())?, &bundle, &self.1).map_err(Box::new)?;
        Ok(())
    }
}

/// Converts cosign's older signature format to a Sigstore bundle 0.1, which holds the same data.
fn as_bundle(signed: Digest, annotations: &Value) -> Option<Value> {
    let text = |name: &str| annotations[format!("dev.sigstore.cosign/{name}")].as_str();
    let certificate = CertificateDer::from_pem_slice(text("certificate")?.as_bytes()).ok()?;
    let logged: Value = serde_json::from_str(text("bundle")?).ok()?;
    let entry = &logged["Payload"];
    Some(json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": BASE64_STANDARD.encode(certificate)}]},
            "tlogEntries": [{
                "logIndex": entry["logIndex"].to_string(),
                "logId": {"keyId": BASE64_STANDARD.encode(hex::decode(entry["logID"].as_str()?).ok()?)},
                "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
                "integratedTime": entry["integratedTime"].to_string(),
                "inclusionPromise": {"signedEntryTimestamp": logged["SignedEntryTimestamp"]},
                "canonicalizedBody": entry["body"],
            }],
        },
        "messageSignature": {
            "messageDigest": {"algorithm": "SHA2_256", "digest": BASE64_STANDARD.encode(signed.as_bytes())},
            "signature": annotations[SIGNATURE],
        },
    }))
}
