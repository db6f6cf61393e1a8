//! `verifyImages`, and `imageExtractors`.

use std::collections::BTreeMap;
use std::mem::take;

use serde::{Deserialize, Serialize};

use super::conditions::Conditions;
use super::context::Credentials;
use super::reader::{Refusal, check_each, exactly_one};
use super::validation::Action;
use super::values::Inert;

/// Begins a key that is the name of a Secret, as `k8s://NAMESPACE/NAME`.
pub const SECRET_SCHEME: &str = "k8s://";

/// One entry of `verifyImages`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Verification {
    pub image_references: Vec<String>,
    /// The older way to write one of `imageReferences`.
    pub image: Option<String>,
    // The older way to write one attestor.
    pub key: String,
    pub issuer: String,
    pub subject: String,
    pub additional_extensions: BTreeMap<String, String>,
    pub skip_image_references: Vec<String>,
    pub attestors: Vec<AttestorSet>,
    pub attestations: Vec<Attestation>,
    pub annotations: BTreeMap<String, String>,
    pub repository: String,
    pub failure_action: Option<Action>,
    pub mutate_digest: Option<bool>,
    pub verify_digest: Option<bool>,
    pub required: Option<bool>,
    pub use_cache: Option<bool>,
    /// Signatures are sought in both of Sigstore's formats, and in both places.
    pub r#type: Inert<SignatureFormat>,
    #[serde(rename = "cosignOCI11")]
    pub cosign_oci11: Inert<bool>,
    pub image_registry_credentials: Inert<Credentials>,
}

