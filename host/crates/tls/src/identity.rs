//! An `Identity` is a certificate chain with a private key that is known to match it.

use std::sync::Arc;

use jiff::Timestamp;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tollgate_api::digest::Digest;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("the certificate is not complete PEM ({0})")]
    Certificate(pem::Error),
    #[error("there is no PEM certificate in it")]
    NoCertificate,
    #[error("the certificate is not valid X.509")]
    Malformed,
    #[error("the key is not an unencrypted PKCS#8, PKCS#1 or SEC1 key in PEM ({0})")]
    Key(pem::Error),
    #[error("the key does not match the certificate")]
    Mismatch,
    #[error("it cannot be used: {0}")]
    Unusable(rustls::Error),
    #[error("the certificate expired at {0}")]
    Expired(Timestamp),
    #[error("cannot make a certificate: {0}")]
    Issue(#[from] rcgen::Error),
}

#[derive(Clone)]
pub struct Identity {
    pub(super) key: Arc<CertifiedKey>,
    /// The digest of the chain in DER.
    pub digest: Digest,
    pub not_after: Timestamp,
}

pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, TlsError> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain)
            .collect::<Result<_, _>>()
            .map_err(TlsError::Certificate)?;
        let leaf = chain.first().ok_or(TlsError::NoCertificate)?;
        let not_after = super::trust::validity(leaf).ok_or(TlsError::Malformed)?.end;
        let digest = Digest::of(chain.iter().map(|der| &**der).collect::<Vec<_>>().concat());
        let key = PrivateKeyDer::from_pem_slice(key).map_err(TlsError::Key)?;
        let key = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => TlsError::Mismatch,
            other => TlsError::Unusable(other),
        })?;
        Ok(Self { key: Arc::new(key), digest, not_after })
    }

    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.key.cert
    }

    pub fn is_expired(&self) -> bool {
        self.not_after < Timestamp::now()
    }
}
