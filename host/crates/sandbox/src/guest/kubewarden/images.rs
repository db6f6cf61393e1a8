//! Kubewarden's calls about images, answered through the `registries` capability.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::image::Identity;
use tollgate_api::json;

use super::certificates;
use super::failure::{Failure, Reply, parse, told};
use crate::capability::Registries;

const GITHUB_ISSUER: &str = "https://token.actions.githubusercontent.com";

/// A request to verify. Which of its fields are filled tells its type.
#[derive(Deserialize)]
struct Query {
    image: String,
    annotations: Option<BTreeMap<String, String>>,
    #[serde(default)]
    pub_keys: Vec<String>,
    #[serde(default)]
    keyless: Vec<Identity>,
    #[serde(default)]
    keyless_prefix: Vec<Prefix>,
    owner: Option<String>,
    repo: Option<String>,
    certificate: Option<Vec<u8>>,
    certificate_chain: Option<Vec<Vec<u8>>>,
    #[serde(default)]
    require_rekor_bundle: bool,
}

#[derive(Deserialize)]
struct Prefix {
    issuer: String,
    url_prefix: String,
}

#[derive(Deserialize)]
struct Evidence {
    digest: String,
    signatures: Vec<Signature>,
}

#[derive(Deserialize)]
struct Signature {
    key: Option<usize>,
    identity: Option<Identity>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

pub async fn read(part: &str, payload: &[u8], registries: Registries<'_>) -> Reply {
    let image: String = parse(payload)?;
    let answer = match part {
        "manifest_digest" => {
            registries.digest(&image).await?.map(|it| json::bytes(&json!({"digest": it})))
        }
        "oci_manifest" => registries
            .manifest(&image)
            .await?
            .and_then(|it| Some(json::member(&it, "manifest")?.to_vec())),
        // Kubewarden takes the image for its own platform.
        _ => {
            let platform =
                if cfg!(target_arch = "aarch64") { "linux/arm64" } else { "linux/amd64" };
            registries.config(&image, platform.into()).await?.map(Vec::from)
        }
    };
    answer.ok_or_else(|| told(format!("{image} is not in its registry")))
}

/// Every key and every identity must have signed. As in Kubewarden, a failure is an error.
pub async fn verify(payload: &[u8], registries: Registries<'_>) -> Reply {
    let mut query: Value = parse(payload)?;
    // Version 1 wraps the fields in their type's name.
    if query.get("type").is_none() {
        query = query.as_object().and_then(|it| it.values().next()).cloned().unwrap_or_default();
    }
    let query: Query = json::typed(&query).map_err(told)?;
    let mut keys: Vec<_> = query
        .pub_keys
        .iter()
        .map(|pem| pem.trim().to_owned())
        .chain(query.certified_key()?)
        .collect();
    keys.sort();
    keys.dedup();
    let is_keyless =
        !query.keyless.is_empty() || !query.keyless_prefix.is_empty() || query.owner.is_some();
    if keys.is_empty() && !is_keyless {
        return Err(told("no key or identity is given to verify with"));
    }
    let trust = json::bytes(
        &json!({"keys": keys, "keyless": is_keyless, "logged": query.require_rekor_bundle}),
    );
    // A signature may have been added since the cached answer.
    for is_fresh in [false, true] {
        let answer = registries.verify(query.image.clone(), None, trust.clone(), is_fresh).await?;
        let evidence: Evidence =
            parse(&answer.ok_or_else(|| told(format!("{} is not in its registry", query.image)))?)?;
        if query.is_met(keys.len(), &evidence.signatures) {
            return Ok(json::bytes(&json!({"is_trusted": true, "digest": evidence.digest})));
        }
    }
    // Kubewarden names the identities in this way, and a policy passes that on.
    let wanted = query
        .keyless
        .iter()
        .map(|it| format!("; issuer: {}, subject: !equal {}", it.issuer, it.subject));
    Err(told(format!(
        "Image verification failed: {} lacks a required signature{}",
        query.image,
        String::from_iter(wanted)
    )))
}

impl Query {
    fn certified_key(&self) -> Result<Option<String>, Failure> {
        let Some(pem) = &self.certificate else { return Ok(None) };
        let certificate = certificates::from_pem(pem)?;
        let chain = self.certificate_chain.iter().flatten().map(|pem| certificates::from_pem(pem));
        let chain = chain.collect::<Result<Vec<_>, _>>()?;
        if !chain.is_empty() {
            certificates::check(&certificate, &chain, Timestamp::now()).map_err(told)?;
        }
        certificates::current_key(&certificate).map(Some)
    }

    fn is_met(&self, keys: usize, signatures: &[Signature]) -> bool {
        let is_annotated = |it: &&Signature| {
            self.annotations
                .iter()
                .flatten()
                .all(|(key, value)| it.annotations.get(key) == Some(value))
        };
        let counted = || signatures.iter().filter(is_annotated);
        let signed = |issuer: &str, fits: &dyn Fn(&Identity) -> bool| {
            counted()
                .filter_map(|it| it.identity.as_ref())
                .any(|it| it.issuer == issuer && fits(it))
        };
        let is_of_owner = |owner: &str, identity: &Identity| {
            let repository = identity
                .extensions
                .get("githubWorkflowRepository")
                .and_then(|it| it.split_once('/'));
            repository.is_some_and(|(its, name)| {
                its == owner && self.repo.as_ref().is_none_or(|repo| repo == name)
            })
        };
        (0..keys).all(|key| counted().any(|it| it.key == Some(key)))
            && self
                .keyless
                .iter()
                .all(|wanted| signed(&wanted.issuer, &|it| it.subject == wanted.subject))
            && self.keyless_prefix.iter().all(|Prefix { issuer, url_prefix }| {
                signed(issuer, &|it| {
                    it.subject.starts_with(&format!("{}/", url_prefix.trim_end_matches('/')))
                })
            })
            && self.owner.iter().all(|owner| signed(GITHUB_ISSUER, &|it| is_of_owner(owner, it)))
    }
}
