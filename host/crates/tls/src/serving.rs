//! `Tls` holds the serving certificate and the client CA.
//!
//! Either can be replaced under load. Only new connections see the change, so no request is cut
//! off.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::SingleCertAndKey;
use rustls::{RootCertStore, ServerConfig};
use tokio::sync::watch;

use crate::crypto::provider;
use crate::error::TlsError;
use crate::identity::Identity;

/// The TLS configuration for new connections. An open connection keeps the one that it began with.
#[derive(Default)]
pub struct Tls(watch::Sender<Current>);

#[derive(Default)]
pub struct Current {
    identity: Option<Identity>,
    /// Whether a new certificate waits in `offered` until someone serves it.
    holds_back: bool,
    offered: Option<Identity>,
    /// A CA that clients must learn of before its certificate can serve.
    awaited_authority: Option<CertificateDer<'static>>,
    verifier: Option<Arc<dyn ClientCertVerifier>>,
    config: Option<Arc<ServerConfig>>,
}

impl Tls {
    /// None until there is a certificate.
    pub fn config(&self) -> Option<Arc<ServerConfig>> {
        self.0.borrow().config.clone()
    }

    pub fn identity(&self) -> Option<Identity> {
        self.0.borrow().identity.clone()
    }

    pub fn changes(&self) -> watch::Receiver<Current> {
        self.0.subscribe()
    }

    /// Starts serving `identity`, unless it has expired and the current certificate has not.
    pub fn serve(&self, identity: Identity) -> Result<(), TlsError> {
        if self.is_improvement(&identity)? {
            let digest = identity.digest;
            let expires = identity.not_after;
            self.update(|current| {
                current.offered.take_if(|offered| offered.digest == digest);
                current.identity = Some(identity);
            });
            tracing::info!(%digest, %expires, "certificate loaded");
        }
        Ok(())
    }

    /// Like [`Self::serve`], but after [`Self::hold_back`] only a first certificate serves at once.
    pub fn offer(&self, identity: Identity) -> Result<(), TlsError> {
        if !self.0.borrow().holds_back || self.identity().is_none() {
            return self.serve(identity);
        }
        let offered = self.is_improvement(&identity)?.then_some(identity);
        self.0.send_modify(|current| current.offered = offered);
        Ok(())
    }

    pub fn hold_back(&self) {
        self.0.send_modify(|current| current.holds_back = true);
    }

    pub fn offered(&self) -> Option<Identity> {
        self.0.borrow().offered.clone()
    }

    pub fn awaited_authority(&self) -> Option<CertificateDer<'static>> {
        self.0.borrow().awaited_authority.clone()
    }

    pub fn await_authority(&self, authority: Option<CertificateDer<'static>>) {
        self.0.send_if_modified(|current| {
            std::mem::replace(&mut current.awaited_authority, authority)
                != current.awaited_authority
        });
    }

    fn is_improvement(&self, identity: &Identity) -> Result<bool, TlsError> {
        match self.identity() {
            Some(serving) if serving.digest == identity.digest => Ok(false),
            Some(serving) if identity.is_expired() && !serving.is_expired() => {
                Err(TlsError::Expired(identity.not_after))
            }
            _ => Ok(true),
        }
    }

    pub fn trust_clients(&self, ca_pem: &[u8]) -> Result<(), TlsError> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(ca_pem) {
            roots.add(certificate.map_err(TlsError::Certificate)?).map_err(TlsError::Unusable)?;
        }
        // Probes come without a certificate, so it is the policy paths that demand one.
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let verifier =
            verifier.allow_unauthenticated().build().map_err(|_| TlsError::NoCertificate)?;
        self.update(|current| current.verifier = Some(verifier));
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut Current)) {
        self.0.send_modify(|current| {
            change(current);
            current.configure();
        });
    }
}

impl Current {
    /// A new configuration also has a new session cache, so no client resumes past the change.
    fn configure(&mut self) {
        let Some(identity) = &self.identity else { return };
        let verifier = self.verifier.clone().unwrap_or_else(WebPkiClientVerifier::no_client_auth);
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has TLS 1.2 and 1.3")
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key.clone())));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        self.config = Some(Arc::new(config));
    }
}
