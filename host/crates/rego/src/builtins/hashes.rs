//! The builtins for hashes and their keyed forms.

use aws_lc_rs::{digest, hmac};
use md5::{Digest, Md5};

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
