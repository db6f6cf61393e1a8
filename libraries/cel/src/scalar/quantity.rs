//! Kubernetes quantities, with exact decimal arithmetic at any size.
//!
//! Kubernetes keeps a short quantity as an integer and a scale, and a long one as a big decimal.
//! Only the first kind can be an integer to CEL, so `1000m` and `1.5Gi` are not. This module keeps
//! the scale for that purpose alone, and computes on digits.

use std::cmp::Ordering;

use tollgate_kubernetes::quantity::Written;

use crate::Arena;
use crate::error::{Result, invalid};

/// How many digits a sum may span. `1e2000000000 + 1` would otherwise fill the memory.
const MAX_SUM_DIGITS: i64 = 1000;
const NANO: i64 = -9;

#[derive(Clone, Copy, Debug)]
pub struct Quantity<'a> {
    negative: bool,
    /// Least significant first, with no zero at either end. Zero has none.
    digits: &'a [u8],
    /// The power of ten of the first digit.
    exponent: i64,
    /// The scale that Kubernetes would hold it at, unless it would hold a big decimal.
    scale: Option<i64>,
}

impl<'a> Quantity<'a> {
    fn new(negative: bool, digits: &[u8], exponent: i64, arena: &'a Arena) -> Self {
        let end = digits.iter().rposition(|&digit| digit != 0).map_or(0, |last| last + 1);
        let start = digits[..end].iter().take_while(|&&digit| digit == 0).count();
        let exponent = if end == 0 { 0 } else { exponent + start as i64 };
        let digits = arena.alloc_slice_copy(&digits[start..end]);
        Self { negative: negative && end > 0, digits, exponent, scale: None }
    }

    pub fn from_int(number: i64, arena: &'a Arena) -> Self {
        let digit = |place| (number.unsigned_abs() / 10_u64.pow(place as u32) % 10) as u8;
        let digits: [u8; 19] = std::array::from_fn(digit);
        Self { scale: Some(0), ..Self::new(number < 0, &digits, 0, arena) }
    }

    pub fn parse(text: &str, arena: &'a Arena) -> Result<Self> {
        let written = Written::parse(text).map_err(|error| invalid!("{}", error.message()))?;
        let Written { negative, kibis, .. } = written;
        let (digits, exponent) = written.digits();
        let mut quantity = Self::new(negative, &digits, exponent, arena);
        let scale = written.scale();
        let short = written.is_short();
        if kibis > 0 && !short {
            let largest = Self::from_int(i64::MAX, arena);
            if quantity.compare_magnitude(&largest).is_gt() {
                quantity = Self { negative, ..largest };
            }
        }
        Ok(Self { scale: (short && scale >= NANO).then_some(scale), ..quantity })
    }

    /// The power of ten just above the highest digit.
    fn top(&self) -> i64 {
        self.exponent + self.digits.len() as i64
    }

    fn compare_magnitude(&self, other: &Quantity) -> Ordering {
        let top = |it: &Quantity| (!it.digits.is_empty()).then(|| it.top());
        let by_digits = || self.digits.iter().rev().cmp(other.digits.iter().rev());
        top(self).cmp(&top(other)).then_with(by_digits)
    }

    pub fn compare(&self, other: &Quantity) -> Ordering {
        let (a, b) = if self.negative { (other, self) } else { (self, other) };
        self.sign().cmp(&other.sign()).then_with(|| a.compare_magnitude(b))
    }

    pub fn sign(&self) -> i64 {
        if self.negative { -1 } else { i64::from(!self.digits.is_empty()) }
    }

    pub fn digit_count(&self) -> usize {
        self.digits.len()
    }

    pub fn negated(&self) -> Self {
        Self { negative: self.sign() > 0, ..*self }
    }

    pub fn plus(&self, other: &Self, arena: &'a Arena) -> Result<Self> {
        let (large, small) =
            if self.compare_magnitude(other).is_ge() { (self, other) } else { (other, self) };
        if small.digits.is_empty() {
            let kept = if other.digits.is_empty() { self } else { other };
            return Ok(Self { scale: small.scale.and(large.scale).and(kept.scale), ..*large });
        }
        let bottom = large.exponent.min(small.exponent);
        if large.top() - bottom > MAX_SUM_DIGITS {
            return Err(invalid!("the sum of the quantities exceeds {MAX_SUM_DIGITS} digits"));
        }
        let digit = |of: &Self, place: i64| {
            let index = usize::try_from(place - of.exponent).ok();
            index.and_then(|index| of.digits.get(index)).map_or(0, |&digit| i64::from(digit))
        };
        let mut digits = Vec::new();
        let mut carry = 0;
        for place in bottom..=large.top() {
            carry += digit(large, place) + large.sign() * small.sign() * digit(small, place);
            digits.push(carry.rem_euclid(10) as u8);
            carry = carry.div_euclid(10);
        }
        let sum = Self::new(large.negative, &digits, bottom, arena);
        let scale = self.scale.zip(other.scale).map(|(a, b)| a.min(b));
        let fits = |&scale: &i64| [self, other, &sum].iter().all(|it| it.at_scale(scale).is_some());
        Ok(Self { scale: scale.filter(fits), ..sum })
    }

    /// The value in units of ten to the `scale`, if that is a whole number that fits.
    fn at_scale(&self, scale: i64) -> Option<i64> {
        if self.digits.is_empty() {
            return Some(0);
        }
        let append = |sum: i64, &digit: &u8| {
            sum.checked_mul(10)?.checked_add(self.sign() * i64::from(digit))
        };
        let power = 10_i64.checked_pow(u32::try_from(self.exponent - scale).ok()?)?;
        self.digits.iter().rev().try_fold(0, append)?.checked_mul(power)
    }

    pub fn as_integer(&self) -> Option<i64> {
        self.scale.filter(|&scale| scale >= 0).and_then(|_| self.at_scale(0))
    }

    pub fn as_float(&self) -> f64 {
        let decimal =
            |digits: &str, exponent| format!("{digits}e{exponent}").parse().unwrap_or(f64::NAN);
        // Kubernetes multiplies by a rounded power of ten, and the last bit shows it.
        if let Some((units, scale)) = self.scale.and_then(|it| Some((self.at_scale(it)?, it))) {
            return units as f64 * decimal("1", scale);
        }
        let digits: String = self.digits.iter().rev().map(|it| char::from(b'0' + it)).collect();
        self.sign() as f64 * decimal(&format!("0{digits}"), self.exponent - NANO) * 1e-9
    }
}
