//! The builtins for hashes and their keyed forms.

use hmac::{EagerHash, Hmac, KeyInit, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use crate::{Builtin, Call};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "crypto.md5" => plain!(|call| hex::encode(Md5::digest(call.text(0)?))),
        "crypto.sha1" => plain!(|call| hex::encode(Sha1::digest(call.text(0)?))),
        "crypto.sha256" => plain!(|call| hex::encode(Sha256::digest(call.text(0)?))),
        "crypto.hmac.md5" => plain!(|call| keyed::<Md5>(call)?),
        "crypto.hmac.sha1" => plain!(|call| keyed::<Sha1>(call)?),
        "crypto.hmac.sha256" => plain!(|call| keyed::<Sha256>(call)?),
        "crypto.hmac.sha512" => plain!(|call| keyed::<Sha512>(call)?),
        "crypto.hmac.equal" => {
            plain!(|call| is_same(call.text(0)?.as_ref(), call.text(1)?.as_ref()))
        }
        _ => return None,
    })
}

fn keyed<H: EagerHash>(call: &Call) -> Option<String> {
    Some(hex::encode(mac::<H>(call.text(1)?.as_bytes(), call.text(0)?.as_bytes())))
}

pub fn mac<H: EagerHash>(key: &[u8], message: &[u8]) -> Vec<u8> {
    let mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().to_vec()
}

/// Reads every byte, so that its time does not tell where a guessed signature goes wrong.
pub fn is_same(first: &[u8], second: &[u8]) -> bool {
    let difference =
        first.iter().zip(second).fold(0, |bits, (a, b)| std::hint::black_box(bits | (a ^ b)));
    first.len() == second.len() && difference == 0
}
