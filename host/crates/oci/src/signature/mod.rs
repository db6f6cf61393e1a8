//! This module verifies cosign's signatures offline, without asking a transparency log.
//!
//! One `Verifier` serves artifacts and images. It says who signed what, and leaves it to `Signers`
//! or to a policy to say whether that is enough.

mod current;
mod gather;
mod key;
mod older;
mod proof;
mod refusal;
mod root;
mod signers;
mod tuf;

pub use current::CurrentRoot;
pub(crate) use gather::{Gathered, gather};
use jiff::Timestamp;
use key::Key;
pub use proof::Proof;
use refusal::Refusal;
use root::Root;
pub use signers::{Keyless, Signers};
use tollgate_api::digest::Digest;
use tollgate_api::image::{Evidence, Trust};
pub use tuf::TufSource;

use crate::RegistryError;

const MAX_KEYS: usize = 64;

#[derive(Default)]
pub(crate) struct Verifier {
    keys: Vec<Key>,
    root: Option<Root>,
    /// Whether a key's signature must be in one of the root's logs.
    demands_log: bool,
    /// Whether a certificate could count, so that it matters when the root cannot judge one.
    is_keyless: bool,
}

impl Verifier {
    /// `current` is the server's root, which a root from the policy replaces.
    pub fn for_policy(trust: &Trust, current: Option<&CurrentRoot>) -> Result<Self, RegistryError> {
        if trust.keys.len() > MAX_KEYS {
            return Err(RegistryError::TooMany(MAX_KEYS, "keys in one check"));
        }
        let keys = trust.keys.iter().enumerate().map(|(index, pem)| {
            Key::parse(pem).map_err(|cause| RegistryError::Trust(format!("keys[{index}]"), cause))
        });
        let unusable = |cause| RegistryError::Trust("trusted root".into(), cause);
        let root = match &trust.trusted_root {
            Some(json) => Some(Root::parse(json).map_err(unusable)?),
            None => current.map(CurrentRoot::read).transpose()?.flatten(),
        };
        let awaits_logs = trust.logged && current.is_some_and(CurrentRoot::is_followed);
        if root.is_none() && (trust.keyless || awaits_logs) {
            return Err(current.map_or(RegistryError::NoRoot, CurrentRoot::lacking));
        }
        if trust.logged && !root.as_ref().is_some_and(Root::has_log) {
            return Err(RegistryError::NoLog);
        }
        Ok(Self {
            keys: keys.collect::<Result<_, _>>()?,
            root,
            demands_log: trust.logged,
            is_keyless: trust.keyless,
        })
    }

    /// Attestations of types other than `predicate_types` are passed over.
    pub fn evidence(
        &self,
        digest: Digest,
        proofs: &[Proof],
        predicate_types: &[String],
    ) -> Evidence {
        let mut signatures = Vec::new();
        let mut attestations = Vec::new();
        let mut refused = Vec::new();
        // Each with its predicate type, which is empty for a signature.
        let mut unknown = Vec::new();
        for proof in proofs {
            let Some(claim) = proof.covering(digest) else {
                refused.push("it signs something else".to_owned());
                continue;
            };
            let mut statement = claim.statement;
            let list = match &statement.predicate_type {
                kind if kind.is_empty() => &mut signatures,
                kind if predicate_types.contains(kind) => &mut attestations,
                _ => continue,
            };
            statement.key = self.keys.iter().position(|key| {
                claim.signatures.iter().any(|signature| key.verifies(&claim.signed, signature))
            });
            if let Some((root, key)) =
                self.root.as_ref().filter(|_| self.demands_log).zip(statement.key)
                && let Err(why) = root.check_log(digest, proof, &self.keys[key].der)
            {
                unknown.extend(why.unknown().map(|text| (statement.predicate_type, text)));
                refused.push(why.summary());
                continue;
            }
            let identity = match &self.root {
                _ if !proof.has_certificate() => Err(Refusal::OtherKey),
                None => Err(Refusal::NoRoot),
                Some(root) => root.verify(digest, proof),
            };
            match identity {
                Ok(identity) => statement.identity = Some(identity),
                Err(why) if statement.key.is_none() => {
                    let text = why.unknown().filter(|_| self.is_keyless);
                    unknown.extend(text.map(|text| (statement.predicate_type, text)));
                    refused.push(why.summary());
                    continue;
                }
                Err(_) => {}
            }
            list.push(statement);
        }
        // Beside one that verifies, it is another Sigstore's, and no sign that the root is stale.
        let is_alone = |kind: &str| {
            !signatures.iter().chain(&attestations).any(|it| it.predicate_type == kind)
        };
        let unverifiable =
            unknown.into_iter().find(|(kind, _)| is_alone(kind)).map(|(_, text)| text);
        Evidence {
            digest,
            checked_at: Timestamp::now(),
            signatures,
            attestations,
            refused,
            unverifiable,
        }
    }
}
