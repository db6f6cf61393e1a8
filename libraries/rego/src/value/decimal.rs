//! Takes the text of a number apart, so that numbers of any size can be compared exactly.

use std::cmp::Ordering;

use super::Value;

/// The number `0.DIGITS × 10^point`.
pub struct Decimal {
    pub is_negative: bool,
    /// With no zero at either end, and so empty for zero.
    pub digits: String,
    pub point: i64,
}

impl Decimal {
    /// None unless the value is a number.
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Int(number) => Some(Self::parse(&number.to_string())),
            Value::Decimal(text) => Some(Self::parse(text)),
            _ => None,
        }
    }

    pub fn parse(text: &str) -> Self {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let largest = if exponent.starts_with('-') { i32::MIN } else { i32::MAX };
        let exponent = i64::from(exponent.parse().unwrap_or(largest));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all: String =
            whole.chars().chain(fraction.chars()).filter(char::is_ascii_digit).collect();
        let significant = all.trim_start_matches('0');
        Self {
            is_negative: text.starts_with('-'),
            digits: significant.trim_end_matches('0').into(),
            point: exponent + significant.len() as i64 - fraction.len() as i64,
        }
    }

    fn sign(&self) -> i8 {
        match self.is_negative {
            _ if self.digits.is_empty() => 0,
            true => -1,
            false => 1,
        }
    }
}

/// The order of two numbers.
pub fn order(a: &Value, b: &Value) -> Ordering {
    let (Some(a), Some(b)) = (Decimal::of(a), Decimal::of(b)) else { return Ordering::Equal };
    let by_size = a.point.cmp(&b.point).then_with(|| a.digits.cmp(&b.digits));
    match (a.sign(), b.sign()) {
        (1, 1) => by_size,
        (-1, -1) => by_size.reverse(),
        (a, b) => a.cmp(&b),
    }
}
