//! This module makes and checks a token's signature, with a JSON Web Key.
//!
//! A shared key is used here. The host does the arithmetic for the others.

use rustls_pki_types::alg_id::{self, AlgorithmIdentifier};
use serde_json::Value;
use sha2::{Sha256, Sha384, Sha512};

use super::keys::{RSA_FIELDS, part};
use crate::Host;
use crate::hashes::{is_same, mac};

const INTEGER: u8 = 0x02;
const SEQUENCE: u8 = 0x30;

/// How a certificate would name the algorithms of the key and of the signature.
fn identifiers(algorithm: &str) -> Option<[AlgorithmIdentifier; 2]> {
    Some(match algorithm {
        "RS256" => [alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA256],
        "RS384" => [alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA384],
        "RS512" => [alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA512],
        "PS256" => [alg_id::RSA_ENCRYPTION, alg_id::RSA_PSS_SHA256],
        "PS384" => [alg_id::RSA_ENCRYPTION, alg_id::RSA_PSS_SHA384],
        "PS512" => [alg_id::RSA_ENCRYPTION, alg_id::RSA_PSS_SHA512],
        "ES256" => [alg_id::ECDSA_P256, alg_id::ECDSA_SHA256],
        "ES384" => [alg_id::ECDSA_P384, alg_id::ECDSA_SHA384],
        "ES512" => [alg_id::ECDSA_P521, alg_id::ECDSA_SHA512],
        "EdDSA" => [alg_id::ED25519, alg_id::ED25519],
        _ => return None,
    })
}

fn point(key: &Value) -> Option<Vec<u8>> {
    if key["kty"] == "OKP" {
        part(key, "x")
    } else {
        Some([vec![4], part(key, "x")?, part(key, "y")?].concat())
    }
}

pub fn is_valid(
    host: &dyn Host,
    algorithm: &str,
    key: &Value,
    text: &str,
    signature: &[u8],
) -> bool {
    let check = || {
        if algorithm.starts_with("HS") {
            return Some(is_same(&sign(host, algorithm, key, text)?, signature));
        }
        let [key_id, signature_id] = identifiers(algorithm)?;
        let verify = |key: &[u8], signature: &[u8]| {
            Some(host.verify([&key_id, &signature_id], key, text.as_bytes(), signature))
        };
        match &algorithm[..2] {
            "RS" | "PS" => verify(&der_pair(&part(key, "n")?, &part(key, "e")?), signature),
            // A token has the signature's two numbers side by side, each as long as a coordinate.
            "ES" => {
                let point = point(key).filter(|point| point.len() == 1 + signature.len())?;
                let (r, s) = signature.split_at(signature.len() / 2);
                verify(&point, &der_pair(r, s))
            }
            _ => verify(&point(key)?, signature),
        }
    };
    check() == Some(true)
}

pub fn sign(host: &dyn Host, algorithm: &str, key: &Value, text: &str) -> Option<Vec<u8>> {
    let message = text.as_bytes();
    let parts = match algorithm {
        "HS256" => return Some(mac::<Sha256>(&part(key, "k")?, message)),
        "HS384" => return Some(mac::<Sha384>(&part(key, "k")?, message)),
        "HS512" => return Some(mac::<Sha512>(&part(key, "k")?, message)),
        _ if algorithm.starts_with(['R', 'P']) => {
            RSA_FIELDS.iter().map(|field| part(key, field)).collect::<Option<_>>()?
        }
        _ => vec![part(key, "d")?, point(key)?],
    };
    host.sign(algorithm, &parts.iter().map(Vec::as_slice).collect::<Vec<_>>(), message)
}

/// Two unsigned numbers as a sequence in DER, which is the form of an RSA key and an ECDSA signature.
fn der_pair(first: &[u8], second: &[u8]) -> Vec<u8> {
    let integer = |number: &[u8]| {
        let digits = without_leading_zeros(number);
        let needs_zero = digits.first().is_none_or(|byte| *byte >= 0x80);
        der(INTEGER, &[if needs_zero { &[0][..] } else { &[] }, digits].concat())
    };
    der(SEQUENCE, &[integer(first), integer(second)].concat())
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = content.len().to_be_bytes();
    let digits = without_leading_zeros(&length);
    match content.len() {
        short @ ..0x80 => [&[tag, short as u8][..], content].concat(),
        _ => [&[tag, 0x80 | digits.len() as u8][..], digits, content].concat(),
    }
}

fn without_leading_zeros(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|byte| **byte == 0).count()..]
}
