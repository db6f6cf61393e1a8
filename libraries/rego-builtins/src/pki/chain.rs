//! This module verifies a chain of certificates, whose first is the root and whose last the leaf.

use rustls_pki_types::alg_id::{self, AlgorithmIdentifier};
use rustls_pki_types::{InvalidSignature, SignatureVerificationAlgorithm};
use serde::Deserialize;
use serde_json::Value;
use tollgate_certificates::{ANY_USAGE, Requirements, is_authority, validity, verify};

use crate::Host;

/// Each kind of key, with the signatures that it can make.
const ALGORITHMS: [(AlgorithmIdentifier, &[AlgorithmIdentifier]); 5] = [
    (alg_id::RSA_ENCRYPTION, &RSA),
    (alg_id::ECDSA_P256, &ECDSA),
    (alg_id::ECDSA_P384, &ECDSA),
    (alg_id::ECDSA_P521, &ECDSA),
    (alg_id::ED25519, &[alg_id::ED25519]),
];
const ECDSA: [AlgorithmIdentifier; 3] =
    [alg_id::ECDSA_SHA256, alg_id::ECDSA_SHA384, alg_id::ECDSA_SHA512];
const RSA: [AlgorithmIdentifier; 9] = [
    alg_id::RSA_PKCS1_SHA256,
    alg_id::RSA_PKCS1_SHA384,
    alg_id::RSA_PKCS1_SHA512,
    alg_id::RSA_PSS_SHA256,
    alg_id::RSA_PSS_SHA384,
    alg_id::RSA_PSS_SHA512,
    // The first three again, as some issuers write them: with no null for their parameters.
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b"),
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0c"),
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0d"),
];

/// The names and identifiers of what a key may be for, in the order in which Go numbers them.
pub const USAGES: [(&str, &str); 14] = [
    ("Any", ANY_USAGE),
    ("ServerAuth", "1.3.6.1.5.5.7.3.1"),
    ("ClientAuth", "1.3.6.1.5.5.7.3.2"),
    ("CodeSigning", "1.3.6.1.5.5.7.3.3"),
    ("EmailProtection", "1.3.6.1.5.5.7.3.4"),
    ("IPSECEndSystem", "1.3.6.1.5.5.7.3.5"),
    ("IPSECTunnel", "1.3.6.1.5.5.7.3.6"),
    ("IPSECUser", "1.3.6.1.5.5.7.3.7"),
    ("TimeStamping", "1.3.6.1.5.5.7.3.8"),
    ("OCSPSigning", "1.3.6.1.5.5.7.3.9"),
    ("MicrosoftServerGatedCrypto", "1.3.6.1.4.1.311.10.3.3"),
    ("NetscapeServerGatedCrypto", "2.16.840.1.113730.4.1"),
    ("MicrosoftCommercialCodeSigning", "1.3.6.1.4.1.311.2.1.22"),
    ("MicrosoftKernelCodeSigning", "1.3.6.1.4.1.311.61.1.1"),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
pub struct Options {
    #[serde(rename = "DNSName")]
    dns_name: String,
    current_time: Option<i64>,
    key_usages: Vec<String>,
    /// The verifier has a fixed limit of its own.
    #[serde(rename = "MaxConstraintComparisons")]
    _comparisons: i64,
}

impl Options {
    pub fn of(given: Option<Value>) -> Option<Self> {
        let mut options = given.map_or(Some(Self::default()), |it| Self::deserialize(it).ok())?;
        if options.key_usages.is_empty() {
            options.key_usages.push("KeyUsageServerAuth".into());
        }
        for usage in &mut options.key_usages {
            *usage = USAGES
                .iter()
                .find(|(name, _)| usage.strip_prefix("KeyUsage") == Some(name))?
                .1
                .into();
        }
        Some(options)
    }
}

/// An algorithm whose signatures the host checks.
#[derive(Debug)]
struct Algorithm<'a> {
    host: &'a dyn Host,
    key_id: AlgorithmIdentifier,
    signature_id: AlgorithmIdentifier,
}

impl SignatureVerificationAlgorithm for Algorithm<'_> {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let is_valid =
            self.host.verify([&self.key_id, &self.signature_id], key, message, signature);
        if is_valid { Ok(()) } else { Err(InvalidSignature) }
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.key_id
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.signature_id
    }
}

/// The path from the leaf to the root, if there is one.
pub fn verified(host: &dyn Host, chain: &[Vec<u8>], options: &Options) -> Option<Vec<Vec<u8>>> {
    let chain: Vec<_> = chain.iter().map(Vec::as_slice).collect();
    let [root, intermediates @ .., leaf] = &chain[..] else { return None };
    let unix_seconds = options.current_time.unwrap_or_else(|| host.now_ns()) / 1_000_000_000;
    // Unlike most verifiers, Go checks the root's own dates and constraints.
    if !is_authority(root) || !validity(root)?.contains(&unix_seconds) {
        return None;
    }
    let mut usages: Vec<_> = options.key_usages.iter().map(String::as_str).collect();
    if usages.contains(&ANY_USAGE) {
        usages.clear();
    }
    let mut algorithms = Vec::new();
    for (key_id, signature_ids) in ALGORITHMS {
        algorithms.extend(signature_ids.iter().map(|&signature_id| Algorithm {
            host,
            key_id,
            signature_id,
        }));
    }
    let algorithms: Vec<_> =
        algorithms.iter().map(|it| it as &dyn SignatureVerificationAlgorithm).collect();
    let name = Some(options.dns_name.as_str()).filter(|name| !name.is_empty());
    let requirements =
        Requirements { unix_seconds, usages: &usages, name, algorithms: &algorithms };
    verify(leaf, intermediates, &[root], &requirements).ok()
}
