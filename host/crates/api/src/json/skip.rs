//! This module finds the end of an object or an array in text that is known to be JSON.
//!
//! Between mutators the host passes over the same object many times. With nothing to validate, it
//! need only count the brackets outside strings, which it does for 64 bytes at once. Other text
//! gives some answer, and no panic.

use wide::u8x16;

const BLOCK: usize = 64;

/// Where a block has each kind of byte, with one bit for each position.
#[derive(Default)]
struct Marks {
    quotes: u64,
    backslashes: u64,
    openings: u64,
    closings: u64,
}

impl Marks {
    #[inline(always)]
    fn of(block: &[u8; BLOCK]) -> Self {
        let mut marks = Self::default();
        for (index, lane) in block.as_chunks().0.iter().enumerate() {
            let lane = u8x16::from_array(*lane);
            // A square bracket differs from a curly one only in this bit.
            let curled = lane | u8x16::splat(0x20);
            let places = |lane: u8x16, byte| {
                u64::from(lane.simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * index)
            };
            marks.quotes |= places(lane, b'"');
            marks.backslashes |= places(lane, b'\\');
            marks.openings |= places(curled, b'{');
            marks.closings |= places(curled, b'}');
        }
        marks
    }
}

/// What the blocks so far leave to the next one.
#[derive(Default)]
struct Scan {
    depth: usize,
    starts_escaped: bool,
    starts_in_string: bool,
}

impl Scan {
    /// The position of the bracket that closes the outermost one, if it is in this block.
    #[inline(always)]
    fn advance(&mut self, block: &[u8; BLOCK]) -> Option<usize> {
        let marks = Marks::of(block);
        let quotes = marks.quotes & !self.escaped(marks.backslashes);
        let in_strings = self.in_strings(quotes);
        let openings = marks.openings & !in_strings;
        let closings = marks.closings & !in_strings;
        let closed = closings.count_ones() as usize;
        if closed < self.depth {
            self.depth = self.depth + openings.count_ones() as usize - closed;
            return None;
        }
        let mut brackets = openings | closings;
        while brackets != 0 {
            let position = brackets.trailing_zeros();
            brackets &= brackets - 1;
            if (openings >> position) & 1 == 1 {
                self.depth += 1;
            } else if self.depth > 1 {
                self.depth -= 1;
            } else {
                return Some(position as usize);
            }
        }
        None
    }

    /// The positions that follow a backslash which is not itself escaped.
    #[inline(always)]
    fn escaped(&mut self, backslashes: u64) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.starts_escaped));
        let mut rest = backslashes & !escaped;
        while rest != 0 {
            let first = rest & rest.wrapping_neg();
            escaped |= first << 1;
            self.starts_escaped = first == 1 << (BLOCK - 1);
            rest &= !(first | escaped);
        }
        escaped
    }

    /// The positions that have an odd number of quotes up to them.
    #[inline(always)]
    fn in_strings(&mut self, quotes: u64) -> u64 {
        let mut odd = quotes ^ u64::from(self.starts_in_string);
        for shift in [1, 2, 4, 8, 16, 32] {
            odd ^= odd << shift;
        }
        self.starts_in_string = odd >> (BLOCK - 1) == 1;
        odd
    }
}

/// The length of the object or array that `json` starts with. None if it does not end.
pub fn container(json: &[u8]) -> Option<usize> {
    let mut scan = Scan::default();
    let (blocks, rest) = json.as_chunks();
    for (index, block) in blocks.iter().enumerate() {
        if let Some(position) = scan.advance(block) {
            return Some(index * BLOCK + position + 1);
        }
    }
    let mut last = [b' '; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    Some(blocks.len() * BLOCK + scan.advance(&last)? + 1)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::Value;

    use super::*;

    fn text(rng: &mut Rng) -> String {
        let alphabet = ['\\', '\\', '"', '{', '}', '[', ']', 'a', '\n', 'é'];
        (0..rng.usize(..40)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
    }

    fn value(rng: &mut Rng, levels: usize) -> Value {
        let count = rng.usize(..4);
        match rng.usize(..if levels == 0 { 2 } else { 5 }) {
            0 => text(rng).into(),
            1 => rng.u32(..).into(),
            2 => (0..count).map(|_| value(rng, levels - 1)).collect(),
            _ => (0..count).map(|_| (text(rng), value(rng, levels - 1))).collect(),
        }
    }

    #[test]
    fn it_finds_the_end_whatever_the_strings_hold_and_whatever_follows() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..5000 {
            let json = Value::from([value(&mut rng, 4)]).to_string();
            let followed = json.clone() + &text(&mut rng);
            assert_eq!(container(followed.as_bytes()), Some(json.len()), "{followed}");
            assert_eq!(container(&json.as_bytes()[..json.len() - 1]), None, "{json}");
        }
    }

    #[test]
    fn other_text_gives_an_end_within_it_or_none() {
        let mut rng = Rng::with_seed(2);
        for _ in 0..5000 {
            let noise: String = (0..rng.usize(..8)).map(|_| text(&mut rng)).collect();
            assert!(container(noise.as_bytes()).is_none_or(|end| end <= noise.len()), "{noise}");
        }
    }
}
