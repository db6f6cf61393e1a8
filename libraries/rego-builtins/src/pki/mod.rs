//! The builtins for certificates, keys and JSON Web Tokens.
//!
//! Keys of every form are first made JSON Web Keys, so that the rest knows only one.

mod chain;
mod describe;
mod jwt;
mod keys;
mod signature;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use x509_parser::parse_x509_certificate;
use x509_parser::pem::Pem;

use crate::json::{to_term, with_field};
use crate::{Builtin, Call, Term};

pub(super) fn named(name: &str) -> Option<Builtin> {
    macro_rules! verify {
        ($algorithm:literal) => {
            plain!(|call| jwt::is_signed(call.host, $algorithm, call.text(0)?, call.text(1)?)?)
        };
    }
    Some(match name {
        "crypto.x509.parse_certificates" => {
            |call| Ok(call.text(0).and_then(certificates).and_then(|all| described(&all, true)))
        }
        "crypto.x509.parse_and_verify_certificates" => |call| Ok(verified(call, None)),
        "crypto.x509.parse_and_verify_certificates_with_options" => {
            |call| Ok(call.json(1).and_then(|options| verified(call, Some(options))))
        }
        "crypto.x509.parse_certificate_request" => |call| Ok(request(call)),
        "crypto.x509.parse_keypair" => |call| Ok(pair(call)),
        "crypto.x509.parse_rsa_private_key" => plain!(|call| {
            let pem = bytes(call.text(0).filter(|it| !it.is_empty())?)?;
            keys::private(call.host, &pem)?.into_iter().next()
        }),
        "crypto.parse_private_keys" => |call| Ok(private_keys(call)),
        "io.jwt.decode" => plain!(|call| jwt::decoded(call.text(0)?)?),
        "io.jwt.decode_verify" => {
            plain!(|call| jwt::checked(call.host, call.text(0)?, &call.json(1)?)?)
        }
        "io.jwt.encode_sign" => plain!(|call| {
            let [header, payload, key] = call.arguments else { return None };
            jwt::encoded(call.host, &header.to_json(), &payload.to_json(), &key.to_json())?
        }),
        "io.jwt.encode_sign_raw" => {
            plain!(|call| jwt::encoded(call.host, call.text(0)?, call.text(1)?, call.text(2)?)?)
        }
        "io.jwt.verify_hs256" => verify!("HS256"),
        "io.jwt.verify_hs384" => verify!("HS384"),
        "io.jwt.verify_hs512" => verify!("HS512"),
        "io.jwt.verify_rs256" => verify!("RS256"),
        "io.jwt.verify_rs384" => verify!("RS384"),
        "io.jwt.verify_rs512" => verify!("RS512"),
        "io.jwt.verify_ps256" => verify!("PS256"),
        "io.jwt.verify_ps384" => verify!("PS384"),
        "io.jwt.verify_ps512" => verify!("PS512"),
        "io.jwt.verify_es256" => verify!("ES256"),
        "io.jwt.verify_es384" => verify!("ES384"),
        "io.jwt.verify_es512" => verify!("ES512"),
        "io.jwt.verify_eddsa" => verify!("EdDSA"),
        _ => return None,
    })
}

/// OPA takes PEM as it is, and anything in base64.
fn bytes(text: &str) -> Option<Vec<u8>> {
    match text.starts_with("-----BEGIN") {
        true => Some(text.into()),
        false => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok(),
    }
}

/// The DER in each block, all of which must have this label.
fn blocks(text: &str, label: &str) -> Option<Vec<Vec<u8>>> {
    let bytes = bytes(text)?;
    if !bytes.starts_with(b"-----BEGIN") {
        return Some(vec![bytes]);
    }
    Pem::iter_from_buffer(&bytes)
        .map(|block| block.ok().filter(|it| it.label == label).map(|it| it.contents))
        .collect()
}

fn certificates(text: &str) -> Option<Vec<Vec<u8>>> {
    let joined = blocks(text, "CERTIFICATE")?.concat();
    let mut rest = &joined[..];
    let mut certificates = Vec::new();
    while !rest.is_empty() {
        let length = rest.len() - parse_x509_certificate(rest).ok()?.0.len();
        certificates.push(rest.split_off(..length)?.to_vec());
    }
    Some(certificates)
}

fn described<'a>(certificates: &[Vec<u8>], with_uri_strings: bool) -> Option<Term<'a>> {
    let each = certificates.iter().map(|der| describe::certificate(der, with_uri_strings));
    each.collect::<Option<_>>().map(Term::Array)
}

fn verified<'a>(call: &Call, options: Option<serde_json::Value>) -> Option<Term<'a>> {
    let with_uri_strings = options.is_none();
    let chain = match certificates(call.text(0)?) {
        Some(all) => chain::verified(call.host, &all, &chain::Options::of(options)?),
        None => None,
    };
    let is_valid = Term::Bool(chain.is_some());
    let chain = described(&chain.unwrap_or_default(), with_uri_strings)?;
    Some(Term::Array([is_valid, chain].into_iter().collect()))
}

fn request<'a>(call: &Call) -> Option<Term<'a>> {
    describe::request(blocks(call.text(0)?, "CERTIFICATE REQUEST")?.first()?)
}

fn private_keys<'a>(call: &Call) -> Option<Term<'a>> {
    let pem = call.text(0)?;
    if pem.is_empty() {
        return Some(Term::Null);
    }
    let keys = keys::private(call.host, pem.as_bytes())?;
    keys.iter().map(describe::key).collect::<Option<_>>().map(Term::Array)
}

/// A chain with the private key of its first certificate.
fn pair<'a>(call: &Call) -> Option<Term<'a>> {
    let chain = certificates(call.text(0)?)?;
    let leaf = chain.first()?;
    let key = keys::private(call.host, &bytes(call.text(1)?)?)?.into_iter().next()?;
    let public = keys::public(parse_x509_certificate(leaf).ok()?.1.public_key())?;
    public.as_object()?.iter().all(|(field, value)| key[field] == *value).then_some(())?;
    let pair = to_term(json!({
        "Certificate": chain.iter().map(|der| BASE64_STANDARD.encode(der)).collect::<Vec<_>>(),
        "OCSPStaple": null, "SignedCertificateTimestamps": null, "SupportedSignatureAlgorithms": null,
    }));
    let pair = with_field(&pair, "PrivateKey", describe::key(&key)?);
    Some(with_field(&pair, "Leaf", describe::certificate(leaf, false)?))
}
