//! The `registries` capability reads images' manifests and signatures, from the granted hosts.
//!
//! Every call first turns a tag into a digest, and asks the rest by that digest. The cache thus
//! holds nothing under a tag but the digest, and that only for seconds.

mod fixtures;
mod interface;
mod secrets;

use std::time::Duration;

use bytes::Bytes;
pub(super) use fixtures::answer_from;
pub(super) use interface::interface;
pub(crate) use secrets::PullSecrets;
use tollgate_api::digest::Digest;
use tollgate_api::image::{ImageName, ImageQuestion, NameError, Repository, Topic, Version};
use tollgate_api::review::Fault;

use super::terms::{BRIEFLY, Terms};
use super::{Granted, Question};

const NAME: &str = "registries";
/// What a digest names never changes. This bounds how long a deleted signature goes on counting.
const BY_DIGEST: Duration = Duration::from_secs(300);
/// Room for a trusted root and some dozens of keys.
const MAX_TRUST_BYTES: usize = 256 << 10;
const MAX_PLATFORM_BYTES: usize = 64;

pub(super) fn terms(ImageQuestion { topic, logins, .. }: &ImageQuestion) -> Terms {
    let trust_bytes = if let Topic::Evidence(_, trust) = topic { trust.len() } else { 0 };
    Terms {
        capability: NAME,
        is_for_the_api_server: false,
        lifetime: if matches!(topic, Topic::Tag(_)) { BRIEFLY } else { BY_DIGEST },
        // Otherwise each pod with an unsigned image would cost calls to the registry.
        fresh_for: BRIEFLY,
        // An image takes several calls, and what one request gave up on is ready for its retry.
        timeout: Duration::from_secs(25),
        bytes: trust_bytes + logins.0.iter().map(Bytes::len).sum::<usize>(),
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Registries<'a>(Granted<'a>);

impl<'a> Granted<'a> {
    pub fn registries(self) -> Registries<'a> {
        Registries(self)
    }
}

impl Registries<'_> {
    pub async fn digest(self, image: &str) -> Result<Option<Digest>, Fault> {
        Ok(self.resolve(image).await?.map(|(_, digest)| digest))
    }

    pub async fn manifest(self, image: &str) -> Result<Option<Bytes>, Fault> {
        let Some((repository, digest)) = self.resolve(image).await? else { return Ok(None) };
        self.ask(repository, Topic::Manifest(digest), false).await
    }

    pub async fn config(self, image: &str, platform: String) -> Result<Option<Bytes>, Fault> {
        if platform.len() > MAX_PLATFORM_BYTES {
            return Err(Fault::Output("a platform is over 64 bytes".into()));
        }
        let Some((repository, digest)) = self.resolve(image).await? else { return Ok(None) };
        self.ask(repository, Topic::Config(digest, platform), false).await
    }

    /// `holder` is the repository of the signatures, if it is not the image's.
    pub async fn verify(
        self,
        image: String,
        holder: Option<String>,
        trust: Vec<u8>,
        fresh: bool,
    ) -> Result<Option<Bytes>, Fault> {
        if trust.len() > MAX_TRUST_BYTES {
            return Err(Fault::Output("the keys and trusted root are over 256 KiB".into()));
        }
        let trust = secrets::with_keys(self.0, trust).await?;
        let holder = holder.map(|name| name.parse()).transpose().map_err(misnamed)?;
        let Some((own, digest)) = self.resolve(&image).await? else { return Ok(None) };
        self.ask(holder.unwrap_or(own), Topic::Evidence(digest, trust.into()), fresh).await
    }

    async fn resolve(self, image: &str) -> Result<Option<(Repository, Digest)>, Fault> {
        let ImageName { repository, version } = image.parse().map_err(misnamed)?;
        let digest = match version {
            Version::Digest(digest) => Some(digest),
            Version::Tag(tag) => {
                let answer = self.ask(repository.clone(), Topic::Tag(tag), false).await?;
                let digest = answer.map(|text| String::from_utf8_lossy(&text).parse::<Digest>());
                digest.transpose().map_err(|error| Fault::Unavailable(error.to_string()))?
            }
        };
        Ok(digest.map(|digest| (repository, digest)))
    }

    /// Every question passes here, so even a cached answer needs the grant.
    async fn ask(
        self,
        repository: Repository,
        topic: Topic,
        fresh: bool,
    ) -> Result<Option<Bytes>, Fault> {
        if !self.0.capabilities.reaches(&repository.host) {
            return Err(Fault::Error(format!(
                "the registry {} is not granted; add it to spec.capabilities.registries",
                repository.host
            )));
        }
        let is_named = self.0.capabilities.names(&repository.host);
        let of_pod = match self.0.pull_secrets {
            Some(secrets) => secrets.read(self.0).await,
            None => &secrets::Read::default(),
        };
        let logins = of_pod.logins.clone();
        let question = ImageQuestion { repository: repository.clone(), is_named, logins, topic };
        let hint = match of_pod.lacks_some {
            true => {
                "; Tollgate could not get the pod's imagePullSecrets, for which it needs a Role"
            }
            false => "",
        };
        let answer = self.0.ask(&Question::Image(question), fresh).await;
        answer.map_err(|why| Fault::Unavailable(format!("cannot read {repository}: {why}{hint}")))
    }
}

fn misnamed(error: NameError) -> Fault {
    Fault::Error(error.to_string())
}
