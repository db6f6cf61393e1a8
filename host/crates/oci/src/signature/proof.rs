//! A `Proof` is a signature or attestation as the registry holds it, not yet verified.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sigstore_verify::types::{SignatureBytes, pae};
use tollgate_api::digest::Digest;
use tollgate_api::image::Statement;

/// The only predicate that counts as a signature. Another attestation by the same signer, such as a
/// scan's report, approves nothing.
pub(super) const SIGNS: &str = "https://sigstore.dev/cosign/sign/v1";
pub(super) const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
pub(super) const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// Each is tried with every key.
const MAX_ENVELOPE_SIGNATURES: usize = 8;

/// The state directory stores these.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    /// cosign 3's format: a Sigstore bundle.
    Bundle(Value),
    /// An older signature: a payload, with the signature in its layer's annotations.
    Simple { payload: String, annotations: Value },
    /// An older attestation: a DSSE envelope, with any certificate in its layer's annotations.
    Envelope { envelope: Value, annotations: Value },
}

/// What a proof says, if any of its signatures verifies.
pub(super) struct Claim {
    pub signed: Vec<u8>,
    pub signatures: Vec<SignatureBytes>,
    pub statement: Statement,
}

impl Proof {
    /// None unless the signed bytes name this digest.
    pub(super) fn covering(&self, digest: Digest) -> Option<Claim> {
        match self {
            Self::Bundle(bundle) => enveloped(&bundle["dsseEnvelope"], digest),
            Self::Envelope { envelope, .. } => enveloped(envelope, digest),
            Self::Simple { payload, annotations } => {
                let claim: Value = serde_json::from_str(payload).ok()?;
                let named = &claim["critical"]["image"]["docker-manifest-digest"];
                (*named == digest.to_string()).then_some(Claim {
                    signed: payload.clone().into_bytes(),
                    signatures: vec![SignatureBytes::new(decode(&annotations[SIGNATURE])?)],
                    statement: Statement {
                        annotations: texts(&claim["optional"]),
                        ..Statement::default()
                    },
                })
            }
        }
    }

    pub(super) fn has_certificate(&self) -> bool {
        match self {
            Self::Bundle(bundle) => ["certificate", "x509CertificateChain"]
                .iter()
                .any(|field| bundle["verificationMaterial"][field].is_object()),
            Self::Simple { annotations, .. } | Self::Envelope { annotations, .. } => {
                annotations[CERTIFICATE].as_str().is_some_and(|pem| !pem.is_empty())
            }
        }
    }
}

fn enveloped(envelope: &Value, digest: Digest) -> Option<Claim> {
    let payload = decode(&envelope["payload"]).filter(|_| envelope["payloadType"] == IN_TOTO)?;
    let (said, hex): (Value, _) = (serde_json::from_slice(&payload).ok()?, digest.hex());
    let subject = said["subject"].as_array()?.iter().find(|it| it["digest"]["sha256"] == hex)?;
    let mut statement =
        Statement { annotations: texts(&subject["annotations"]), ..Statement::default() };
    // An empty type would pass for a signature.
    let kind = said["predicateType"].as_str().filter(|kind| !kind.is_empty())?;
    if kind != SIGNS {
        (statement.predicate_type, statement.predicate) =
            (kind.into(), said["predicate"].to_string());
    }
    let signatures = (envelope["signatures"].as_array()?.iter().take(MAX_ENVELOPE_SIGNATURES))
        .filter_map(|each| decode(&each["sig"]).map(SignatureBytes::new));
    Some(Claim { signed: pae(IN_TOTO, &payload), signatures: signatures.collect(), statement })
}

pub(super) fn decode(text: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.as_str()?).ok()
}

fn texts(object: &Value) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    object.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), text(it))).collect()
}
