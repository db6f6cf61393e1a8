//! Writing values as JSON, for the patches that mutations give.
//!
//! The mapping is that of protobuf's JSON, as in Kubernetes, except that integers stay exact.

use std::fmt::Write;

use tollgate_json::Escaping;

use super::{Value, deeper};
use crate::error::{Error, Result, invalid};
use crate::scalar::print_duration;

/// Values can share their parts, so the text of a cheap value can be vast.
const MAX_BYTES: usize = 16 << 20;
const BASE64: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

impl Value<'_> {
    /// The value as compact JSON of at most 16 MiB. An object is written as its fields.
    pub fn to_json(self) -> Result<String> {
        let mut out = String::new();
        write(self, &mut out, 0).map(|()| out)
    }
}

fn write(value: Value, out: &mut String, depth: usize) -> Result<()> {
    match value {
        Value::Null => out.push_str("null"),
        Value::Bool(value) => _ = write!(out, "{value}"),
        Value::Int(value) => _ = write!(out, "{value}"),
        Value::Uint(value) => _ = write!(out, "{value}"),
        Value::Double(value) if value.is_finite() => _ = write!(out, "{value}"),
        Value::String(text) => write_string(text, out),
        Value::Bytes(bytes) => write_base64(bytes, out),
        Value::Duration(nanos) => write_string(&print_duration(nanos), out),
        Value::Timestamp(time) => _ = write!(out, "\"{time}\""),
        Value::Optional(Some(value)) => write(*value, out, deeper(depth)?)?,
        Value::List(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write(*item, out, deeper(depth)?)?;
            }
            out.push(']');
        }
        _ => {
            let unfit = |value: Value| invalid!("this {} has no form in JSON", value.type_name());
            let map = value.as_map().ok_or_else(|| unfit(value))?;
            out.push('{');
            for (index, (key, value)) in map.entries().iter().enumerate() {
                let Value::String(key) = key else { return Err(unfit(Value::Map(map))) };
                out.push_str(if index > 0 { "," } else { "" });
                write_string(key, out);
                out.push(':');
                write(*value, out, deeper(depth)?)?;
            }
            out.push('}');
        }
    }
    if out.len() > MAX_BYTES { Err(Error::too_large("the JSON exceeds 16 MiB")) } else { Ok(()) }
}

fn write_string(text: &str, out: &mut String) {
    tollgate_json::quote(text, Escaping::Required, out);
}

fn write_base64(bytes: &[u8], out: &mut String) {
    out.push('"');
    for chunk in bytes.chunks(3) {
        let bits = (0..3).fold(0, |bits, at| bits << 8 | usize::from(*chunk.get(at).unwrap_or(&0)));
        for at in 0..4 {
            let digit = BASE64[bits >> (18 - 6 * at) & 63];
            out.push(if at <= chunk.len() { digit.into() } else { '=' });
        }
    }
    out.push('"');
}
