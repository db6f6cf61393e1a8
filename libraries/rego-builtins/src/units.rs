//! The builtins that read quantities such as `100m` and `1.5GiB`.

use crate::json::number;
use crate::{Builtin, Term};

/// OPA rounds a fraction to this many places.
const PLACES: u32 = 10;

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "units.parse" => |call| Ok(call.text(0).and_then(quantity)),
        "units.parse_bytes" => |call| Ok(call.text(0).and_then(bytes)),
        _ => return None,
    })
}

/// An exact number: the digits, and the power of ten that they are multiplied by.
type Decimal = (i128, i32);

fn quantity<'a>(text: &str) -> Option<Term<'a>> {
    let text = text.replace('"', "");
    let ((digits, exponent), unit) = split(&text)?;
    let (digits, exponent) = match unit {
        "m" => (digits, exponent - 3),
        unit => (digits.checked_mul(factor(&unit.to_lowercase())?)?, exponent),
    };
    let whole = scaled((digits, exponent))?;
    if exponent >= 0 || scaled((whole, -exponent)) == Some(digits) {
        return Some(number(whole.to_string()));
    }
    let tenths = scaled((digits, exponent + PLACES as i32 + 1))?;
    let rounded = (tenths.abs() + 5) / 10;
    let one = 10_i128.pow(PLACES);
    let sign = if tenths < 0 { "-" } else { "" };
    Some(number(format!("{sign}{}.{:010}", rounded / one, rounded % one)))
}

fn bytes<'a>(text: &str) -> Option<Term<'a>> {
    let text = text.replace('"', "").to_lowercase();
    let ((digits, exponent), unit) = split(&text)?;
    let unit = unit.strip_suffix('b').filter(|rest| !rest.is_empty()).unwrap_or(unit);
    Some(number(scaled((digits.checked_mul(factor(unit)?)?, exponent))?.to_string()))
}

fn factor(unit: &str) -> Option<i128> {
    let (letter, base) = unit
        .strip_suffix('i')
        .filter(|it| !it.is_empty())
        .map_or((unit, 1000_i128), |it| (it, 1024));
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|known| *known == letter)?;
    Some(base.pow(power as u32))
}

/// The whole part.
fn scaled((digits, exponent): Decimal) -> Option<i128> {
    match (10_i128.checked_pow(exponent.unsigned_abs()), exponent < 0) {
        (power, true) => Some(power.map_or(0, |power| digits / power)),
        (power, false) => digits.checked_mul(power?),
    }
}

/// The number, and the unit after it. An `e` is an exponent only if a digit or a sign follows.
fn split(text: &str) -> Option<(Decimal, &str)> {
    let is_numeric = |c: char| c.is_ascii_digit() || "+-.".contains(c);
    let (number, rest) = text.split_at(text.find(|c| !is_numeric(c)).unwrap_or(text.len()));
    let (exponent, unit) =
        match rest.strip_prefix(['e', 'E']).filter(|it| it.starts_with(is_numeric)) {
            Some(rest) => rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len())),
            None => ("0", rest),
        };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let exponent =
        i32::from(exponent.parse::<i16>().ok()?) - i32::from(i16::try_from(fraction.len()).ok()?);
    Some(((format!("{whole}{fraction}").parse().ok()?, exponent), unit))
}
