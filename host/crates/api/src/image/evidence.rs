//! `Evidence` is what the host verified about an image. The policy decides whether it is enough.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// What a policy wants signatures checked against.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Trust {
    /// Public keys in PEM.
    pub keys: Vec<String>,
    /// Whether the policy accepts certificates, so that it is an error to have no trusted root.
    pub keyless: bool,
    /// Whether a key's signature counts only if a transparency log of the trusted root has it.
    pub logged: bool,
    /// The text of a trusted_root.json, in place of the server's.
    pub trusted_root: Option<String>,
    /// The attestations to fetch.
    pub predicate_types: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    pub digest: Digest,
    /// A guest has no clock, and may need to know an attestation's age.
    pub checked_at: Timestamp,
    pub signatures: Vec<Statement>,
    pub attestations: Vec<Statement>,
    /// Why each of the other signatures and attestations does not count.
    pub refused: Vec<String>,
    /// Set if one of those is from a log or an authority that the trusted root does not know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unverifiable: Option<String>,
}

/// A signature or attestation of the digest. It has a key, an identity or both.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    /// The first of the `Trust`'s keys that verifies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Empty for a signature.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub predicate_type: String,
    /// JSON in a string, so that a guest can pass it on without building a tree.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub predicate: String,
}

/// The holder of a certificate that the trusted root vouches for.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub issuer: String,
    pub subject: String,
    /// What the certificate says of the build, such as `sourceRepositoryURI`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extensions: BTreeMap<String, String>,
}
