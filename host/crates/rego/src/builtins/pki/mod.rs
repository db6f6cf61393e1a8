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
use tollgate_api::review::Fault;
use x509_parser::parse_x509_certificate;
use x509_parser::pem::Pem;

use super::encoding::go_json;
use super::{Builtin, Call, Term};

/// Room for all of a system's roots.
const MAX_TEXT_BYTES: usize = 512 << 10;
/// Checking one takes up to a millisecond.
const MAX_KEYS: usize = 64;

macro_rules! limited {
    (|$call:ident| $result:expr) => {
        |$call| {
            let result = || Some(Term::from($result));
            check_sizes($call).map(|()| result())
        }
    };
}

pub(super) fn named(name: &str) -> Option<Builtin> {
    macro_rules! verify {
        ($algorithm:literal) => {
            limited!(|call| json!(jwt::is_signed($algorithm, call.text(0)?, call.text(1)?)?))
        };
    }
    Some(match name {
        "crypto.x509.parse_certificates" => {
            limited!(|call| described(&certificates(call.text(0)?)?, true)?)
        }
        "crypto.x509.parse_and_verify_certificates" => limited!(|call| verified(call, None)?),
        "crypto.x509.parse_and_verify_certificates_with_options" => {
            limited!(|call| verified(call, Some(call.arguments.get(1)?))?)
        }
        "crypto.x509.parse_certificate_request" => {
            limited!(|call| describe::request(
                ders(call.text(0)?, "CERTIFICATE REQUEST")?.first()?
            )?)
        }
        "crypto.x509.parse_keypair" => limited!(|call| pair(call.text(0)?, call.text(1)?)?),
        "crypto.x509.parse_rsa_private_key" => {
            limited!(|call| json!(
                keys::private(&bytes(call.text(0).filter(|it| !it.is_empty())?)?)?.first()
            ))
        }
        "crypto.parse_private_keys" => limited!(|call| match call.text(0)? {
            "" => Term::Null,
            text => Term::Array(
                keys::private(text.as_bytes())?.iter().map(describe::key).collect::<Option<_>>()?
            ),
        }),
        "io.jwt.decode" => plain!(|call| jwt::decoded(call.text(0)?)?),
        "io.jwt.decode_verify" => {
            limited!(|call| jwt::checked(call.text(0)?, &call.arguments.get(1)?.json(), call.now)?)
        }
        "io.jwt.encode_sign" => limited!(|call| {
            let [header, payload, key] = &call.arguments[..] else { return None };
            json!(jwt::encoded(&go_json(header), &go_json(payload), &go_json(key))?)
        }),
        "io.jwt.encode_sign_raw" => {
            limited!(|call| json!(jwt::encoded(call.text(0)?, call.text(1)?, call.text(2)?)?))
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

fn check_sizes(call: &Call) -> Result<(), Fault> {
    let is_fit = |text: String| {
        let keys = text.matches("kty").count()
            + text.matches("END").count().min(text.matches("PRIVATE KEY").count());
        text.len() <= MAX_TEXT_BYTES && keys <= MAX_KEYS
    };
    let fault = || {
        format!("a builtin for keys takes up to {} KiB and {MAX_KEYS} keys", MAX_TEXT_BYTES >> 10)
    };
    if call.arguments.iter().map(Term::source).all(is_fit) {
        Ok(())
    } else {
        Err(Fault::Error(fault()))
    }
}

/// OPA takes PEM as it is, and anything in base64.
fn bytes(text: &str) -> Option<Vec<u8>> {
    match text.starts_with("-----BEGIN") {
        true => Some(text.into()),
        false => BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok(),
    }
}

/// The DER in each block, all of which must have this label.
fn ders(text: &str, label: &str) -> Option<Vec<Vec<u8>>> {
    let bytes = bytes(text)?;
    if !bytes.starts_with(b"-----BEGIN") {
        return Some(vec![bytes]);
    }
    Pem::iter_from_buffer(&bytes)
        .map(|block| block.ok().filter(|it| it.label == label).map(|it| it.contents))
        .collect()
}

fn certificates(text: &str) -> Option<Vec<Vec<u8>>> {
    let (all, mut each) = (ders(text, "CERTIFICATE")?.concat(), Vec::new());
    let mut rest = &all[..];
    while !rest.is_empty() {
        let length = rest.len() - parse_x509_certificate(rest).ok()?.0.len();
        each.push(rest.split_off(..length)?.to_vec());
    }
    Some(each)
}

fn described(certificates: &[Vec<u8>], with_uri_strings: bool) -> Option<Term> {
    certificates
        .iter()
        .map(|der| describe::certificate(der, with_uri_strings))
        .collect::<Option<_>>()
        .map(Term::Array)
}

fn verified(call: &Call, options: Option<&Term>) -> Option<Term> {
    let chain = match certificates(call.text(0)?) {
        Some(all) => chain::verified(&all, &chain::Options::of(options)?, call.now),
        None => None,
    };
    Some(Term::Array(vec![
        Term::Bool(chain.is_some()),
        described(&chain.unwrap_or_default(), options.is_none())?,
    ]))
}

fn pair(chain: &str, key: &str) -> Option<Term> {
    let (chain, keys) = (certificates(chain)?, keys::private(&bytes(key)?)?);
    let (leaf, key) = (chain.first()?, keys.first()?);
    let public = keys::public(parse_x509_certificate(leaf).ok()?.1.public_key())?;
    public.as_object()?.iter().all(|(field, value)| key[field] == *value).then_some(())?;
    let plain = json!({
        "Certificate": chain.iter().map(|der| BASE64_STANDARD.encode(der)).collect::<Vec<_>>(),
        "OCSPStaple": null, "SignedCertificateTimestamps": null, "SupportedSignatureAlgorithms": null,
    });
    Some(
        Term::from(plain)
            .with("PrivateKey", describe::key(key)?)
            .with("Leaf", describe::certificate(leaf, false)?),
    )
}
