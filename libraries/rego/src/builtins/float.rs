//! OPA's arithmetic beyond 64-bit integers: binary floats with a 64-bit mantissa and any exponent.
//!
//! Each operand and each result is rounded to that, and a result is written with the fewest digits
//! that identify it. A policy must see the same digits here, or its comparisons would differ.

use num_bigint::{BigInt, BigUint, Sign};

use crate::value::Value;
use crate::value::decimal::Decimal;

const PRECISION: i64 = 64;

/// The number `mantissa × 2^exponent`. The mantissa is zero, or has exactly 64 bits.
#[derive(Clone, PartialEq)]
pub struct Float {
    mantissa: BigInt,
    exponent: i64,
}

impl Float {
    pub fn of(value: &Value) -> Option<Self> {
        let decimal = Decimal::of(value)?;
        if decimal.digits.is_empty() {
            return Some(Self::whole(0));
        }

        let digits: BigInt = decimal.digits.parse().ok()?;
        let signed = if decimal.is_negative { -digits } else { digits };
        Some(Self::scaled(signed, decimal.point - decimal.digits.len() as i64))
    }

    /// The nearest to `digits × 10^power`.
    fn scaled(digits: BigInt, power: i64) -> Self {
        let fives = BigUint::from(5u8).pow(power.unsigned_abs() as u32);
        match power {
            0.. => Self::rounded(digits * BigInt::from(fives), &1u8.into(), power),
            _ => Self::rounded(digits, &fives, power),
        }
    }

    /// The nearest to `numerator / denominator × 2^exponent`, and of two the even one.
    fn rounded(numerator: BigInt, denominator: &BigUint, exponent: i64) -> Self {
        let (sign, numerator) = numerator.into_parts();
        if sign == Sign::NoSign {
            return Self { mantissa: BigInt::ZERO, exponent: 0 };
        }
        let shift = (PRECISION + 2 + denominator.bits() as i64 - numerator.bits() as i64).max(0);
        let widened = numerator << shift;
        let quotient = &widened / denominator;
        let mut excess = quotient.bits() as i64 - PRECISION;
        let is_half_or_more = quotient.bit(excess as u64 - 1);
        let is_tie = quotient.trailing_zeros() == Some(excess as u64 - 1)
            && &quotient * denominator == widened;
        let mut mantissa = quotient >> excess;
        if is_half_or_more && (!is_tie || mantissa.bit(0)) {
            mantissa += 1u8;
        }
        if mantissa.bits() as i64 > PRECISION {
            mantissa >>= 1u8;
            excess += 1;
        }
        Self { mantissa: BigInt::from_biguint(sign, mantissa), exponent: exponent - shift + excess }
    }

    pub fn whole(number: u8) -> Self {
        Self::rounded(number.into(), &1u8.into(), 0)
    }

    pub fn half() -> Self {
        Self::rounded(1.into(), &1u8.into(), -1)
    }

    pub fn is_negative(&self) -> bool {
        self.mantissa.sign() == Sign::Minus
    }

    pub fn is_zero(&self) -> bool {
        self.mantissa.sign() == Sign::NoSign
    }

    pub fn is_whole(&self) -> bool {
        self.mantissa.trailing_zeros().is_none_or(|zeros| zeros as i64 + self.exponent >= 0)
    }

    /// Rounds towards zero.
    pub fn truncated(&self) -> BigInt {
        let size = self.mantissa.magnitude();
        let size = if self.exponent >= 0 { size << self.exponent } else { size >> -self.exponent };
        BigInt::from_biguint(self.mantissa.sign(), size)
    }

    pub fn negated(self) -> Self {
        Self { mantissa: -self.mantissa, ..self }
    }

    pub fn plus(&self, other: &Self) -> Self {
        let exponent = self.exponent.min(other.exponent);
        let aligned = |it: &Self| &it.mantissa << (it.exponent - exponent);
        Self::rounded(aligned(self) + aligned(other), &1u8.into(), exponent)
    }

    pub fn times(&self, other: &Self) -> Self {
        Self::rounded(&self.mantissa * &other.mantissa, &1u8.into(), self.exponent + other.exponent)
    }

    pub fn over(&self, other: &Self) -> Option<Self> {
        let numerator = if other.is_negative() { -&self.mantissa } else { self.mantissa.clone() };
        let exponent = self.exponent - other.exponent;
        (!other.is_zero()).then(|| Self::rounded(numerator, other.mantissa.magnitude(), exponent))
    }

    /// The number as Go's `big.Float` writes it: plainly if it is whole, and else with `%g`.
    pub fn value<'a>(&self) -> Value<'a> {
        if self.is_whole() && self.exponent <= 0 {
            return Value::number(self.truncated().to_string().into());
        }
        let Decimal { digits, point, .. } = self.shortest();
        let zeros = |count: i64| "0".repeat(count.max(0) as usize);
        let sign = if self.is_negative() { "-" } else { "" };
        let text = match point {
            _ if self.is_whole() => format!("{sign}{digits}{}", zeros(point - digits.len() as i64)),
            -3..=0 => format!("{sign}0.{}{digits}", zeros(-point)),
            1..=6 => {
                let (whole, fraction) = digits.split_at(digits.len().min(point as usize));
                format!("{sign}{whole}.{fraction}")
            }
            _ => {
                let (first, rest) = digits.split_at(1);
                let dot = if rest.is_empty() { "" } else { "." };
                format!("{sign}{first}{dot}{rest}e{:+03}", point - 1)
            }
        };
        Value::number(text.into())
    }

    /// The fewest digits that lie within half a unit of the mantissa's last place.
    fn shortest(&self) -> Decimal {
        // The number and its bounds, as whole multiples of `10^power`.
        let halves = self.exponent - 1;
        let power = halves.min(0);
        let half_unit = match halves {
            0.. => BigUint::from(1u8) << halves,
            _ => BigUint::from(5u8).pow(halves.unsigned_abs() as u32),
        };
        let exact = (self.mantissa.magnitude() << 1u8) * &half_unit;
        let includes_bounds = !self.mantissa.bit(0);
        let is_near = |distance: &BigUint| {
            *distance < half_unit || (includes_bounds && *distance == half_unit)
        };
        let mut step = BigUint::from(10u8).pow(exact.to_string().len() as u32 - 1);
        let nearest = loop {
            let below = &exact % &step;
            let above = &step - &below;
            let prefers_above = above < below || (above == below && (&exact / &step).bit(0));
            if is_near(&above) && (prefers_above || !is_near(&below)) {
                break exact + above;
            } else if is_near(&below) {
                break exact - below;
            }
            step /= 10u8;
        };
        Decimal::parse(&format!("{nearest}e{power}"))
    }
}
