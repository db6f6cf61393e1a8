//! The builtins for hashes, and for reading and verifying JSON Web Tokens.

use aws_lc_rs::signature::{self as schemes, UnparsedPublicKey, VerificationAlgorithm};
use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use md5::{Digest, Md5};
use serde_json::{Value, json};
use tollgate_api::review::Fault;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, parse_x509_pem};

use super::{Builtin, Call, Term};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "crypto.md5" => plain!(|call| hex::encode(Md5::digest(call.text(0)?))),
        "crypto.sha1" => plain!(|call| hash(call, &digest::SHA1_FOR_LEGACY_USE_ONLY)?),
        "crypto.sha256" => plain!(|call| hash(call, &digest::SHA256)?),
        "crypto.hmac.md5" => plain!(|call| md5_mac(call)?),
        "crypto.hmac.sha1" => plain!(|call| mac(call, hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY)?),
        "crypto.hmac.sha256" => plain!(|call| mac(call, hmac::HMAC_SHA256)?),
        "crypto.hmac.sha512" => plain!(|call| mac(call, hmac::HMAC_SHA512)?),
        "crypto.hmac.equal" => plain!(|call| call.text(0)? == call.text(1)?),
        "io.jwt.decode" => plain!(|call| decoded(call.text(0)?)?),
        "io.jwt.verify_hs256" => plain!(|call| has_mac(call, hmac::HMAC_SHA256)?),
        "io.jwt.verify_hs384" => plain!(|call| has_mac(call, hmac::HMAC_SHA384)?),
        "io.jwt.verify_hs512" => plain!(|call| has_mac(call, hmac::HMAC_SHA512)?),
        "io.jwt.verify_rs256" => |call| is_signed(call, &schemes::RSA_PKCS1_2048_8192_SHA256),
        "io.jwt.verify_rs384" => |call| is_signed(call, &schemes::RSA_PKCS1_2048_8192_SHA384),
        "io.jwt.verify_rs512" => |call| is_signed(call, &schemes::RSA_PKCS1_2048_8192_SHA512),
        "io.jwt.verify_ps256" => |call| is_signed(call, &schemes::RSA_PSS_2048_8192_SHA256),
        "io.jwt.verify_ps384" => |call| is_signed(call, &schemes::RSA_PSS_2048_8192_SHA384),
        "io.jwt.verify_ps512" => |call| is_signed(call, &schemes::RSA_PSS_2048_8192_SHA512),
        "io.jwt.verify_es256" => |call| is_signed(call, &schemes::ECDSA_P256_SHA256_FIXED),
        "io.jwt.verify_es384" => |call| is_signed(call, &schemes::ECDSA_P384_SHA384_FIXED),
        "io.jwt.verify_es512" => |call| is_signed(call, &schemes::ECDSA_P521_SHA512_FIXED),
        "io.jwt.verify_eddsa" => |call| is_signed(call, &schemes::ED25519),
        _ => return None,
    })
}

fn hash(call: &Call, algorithm: &'static digest::Algorithm) -> Option<String> {
    Some(hex::encode(digest::digest(algorithm, call.text(0)?.as_bytes())))
}

fn mac(call: &Call, algorithm: hmac::Algorithm) -> Option<String> {
    Some(hex::encode(hmac::sign(
        &hmac::Key::new(algorithm, call.text(1)?.as_bytes()),
        call.text(0)?.as_bytes(),
    )))
}

fn md5_mac(call: &Call) -> Option<String> {
    use ::hmac::{Hmac, KeyInit, Mac};
    let mac = Hmac::<Md5>::new_from_slice(call.text(1)?.as_bytes()).ok()?;
    Some(hex::encode(mac.chain_update(call.text(0)?).finalize().into_bytes()))
}

/// The text that a token's signature covers, and that signature.
fn signed(token: &str) -> Option<(&str, Vec<u8>)> {
    let (text, signature) = token.rsplit_once('.').filter(|_| token.matches('.').count() == 2)?;
    Some((text, BASE64_URL_SAFE_NO_PAD.decode(signature.trim_end_matches('=')).ok()?))
}

fn decoded(token: &str) -> Option<Value> {
    let ((text, signature), object) = (signed(token)?, |part: &str| {
        let json = BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok()?;
        serde_json::from_slice::<Value>(&json).ok().filter(Value::is_object)
    });
    let (header, payload) = text.split_once('.')?;
    let header = object(header).filter(|header| header.get("enc").is_none())?;
    Some(json!([header, object(payload)?, hex::encode(signature)]))
}

fn has_mac(call: &Call, algorithm: hmac::Algorithm) -> Option<bool> {
    let ((text, signature), key) =
        (signed(call.text(0)?)?, hmac::Key::new(algorithm, call.text(1)?.as_bytes()));
    Some(hmac::verify(&key, text.as_bytes(), &signature).is_ok())
}

fn is_signed(
    call: &Call,
    scheme: &'static dyn VerificationAlgorithm,
) -> Result<Option<Term>, Fault> {
    // OPA also takes a JSON Web Key. Leaving that undefined could let a rule pass unnoticed.
    if call.text(1).is_some_and(|key| key.trim_start().starts_with('{')) {
        return Err(Fault::Error(
            "io.jwt.verify takes a key or a certificate in PEM here, and no JWK".into(),
        ));
    }
    let verified = || {
        let ((text, signature), (_, pem)) =
            (signed(call.text(0)?)?, parse_x509_pem(call.text(1)?.as_bytes()).ok()?);
        let key = match pem.label.as_str() {
            "CERTIFICATE" => pem.parse_x509().ok()?.tbs_certificate.subject_pki,
            _ => SubjectPublicKeyInfo::from_der(&pem.contents).ok()?.1,
        };
        Some(
            UnparsedPublicKey::new(scheme, &key.subject_public_key.data)
                .verify(text.as_bytes(), &signature)
                .is_ok(),
        )
    };
    Ok(verified().map(Term::Bool))
}
