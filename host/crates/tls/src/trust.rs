//! This module verifies certificates as the API server's Go client would.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use x509_parser::parse_x509_certificate;

use crate::crypto::provider;

pub fn validity(certificate: &CertificateDer) -> Option<Range<Timestamp>> {
    let (_, parsed) = parse_x509_certificate(certificate).ok()?;
    let [start, end] = [parsed.validity().not_before, parsed.validity().not_after]
        .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
    Some(start..end)
}

pub fn is_authority(certificate: &CertificateDer) -> bool {
    parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| parsed.is_ca())
}

/// Whether a client that trusts only `root` would accept the chain for this name, now.
pub fn vouches(root: &CertificateDer, chain: &[CertificateDer], name: &str) -> bool {
    let verified = || {
        let (leaf, intermediates) = chain.split_first()?;
        let mut roots = RootCertStore::empty();
        roots.add(root.clone()).ok()?;
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().ok()?;
        verifier
            .verify_server_cert(
                leaf,
                intermediates,
                &ServerName::try_from(name).ok()?,
                &[],
                UnixTime::now(),
            )
            .ok()
    };
    // Unlike rustls, Go also checks the root's own validity period.
    validity(root).is_some_and(|validity| validity.contains(&Timestamp::now()))
        && verified().is_some()
}

pub fn pem(certificate: &CertificateDer) -> String {
    let lines: String =
        certificate.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
