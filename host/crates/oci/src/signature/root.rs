//! A trusted `Root` vouches for a keyless signer's identity, and for an entry in a transparency log.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use sigstore_verify::crypto::FulcioCiClaims;
use sigstore_verify::trust_root::TrustedRoot;
use sigstore_verify::types::{Artifact, Bundle, DerPublicKey, Sha256Hash};
use sigstore_verify::{
    Policy, PublicKeyVerificationPolicy, VerificationPolicy, VerificationResult,
};
use tollgate_api::digest::Digest;
use tollgate_api::image::Identity;

use super::refusal::Refusal;
use super::{Proof, older};
use crate::RegistryError;

pub(super) struct Root {
    verifier: sigstore_verify::Verifier,
    policy: VerificationPolicy,
}

impl Root {
    pub fn read(file: &Path) -> Result<Self, RegistryError> {
        let unusable = |cause: String| RegistryError::option("--trusted-root", file, cause);
        let contents = std::fs::read(file).map_err(|error| unusable(error.to_string()))?;
        Self::parse(&encoding_rs::UTF_8.decode(&contents).0).map_err(unusable)
    }

    pub fn parse(json: &str) -> Result<Self, String> {
        let root = TrustedRoot::from_json(json).map_err(|error| error.to_string())?;
        // The root says which logs there are. A private Sigstore may have only a time authority.
        let mut policy = VerificationPolicy::any_identity();
        if root.tlogs.is_empty() {
            policy = policy.skip_tlog_unsafe();
        }
        if root.ctlogs.is_empty() {
            policy = policy.skip_sct();
        }
        let verifier = sigstore_verify::Verifier::new(&root).map_err(|error| error.to_string())?;
        Ok(Self { verifier, policy })
    }

    pub fn has_log(&self) -> bool {
        self.policy.verifies_tlog()
    }

    /// Who made the proof. The caller must check that it is someone wanted.
    pub fn verify(&self, digest: Digest, proof: &Proof) -> Result<Identity, Refusal> {
        let result = self.check(digest, proof, &self.policy)?;
        let identity = result.certificate().and_then(|certificate| {
            Some(Identity {
                issuer: certificate.issuer.clone()?,
                subject: certificate.identity.as_ref()?.as_str().to_owned(),
                extensions: extensions(&certificate.ci_claims),
            })
        });
        identity.ok_or(Refusal::Certificate)
    }

    /// Fails unless a log has the proof, which `key` is known to have signed.
    pub fn check_log(
        &self,
        digest: Digest,
        proof: &Proof,
        key: &DerPublicKey,
    ) -> Result<(), Refusal> {
        let result = match proof.has_certificate() {
            // The entry then holds the certificate, for which no authority need vouch.
            true => self.check(
                digest,
                proof,
                &VerificationPolicy::any_identity().skip_certificate_chain().skip_sct(),
            ),
            false => self.check(digest, proof, &PublicKeyVerificationPolicy::new(key.clone())),
        };
        result.map(drop)
    }

    fn check(
        &self,
        digest: Digest,
        proof: &Proof,
        policy: &dyn Policy,
    ) -> Result<VerificationResult, Refusal> {
        let image = Sha256Hash::from_hex(&digest.hex())?;
        let verify = |signed: Artifact, bundle: &Value| {
            if self.has_log() && bundle["verificationMaterial"]["tlogEntries"][0].is_null() {
                return Err(Refusal::Lacks("entry in a transparency log"));
            }
            let bundle = Bundle::from_json(&bundle.to_string())?;
            Ok(self.verifier.verify(signed, &bundle, policy).map_err(Box::new)?)
        };
        match proof {
            Proof::Bundle(bundle) => {
                // Only the envelope was read for its claim, so nothing else may be what verifies.
                let bundle = json!({
                    "mediaType": bundle["mediaType"],
                    "verificationMaterial": bundle["verificationMaterial"],
                    "dsseEnvelope": bundle["dsseEnvelope"],
                });
                verify(image.into(), &bundle)
            }
            Proof::Envelope { envelope, annotations } => {
                let mut bundle = older::bundle(annotations, self.has_log())?;
                bundle["dsseEnvelope"] = envelope.clone();
                verify(image.into(), &bundle)
            }
            Proof::Simple { payload, annotations } => {
                let mut bundle = older::bundle(annotations, self.has_log())?;
                // The format names no hash. It is SHA-256, or else the usual one for the key.
                let [with_sha256, with_usual] = older::message_signatures(payload, annotations);
                let mut attempt = |signature| {
                    bundle["messageSignature"] = signature;
                    verify(payload.as_bytes().into(), &bundle)
                };
                attempt(with_sha256).or_else(|first| attempt(with_usual).map_err(|_| first))
            }
        }
    }
}

fn extensions(claims: &FulcioCiClaims) -> BTreeMap<String, String> {
    let github = &claims.deprecated_github;
    let all = [
        ("buildSignerURI", &claims.build_signer_uri),
        ("buildSignerDigest", &claims.build_signer_digest),
        ("runnerEnvironment", &claims.runner_environment),
        ("sourceRepositoryURI", &claims.source_repository_uri),
        ("sourceRepositoryDigest", &claims.source_repository_digest),
        ("sourceRepositoryRef", &claims.source_repository_ref),
        ("sourceRepositoryIdentifier", &claims.source_repository_identifier),
        ("sourceRepositoryOwnerURI", &claims.source_repository_owner_uri),
        ("sourceRepositoryOwnerIdentifier", &claims.source_repository_owner_identifier),
        ("buildConfigURI", &claims.build_config_uri),
        ("buildConfigDigest", &claims.build_config_digest),
        ("buildTrigger", &claims.build_trigger),
        ("runInvocationURI", &claims.run_invocation_uri),
        ("githubWorkflowTrigger", &github.workflow_trigger),
        ("githubWorkflowSha", &github.workflow_sha),
        ("githubWorkflowName", &github.workflow_name),
        ("githubWorkflowRepository", &github.workflow_repository),
        ("githubWorkflowRef", &github.workflow_ref),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.clone()?))).collect()
}
