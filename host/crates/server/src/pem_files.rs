//! This module loads the serving certificate and the client CA from files, and follows their
//! changes.

use std::path::PathBuf;
use std::sync::Arc;

use tollgate_api::digest::Digest;
use tollgate_engine::health::Health;
use tollgate_engine::metrics::METRICS;
use tollgate_files::{Files, ReadError, Watcher};
use tollgate_tls::{Identity, Tls, TlsError};

const MAX_PEM_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub enum PemFiles {
    Serving { certificate: PathBuf, key: PathBuf },
    ClientCa(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum PemError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{files}: {cause}")]
    Content { files: String, cause: TlsError },
}

impl PemFiles {
    /// Loads the files now, and again whenever they change. If a reload fails, the old ones stay.
    pub fn follow(self, tls: Arc<Tls>, health: Arc<Health>) -> Result<(), PemError> {
        let part = match self {
            Self::Serving { .. } => "certificate",
            Self::ClientCa(_) => "client_ca",
        };
        let mut files = Files::default();
        let mut serving = self.load(&tls, &mut files)?;
        health.report(part, Vec::new());
        tokio::spawn(async move {
            let mut watcher = Watcher::default();
            loop {
                watcher.changed(&files).await;
                files = Files::default();
                match self.load(&tls, &mut files) {
                    Ok(loaded) => {
                        if std::mem::replace(&mut serving, loaded) != loaded {
                            METRICS.reloaded(part, true);
                        }
                        health.report(part, Vec::new());
                    }
                    Err(error) => {
                        let error = error.to_string();
                        if health.report(part, vec![error.clone()]) {
                            tracing::error!(error, "cannot load; what was serving stays");
                            METRICS.reloaded(part, false);
                        }
                    }
                }
            }
        });
        Ok(())
    }

    fn load(&self, tls: &Tls, files: &mut Files) -> Result<Digest, PemError> {
        match self {
            Self::Serving { certificate, key } => {
                // Both are read before either can fail, so that both are watched.
                let pems = (files.read(certificate, MAX_PEM_BYTES), files.read(key, MAX_PEM_BYTES));
                let served = Identity::from_pem(&pems.0?, &pems.1?).and_then(|identity| {
                    let digest = identity.digest;
                    tls.offer(identity).map(|()| digest)
                });
                let files = format!("{} and {}", certificate.display(), key.display());
                served.map_err(|cause| PemError::Content { files, cause })
            }
            Self::ClientCa(path) => {
                let pem = files.read(path, MAX_PEM_BYTES)?;
                let files = path.display().to_string();
                tls.trust_clients(&pem).map_err(|cause| PemError::Content { files, cause })?;
                let digest = Digest::of(pem);
                tracing::info!(%digest, "client CA loaded");
                Ok(digest)
            }
        }
    }
}
