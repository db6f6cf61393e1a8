//! This module verifies cosign's signatures offline, without asking a transparency log.
//!
//! One `Verifier` serves artifacts and images. It says who signed what, and leaves it to `Signers`
//! or to a policy to say whether that is enough.

mod gather;
mod key;
mod older;
mod proof;
mod refusal;
mod root;
mod signers;

use std::path::Path;

pub(crate) use gather::{Gathered, gather};
use jiff::Timestamp;
use key::Key;
pub use proof::Proof;
use root::Root;
pub use signers::{Keyless, Signers};
use tollgate_api::digest::Digest;
use tollgate_api::image::{Evidence, Trust};

use crate::RegistryError;

const MAX_KEYS: usize = 64;

#[derive(Default)]
pub(crate) struct Verifier {
    keys: Vec<Key>,
    root: Option<Root>,
    /// Whether a key's signature must be in one of the root's logs.
    demands_log: bool,
}

impl Verifier {
    /// `root_file` is the server's, which a root from the policy replaces.
    pub fn for_policy(trust: &Trust, root_file: Option<&Path>) -> Result<Self, RegistryError> {
        if trust.keys.len() > MAX_KEYS {
            return Err(RegistryError::TooMany(MAX_KEYS, "keys in one check"));
        }
        let keys = trust.keys.iter().enumerate().map(|(index, pem)| {
            Key::parse(pem).map_err(|cause| RegistryError::Trust(format!("keys[{index}]"), cause))
        });
        let unusable = |cause| RegistryError::Trust("trusted root".into(), cause);
        let root = match (&trust.trusted_root, root_file) {
            (Some(json), _) => Some(Root::parse(json).map_err(unusable)?),
            (None, Some(file)) => Some(Root::read(file)?),
            (None, None) if trust.keyless => return Err(RegistryError::NoRoot),
            (None, None) => None,
        };
        if trust.logged && !root.as_ref().is_some_and(Root::has_log) {
            return Err(RegistryError::NoLog);
        }
        Ok(Self { keys: keys.collect::<Result<_, _>>()?, root, demands_log: trust.logged })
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
                refused.push(format!("{:.300}", why.to_string()));
                continue;
            }
            let identity = match &self.root {
                _ if !proof.has_certificate() => Err("it was made with another key".to_owned()),
                None => {
                    Err("it was made with another key, or is keyless and no root is trusted".into())
                }
                Some(root) => {
                    root.verify(digest, proof).map_err(|why| format!("{:.300}", why.to_string()))
                }
            };
            match identity {
                Ok(identity) => statement.identity = Some(identity),
                Err(why) if statement.key.is_none() => {
                    refused.push(why);
                    continue;
                }
                Err(_) => {}
            }
            list.push(statement);
        }
        Evidence { digest, checked_at: Timestamp::now(), signatures, attestations, refused }
    }
}
