//! This module makes and checks one signature at a time for the builtins' module.
//!
//! These calls stay native because signing needs randomness and constant-time arithmetic. Each takes
//! keys of a bounded size and hashes its message once, and the meter can stop the guest between two.

use aws_lc_rs::encoding::AsBigEndian;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeyPairComponents, PublicKeyComponents};
use aws_lc_rs::signature::{
    self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RsaEncoding,
};
use wasmtime::{Caller, Linker, ensure};

use crate::guest::linear;
use crate::runtime::cpu;

/// Room for a public RSA key of 8,192 bits, which is the largest that is taken.
const MAX_PART_BYTES: usize = 2048;
/// The size of the guest's buffer, which fits a signature by such a key.
const MAX_RESULT_BYTES: usize = 1024;
/// The message, an algorithm and the eight numbers of a private RSA key.
const MAX_PARTS: u32 = 10;

/// Takes a message of any size and some short parts. None means a refusal.
type Operation = fn(&[u8], &[&[u8]]) -> Option<Vec<u8>>;

pub fn link<T: 'static>(linker: &mut Linker<T>) -> wasmtime::Result<()> {
    let operations: [(_, Operation); 3] =
        [("verify", verify), ("sign", sign), ("key_pair", key_pair)];
    for (name, operation) in operations {
        linker.func_wrap("host", name, move |caller: Caller<'_, T>, spans, count, output| {
            run(caller, operation, spans, count, output)
        })?;
    }
    Ok(())
}

/// At `spans` are `count` pairs of an address and a length, of which the first is the message.
/// Returns the length of what it wrote at `output`, or -1 for a refusal.
fn run<T>(
    mut caller: Caller<'_, T>,
    operation: Operation,
    spans: u32,
    count: u32,
    output: u32,
) -> wasmtime::Result<i32> {
    ensure!((1..=MAX_PARTS).contains(&count), "a signature takes 1 to {MAX_PARTS} parts");
    cpu::start_counting();
    let memory = linear::memory(&mut caller)?.data_mut(&mut caller);
    let (words, _) = linear::slice(memory, spans, 8 * count)?.as_chunks();
    let part = |span: &[[u8; 4]]| {
        linear::slice(memory, u32::from_le_bytes(span[0]), u32::from_le_bytes(span[1]))
    };
    let parts = words.chunks(2).map(part).collect::<Result<Vec<_>, _>>()?;
    let message = parts[0];
    if parts[1..].iter().any(|part| part.len() > MAX_PART_BYTES) {
        return Ok(-1);
    }
    let result = crate::sized_work(message.len(), || operation(message, &parts[1..]));
    let Some(result) = result.filter(|result| result.len() <= MAX_RESULT_BYTES) else {
        return Ok(-1);
    };
    linear::write(memory, output, &result)?;
    Ok(result.len() as i32)
}

/// The algorithms, the key and the signature are written as in a certificate.
fn verify(message: &[u8], parts: &[&[u8]]) -> Option<Vec<u8>> {
    let [key_algorithm, signature_algorithm, key, signature] = *parts else { return None };
    let algorithm = webpki::ALL_VERIFICATION_ALGS.iter().find(|it| {
        *it.public_key_alg_id() == *key_algorithm && *it.signature_alg_id() == *signature_algorithm
    })?;
    algorithm.verify_signature(key, message, signature).ok().map(|()| Vec::new())
}

/// The algorithm has its name in a JSON Web Signature, and the signature has its form there.
fn sign(message: &[u8], parts: &[&[u8]]) -> Option<Vec<u8>> {
    let random = SystemRandom::new();
    let signature = match *parts {
        [b"EdDSA", seed, point] => {
            Ed25519KeyPair::from_seed_and_public_key(seed, point).ok()?.try_sign(message)
        }
        [algorithm, secret, point] => {
            let pair =
                EcdsaKeyPair::from_private_key_and_public_key(curve(algorithm)?, secret, point);
            pair.ok()?.sign(&random, message)
        }
        [algorithm, n, e, d, p, q, dp, dq, qi] => {
            let public_key = PublicKeyComponents { n, e };
            let numbers = KeyPairComponents { public_key, d, p, q, dP: dp, dQ: dq, qInv: qi };
            let pair = rsa::KeyPair::from_components(&numbers).ok()?;
            let mut signature = vec![0; pair.public_modulus_len()];
            pair.sign(padding(algorithm)?, &random, message, &mut signature).ok()?;
            return Some(signature);
        }
        _ => return None,
    };
    Some(signature.ok()?.as_ref().into())
}

/// Reads a private key in DER, and returns its secret followed by its public point.
fn key_pair(_: &[u8], parts: &[&[u8]]) -> Option<Vec<u8>> {
    let [algorithm, der] = *parts else { return None };
    if algorithm == b"EdDSA" {
        let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).ok()?;
        let seed = pair.seed().ok()?.as_be_bytes().ok()?;
        return Some([seed.as_ref(), pair.public_key().as_ref()].concat());
    }
    let pair = EcdsaKeyPair::from_private_key_der(curve(algorithm)?, der).ok()?;
    let secret = pair.private_key().as_be_bytes().ok()?;
    Some([secret.as_ref(), pair.public_key().as_ref()].concat())
}

fn curve(algorithm: &[u8]) -> Option<&'static EcdsaSigningAlgorithm> {
    Some(match algorithm {
        b"ES256" => &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
        b"ES384" => &signature::ECDSA_P384_SHA384_FIXED_SIGNING,
        b"ES512" => &signature::ECDSA_P521_SHA512_FIXED_SIGNING,
        _ => return None,
    })
}

fn padding(algorithm: &[u8]) -> Option<&'static dyn RsaEncoding> {
    Some(match algorithm {
        b"RS256" => &signature::RSA_PKCS1_SHA256,
        b"RS384" => &signature::RSA_PKCS1_SHA384,
        b"RS512" => &signature::RSA_PKCS1_SHA512,
        b"PS256" => &signature::RSA_PSS_SHA256,
        b"PS384" => &signature::RSA_PSS_SHA384,
        b"PS512" => &signature::RSA_PSS_SHA512,
        _ => return None,
    })
}
