//! Why a certificate or a key cannot be used or made.

use jiff::Timestamp;
use rustls::pki_types::pem;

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
    #[error("the system gives no random bytes")]
    Random,
}
