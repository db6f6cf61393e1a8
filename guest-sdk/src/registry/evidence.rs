//! What a policy asks the host to verify, and what it is told.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One image to verify.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// With a tag and a digest, only the digest counts.
    pub image: String,
    /// What to verify it against.
    pub trust: Trust,
    /// Where the signatures are kept, if not beside the image.
    pub signature_repository: Option<String>,
    /// Refuses an answer that was cached more than a few seconds ago. Ask again with this before a
    /// denial, since the image may have been signed meanwhile.
    pub fresh: bool,
}

impl Check {
    /// Looks beside the image, and takes a cached answer.
    pub fn new(image: impl Into<String>, trust: Trust) -> Self {
        Self { image: image.into(), trust, signature_repository: None, fresh: false }
    }
}

/// What signatures are checked against. Start from `default`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Trust {
    /// Up to 64 public keys, in PEM.
    pub keys: Vec<String>,
    /// Whether the policy accepts certificates. It is then a fault to have no trusted root.
    pub keyless: bool,
    /// Whether a key's signature counts only if a transparency log of the trusted root has it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub logged: bool,
    /// The text of a trusted_root.json, in place of the server's `--trusted-root`.
    pub trusted_root: Option<String>,
    /// The attestations to fetch.
    pub predicate_types: Vec<String>,
}

/// What the host verified about an image.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Evidence {
    /// The digest that all of this is about. Pin the image to it, since a tag can move.
    pub digest: String,
    /// When the registry was read, in RFC 3339.
    pub checked_at: String,
    /// Those that verify. Anyone can get a certificate, so check each one's signer.
    pub signatures: Vec<Statement>,
    /// The same for attestations of the wanted types.
    pub attestations: Vec<Statement>,
    /// Why each of the others does not count.
    pub refused: Vec<String>,
    /// Set if one of those is from a log or an authority that the trusted root does not know. It
    /// may be a good one, so fail with this text rather than call the image unsigned.
    pub unverifiable: Option<String>,
}

/// A signature or an attestation. It has a key, an identity or both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Statement {
    /// The index of the first of [`Trust::keys`] that verifies it.
    pub key: Option<usize>,
    /// Whom its certificate names, if the trusted root vouches for that.
    pub identity: Option<Identity>,
    /// What was signed with it, as by `cosign sign -a`.
    pub annotations: BTreeMap<String, String>,
    /// Empty for a signature.
    pub predicate_type: String,
    /// An attestation's predicate, in JSON.
    pub predicate: String,
}

/// The holder of a certificate.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// The OIDC issuer.
    pub issuer: String,
    /// An e-mail address or a URI.
    pub subject: String,
    /// What the certificate says of the build, such as `sourceRepositoryURI`.
    #[serde(default)]
    pub extensions: BTreeMap<String, String>,
}
