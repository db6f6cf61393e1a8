//! This module makes and checks a token's signature, with a JSON Web Key.

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeyPairComponents, PublicKeyComponents, RsaParameters};
use aws_lc_rs::signature::{
    self as schemes, EcdsaKeyPair, Ed25519KeyPair, RsaEncoding, UnparsedPublicKey,
    VerificationAlgorithm,
};
use serde_json::Value;

use super::keys::{CURVES, RSA_FIELDS, part};

enum Scheme {
    Mac(hmac::Algorithm),
    Rsa(&'static RsaParameters, &'static dyn RsaEncoding),
    /// The name of a curve.
    Curve(&'static str, &'static dyn VerificationAlgorithm),
}

fn scheme(algorithm: &str) -> Option<Scheme> {
    Some(match algorithm {
        "HS256" => Scheme::Mac(hmac::HMAC_SHA256),
        "HS384" => Scheme::Mac(hmac::HMAC_SHA384),
        "HS512" => Scheme::Mac(hmac::HMAC_SHA512),
        "RS256" => Scheme::Rsa(&schemes::RSA_PKCS1_2048_8192_SHA256, &schemes::RSA_PKCS1_SHA256),
        "RS384" => Scheme::Rsa(&schemes::RSA_PKCS1_2048_8192_SHA384, &schemes::RSA_PKCS1_SHA384),
        "RS512" => Scheme::Rsa(&schemes::RSA_PKCS1_2048_8192_SHA512, &schemes::RSA_PKCS1_SHA512),
        "PS256" => Scheme::Rsa(&schemes::RSA_PSS_2048_8192_SHA256, &schemes::RSA_PSS_SHA256),
        "PS384" => Scheme::Rsa(&schemes::RSA_PSS_2048_8192_SHA384, &schemes::RSA_PSS_SHA384),
        "PS512" => Scheme::Rsa(&schemes::RSA_PSS_2048_8192_SHA512, &schemes::RSA_PSS_SHA512),
        "ES256" => Scheme::Curve("P-256", &schemes::ECDSA_P256_SHA256_FIXED),
        "ES384" => Scheme::Curve("P-384", &schemes::ECDSA_P384_SHA384_FIXED),
        "ES512" => Scheme::Curve("P-521", &schemes::ECDSA_P521_SHA512_FIXED),
        "EdDSA" => Scheme::Curve("Ed25519", &schemes::ED25519),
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

pub fn is_valid(algorithm: &str, key: &Value, text: &str, signature: &[u8]) -> bool {
    let text = text.as_bytes();
    let check = || match scheme(algorithm)? {
        Scheme::Mac(hash) => {
            hmac::verify(&hmac::Key::new(hash, &part(key, "k")?), text, signature).ok()
        }
        Scheme::Rsa(parameters, _) => {
            PublicKeyComponents { n: part(key, "n")?, e: part(key, "e")? }
                .verify(parameters, text, signature)
                .ok()
        }
        Scheme::Curve(_, scheme) => {
            UnparsedPublicKey::new(scheme, point(key)?).verify(text, signature).ok()
        }
    };
    check().is_some()
}

pub fn sign(algorithm: &str, key: &Value, text: &str) -> Option<Vec<u8>> {
    let (text, random) = (text.as_bytes(), &SystemRandom::new());
    Some(match scheme(algorithm)? {
        Scheme::Mac(hash) => {
            hmac::sign(&hmac::Key::new(hash, &part(key, "k")?), text).as_ref().into()
        }
        Scheme::Rsa(_, padding) => {
            let [n, e, d, p, q, dp, dq, qi] = RSA_FIELDS.map(|field| part(key, field));
            let public_key = PublicKeyComponents { n: n?, e: e? };
            let parts =
                KeyPairComponents { public_key, d: d?, p: p?, q: q?, dP: dp?, dQ: dq?, qInv: qi? };
            let pair = KeyPair::from_components(&parts).ok()?;
            let mut signature = vec![0; pair.public_modulus_len()];
            pair.sign(padding, random, text, &mut signature).ok()?;
            signature
        }
        Scheme::Curve(name, _) => {
            let (secret, point) = (part(key, "d")?, point(key)?);
            let signature = match CURVES.iter().find(|(curve, ..)| *curve == name) {
                Some((.., curve)) => {
                    EcdsaKeyPair::from_private_key_and_public_key(curve, &secret, &point)
                        .ok()?
                        .sign(random, text)
                }
                None => {
                    Ed25519KeyPair::from_seed_and_public_key(&secret, &point).ok()?.try_sign(text)
                }
            };
            signature.ok()?.as_ref().into()
        }
    })
}
