//! Kubernetes quantities, compared exactly.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tollgate_kubernetes::quantity::Written;

use crate::{Error, Result};

/// An amount such as `100m`, `1.5Gi` or `1e3`. It compares by value, and prints as it was written.
#[derive(Clone, Debug)]
pub struct Quantity {
    text: String,
    negative: bool,
    /// Decimal digits with no leading or trailing zero. Zero has none.
    digits: Vec<u8>,
    /// The value is `0.digits` times ten to this power.
    exponent: i64,
}

impl Quantity {
    /// Whether the amount is zero.
    pub fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    /// Whether the amount is below zero.
    pub fn is_negative(&self) -> bool {
        self.negative
    }

    fn parse(text: &str) -> Option<Self> {
        let written = Written::parse(text).ok()?;
        // Kubernetes reads `Gi` or `.` as zero, but in settings that is surely a slip.
        if !text.trim_start_matches(['+', '-', '.']).starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let mut digits = written.exact_digits();
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        let exponent = written.scale() + digits.len() as i64;
        digits.reverse();
        while digits.pop_if(|digit| *digit == 0).is_some() {}

        let negative = written.negative && !digits.is_empty();
        Some(Self { text: text.into(), negative, digits, exponent })
    }

    fn magnitude(&self) -> Option<(i64, &[u8])> {
        (!self.is_zero()).then_some((self.exponent, &self.digits))
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
            .ok_or_else(|| format!("{text:?} is not a quantity, such as 500m or 1.5Gi").into())
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self.negative, other.negative) {
            (false, false) => self.magnitude().cmp(&other.magnitude()),
            (true, true) => other.magnitude().cmp(&self.magnitude()),
            (mine, theirs) => theirs.cmp(&mine),
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}

impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

/// Manifests write quantities as text or as numbers.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrNumber)
    }
}

struct TextOrNumber;

impl Visitor<'_> for TextOrNumber {
    type Value = Quantity;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a quantity")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.trim_ascii().parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&serde_json::to_string(&number).map_err(E::custom)?)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use regex_lite::Regex;
    use serde_json::json;

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [
            ("1.5Gi", "1536Mi"),
            ("1E", "1e18"),
            ("1E3", "1k"),
            (".5", "500m"),
            ("-0", "0Ki"),
            ("+1.", "01.0"),
        ] {
            assert_eq!(quantity(a), quantity(b));
        }
        assert_eq!(Quantity::deserialize(json!(0.1)).unwrap(), quantity("100m"));
        assert_eq!(Quantity::deserialize(json!(2)).unwrap().to_string(), "2");
    }

    #[test]
    fn comparison_is_exact_at_any_size() {
        let ascending = [
            "-1e99",
            "-1",
            "0",
            "1e-2000000000",
            "1.5Gi",
            "2Gi",
            "9007199254740992",
            "9007199254740993",
            "8Ei",
            "8.000000000000000000000000000000000000000001Ei",
            "1e2000000000",
        ];
        assert!(ascending.map(quantity).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn parsing_agrees_with_the_grammar() {
        let grammar =
            Regex::new(r"^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$").unwrap();
        let alphabet =
            ['0', '1', '7', '9', '.', '+', '-', 'e', 'E', 'i', 'K', 'k', 'M', 'm', 'n', ' ', 'µ'];
        let mut rng = Rng::with_seed(1);
        let mut valid = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.u8(..6)).map(|_| rng.choice(alphabet).unwrap()).collect();
            assert_eq!(text.parse::<Quantity>().is_ok(), grammar.is_match(&text), "{text:?}");
            valid += usize::from(grammar.is_match(&text));
        }
        assert!(valid > 1000, "only {valid} quantities were valid");
    }

    #[test]
    fn order_agrees_with_integer_arithmetic() {
        let ten = |n: u32| 10_i128.pow(9 + n);
        let kibi = |n: u32| 1024_i128.pow(n) * 1_000_000_000;
        let nanos = [
            ("n", 1),
            ("u", 1000),
            ("m", 1_000_000),
            ("e-3", 1_000_000),
            ("", ten(0)),
            ("E+2", ten(2)),
            ("k", ten(3)),
            ("M", ten(6)),
            ("G", ten(9)),
            ("T", ten(12)),
            ("P", ten(15)),
            ("E", ten(18)),
            ("Ki", kibi(1)),
            ("Mi", kibi(2)),
            ("Gi", kibi(3)),
            ("Ti", kibi(4)),
            ("Pi", kibi(5)),
            ("Ei", kibi(6)),
        ];
        let mut rng = Rng::with_seed(1);
        let mut any = || {
            let (suffix, unit) = rng.choice(nanos).unwrap();
            let (sign, factor) = rng.choice([("", 1), ("+", 1), ("-", -1)]).unwrap();
            let thousandths = rng.i128(0..10_000) * 10_i128.pow(rng.u32(..4));
            let text = format!("{sign}{}.{:03}{suffix}", thousandths / 1000, thousandths % 1000);
            (quantity(&text), factor * thousandths * unit)
        };
        for _ in 0..10_000 {
            let (a, exact_a) = any();
            let (b, exact_b) = any();
            assert_eq!(a.cmp(&b), exact_a.cmp(&exact_b), "{a} and {b}");
            assert_eq!(a, quantity(&format!("{exact_a}e-12")));
        }
    }
}
