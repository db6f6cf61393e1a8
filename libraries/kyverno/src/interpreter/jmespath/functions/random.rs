//! `random` makes a text that matches a regular expression.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};
use tollgate_cel::Value;

use super::Call;
use crate::interpreter::error::{Result, invalid};

/// Counts parts of the pattern as well as characters, since a repeated part may be empty.
const MAX_STEPS: usize = 20_000;
/// How many more times than it must that `*`, `+` or `{n,}` may repeat.
const MAX_EXTRA_REPEATS: u32 = 32;

pub fn run<'a>(call: Call<'a, '_>) -> Result<Value<'a>> {
    let pattern = call.text(0)?;
    if pattern.is_empty() {
        return Err(invalid("it needs a pattern"));
    }
    // As in Go, `\d` and `\w` are ASCII.
    let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
    let tree = parser.parse(pattern).map_err(invalid)?;
    let mut writer = Writer { random: call.ambient.random, bytes: Vec::new(), steps: 0 };
    writer.write(&tree)?;
    call.string(String::from_utf8_lossy(&writer.bytes))
}

struct Writer<'r> {
    random: &'r dyn Fn() -> u64,
    bytes: Vec<u8>,
    steps: usize,
}

impl Writer<'_> {
    fn below(&self, count: usize) -> usize {
        ((self.random)() % count.max(1) as u64) as usize
    }

    fn write(&mut self, part: &Hir) -> Result<()> {
        self.steps += 1;
        if self.steps + self.bytes.len() > MAX_STEPS {
            return Err(invalid("the text would be too long"));
        }
        match part.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => self.bytes.extend(literal.0.iter()),
            HirKind::Class(class) => self.write_one_of(class)?,
            HirKind::Capture(capture) => self.write(&capture.sub)?,
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(parts) => self.write(&parts[self.below(parts.len())])?,
            HirKind::Repetition(repetition) => {
                let extra = repetition.max.map_or(MAX_EXTRA_REPEATS, |max| max - repetition.min);
                let extra = self.below((extra as usize).saturating_add(1));
                for _ in 0..extra.saturating_add(repetition.min as usize) {
                    self.write(&repetition.sub)?;
                }
            }
        }
        Ok(())
    }

    /// A printable ASCII character of the class, or else its first.
    fn write_one_of(&mut self, class: &Class) -> Result<()> {
        let ranges: Vec<(char, char)> = match class {
            Class::Unicode(class) => class.iter().map(|it| (it.start(), it.end())).collect(),
            Class::Bytes(class) => {
                class.iter().map(|it| (it.start().into(), it.end().into())).collect()
            }
        };
        let is_member =
            |letter: &char| ranges.iter().any(|(low, high)| (low..=high).contains(&letter));
        let printable: Vec<_> = (' '..='~').filter(is_member).collect();
        let chosen = printable.get(self.below(printable.len()));
        let chosen = chosen.or(ranges.first().map(|(low, _)| low));
        let chosen = chosen.ok_or_else(|| invalid("no text matches the pattern"))?;
        self.bytes.extend(chosen.encode_utf8(&mut [0; 4]).as_bytes());
        Ok(())
    }
}
