//! `Access` is what the flags say about reaching registries.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tollgate_kubernetes::image::{canonical_host, is_registry};

use super::PrivateRegistry;
use super::addresses::Guard;
use super::throttle::Throttle;
use crate::RegistryError;

/// The files are read again for each new client or login.
#[derive(Clone)]
pub struct Access {
    authorities: Vec<PathBuf>,
    /// Hosts, with their ports, that speak plain HTTP.
    insecure: Vec<String>,
    private: Vec<PrivateRegistry>,
    pub(super) pull_secrets: Vec<PathBuf>,
    /// Clones share it, since a registry throttles the process and not one of its clients.
    pub(super) throttle: Arc<Throttle>,
}

impl Access {
    pub fn new(
        authorities: Vec<PathBuf>,
        insecure: Vec<String>,
        private: Vec<PrivateRegistry>,
        pull_secrets: Vec<PathBuf>,
    ) -> Self {
        Self { authorities, insecure, private, pull_secrets, throttle: Arc::default() }
    }

    /// A host that was named as insecure may have a private address too.
    pub(super) fn guard(&self) -> Guard {
        let insecure = self.insecure.iter().filter(|host| is_registry(host));
        let insecure = insecure.map(|host| PrivateRegistry::Hosts(canonical_host(host)));
        Guard::new(self.private.iter().cloned().chain(insecure).collect())
    }

    pub(super) fn is_insecure(&self, host: &str) -> bool {
        self.insecure.iter().any(|named| named.eq_ignore_ascii_case(host))
    }

    /// The extra authorities, in DER.
    pub(crate) fn certificates(&self) -> Result<Vec<Vec<u8>>, RegistryError> {
        let mut certificates = Vec::new();
        for file in &self.authorities {
            let unusable = |cause: &dyn ToString| {
                RegistryError::option("--registry-ca", file, cause.to_string())
            };
            let found: Vec<_> = CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| unusable(&error))?;
            if found.is_empty() {
                return Err(unusable(&"it holds no PEM certificate"));
            }
            certificates.extend(found.iter().map(|der| der.to_vec()));
        }
        Ok(certificates)
    }
}
