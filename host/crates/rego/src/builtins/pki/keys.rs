//! This module reads public and private keys as JSON Web Keys.

use aws_lc_rs::encoding::AsBigEndian;
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use x509_parser::der_parser::der::parse_der;
use x509_parser::pem::Pem;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, parse_x509_pem};

/// Each curve's name, its identifier, and how it signs.
pub static CURVES: [(&str, &str, &EcdsaSigningAlgorithm); 3] = [
    ("P-256", "1.2.840.10045.3.1.7", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
    ("P-384", "1.3.132.0.34", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
    ("P-521", "1.3.132.0.35", &signature::ECDSA_P521_SHA512_FIXED_SIGNING),
];
/// In the order of PKCS #1.
pub const RSA_FIELDS: [&str; 8] = ["n", "e", "d", "p", "q", "dp", "dq", "qi"];

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

pub fn part(key: &Value, field: &str) -> Option<Vec<u8>> {
    decode(key[field].as_str()?)
}

/// The numbers of a PKCS #1 key, of which a private one begins with its version.
fn rsa(der: &[u8], is_private: bool) -> Option<Value> {
    let (sequence, mut key) = (parse_der(der).ok()?.1, json!({"kty": "RSA"}));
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
            on_curve(CURVES.iter().find(|(_, id, _)| *id == curve)?.0, bits)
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
    (keys.len() <= super::MAX_KEYS && keys.iter().all(is_known)).then_some(keys)
}

/// Blocks that hold anything else are passed over.
pub fn private(pem: &[u8]) -> Option<Vec<Value>> {
    let blocks =
        Pem::iter_from_buffer(pem).map_while(Result::ok).filter_map(|block| match &*block.label {
            "RSA PRIVATE KEY" => Some(rsa(&block.contents, true)),
            "EC PRIVATE KEY" => Some(private_on_curve(&block.contents)),
            "PRIVATE KEY" => Some(pkcs8(&block.contents)),
            _ => None,
        });
    blocks
        .take(super::MAX_KEYS + 1)
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.len() <= super::MAX_KEYS)
}

fn private_on_curve(der: &[u8]) -> Option<Value> {
    CURVES.iter().find_map(|(name, _, algorithm)| {
        let pair = EcdsaKeyPair::from_private_key_der(algorithm, der).ok()?;
        let mut key = on_curve(name, pair.public_key().as_ref())?;
        key["d"] = encode(pair.private_key().as_be_bytes().ok()?.as_ref()).into();
        Some(key)
    })
}

fn pkcs8(der: &[u8]) -> Option<Value> {
    let Ok(pair) = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der) else {
        let inner = || parse_der(der).ok()?.1.as_sequence().ok()?.get(2)?.as_slice().ok();
        return private_on_curve(der).or_else(|| rsa(inner()?, true));
    };
    let mut key = edwards(pair.public_key().as_ref());
    key["d"] = encode(pair.seed().ok()?.as_be_bytes().ok()?.as_ref()).into();
    Some(key)
}
