//! As much of DER as it takes to describe a certificate. Nothing here is trusted or verified.
//!
//! A whole X.509 crate would add a tenth to the code of `std:kyverno`, and so to every cold start.

pub const BOOLEAN: u8 = 0x01;
pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const OID: u8 = 0x06;
pub const UTC_TIME: u8 = 0x17;
const BMP_STRING: u8 = 0x1e;
pub const SEQUENCE: u8 = 0x30;
/// With a number added, the tag of a field that is marked by that number and has elements.
pub const MARKED: u8 = 0xa0;
/// The same for a field that has only bytes.
pub const MARKED_BYTES: u8 = 0x80;

#[derive(Clone, Copy, Default)]
pub struct Element<'d> {
    pub tag: u8,
    pub contents: &'d [u8],
    /// With the tag and the length.
    pub whole: &'d [u8],
}

/// Elements, one after another. They end where the bytes stop making sense.
#[derive(Clone, Copy)]
pub struct Elements<'d>(pub &'d [u8]);

impl<'d> Iterator for Elements<'d> {
    type Item = Element<'d>;

    fn next(&mut self) -> Option<Element<'d>> {
        let (&[tag, first], rest) = self.0.split_first_chunk()?;
        let (length, rest) = match first {
            0..=0x7f => (usize::from(first), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(first - 0x80))?;
                (digits.iter().fold(0, |length, digit| length << 8 | usize::from(*digit)), rest)
            }
            _ => return None,
        };
        let (contents, rest) = rest.split_at_checked(length)?;
        let whole = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        Some(Element { tag, contents, whole })
    }
}

impl<'d> Elements<'d> {
    /// The next, if it has this tag. Otherwise it stays the next.
    pub fn of(&mut self, tag: u8) -> Option<Element<'d>> {
        let mut ahead = *self;
        let element = ahead.next().filter(|element| element.tag == tag)?;
        *self = ahead;
        Some(element)
    }
}

impl<'d> Element<'d> {
    pub fn children(self) -> Elements<'d> {
        Elements(self.contents)
    }

    /// The bytes of a bit string.
    pub fn bits(self) -> &'d [u8] {
        self.contents.get(1..).unwrap_or_default()
    }

    pub fn is_true(self) -> bool {
        self.contents.iter().any(|byte| *byte != 0)
    }

    /// The lowest 64 bits of an integer.
    pub fn low_bits(self) -> i64 {
        self.contents.iter().fold(0, |number, byte| number << 8 | i64::from(*byte))
    }

    /// The digits of an integer that is not negative.
    pub fn decimal(self) -> String {
        const BILLION: u64 = 1_000_000_000;
        // Nine digits each, the lowest first.
        let mut groups = vec![0];
        for byte in self.contents {
            let mut carry = u64::from(*byte);
            for group in &mut groups {
                carry += *group << 8;
                *group = carry % BILLION;
                carry /= BILLION;
            }
            groups.extend((carry > 0).then_some(carry));
        }
        let highest = groups.pop().unwrap_or_default().to_string();
        groups.iter().rev().fold(highest, |digits, group| digits + &format!("{group:09}"))
    }

    /// The numbers of an object identifier.
    pub fn arcs(self) -> Vec<u64> {
        let mut arcs = Vec::new();
        for digits in self.contents.split_inclusive(|byte| *byte < 0x80) {
            let number =
                digits.iter().fold(0, |number, digit| number << 7 | u64::from(digit & 0x7f));
            if arcs.is_empty() {
                let first = (number / 40).min(2);
                arcs.extend([first, number - first * 40]);
            } else {
                arcs.push(number);
            }
        }
        arcs
    }

    pub fn text(self) -> String {
        if self.tag != BMP_STRING {
            return String::from_utf8_lossy(self.contents).into();
        }
        let units = self.contents.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair));
        char::decode_utf16(units).map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}
