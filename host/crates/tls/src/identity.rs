//! An `Identity` is a certificate chain with a private key that is known to match it.

use std::sync::Arc;

use jiff::Timestamp;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use tollgate_api::digest::Digest;

use crate::crypto::provider;
use crate::error::TlsError;
use crate::trust;

#[derive(Clone)]
pub struct Identity {
    pub(crate) key: Arc<CertifiedKey>,
    /// The digest of the chain in DER.
    pub digest: Digest,
    pub not_after: Timestamp,
}

impl Identity {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self, TlsError> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(chain)
            .collect::<Result<_, _>>()
            .map_err(TlsError::Certificate)?;
        let leaf = chain.first().ok_or(TlsError::NoCertificate)?;
        let not_after = trust::validity(leaf).ok_or(TlsError::Malformed)?.end;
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
