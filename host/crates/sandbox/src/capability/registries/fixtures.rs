//! In a PolicyTest, `ImageFixture` documents say what the registries hold.
//!
//! A fixture names its signers and carries no signatures, so a test checks the policy's choices and
//! not the cryptography.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::digest::Digest;
use tollgate_api::document::Document;
use tollgate_api::image::{
    Evidence, Identity, ImageName, ImageQuestion, Repository, Statement, Topic, Trust, Version,
};
use tollgate_api::json;

use crate::capability::Answer;

const KIND: &str = "ImageFixture";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Fixture {
    image: String,
    /// Without one, the registry has no such tag.
    digest: Option<Digest>,
    signature_repository: Option<String>,
    #[serde(default)]
    signatures: Vec<Signed>,
    #[serde(default)]
    attestations: Vec<Signed>,
    checked_at: Option<Timestamp>,
    manifest: Option<Value>,
    config: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Signed {
    key: Option<String>,
    keyless: Option<Identity>,
    annotations: BTreeMap<String, String>,
    predicate_type: String,
    predicate: Value,
}

/// The last fixture that fits answers, so that a case's context wins over its test's.
pub(in crate::capability) fn answer_from(
    documents: &[Document],
    question: &ImageQuestion,
) -> Answer {
    let invalid = |cause: &dyn ToString| format!("an {KIND} is invalid: {}", cause.to_string());
    for document in documents.iter().rev().filter(|it| it.kind == KIND) {
        let value: Value = json::tree(&document.json).map_err(|error| invalid(&error))?;
        let fixture: Fixture = json::typed(&value["spec"]).map_err(|error| invalid(&error))?;
        let name: ImageName = fixture.image.parse().map_err(|error| invalid(&error))?;
        let holder = fixture.signature_repository.as_deref().map(str::parse::<Repository>);
        let holder = holder.transpose().map_err(|error| invalid(&error))?;
        let digest = match name.version {
            Version::Digest(digest) => Some(digest),
            Version::Tag(_) => fixture.digest,
        };
        let is_here = name.repository == question.repository;
        match &question.topic {
            Topic::Tag(tag) if is_here && name.version == Version::Tag(tag.clone()) => {
                return Ok(digest.map(|digest| digest.to_string().into()));
            }
            Topic::Manifest(wanted) | Topic::Config(wanted, _)
                if is_here && digest == Some(*wanted) =>
            {
                let mut answer = json!({"digest": wanted, "manifest": fixture.manifest});
                if matches!(question.topic, Topic::Config(..)) {
                    answer["config"] = fixture.config.into();
                }
                return Ok(Some(json::bytes(&answer).into()));
            }
            Topic::Evidence(wanted, trust)
                if digest == Some(*wanted)
                    && *holder.as_ref().unwrap_or(&name.repository) == question.repository =>
            {
                let trust = serde_json::from_slice(trust).map_err(|error| error.to_string())?;
                return Ok(Some(json::bytes(&fixture.evidence(*wanted, &trust)).into()));
            }
            _ => {}
        }
    }
    let version = match &question.topic {
        Topic::Tag(tag) => format!(":{tag}"),
        Topic::Manifest(digest) | Topic::Config(digest, _) | Topic::Evidence(digest, _) => {
            format!("@{digest}")
        }
    };
    let repository = &question.repository;
    Err(format!("a test asks no registry; give an {KIND} for {repository}{version} in its context"))
}

impl Fixture {
    fn evidence(mut self, digest: Digest, trust: &Trust) -> Evidence {
        let mut refused = Vec::new();
        let mut verified = |all: Vec<Signed>| -> Vec<Statement> {
            let (verified, others): (_, Vec<_>) = (all.into_iter().map(|it| it.statement(trust)))
                .partition(|it| it.key.is_some() || it.identity.is_some());
            refused.extend(others.iter().map(|_| "it was made with another key".to_owned()));
            verified
        };
        self.attestations.retain(|it| trust.predicate_types.contains(&it.predicate_type));
        let signatures = verified(self.signatures);
        let attestations = verified(self.attestations);
        let checked_at = self.checked_at.unwrap_or_else(Timestamp::now);
        Evidence { digest, checked_at, signatures, attestations, refused, unverifiable: None }
    }
}

impl Signed {
    fn statement(self, trust: &Trust) -> Statement {
        let bare = |pem: &String| pem.split_whitespace().collect::<String>();
        let key = self.key.as_ref().map(bare);
        let is_attestation = !self.predicate_type.is_empty();
        Statement {
            key: key.and_then(|key| trust.keys.iter().position(|wanted| bare(wanted) == key)),
            identity: self.keyless,
            annotations: self.annotations,
            predicate: if is_attestation { self.predicate.to_string() } else { String::new() },
            predicate_type: self.predicate_type,
        }
    }
}
