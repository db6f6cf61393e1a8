//! The sections of an ImageValidatingPolicy that a ValidatingPolicy lacks.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::cel::Named;
use super::context::Credentials;
use super::images::{check_kms, refuse_roots};
use super::reader::{Refusal, check_each, exactly_one};
use super::values::{Inert, Json};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageValidation {
    /// With none, the policy is for every image.
    pub match_image_references: Vec<ImageMatch>,
    /// Each gives a list of images, under its name.
    pub images: Vec<Named>,
    pub attestors: Vec<NamedAttestor>,
    pub attestations: Vec<NamedAttestation>,
    pub validation_configurations: Demands,
    pub credentials: Inert<Credentials>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ImageMatch {
    pub glob: String,
    /// It counts if there is no glob. The image is `ref`.
    pub expression: String,
}

/// Each is true unless it is turned off.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Demands {
    pub mutate_digest: Option<bool>,
    pub verify_digest: Option<bool>,
    pub required: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NamedAttestor {
    pub name: String,
    pub cosign: Cosign,
    /// Refused.
    pub notary: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Cosign {
    pub key: Option<Key>,
    pub keyless: Option<Identities>,
    pub source: SignatureSource,
    pub ctlog: Logs,
    pub annotations: BTreeMap<String, String>,
    pub trusted_root: Computed,
    // These two are refused.
    pub certificate: Option<Json>,
    pub tuf: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Key {
    pub data: String,
    pub kms: String,
    /// It outweighs `data`.
    pub expression: String,
    pub hash_algorithm: String,
}

/// A text, or the expression that gives it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Computed {
    pub value: String,
    pub expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Identities {
    /// A certificate must name one of them.
    pub identities: Vec<CertifiedName>,
    pub additional_extensions: BTreeMap<String, String>,
    /// Refused.
    pub roots: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct CertifiedName {
    pub issuer: String,
    pub issuer_reg_exp: String,
    pub subject: String,
    pub subject_reg_exp: String,
    /// Gives a regular expression for the subject.
    pub subject_expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SignatureSource {
    pub repository: String,
    #[serde(rename = "PullSecrets")]
    pub pull_secrets: Inert<Json>,
    /// Refused.
    pub tag_prefix: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Logs {
    pub insecure_ignore_tlog: bool,
    #[serde(rename = "insecureIgnoreSCT")]
    pub insecure_ignore_sct: Inert<bool>,
    pub url: Inert<String>,
    // These three are refused.
    pub rekor_pub_key: String,
    pub ct_log_pub_key: String,
    pub tsa_cert_chain: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NamedAttestation {
    pub name: String,
    pub intoto: InToto,
    /// Refused.
    pub referrer: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InToto {
    pub r#type: String,
}

impl ImageValidation {
    /// The fields of a policy's spec that it is made of.
    pub const FIELDS: [&str; 6] = [
        "matchImageReferences",
        "images",
        "attestors",
        "attestations",
        "validationConfigurations",
        "credentials",
    ];

    /// Reads a map of those fields.
    #[inline(never)]
    pub fn read(value: &serde_json::Value) -> Result<Self, Refusal> {
        super::read(value)
    }

    pub fn pins(&self) -> bool {
        self.validation_configurations.mutate_digest != Some(false)
    }

    /// Every expression in it. Pinning needs only those that choose images, which come first.
    pub fn expressions(&self, is_for_pinning: bool) -> Vec<&String> {
        let mut all = Vec::from_iter(self.match_image_references.iter().map(|it| &it.expression));
        if !is_for_pinning {
            all.extend(self.images.iter().map(|extractor| &extractor.expression));
            for NamedAttestor { cosign, .. } in &self.attestors {
                all.extend(cosign.key.iter().map(|key| &key.expression));
                all.push(&cosign.trusted_root.expression);
                let names = cosign.keyless.iter().flat_map(|keyless| &keyless.identities);
                all.extend(names.map(|name| &name.subject_expression));
            }
        }
        all.retain(|expression| !expression.is_empty());
        all
    }

    pub fn check(&self) -> Result<(), Refusal> {
        check_each("matchImageReferences", &self.match_image_references, |it| {
            let given = [&it.glob, &it.expression].map(|text| (!text.is_empty()).then_some(()));
            exactly_one(given, "glob, expression")
        })?;
        check_each("attestors", &self.attestors, |attestor| match attestor.notary {
            Some(_) => {
                Err(Refusal::new("notary", "is not supported; only Sigstore's signatures are"))
            }
            None => attestor.cosign.check().map_err(|refusal| refusal.below("cosign")),
        })?;
        check_each("attestations", &self.attestations, |attestation| {
            if attestation.referrer.is_some() {
                return Err(Refusal::new("referrer", "is for Notary, which is not supported"));
            } else if attestation.intoto.r#type.is_empty() {
                return Err(Refusal::new("intoto.type", "is missing"));
            }
            Ok(())
        })
    }
}

impl Cosign {
    fn check(&self) -> Result<(), Refusal> {
        if self.certificate.is_some() {
            return Err(Refusal::new(
                "certificate",
                "is not supported; give its public key as key",
            ));
        } else if self.tuf.is_some() {
            return Err(Refusal::new("tuf", "is not supported; give its root as trustedRoot"));
        } else if !self.source.tag_prefix.is_empty() {
            return Err(Refusal::new("source.tagPrefix", "is not supported"));
        }
        refuse_roots(&[
            ("ctlog.rekorPubKey", &self.ctlog.rekor_pub_key),
            ("ctlog.ctLogPubKey", &self.ctlog.ct_log_pub_key),
            ("ctlog.tsaCertChain", &self.ctlog.tsa_cert_chain),
        ])?;
        match (&self.key, &self.keyless) {
            (Some(key), None) => key.check().map_err(|refusal| refusal.below("key")),
            (None, Some(keyless)) => keyless.check().map_err(|refusal| refusal.below("keyless")),
            _ => Err(Refusal::new("", "needs exactly one of: key, keyless")),
        }
    }
}

impl Key {
    /// The key or the name of its Secret, where no expression gives it.
    pub fn written(&self) -> &str {
        if self.data.is_empty() { &self.kms } else { &self.data }
    }

    fn check(&self) -> Result<(), Refusal> {
        if !["", "sha256"].contains(&self.hash_algorithm.as_str()) {
            return Err(Refusal::new("hashAlgorithm", "must be sha256"));
        } else if self.written().is_empty() && self.expression.is_empty() {
            return Err(Refusal::new("", "needs one of: data, kms, expression"));
        }
        check_kms(&self.kms)
    }
}

impl Identities {
    fn check(&self) -> Result<(), Refusal> {
        refuse_roots(&[("roots", &self.roots)])?;
        if self.identities.is_empty() {
            return Err(Refusal::new("identities", "is empty, so anyone could sign"));
        }
        check_each("identities", &self.identities, |it| {
            let lacks = |fields: &[&String]| fields.iter().all(|text| text.is_empty());
            if lacks(&[&it.issuer, &it.issuer_reg_exp])
                || lacks(&[&it.subject, &it.subject_reg_exp, &it.subject_expression])
            {
                return Err(Refusal::new(
                    "",
                    "needs an issuer and a subject, or anyone could sign",
                ));
            }
            Ok(())
        })
    }
}
