//! Kubernetes' quantities, such as `100m`, `1.5Gi` and `1e3`: their grammar and canonical form.

/// Amounts are counted in billionths, the smallest part that Kubernetes keeps.
pub const ONE: i128 = 1_000_000_000;
const THOUSANDTH: i128 = ONE / 1000;
const NANO: i64 = -9;

/// The parts of a quantity's text.
#[derive(Clone, Copy, Debug)]
pub struct Written<'a> {
    pub negative: bool,
    /// The digits before the point, with no leading zero.
    pub whole: &'a str,
    pub fraction: &'a str,
    /// The power of 10 that the suffix stands for.
    pub tens: i64,
    /// The power of 1024 that the suffix stands for.
    pub kibis: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuantityError {
    Format,
    Suffix,
}

impl QuantityError {
    /// In Kubernetes' words, since policies see it.
    pub fn message(self) -> &'static str {
        match self {
            Self::Format => {
                "quantities must match the regular expression \
                 '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
            }
            Self::Suffix => "unable to parse quantity's suffix",
        }
    }
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a str) -> Result<Self, QuantityError> {
        let (whole, rest) = split_digits(unsigned(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let after_letters = suffix.trim_start_matches(|letter| "eEinumkKMGTP".contains(letter));
        if text.is_empty() || !split_digits(unsigned(after_letters)).1.is_empty() {
            return Err(QuantityError::Format);
        }
        let (tens, kibis) = powers(suffix).ok_or(QuantityError::Suffix)?;
        let whole = whole.trim_start_matches('0');
        Ok(Self { negative: text.starts_with('-'), whole, fraction, tens, kibis })
    }

    /// The power of ten of the last digit.
    pub fn scale(&self) -> i64 {
        self.tens - self.fraction.len() as i64
    }

    /// Whether Kubernetes reads it as an integer and a scale, and not as a big decimal.
    pub fn is_short(&self) -> bool {
        let length = (self.whole.len().max(1) + self.fraction.len()) as i64;
        match self.kibis {
            0 => length <= 18,
            kibis => self.fraction.is_empty() && length + 3 * kibis <= 14,
        }
    }

    /// The decimal digits of the amount, least significant first. The first is at [`Self::scale`].
    pub fn exact_digits(&self) -> Vec<u8> {
        let written = self.whole.bytes().chain(self.fraction.bytes());
        let mut digits: Vec<u8> = written.rev().map(|digit| digit - b'0').collect();
        (0..self.kibis).for_each(|_| multiply_add(&mut digits, 1024, 0));
        digits
    }

    /// The digits that Kubernetes keeps, and the power of ten of the first. What is finer than a
    /// billionth is rounded up.
    pub fn digits(&self) -> (Vec<u8>, i64) {
        let mut digits = self.exact_digits();
        if self.scale() >= NANO {
            return (digits, self.scale());
        }
        let excess = (NANO - self.scale()).min(digits.len() as i64) as usize;
        let mut kept = digits.split_off(excess);
        multiply_add(&mut kept, 1, digits.iter().any(|digit| *digit != 0).into());
        (kept, NANO)
    }

    /// None for an amount beyond 10^29.
    pub fn billionths(&self) -> Option<i128> {
        let (digits, exponent) = self.digits();
        let append = |sum: i128, digit: &u8| sum.checked_mul(10)?.checked_add((*digit).into());
        let amount = match digits.iter().rev().try_fold(0, append) {
            Some(0) => return Some(0),
            units => units
                .zip(u32::try_from(exponent - NANO).ok())
                .and_then(|(units, places)| units.checked_mul(10_i128.checked_pow(places)?)),
        };
        // Kubernetes caps an amount with a binary suffix.
        let largest = i128::from(i64::MAX) * ONE;
        let amount = if self.kibis > 0 { amount.unwrap_or(largest).min(largest) } else { amount? };
        Some(if self.negative { -amount } else { amount })
    }

    /// Whether Kubernetes takes the text to be canonical, and so keeps it. Its test is a quick one,
    /// which `+1` and `1.500` pass.
    fn is_kept(&self) -> bool {
        if !self.is_short() || self.scale() < NANO || self.whole.is_empty() {
            return false;
        }
        match self.kibis {
            0 => self.scale() % 3 == 0 && ![self.whole, self.fraction].concat().ends_with("000"),
            _ => self.whole.parse::<u64>().is_ok_and(|units| units % 8 != 0),
        }
    }
}

/// The amount of a quantity. None for text that is no quantity, and for an amount beyond 10^29.
pub fn billionths(text: &str) -> Option<i128> {
    Written::parse(text).ok()?.billionths()
}

/// The text that Kubernetes writes after it has read this one. In a list of resources, it rounds
/// each amount up to whole thousandths.
pub fn canonical(text: &str, is_resource: bool) -> Result<String, QuantityError> {
    let written = Written::parse(text)?;
    let is_rounded = is_resource && written.scale() < -3;
    let Some(mut amount) = written.billionths().filter(|_| is_rounded || !written.is_kept()) else {
        return Ok(text.to_owned());
    };
    if is_resource && amount % THOUSANDTH != 0 {
        amount = (amount / THOUSANDTH + amount.signum()).saturating_mul(THOUSANDTH);
    }
    Ok(print(amount, text))
}

/// The shortest form, with the kind of suffix that `like` has.
pub fn print(billionths: i128, like: &str) -> String {
    let is_binary = like.ends_with('i') && billionths % ONE == 0 && billionths.abs() >= 1024 * ONE;
    let (mut digits, step, suffixes) = match is_binary {
        _ if billionths == 0 => return "0".into(),
        true => (billionths / ONE, 1024, &["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][..]),
        false => (billionths, 1000, &["n", "u", "m", "", "k", "M", "G", "T", "P", "E"][..]),
    };
    let mut steps = 0;
    while digits % step == 0 && steps + 1 < suffixes.len() {
        digits /= step;
        steps += 1;
    }
    let has_exponent =
        like.contains(['e', 'E']) && like.ends_with(|last: char| last.is_ascii_digit());
    match has_exponent && steps != 3 {
        true => format!("{digits}e{}", 3 * steps as i32 - 9),
        false => format!("{digits}{}", suffixes[steps]),
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The powers of 10 and of 1024 that a suffix stands for.
fn powers(suffix: &str) -> Option<(i64, i64)> {
    match suffix.as_bytes() {
        [] => Some((0, 0)),
        [letter] => Some((3 * b"num_kMGTPE".iter().position(|it| it == letter)? as i64 - 9, 0)),
        [letter, b'i'] => Some((0, b"KMGTPE".iter().position(|it| it == letter)? as i64 + 1)),
        _ => Some((suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(), 0)),
    }
}

fn multiply_add(digits: &mut Vec<u8>, factor: u32, mut carry: u32) {
    digits.extend([0; 4]);
    for digit in digits {
        carry += u32::from(*digit) * factor;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_forms() {
        for (text, alone, as_resource) in [
            ("0.5", "500m", "500m"),
            ("1000m", "1", "1"),
            ("1.5Gi", "1536Mi", "1536Mi"),
            ("1024Mi", "1Gi", "1Gi"),
            ("1.500", "1.500", "1.500"),
            ("100u", "100u", "1m"),
            ("-1e-10", "-1e-9", "-1e-3"),
            ("99999999999Ei", "9223372036854775807", "9223372036854775807"),
            ("1e2000000000", "1e2000000000", "1e2000000000"),
        ] {
            assert_eq!(canonical(text, false).as_deref(), Ok(alone));
            assert_eq!(canonical(text, true).as_deref(), Ok(as_resource));
        }
        assert_eq!(canonical("1GB", false), Err(QuantityError::Format));
        assert_eq!(canonical("1K", false), Err(QuantityError::Suffix));
    }
}
