//! This module finds a repository's credentials in files of Docker's format, and last asks the
//! cloud that it belongs to.
//!
//! The files are read anew for each login, so a rotated secret needs no restart. Each is read only
//! once those before it have been refused, so a helper runs only when it is needed.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use serde_json::{Map, Value, json};
use tollgate_api::image::{PodLogins, Repository};
use tollgate_kubernetes::image::{DOCKER_HUB, host_matches, is_docker_hub};

use super::Access;
use super::client::TIMEOUT;
use crate::RegistryError;

/// Azure issues identity tokens, and accepts one as the password of this user.
pub(crate) const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";
const MALFORMED: &str = "it is not JSON in the form of Docker's config.json";

/// A user and a password.
#[derive(Clone)]
pub(crate) struct Login(pub String, pub String);

/// Whose rule says which keys of a file fit a repository.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rule {
    Kubelet,
    Docker,
}

/// The credentials for one repository, in the order in which to try them.
pub(crate) struct Logins {
    repository: Repository,
    files: VecDeque<(PathBuf, Rule)>,
    found: VecDeque<Login>,
    /// None once the clouds have been asked.
    for_clouds: Option<Access>,
    has_tried: bool,
    /// Why the first file that could not be used could not.
    failure: Option<RegistryError>,
}

impl Logins {
    pub fn new(access: &Access, repository: &Repository, of_pod: &PodLogins) -> Self {
        // As to the kubelet, a pod's secret that is malformed holds no login.
        let of_pod = of_pod.0.iter().filter_map(|it| parse(it, Rule::Kubelet, repository).ok());
        let docker = std::env::var_os("DOCKER_CONFIG")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::home_dir()?.join(".docker")))
            .map(|directory| (directory.join("config.json"), Rule::Docker));
        let secrets = access.pull_secrets.iter().map(|file| (file.clone(), Rule::Kubelet));
        Self {
            repository: repository.clone(),
            files: secrets.chain(docker).collect(),
            found: of_pod.flatten().collect(),
            for_clouds: Some(access.clone()),
            has_tried: false,
            failure: None,
        }
    }

    /// The next to try. If there are none at all, it is `Some(None)` once, for anonymous access.
    ///
    /// A file or a helper that fails is passed over, since the login may be elsewhere or needless.
    pub async fn next(&mut self) -> Option<Option<Login>> {
        while self.found.is_empty()
            && let Some((file, rule)) = self.files.pop_front()
        {
            match read_in_time(file, rule, self.repository.clone()).await {
                Ok(logins) => self.found = logins.into(),
                Err(error) => self.failure = self.failure.take().or(Some(error)),
            }
        }
        if self.found.is_empty()
            && let Some(access) = self.for_clouds.take()
        {
            match access.clouds.login(&access, &self.repository.host).await {
                Some(Ok(login)) => self.found.push_back(login),
                Some(Err(error)) => self.failure = Some(error),
                None => {}
            }
        }
        let login = self.found.pop_front();
        let is_first = !std::mem::replace(&mut self.has_tried, true);
        (login.is_some() || is_first).then_some(login)
    }

    /// What to report once every login has been refused.
    pub fn into_error(self) -> RegistryError {
        self.failure.unwrap_or(RegistryError::Unauthorized)
    }
}

async fn read_in_time(
    file: PathBuf,
    rule: Rule,
    repository: Repository,
) -> Result<Vec<Login>, RegistryError> {
    let cause = "its credential helper does not answer".into();
    let silent = RegistryError::Credentials { file: file.clone(), cause };
    let reading = tokio::task::spawn_blocking(move || read(&file, rule, &repository));
    tokio::time::timeout(TIMEOUT, reading).await.ok().and_then(Result::ok).ok_or(silent)?
}

/// Blocks while a credential helper runs.
fn read(file: &Path, rule: Rule, repository: &Repository) -> Result<Vec<Login>, RegistryError> {
    if rule == Rule::Docker && !file.is_file() {
        return Ok(Vec::new());
    }
    let file = if file.is_dir() { file.join(".dockerconfigjson") } else { file.to_owned() };
    let failed = |cause: String| RegistryError::Credentials { file: file.clone(), cause };
    let contents = std::fs::read(&file).map_err(|error| failed(error.to_string()))?;
    parse(&contents, rule, repository).map_err(failed)
}

