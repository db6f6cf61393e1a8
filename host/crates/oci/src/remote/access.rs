//! `Access` is what the flags say about reaching registries.

use std::path::PathBuf;
use std::sync::Arc;

use reqwest::{Certificate, ClientBuilder};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tollgate_kubernetes::image::{canonical_host, is_registry};

use super::PrivateRegistry;
use super::USER_AGENT;
use super::addresses::Guard;
use super::throttle::Throttle;
use crate::cloud::CloudLogins;
use crate::{RegistryError, WorkloadIdentity};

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
    pub(super) clouds: Arc<CloudLogins>,
}

impl Access {
    pub fn new(
        authorities: Vec<PathBuf>,
        insecure: Vec<String>,
        private: Vec<PrivateRegistry>,
        pull_secrets: Vec<PathBuf>,
    ) -> Self {
        Self {
            authorities,
            insecure,
            private,
            pull_secrets,
            throttle: Arc::default(),
            clouds: Arc::default(),
        }
    }

    pub fn with_identities(self, identities: Vec<WorkloadIdentity>) -> Self {
        Self { clouds: Arc::new(CloudLogins::new(identities)), ..self }
    }

    pub(crate) fn scheme(&self, host: &str) -> &'static str {
        if self.is_insecure(host) { "http" } else { "https" }
    }

    /// The start of every client that trusts `--registry-ca`.
    pub(super) fn client_builder(&self) -> Result<ClientBuilder, RegistryError> {
        let authorities = (self.certificates()?.iter())
            .map(|der| Certificate::from_der(der))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(reqwest::Client::builder().tls_certs_merge(authorities).user_agent(USER_AGENT))
    }

    /// A client for a service that the operator has named, and that is not a registry.
    pub(crate) async fn http_client(
        &self,
        adjust: impl FnOnce(ClientBuilder) -> ClientBuilder + Send + 'static,
    ) -> Result<reqwest::Client, RegistryError> {
        let builder = adjust(self.client_builder()?);
        // Building reads the system's root certificates.
        let built = tokio::task::spawn_blocking(move || builder.build()).await;
        Ok(built.map_err(|error| RegistryError::Unreachable(error.to_string()))??)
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
