//! This module reads a scalar as Go does, and writes it back.

use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;
use tollgate_kubernetes::quantity;

use super::error::SentError;

/// Go does not mind spare bits in the last character.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);
/// Go's zero time, which is written as null.
const ZERO_TIME: &str = "0001-01-01T00:00:00";

/// Go writes 2.0 as 2.
pub fn drop_point(value: &mut Value) {
    if let Some(number) = value.as_f64().filter(|_| value.is_f64())
        && number.fract() == 0.0
        && number.abs() < i64::MAX as f64
    {
        *value = (number as i64).into();
    }
}

pub fn integer(value: &mut Value, is_32_bits: bool) -> Result<(), SentError> {
    drop_point(value);
    match value.as_i64() {
        Some(number) if !is_32_bits || i32::try_from(number).is_ok() => Ok(()),
        _ if !value.is_number() => Err(SentError::wrong_type("an integer", value)),
        _ if is_32_bits => Err(SentError::malformed("an integer of 32 bits")),
        _ => Err(SentError::malformed("an integer of 64 bits")),
    }
}

pub fn integer_or_string(value: &mut Value) -> Result<(), SentError> {
    match value {
        Value::String(_) => Ok(()),
        Value::Number(_) => integer(value, true),
        _ => Err(SentError::wrong_type("an integer or a string", value)),
    }
}

pub fn quantity(value: &mut Value, is_resource: bool) -> Result<(), SentError> {
    const EXPECTED: &str = "a quantity, such as 500m or 1Gi";
    let canonical = match &*value {
        Value::Null => Ok("0".to_owned()),
        Value::String(text) => quantity::canonical(text.trim(), is_resource),
        // Go writes a number with an exponent only outside this range.
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) if (1e-6..1e21).contains(&float.abs()) => {
                quantity::canonical(&float.to_string(), is_resource)
            }
            _ => quantity::canonical(&number.to_string(), is_resource),
        },
        _ => return Err(SentError::wrong_type(EXPECTED, value)),
    };
    *value = canonical.map_err(|_| SentError::malformed(EXPECTED))?.into();
    Ok(())
}

pub fn bytes(value: &mut Value) -> Result<(), SentError> {
    const EXPECTED: &str = "text in base64";
    let text = value.as_str().ok_or_else(|| SentError::wrong_type(EXPECTED, value))?;
    let decoded = LENIENT_BASE64.decode(text.replace(['\r', '\n'], ""));
    *value = BASE64_STANDARD.encode(decoded.map_err(|_| SentError::malformed(EXPECTED))?).into();
    Ok(())
}

/// A time is written in UTC, in whole seconds or else in microseconds.
pub fn time(value: &mut Value, has_microseconds: bool) -> Result<(), SentError> {
    let expected = match has_microseconds {
        true => "a time such as 2025-01-31T12:00:00.000000Z",
        false => "a time such as 2025-01-31T12:00:00Z",
    };
    let text = value.as_str().ok_or_else(|| SentError::wrong_type(expected, value))?;
    let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
    let places = fraction.bytes().take_while(u8::is_ascii_digit).count();
    let is_well_formed =
        text.as_bytes().get(10) == Some(&b'T') && (!has_microseconds || places == 6);
    let time = text.parse::<Timestamp>().ok().filter(|_| is_well_formed);
    let time = time.ok_or_else(|| SentError::malformed(expected))?;
    let written = match has_microseconds {
        true => format!("{time:.6}"),
        false => format!("{time:.0}"),
    };
    *value = if written.starts_with(ZERO_TIME) { Value::Null } else { written.into() };
    Ok(())
}
