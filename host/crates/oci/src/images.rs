//! `Images` answers policies' questions from the registries. It caches no answer, and the caller
//! has checked the grant.

use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tollgate_api::digest::Digest;
use tollgate_api::image::{Evidence, ImageQuestion, Topic, Trust};
use tollgate_api::json;

use crate::remote::{CLIENT_LIFE, Client, MAX_MANIFEST_BYTES, Purpose, Remote, found};
use crate::signature::{self, CurrentRoot, Gathered, Verifier};
use crate::{Access, RegistryError};

pub struct Images {
    access: Access,
    root: Arc<CurrentRoot>,
    /// For the registries that a grant names.
    named: HeldClient,
    /// For those that only fit a grant's pattern.
    unnamed: HeldClient,
}

/// A client and when it was made. That is on first use, since most servers ask about no image.
type HeldClient = Mutex<Option<(Arc<Client>, Instant)>>;

impl Images {
    pub(crate) fn new(access: Access, root: Arc<CurrentRoot>) -> Self {
        Self { access, root, named: Mutex::default(), unnamed: Mutex::default() }
    }

    /// None if the registry has no such tag or manifest.
    ///
    /// An error ends up in a denial. What it says of the network or of the server's files goes to
    /// the log instead, or a pod's author could map the network by naming images.
    pub async fn answer(&self, question: &ImageQuestion) -> Result<Option<Bytes>, RegistryError> {
        self.ask(question).await.map_err(|error| {
            let told = match error {
                RegistryError::Unreachable(_) => RegistryError::UnreachableForPolicy,
                RegistryError::Credentials { .. } | RegistryError::Identity { .. } => {
                    RegistryError::Unauthorized
                }
                other => return other,
            };
            tracing::warn!(repository = %question.repository, %error, "cannot read an image");
            told
        })
    }

    async fn ask(&self, question: &ImageQuestion) -> Result<Option<Bytes>, RegistryError> {
        let client = self.client(question.is_named).await?;
        let remote =
            Remote::with_logins(client, question.repository.clone(), question.logins.clone())?;
        let answer = match &question.topic {
            Topic::Tag(tag) => found(remote.resolve(tag).await)?.map(|it| it.to_string().into()),
            Topic::Manifest(digest) => manifest(&remote, *digest).await?.map(|it| json::bytes(&it)),
            Topic::Config(digest, platform) => {
                config(&remote, *digest, platform).await?.map(|it| json::bytes(&it))
            }
            Topic::Evidence(digest, trust) => Some(self.evidence(&remote, *digest, trust).await?),
        };
        Ok(answer.map(Bytes::from))
    }

    async fn client(&self, is_named: bool) -> Result<Arc<Client>, RegistryError> {
        let (held, purpose) = match is_named {
            true => (&self.named, Purpose::Pull),
            false => (&self.unnamed, Purpose::GuardedPull),
        };
        let mut held = held.lock().await;
        if let Some((client, _)) = held.as_ref().filter(|(_, at)| at.elapsed() < CLIENT_LIFE) {
            return Ok(client.clone());
        }
        let client = Client::open(&self.access, purpose).await?;
        *held = Some((client.clone(), Instant::now()));
        Ok(client)
    }

    async fn evidence(
        &self,
        remote: &Remote,
        digest: Digest,
        trust: &[u8],
    ) -> Result<Vec<u8>, RegistryError> {
        let trust: Trust = serde_json::from_slice(trust)
            .map_err(|error| RegistryError::Trust("trust".into(), error.to_string()))?;
        let Gathered { proofs, unread } =
            signature::gather(remote, digest, &trust.predicate_types).await?;
        let uses_our_root = trust.trusted_root.is_none();
        let checked = Arc::new((trust, proofs));
        let verify = move |root: &CurrentRoot| {
            let (trust, proofs) = &*checked;
            Ok(Verifier::for_policy(trust, Some(root))?.evidence(
                digest,
                proofs,
                &trust.predicate_types,
            ))
        };
        let unknown_in = |result: &Result<Evidence, _>| {
            result.as_ref().ok()?.unverifiable.clone().filter(|_| uses_our_root)
        };
        let mut evidence = self.root.verifying(verify, unknown_in).await?;
        match unread {
            Some(error) if evidence.signatures.is_empty() => return Err(error),
            Some(_) => evidence.refused.push("the referrers could not be read".into()),
            None => {}
        }
        Ok(json::bytes(&evidence))
    }
}

async fn manifest(remote: &Remote, digest: Digest) -> Result<Option<Value>, RegistryError> {
    let Some(manifest) = found(remote.manifest(digest).await)? else { return Ok(None) };
    Ok(Some(json!({"digest": digest, "manifest": parse(&manifest, "manifest")?})))
}

/// None also if an index has no image for the platform.
async fn config(
    remote: &Remote,
    digest: Digest,
    platform: &str,
) -> Result<Option<Value>, RegistryError> {
    let mut answer = manifest(remote, digest).await?;
    if let Some(images) = answer.as_ref().and_then(|it| it["manifest"]["manifests"].as_array()) {
        let fits = |image: &&Value| {
            (platform.split('/').zip(["os", "architecture", "variant"]))
                .all(|(wanted, field)| image["platform"][field] == wanted)
        };
        let Some(image) = images.iter().find(fits) else { return Ok(None) };
        answer = manifest(remote, described(image)?.0).await?;
    }
    let Some(mut answer) = answer else { return Ok(None) };
    let (blob, size) = described(&answer["manifest"]["config"])?;
    if size > MAX_MANIFEST_BYTES {
        let what = "the image's configuration".into();
        return Err(RegistryError::TooLarge { what, limit: MAX_MANIFEST_BYTES });
    }
    answer["config"] = parse(&remote.blob(blob, size).await?, "configuration")?;
    Ok(Some(answer))
}

fn described(descriptor: &Value) -> Result<(Digest, u64), RegistryError> {
    let digest = descriptor["digest"].as_str().and_then(|digest| digest.parse().ok());
    let lacking = || RegistryError::Failed("the manifest lacks a SHA-256 digest or a size".into());
    digest.zip(descriptor["size"].as_u64()).ok_or_else(lacking)
}

fn parse(json: &[u8], what: &str) -> Result<Value, RegistryError> {
    serde_json::from_slice(json)
        .map_err(|error| RegistryError::Failed(format!("the image's {what} is not JSON: {error}")))
}