#[derive(Deserialize)]
pub enum SignatureFormat {
    Cosign,
    SigstoreBundle,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Attestation {
    pub r#type: Option<String>,
    /// The older name of `type`.
    pub predicate_type: Option<String>,
    #[serde(default)]
    pub attestors: Vec<AttestorSet>,
    #[serde(default)]
    pub conditions: Vec<Conditions>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct AttestorSet {
    /// How many of the entries must have signed. None or 0 means all.
    pub count: Option<u32>,
    pub entries: Vec<Attestor>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Attestor {
    pub keys: Option<Keys>,
    pub keyless: Option<Keyless>,
    pub attestor: Option<AttestorSet>,
    pub annotations: BTreeMap<String, String>,
    pub signature_algorithm: Option<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Keys {
    pub public_keys: String,
    pub secret: Option<SecretReference>,
    /// Only the name of a Secret, after [`SECRET_SCHEME`].
    pub kms: String,
    pub signature_algorithm: Option<String>,
    pub rekor: Rekor,
    pub ctlog: CtLog,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct SecretReference {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Keyless {
    pub issuer: Option<String>,
    pub issuer_reg_exp: Option<String>,
    pub subject: Option<String>,
    pub subject_reg_exp: Option<String>,
    pub additional_extensions: BTreeMap<String, String>,
    pub rekor: Rekor,
    pub ctlog: CtLog,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Rekor {
    pub ignore_tlog: bool,
    /// No log is asked, since a signature carries its entry.
    pub url: Inert<String>,
    pub pubkey: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct CtLog {
    /// A certificate needs its timestamp if the trusted root has a log that gives them.
    #[serde(rename = "ignoreSCT")]
    pub ignore_sct: Inert<bool>,
    pub pubkey: String,
    pub tsa_cert_chain: String,
}

/// Where the objects of one kind name images.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageExtractor {
    pub path: String,
    pub value: Option<String>,
    pub name: Option<String>,
    #[serde(default)]
    pub key: String,
    #[serde(default)]
    pub jmes_path: String,
}

impl Verification {
    pub fn patterns(&self) -> impl Iterator<Item = &String> {
        self.image_references.iter().chain(&self.image)
    }

    /// Turns its older fields into an attestor, and each way to name a key into `publicKeys`.
    pub fn normalize(&mut self) {
        if let Some(attestor) = self.take_short_form() {
            let set = AttestorSet { count: None, entries: vec![attestor] };
            self.attestations.iter_mut().for_each(|it| it.attestors.push(set.clone()));
            self.attestors.extend(self.attestations.is_empty().then_some(set));
        }
        let of_attestations = self.attestations.iter_mut().flat_map(|it| &mut it.attestors);
        self.attestors.iter_mut().chain(of_attestations).for_each(AttestorSet::normalize);
    }

    fn take_short_form(&mut self) -> Option<Attestor> {
        if !self.key.is_empty() {
            let keys = Keys { public_keys: take(&mut self.key), ..Keys::default() };
            return Some(Attestor { keys: Some(keys), ..Attestor::default() });
        }
        let keyless = Keyless {
            issuer: Some(take(&mut self.issuer)),
            subject: Some(take(&mut self.subject)),
            additional_extensions: take(&mut self.additional_extensions),
            ..Keyless::default()
        };
        let is_given = keyless.issuer.iter().chain(&keyless.subject).any(|it| !it.is_empty());
        is_given.then(|| Attestor { keyless: Some(keyless), ..Attestor::default() })
    }

    /// Whether it names any signer. One that does not only asks for digests, or that another verified.
    pub fn has_signers(&self) -> bool {
        !self.attestors.is_empty() || !self.attestations.is_empty()
    }

    pub fn pins(&self) -> bool {
        self.mutate_digest != Some(false)
    }

    pub fn needs_digest(&self) -> bool {
        self.verify_digest != Some(false)
    }

    /// Whether it refuses the images that no other entry has verified.
    pub fn needs_another(&self) -> bool {
        !self.has_signers() && self.required != Some(false)
    }

    pub(super) fn check(&self) -> Result<(), Refusal> {
        self.each_attestor(Attestor::check)
    }

    /// See [`super::Rule::check_document`].
    pub(super) fn check_document(&self) -> Result<(), Refusal> {
        if self.patterns().next().is_none() {
            return Err(Refusal::new("imageReferences", "is missing"));
        }
        check_each("attestations", &self.attestations, |attestation| {
            if attestation.r#type.is_none() && attestation.predicate_type.is_none() {
                return Err(Refusal::new("type", "is missing"));
            } else if attestation.attestors.is_empty() {
                return Err(Refusal::new("attestors", "is empty, so anyone could attest"));
            }
            Ok(())
        })?;
        self.each_attestor(Attestor::check_document)
    }

    fn each_attestor(&self, check: fn(&Attestor) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let of_sets = |sets| check_each("attestors", sets, |set: &AttestorSet| set.each(check));
        of_sets(&self.attestors)?;
        for (index, attestation) in self.attestations.iter().enumerate() {
            of_sets(&attestation.attestors)
                .map_err(|refusal| refusal.below(&format!("attestations[{index}]")))?;
        }
        Ok(())
    }
}

impl AttestorSet {
    /// Every text in it that may hold variables.
    pub fn texts(&mut self) -> Vec<&mut String> {
        let mut all = Vec::new();
        for entry in &mut self.entries {
            all.extend(entry.annotations.values_mut());
            all.extend(entry.keys.as_mut().map(|keys| &mut keys.public_keys));
            if let Some(keyless) = &mut entry.keyless {
                all.extend(&mut keyless.issuer);
                all.extend(&mut keyless.issuer_reg_exp);
                all.extend(&mut keyless.subject);
                all.extend(&mut keyless.subject_reg_exp);
                all.extend(keyless.additional_extensions.values_mut());
            }
            if let Some(nested) = &mut entry.attestor {
                all.append(&mut nested.texts());
            }
        }
        all
    }

    /// `votes` says of each signer whether it has signed. A set with no signers is never met.
    pub fn is_met_by(&self, votes: &[bool]) -> bool {
        let needed = self.count.filter(|count| *count > 0).map_or(votes.len(), |it| it as usize);
        votes.iter().filter(|vote| **vote).count() >= needed.max(1)
    }

    /// Each attestor's keys, within nested sets too.
    pub fn keys(&self) -> Vec<&Keys> {
        let mut all = Vec::new();
        for entry in &self.entries {
            all.extend(&entry.keys);
            all.extend(entry.attestor.iter().flat_map(Self::keys));
        }
        all
    }

    fn normalize(&mut self) {
        for entry in &mut self.entries {
            entry.attestor.iter_mut().for_each(Self::normalize);
            // As in Kyverno, the first of the three that is given counts.
            if let Some(keys) = entry.keys.as_mut().filter(|keys| keys.public_keys.is_empty()) {
                keys.public_keys = match keys.secret.take() {
                    Some(secret) => format!("{SECRET_SCHEME}{}/{}", secret.namespace, secret.name),
                    None if keys.kms.starts_with(SECRET_SCHEME) => take(&mut keys.kms),
                    // Any other `kms` stays, to be refused.
                    None => String::new(),
                };
            }
        }
    }

    fn each(&self, check: fn(&Attestor) -> Result<(), Refusal>) -> Result<(), Refusal> {
        check_each("entries", &self.entries, |entry| {
            check(entry)?;
            let nested = entry.attestor.as_ref().map_or(Ok(()), |set| set.each(check));
            nested.map_err(|refusal| refusal.below("attestor"))
        })
    }
}

impl Attestor {
    fn check(&self) -> Result<(), Refusal> {
        let given = [self.keys.is_some(), self.keyless.is_some(), self.attestor.is_some()];
        exactly_one(given.map(|is_given| is_given.then_some(())), "keys, keyless, attestor")?;
        if let Some(keys) = &self.keys {
            check_kms(&keys.kms).map_err(|refusal| refusal.below("keys"))?;
        }
        let Some(keyless) = &self.keyless else { return Ok(()) };
        let has_any = |fields: [&Option<String>; 2]| {
            fields.into_iter().flatten().any(|text| !text.is_empty())
        };
        if has_any([&keyless.issuer, &keyless.issuer_reg_exp])
            && has_any([&keyless.subject, &keyless.subject_reg_exp])
        {
            return Ok(());
        }
        Err(Refusal::new("keyless", "needs an issuer and a subject, or anyone could sign"))
    }

    fn check_document(&self) -> Result<(), Refusal> {
        check_algorithm(&self.signature_algorithm)?;
        if let Some(keys) = &self.keys {
            check_algorithm(&keys.signature_algorithm)
                .and_then(|()| check_roots(&keys.rekor, &keys.ctlog))
                .map_err(|refusal| refusal.below("keys"))?;
        }
        let Some(Keyless { rekor, ctlog, .. }) = &self.keyless else { return Ok(()) };
        check_roots(rekor, ctlog).map_err(|refusal| refusal.below("keyless"))
    }
}

pub(super) fn check_kms(address: &str) -> Result<(), Refusal> {
    if address.is_empty() || address.starts_with(SECRET_SCHEME) {
        return Ok(());
    }
    Err(Refusal::new("kms", "is not supported; put the public key in the policy or in a Secret"))
}

fn check_algorithm(algorithm: &Option<String>) -> Result<(), Refusal> {
    match algorithm.as_deref() {
        None | Some("" | "sha256") => Ok(()),
        Some(_) => Err(Refusal::new("signatureAlgorithm", "must be sha256")),
    }
}

/// A rule that trusts its own log would otherwise accept an entry from any that the server trusts.
fn check_roots(rekor: &Rekor, ctlog: &CtLog) -> Result<(), Refusal> {
    let roots = [
        ("rekor.pubkey", &rekor.pubkey),
        ("ctlog.pubkey", &ctlog.pubkey),
        ("ctlog.tsaCertChain", &ctlog.tsa_cert_chain),
    ];
    refuse_roots(&roots)
}

/// Refuses the first of these fields that is not empty.
pub(super) fn refuse_roots(roots: &[(&str, &String)]) -> Result<(), Refusal> {
    match roots.iter().find(|(_, root)| !root.is_empty()) {
        Some((field, _)) => {
            Err(Refusal::new(field, "is not supported; move it to the server's --trusted-root"))
        }
        None => Ok(()),
    }
}
