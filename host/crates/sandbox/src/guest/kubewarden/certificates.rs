//! Kubewarden's check of a certificate against a chain, or else against the system's roots.

use std::sync::LazyLock;

use jiff::Timestamp;
use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;
use tollgate_api::json;
use tollgate_certificates::{Requirements, pem, public_key, validity, verify};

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
    let roots: Vec<_> = roots.iter().map(AsRef::as_ref).collect();
    let intermediates: Vec<_> = intermediates.iter().map(AsRef::as_ref).collect();
    // Kubewarden does not check what a certificate may be used for.
    let requirements = Requirements {
        unix_seconds: time.as_second(),
        usages: &[],
        name: None,
        algorithms: webpki::ALL_VERIFICATION_ALGS,
    };
    match verify(certificate, &intermediates, &roots, &requirements) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("the certificate is not trusted: {error}")),
    }
}

/// The public key in PEM, of a certificate that is valid now.
pub fn current_key(certificate: &CertificateDer) -> Result<String, Failure> {
    let Some((key, period)) = public_key(certificate).zip(validity(certificate)) else {
        return Err(told("the certificate is not X.509"));
    };
    if !period.contains(&Timestamp::now().as_second()) {
        return Err(told("the certificate has expired, or is not valid yet"));
    }
    Ok(pem("PUBLIC KEY", key))
}
