//! This module rewrites cosign's older format as a Sigstore bundle, which holds the same data, so
//! that one verifier serves both.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tollgate_api::digest::Digest;

use super::proof::{CERTIFICATE, SIGNATURE, decode};
use super::refusal::Refusal;

/// A bundle that still lacks its signature. The time of signing comes from the log if the trusted
/// root has one, and otherwise from a timestamp.
pub(super) fn bundle(annotations: &Value, has_log: bool) -> Result<Value, Refusal> {
    let pem = annotations[CERTIFICATE].as_str().unwrap_or_default();
    let der = (!pem.is_empty()).then(|| CertificateDer::from_pem_slice(pem.as_bytes()));
    let der = der.transpose().map_err(|_| Refusal::Certificate)?;
    let certificate = der.map(|der| json!({"rawBytes": BASE64_STANDARD.encode(der)}));
    let parsed = |name: &str| serde_json::from_str::<Value>(annotations[name].as_str()?).ok();
    if has_log {
        let entry = parsed("dev.sigstore.cosign/bundle").as_ref().and_then(log_entry);
        let mut material = match certificate {
            Some(it) => json!({"x509CertificateChain": {"certificates": [it]}}),
            None => json!({"publicKey": {"hint": ""}}),
        };
        material["tlogEntries"] =
            json!([entry.ok_or(Refusal::Lacks("entry in a transparency log"))?]);
        // Only version 0.1 takes the log's promise without a proof of inclusion.
        return Ok(json!({
            "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
            "verificationMaterial": material,
        }));
    }
    let stamp =
        parsed("dev.sigstore.cosign/rfc3161timestamp").ok_or(Refusal::Lacks("timestamp"))?;
    Ok(json!({
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {
            "certificate": certificate,
            "timestampVerificationData": {
                "rfc3161Timestamps": [{"signedTimestamp": stamp["SignedRFC3161Timestamp"]}],
            },
        },
    }))
}

fn log_entry(logged: &Value) -> Option<Value> {
    let entry = &logged["Payload"];
    let body: Value = serde_json::from_slice(&decode(&entry["body"])?).ok()?;
    Some(json!({
        "logIndex": entry["logIndex"].to_string(),
        "logId": {"keyId": BASE64_STANDARD.encode(hex::decode(entry["logID"].as_str()?).ok()?)},
        "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
        "integratedTime": entry["integratedTime"].to_string(),
        "inclusionPromise": {"signedEntryTimestamp": logged["SignedEntryTimestamp"]},
        "canonicalizedBody": entry["body"],
    }))
}

/// The bundle's `messageSignature`: with SHA-256 as its hash, and with the hash left to the key.
pub(super) fn message_signatures(payload: &str, annotations: &Value) -> [Value; 2] {
    let digest = BASE64_STANDARD.encode(Digest::of(payload).as_bytes());
    let signature = &annotations[SIGNATURE];
    [
        json!({"messageDigest": {"algorithm": "SHA2_256", "digest": digest}, "signature": signature}),
        json!({"signature": signature}),
    ]
}
