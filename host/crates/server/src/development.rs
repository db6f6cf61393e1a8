//! This module issues a certificate for localhost when the server is given none.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use tollgate_files::state_dir;
use tollgate_tls::authority::{self, Pair};
use tollgate_tls::{Identity, TlsError};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const KEY_START: &str = "-----BEGIN PRIVATE KEY-----";

#[derive(Debug, thiserror::Error)]
pub enum DevelopmentError {
    #[error("cannot keep {}: {cause}; set --state-dir, or --tls-cert and --tls-key", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}; delete the file to get a new one", path.display())]
    Authority { path: PathBuf, cause: TlsError },
}

/// The CA outlives restarts, so that clients go on trusting `ca.crt`.
pub fn identity(state_directory: &Path) -> Result<Identity, DevelopmentError> {
    // The certificate and key share a file, so that servers that start together agree on a pair.
    let path = state_directory.join("development-ca.pem");
    let unwritable = |cause| DevelopmentError::Io { path: path.clone(), cause };
    let unusable = |cause| DevelopmentError::Authority { path: path.clone(), cause };
    if !path.exists() {
        let Pair { certificate, key } =
            authority::generate("Tollgate development CA", 20 * YEAR).map_err(unusable)?;
        state_dir::write_once(&path, (certificate + &key).as_bytes()).map_err(unwritable)?;
    }
    let mut certificate = fs::read_to_string(&path).map_err(unwritable)?;
    let key = certificate.split_off(certificate.find(KEY_START).unwrap_or_default());
    let ca = Pair { certificate, key };

    let names = ["localhost", "127.0.0.1", "::1"].map(String::from).to_vec();
    let Pair { certificate, key } = authority::issue(&ca, names, YEAR).map_err(unusable)?;
    state_dir::write(&state_directory.join("ca.crt"), ca.certificate.as_bytes())
        .map_err(unwritable)?;
    Identity::from_pem(certificate.as_bytes(), key.as_bytes()).map_err(unusable)
}
