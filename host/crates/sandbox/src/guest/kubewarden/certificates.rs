//! Kubewarden's check of a certificate against a chain, or else against the system's roots.

use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, UnixTime};
use serde::Deserialize;
use serde_json::json;
use tollgate_api::json;
use webpki::{
    ALL_VERIFICATION_ALGS, EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter,
    anchor_from_trusted_cert,
};

use super::failure::{Failure, Reply, parse, told};

const MAX_CHAIN: usize = 16;

static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

#[derive(Deserialize)]
struct Query {
    cert: Encoded,
    cert_chain: Option<Vec<Encoded>>,
    not_after: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "encoding", content = "data")]
enum Encoded {
    Pem(Vec<u8>),
    Der(Vec<u8>),
}

/// Kubewarden does not check what a certificate may be used for.
struct AnyUsage;

impl ExtendedKeyUsageValidator for AnyUsage {
    fn validate(&self, _: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        Ok(())
    }
}

impl Encoded {
    fn der(self) -> Result<CertificateDer<'static>, Failure> {
        match self {
            Self::Pem(pem) => from_pem(&pem),
            Self::Der(der) => Ok(der.into()),
        }
    }
}

pub fn from_pem(pem: &[u8]) -> Result<CertificateDer<'static>, Failure> {
    CertificateDer::from_pem_slice(pem)
        .map_err(|error| told(format!("the certificate is not PEM: {error}")))
}

pub fn is_trusted(payload: &[u8]) -> Reply {
    let Query { cert, cert_chain, not_after } = parse(payload)?;
    let chain =
        cert_chain.into_iter().flatten().map(Encoded::der).collect::<Result<Vec<_>, _>>()?;
    let time = not_after
        .filter(|text| !text.is_empty())
        .map(|text| text.parse())
        .transpose()
        .map_err(told)?;
    let reason = check(&cert.der()?, &chain, time.unwrap_or_else(Timestamp::now)).err();
    Ok(json::bytes(&json!({"trusted": reason.is_none(), "reason": reason.unwrap_or_default()})))
}

/// The chain's last certificate is its root.
pub fn check(
    certificate: &CertificateDer,
    chain: &[CertificateDer],
    time: Timestamp,
) -> Result<(), String> {
    if chain.len() > MAX_CHAIN {
        return Err(format!("the chain has over {MAX_CHAIN} certificates"));
    }
    let (roots, intermediates) = match chain.split_last() {
        Some((root, intermediates)) => (std::slice::from_ref(root), intermediates),
        None => (&SYSTEM_ROOTS[..], chain),
    };
    let roots: Vec<_> =
        roots.iter().filter_map(|root| anchor_from_trusted_cert(root).ok()).collect();
    let time = UnixTime::since_unix_epoch(Duration::from_secs(
        time.as_second().try_into().unwrap_or_default(),
    ));
    let verified = EndEntityCert::try_from(certificate).and_then(|leaf| {
        leaf.verify_for_usage(
            ALL_VERIFICATION_ALGS,
            &roots,
            intermediates,
            time,
            AnyUsage,
            None,
            None,
        )
        .map(drop)
    });
    verified.map_err(|error| format!("the certificate is not trusted: {error}"))
}

/// The public key in PEM, of a certificate that is valid now.
pub fn current_key(certificate: &CertificateDer) -> Result<String, Failure> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(told)?;
    if !parsed.validity().is_valid() {
        return Err(told("the certificate has expired, or is not valid yet"));
    }
    let lines: String =
        parsed.public_key().raw.chunks(48).map(|it| BASE64_STANDARD.encode(it) + "\n").collect();
    Ok(format!("-----BEGIN PUBLIC KEY-----\n{lines}-----END PUBLIC KEY-----\n"))
}
