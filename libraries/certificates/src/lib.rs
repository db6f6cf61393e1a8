//! X.509 certificates in DER, and the chains that vouch for them.
//!
//! This crate has no clock and no cryptography, so that it also builds for a guest. The caller gives
//! the time and the signature algorithms.

#![forbid(unsafe_code)]

use std::ops::RangeInclusive;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use rustls_pki_types::SignatureVerificationAlgorithm;
use rustls_pki_types::{CertificateDer, ServerName, UnixTime};
pub use webpki::Error as ChainError;
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter};
use x509_parser::parse_x509_certificate;

pub const ANY_USAGE: &str = "2.5.29.37.0";
pub const SERVER_AUTH: &str = "1.3.6.1.5.5.7.3.1";

/// What must hold of a chain, beside its signatures.
pub struct Requirements<'a> {
    pub unix_seconds: i64,
    /// Extended key usages as dotted OIDs. A certificate that lists usages must allow one of these.
    /// With none, any will do.
    pub usages: &'a [&'a str],
    /// A DNS name or an IP address that the leaf must have.
    pub name: Option<&'a str>,
    pub algorithms: &'a [&'a dyn SignatureVerificationAlgorithm],
}

/// Finds a path from the leaf to one of the roots, and returns its certificates in that order.
///
/// A root is trusted as it is given. Go also checks a root's dates, so a caller that follows Go
/// should first drop the roots whose [`validity`] has passed.
pub fn verify(
    leaf: &[u8],
    intermediates: &[&[u8]],
    roots: &[&[u8]],
    requirements: &Requirements,
) -> Result<Vec<Vec<u8>>, ChainError> {
    let leaf = CertificateDer::from(leaf);
    let intermediates: Vec<_> = intermediates.iter().copied().map(CertificateDer::from).collect();
    let roots: Vec<_> = roots.iter().copied().map(CertificateDer::from).collect();
    let anchor_of = |root| webpki::anchor_from_trusted_cert(root).ok();
    let anchors: Vec<_> = roots.iter().filter_map(anchor_of).collect();
    let seconds = u64::try_from(requirements.unix_seconds).unwrap_or_default();

    let end = EndEntityCert::try_from(&leaf)?;
    let path = end.verify_for_usage(
        requirements.algorithms,
        &anchors,
        &intermediates,
        UnixTime::since_unix_epoch(Duration::from_secs(seconds)),
        Usages(requirements.usages),
        None,
        None,
    )?;
    if let Some(name) = requirements.name {
        let name = ServerName::try_from(name).map_err(|_| ChainError::MalformedDnsIdentifier)?;
        end.verify_is_valid_for_subject_name(&name)?;
    }
    let root = roots.iter().find(|root| anchor_of(root).as_ref() == Some(path.anchor()));
    let mut chain = vec![leaf.to_vec()];
    chain.extend(path.intermediate_certificates().map(|it| it.der().to_vec()));
    chain.extend(root.map(|root| root.to_vec()));
    Ok(chain)
}

struct Usages<'a>(&'a [&'a str]);

impl ExtendedKeyUsageValidator for Usages<'_> {
    fn validate(&self, purposes: KeyPurposeIdIter<'_, '_>) -> Result<(), ChainError> {
        if self.0.is_empty() || self.0.contains(&ANY_USAGE) {
            return Ok(());
        }
        let mut listed = Vec::new();
        for purpose in purposes {
            let arcs: Vec<_> = purpose?.to_decoded_oid().iter().map(usize::to_string).collect();
            listed.push(arcs.join("."));
        }
        let fits = |usage: &String| usage == ANY_USAGE || self.0.contains(&usage.as_str());
        if listed.is_empty() || listed.iter().any(fits) {
            Ok(())
        } else {
            Err(ChainError::ExtensionValueInvalid)
        }
    }
}

/// The first and last Unix second at which it is valid. None if it does not parse.
pub fn validity(certificate: &[u8]) -> Option<RangeInclusive<i64>> {
    let (_, parsed) = parse_x509_certificate(certificate).ok()?;
    let period = parsed.validity();
    Some(period.not_before.timestamp()..=period.not_after.timestamp())
}

pub fn is_authority(certificate: &[u8]) -> bool {
    parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| parsed.is_ca())
}

/// Its SubjectPublicKeyInfo. None if it does not parse.
pub fn public_key(certificate: &[u8]) -> Option<&[u8]> {
    let (_, parsed) = parse_x509_certificate(certificate).ok()?;
    Some(parsed.tbs_certificate.subject_pki.raw)
}

/// `label` is such as `CERTIFICATE` or `PUBLIC KEY`.
pub fn pem(label: &str, der: &[u8]) -> String {
    // 48 bytes fill one line of 64 characters.
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
