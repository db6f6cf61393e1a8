//! The libraries for encodings and hashes.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Bytes, String};

use crate::interpreter::error::{Result, invalid, no_overload};
use crate::interpreter::jmespath::{Ambient, Evaluator};
use crate::interpreter::json;

/// An object of 1 MiB can hold a thousand times as much.
const MAX_DECOMPRESSED_BYTES: u64 = 16 << 20;

pub fn call<'v>(name: &str, arguments: &[Value<'v>], arena: &'v Arena) -> Result<Value<'v>> {
    let in_jmespath = |name| Evaluator { arena, ambient: Ambient::NONE }.apply(name, arguments);
    let decoded = |name| Ok(json::with_doubles(in_jmespath(name)?, arena));
    match (name, arguments) {
        ("md5" | "sha1" | "sha256", _) => in_jmespath(name),
        ("json.unmarshal", _) => decoded("parse_json"),
        ("yaml.parse", _) => decoded("parse_yaml"),
        ("x509.decode", _) => decoded("x509_decode"),
        ("json.marshal" | "json.encode", [value]) => {
            Ok(json::string(&json::marshaled(*value).map_err(invalid)?, arena))
        }
        ("base64.encode", [Bytes(bytes)]) => {
            Ok(json::string(&BASE64_STANDARD.encode(bytes), arena))
        }
        ("base64.decode", [String(text)]) => {
            let text = text.replace(['\r', '\n'], "");
            let bytes =
                BASE64_STANDARD.decode(&text).or_else(|_| BASE64_STANDARD_NO_PAD.decode(&text));
            Ok(Bytes(arena.alloc_slice_copy(&bytes.map_err(|_| invalid("illegal base64 data"))?)))
        }
        ("gzip.compress", [String(text)]) => {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            let bytes = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish());
            Ok(Bytes(arena.alloc_slice_copy(&bytes.map_err(invalid)?)))
        }
        ("gzip.decompress", [Bytes(bytes)]) => {
            let mut plain = Vec::new();
            let mut decoder = MultiGzDecoder::new(*bytes).take(MAX_DECOMPRESSED_BYTES + 1);
            if decoder.read_to_end(&mut plain).map_err(invalid)? as u64 > MAX_DECOMPRESSED_BYTES {
                return Err(invalid("the decompressed text is over 16 MiB"));
            }
            Ok(json::string(&std::string::String::from_utf8_lossy(&plain), arena))
        }
        _ => Err(no_overload(name)),
    }
}
