//! `Registries` is a policy's way to the registries that it was granted.
//!
//! Every call first turns a tag into a digest, and asks the rest by that digest. The cache thus
//! holds nothing under a tag but the digest, and that only for seconds.

use bytes::Bytes;
use futures_util::future::try_join_all;
use tollgate_api::config::Capabilities;
use tollgate_api::digest::Digest;
use tollgate_api::image::{ImageName, ImageQuestion, NameError, Repository, Topic, Version};
use tollgate_api::review::Fault;

use super::{Answerer, Question};

const MAX_IMAGES: usize = 256;
/// Room for a trusted root and some dozens of keys.
const MAX_TRUST_BYTES: usize = 256 << 10;
const MAX_PLATFORM_BYTES: usize = 64;
/// The host copies each answer for the guest, outside the guest's limit on memory.
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(crate) struct Registries<'a> {
    pub granted: &'a Capabilities,
    pub answerer: &'a dyn Answerer,
}

impl Registries<'_> {
    /// Awaits one call for each image, side by side. The first fault ends them all.
    pub async fn each<T, F>(calls: impl ExactSizeIterator<Item = F>) -> Result<Vec<T>, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        if calls.len() > MAX_IMAGES {
            return Err(Fault::Output(format!("one call asks about over {MAX_IMAGES} images")));
        }
        try_join_all(calls).await
    }

    /// Copies the answers for the guest.
    pub fn copied(answers: Vec<Option<Bytes>>) -> Result<Vec<Option<Vec<u8>>>, Fault> {
        if answers.iter().flatten().map(Bytes::len).sum::<usize>() > MAX_ANSWER_BYTES {
            return Err(Fault::Error("the images' attestations are over 64 MiB in all".into()));
        }
        Ok(answers.into_iter().map(|answer| answer.map(Vec::from)).collect())
    }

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
        if !self.granted.reaches(&repository.host) {
            return Err(Fault::Error(format!(
                "the registry {} is not granted; add it to spec.capabilities.registries",
                repository.host
            )));
        }
        let is_named = self.granted.names(&repository.host);
        let question =
            Question::Image(ImageQuestion { repository: repository.clone(), is_named, topic });
        let answer = match fresh {
            true => self.answerer.answer_afresh(&question),
            false => self.answerer.answer(&question),
        };
        answer.await.map_err(|why| Fault::Unavailable(format!("cannot read {repository}: {why}")))
    }
}

fn misnamed(error: NameError) -> Fault {
    Fault::Error(error.to_string())
}