/// Only Docker's rule runs a helper.
fn parse(contents: &[u8], rule: Rule, repository: &Repository) -> Result<Vec<Login>, String> {
    let config: Map<_, _> =
        serde_json::from_str(&encoding_rs::UTF_8.decode(contents).0).map_err(|_| MALFORMED)?;
    let config = Value::from(config);

    // Docker files its own registry under this name.
    let host = &*repository.host;
    let server = if host == DOCKER_HUB { "https://index.docker.io/v1/" } else { host };
    // The kubelet runs no program that a pull secret names. Such a secret is often a copy of a
    // laptop's file, with a helper that no server has.
    let helper = (rule == Rule::Docker)
        .then(|| json!({"credHelpers": config["credHelpers"], "credsStore": config["credsStore"]}));
    // The crate's own choice among keys ignores paths and wildcards, so it gets one at a time.
    let keys = config["auths"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let entries = (fitting(keys, rule, repository).into_iter())
        .map(|key| json!({"auths": {server: config["auths"][key]}}));
    let mut logins = Vec::new();
    let mut failure = None;
    for part in helper.into_iter().chain(entries) {
        match get_credential_from_reader(part.to_string().as_bytes(), server) {
            Ok(DockerCredential::UsernamePassword(user, secret)) => {
                logins.push(Login(user, secret))
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                logins.push(Login(TOKEN_USER.into(), token))
            }
            Err(CredentialRetrievalError::NoCredentialConfigured) => {}
            Err(CredentialRetrievalError::HelperFailure { stdout, .. })
                if stdout.contains("credentials not found") => {}
            Err(CredentialRetrievalError::ConfigReadError) => failure = Some(MALFORMED.into()),
            Err(error) => failure = Some(error.to_string()),
        }
    }
    match failure {
        Some(cause) if logins.is_empty() => Err(cause),
        _ => Ok(logins),
    }
}

/// The keys that fit the repository, best first.
pub(crate) fn fitting<'a>(
    keys: impl Iterator<Item = &'a str>,
    rule: Rule,
    repository: &Repository,
) -> Vec<&'a str> {
    let rank = |key: &'a str| {
        let bare = key.strip_prefix("https://").or_else(|| key.strip_prefix("http://"));
        let (host, path) = bare.unwrap_or(key).split_once('/').unwrap_or((bare.unwrap_or(key), ""));
        let path = path.strip_prefix("v1/").or_else(|| path.strip_prefix("v2/")).unwrap_or(path);
        // To the kubelet, no port is not the port 443.
        let host = if is_docker_hub(host) { DOCKER_HUB.into() } else { host.to_ascii_lowercase() };
        let is_best = match rule {
            Rule::Kubelet => {
                // Its stars never cross a dot, as a grant's `**` does.
                let has_same_depth = host.split('.').count() == repository.host.split('.').count();
                has_same_depth
                    && host_matches(&host, &repository.host)
                    && repository.path.starts_with(path)
            }
            Rule::Docker => key == repository.host,
        };
        // Docker ignores a key's path. A pull secret whose key is a URL was likely written by it.
        let fits = host == repository.host && (rule == Rule::Docker || bare.is_some());
        (is_best || fits).then_some((is_best, host, path, key))
    };
    let mut ranked: Vec<_> = keys.filter_map(rank).collect();
    // In reverse order, a longer path comes before its prefix, and a name before a wildcard.
    ranked.sort();
    ranked.into_iter().rev().map(|(.., key)| key).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys_for(image: &str, rule: Rule, keys: &[&'static str]) -> Vec<&'static str> {
        fitting(keys.iter().copied(), rule, &image.parse().unwrap())
    }

    #[test]
    fn a_pull_secret_has_paths_and_wildcards_and_the_closest_comes_first() {
        let fit = ["a.reg.example/team", "https://a.reg.example/v2/", "*.reg.example"];
        let others = ["a.reg.example/other", "a.reg.example:443", "reg.example", "*.*.reg.example"];
        let keys = [&others[..], &[fit[2], fit[0], fit[1]]].concat();
        assert_eq!(keys_for("a.reg.example/team-b/app", Rule::Kubelet, &keys), fit);
    }

    #[test]
    fn dockers_own_file_ignores_paths_and_has_no_wildcards() {
        let keys = ["https://a.reg.example/other", "*.reg.example", "a.reg.example"];
        assert_eq!(keys_for("a.reg.example/app", Rule::Docker, &keys), [keys[2], keys[0]]);
    }

    #[test]
    fn docker_hub_has_many_spellings() {
        for key in
            ["https://index.docker.io/v1/", "index.docker.io", "docker.io", "registry-1.docker.io"]
        {
            for rule in [Rule::Kubelet, Rule::Docker] {
                for image in ["nginx", "team/app", "docker.io/team/app", "index.docker.io/nginx"] {
                    assert_eq!(keys_for(image, rule, &[key]), [key], "{image}");
                }
                assert!(keys_for("reg.example/app", rule, &[key]).is_empty());
            }
        }
    }
}
