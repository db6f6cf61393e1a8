//! This module verifies certificates as the API server's Go client would.

use std::ops::Range;

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use tollgate_certificates::{self as certificates, Requirements, SERVER_AUTH};

use crate::crypto::provider;

pub fn validity(certificate: &CertificateDer) -> Option<Range<Timestamp>> {
    let period = certificates::validity(certificate)?;
    let time = |second: &i64| Timestamp::from_second(*second).unwrap_or(Timestamp::MAX);
    Some(time(period.start())..time(period.end()))
}

pub fn is_authority(certificate: &CertificateDer) -> bool {
    certificates::is_authority(certificate)
}

/// Whether a client that trusts only `root` would accept the chain for this name, now.
pub fn vouches(root: &CertificateDer, chain: &[CertificateDer], name: &str) -> bool {
    let Some((leaf, intermediates)) = chain.split_first() else { return false };
    let intermediates: Vec<_> = intermediates.iter().map(AsRef::as_ref).collect();
    let now = Timestamp::now();
    let requirements = Requirements {
        unix_seconds: now.as_second(),
        usages: &[SERVER_AUTH],
        name: Some(name),
        algorithms: provider().signature_verification_algorithms.all,
    };
    // Go also checks the root's own validity period.
    validity(root).is_some_and(|validity| validity.contains(&now))
        && certificates::verify(leaf, &intermediates, &[root], &requirements).is_ok()
}

pub fn pem(certificate: &CertificateDer) -> String {
    certificates::pem("CERTIFICATE", certificate)
}
