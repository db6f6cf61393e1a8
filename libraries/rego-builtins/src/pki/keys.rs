//! This module reads public and private keys as JSON Web Keys.

use base64::alphabet;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use x509_parser::der_parser::der::parse_der;
use x509_parser::pem::Pem;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, parse_x509_pem};

use crate::Host;

struct Curve {
    name: &'static str,
    id: &'static str,
    /// The algorithm that signs with it.
    algorithm: &'static str,
}

const CURVES: [Curve; 3] = [
    Curve { name: "P-256", id: "1.2.840.10045.3.1.7", algorithm: "ES256" },
    Curve { name: "P-384", id: "1.3.132.0.34", algorithm: "ES384" },
    Curve { name: "P-521", id: "1.3.132.0.35", algorithm: "ES512" },
];
/// In the order of PKCS #1.
pub const RSA_FIELDS: [&str; 8] = ["n", "e", "d", "p", "q", "dp", "dq", "qi"];

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn decode(text: &str) -> Option<Vec<u8>> {
    // Go does not mind stray bits in the last letter.
    const LENIENT: GeneralPurpose =
        GeneralPurpose::new(&alphabet::URL_SAFE, NO_PAD.with_decode_allow_trailing_bits(true));
    LENIENT.decode(text.trim_end_matches('=')).ok()
}

pub fn part(key: &Value, field: &str) -> Option<Vec<u8>> {
    decode(key[field].as_str()?)
}

/// The numbers of a PKCS #1 key, of which a private one begins with its version.
fn rsa(der: &[u8], is_private: bool) -> Option<Value> {
    let sequence = parse_der(der).ok()?.1;
    let mut key = json!({"kty": "RSA"});
    let numbers = sequence.as_sequence().ok()?.get(if is_private { 1..9 } else { 0..2 })?;
    for (field, number) in RSA_FIELDS.iter().zip(numbers) {
        key[field] = encode(number.as_biguint().ok()?.to_bytes_be()).into();
    }
    Some(key)
}

fn on_curve(curve: &str, point: &[u8]) -> Option<Value> {
    let (x, y) = point.strip_prefix(&[4])?.split_at(point.len() / 2);
    Some(json!({"kty": "EC", "crv": curve, "x": encode(x), "y": encode(y)}))
}

fn edwards(point: &[u8]) -> Value {
    json!({"kty": "OKP", "crv": "Ed25519", "x": encode(point)})
}

pub fn public(info: &SubjectPublicKeyInfo) -> Option<Value> {
    let bits = &info.subject_public_key.data;
    match &*info.algorithm.algorithm.to_id_string() {
        "1.2.840.113549.1.1.1" => rsa(bits, false),
        "1.3.101.112" => Some(edwards(bits)),
        _ => {
            let curve = info.algorithm.parameters.as_ref()?.as_oid().ok()?.to_id_string();
            on_curve(CURVES.iter().find(|it| it.id == curve)?.name, bits)
        }
    }
}

/// The keys in a certificate, a public key in PEM, a JSON Web Key or a set of them.
pub fn trusted(text: &str) -> Option<Vec<Value>> {
    let Ok((rest, block)) = parse_x509_pem(text.as_bytes()) else { return set(text) };
    let info = match block.label.as_str() {
        "CERTIFICATE" => block.parse_x509().ok()?.tbs_certificate.subject_pki,
        "PUBLIC KEY" => SubjectPublicKeyInfo::from_der(&block.contents).ok()?.1,
        _ => return None,
    };
    rest.is_empty().then(|| Vec::from_iter(public(&info)))
}

pub fn set(text: &str) -> Option<Vec<Value>> {
    let all: Value = serde_json::from_str(text).ok()?;
    let keys = all["keys"].as_array().cloned().unwrap_or_else(|| vec![all]);
    let is_known = |key: &Value| ["RSA", "EC", "OKP", "oct"].iter().any(|it| key["kty"] == *it);
    keys.iter().all(is_known).then_some(keys)
}

/// Blocks that hold anything else are passed over.
pub fn private(host: &dyn Host, pem: &[u8]) -> Option<Vec<Value>> {
    let keys =
        Pem::iter_from_buffer(pem).map_while(Result::ok).filter_map(|block| match &*block.label {
            "RSA PRIVATE KEY" => Some(rsa(&block.contents, true)),
            "EC PRIVATE KEY" => Some(private_on_curve(host, &block.contents)),
            "PRIVATE KEY" => Some(pkcs8(host, &block.contents)),
            _ => None,
        });
    keys.collect()
}

fn private_on_curve(host: &dyn Host, der: &[u8]) -> Option<Value> {
    CURVES.iter().find_map(|curve| {
        let pair = host.key_pair(curve.algorithm, der)?;
        // The point is a tag and two coordinates, each as long as the secret.
        let (secret, point) = pair.split_at(pair.len() / 3);
        let mut key = on_curve(curve.name, point)?;
        key["d"] = encode(secret).into();
        Some(key)
    })
}

fn pkcs8(host: &dyn Host, der: &[u8]) -> Option<Value> {
    let Some(pair) = host.key_pair("EdDSA", der) else {
        let inner = || parse_der(der).ok()?.1.as_sequence().ok()?.get(2)?.as_slice().ok();
        return private_on_curve(host, der).or_else(|| rsa(inner()?, true));
    };
    let (seed, point) = pair.split_at(pair.len() / 2);
    let mut key = edwards(point);
    key["d"] = encode(seed).into();
    Some(key)
}
