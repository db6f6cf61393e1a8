//! This module finds credentials in Docker's format. They are read anew for each fetch or push, so
//! a rotated secret needs no restart.

use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use oci_client::secrets::RegistryAuth;

use super::RegistryError;

/// The first credentials for `host`: from the pull secrets in order, then from Docker's own file.
/// Blocks while a credential helper runs.
pub fn find(pull_secrets: &[PathBuf], host: &str) -> Result<RegistryAuth, RegistryError> {
    let docker = std::env::var_os("DOCKER_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::home_dir()?.join(".docker")))
        .map(|directory| directory.join("config.json"))
        .filter(|file| file.is_file());
    // The name under which Docker files its own registry.
    let host = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    for file in pull_secrets.iter().chain(&docker) {
        let file = if file.is_dir() { file.join(".dockerconfigjson") } else { file.clone() };
        let failed = |cause: String| RegistryError::Credentials { file: file.clone(), cause };
        let contents = std::fs::read(&file).map_err(|error| failed(error.to_string()))?;
        let text = encoding_rs::UTF_8.decode(&contents).0;
        match get_credential_from_reader(text.as_bytes(), host) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(RegistryAuth::Basic(user, password));
            }
            // Azure issues identity tokens, and accepts one as the password of this user.
            Ok(DockerCredential::IdentityToken(token)) => {
                return Ok(RegistryAuth::Basic(
                    "00000000-0000-0000-0000-000000000000".into(),
                    token,
                ));
            }
            Err(CredentialRetrievalError::NoCredentialConfigured) => {}
            Err(CredentialRetrievalError::HelperFailure { stdout, .. })
                if stdout.contains("credentials not found") => {}
            Err(CredentialRetrievalError::ConfigReadError) => {
                return Err(failed("it is not JSON in the form of Docker's config.json".into()));
            }
            Err(error) => return Err(failed(error.to_string())),
        }
    }
    Ok(RegistryAuth::Anonymous)
}
