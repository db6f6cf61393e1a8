//! This module reads files and lines from DWARF, which Rust, C and TinyGo write.

use addr2line::gimli::{self, Dwarf, EndianSlice, LittleEndian};

use super::symbols::{Instruction, Layout};
use super::{Frame, MAX_FRAMES};

pub const LINE_SECTION: &str = ".debug_line";
/// addr2line recurses into nested entries, so deeper DWARF could exhaust the host's stack.
const MAX_DEPTH: isize = 256;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

pub struct Table<'a>(addr2line::Context<Reader<'a>>);

impl<'a> Table<'a> {
    /// None if the DWARF is damaged, or nested too deeply.
    pub fn read(layout: &Layout<'a>) -> Option<Self> {
        let section = |id: gimli::SectionId| {
            let contents = layout.custom_sections.get(id.name()).copied();
            gimli::Result::Ok(Reader::new(contents.unwrap_or_default(), LittleEndian))
        };
        let dwarf = Dwarf::load(section).ok()?;
        if depth(&dwarf).ok()? > MAX_DEPTH {
            return None;
        }
        addr2line::Context::from_dwarf(dwarf).ok().map(Self)
    }

    /// The inlined calls at an instruction, the innermost first, and then `function`, which holds it.
    pub fn frames(&self, at: &Instruction, function: &str) -> Option<Vec<Frame>> {
        let mut calls = self.0.find_frames(at.offset_in_section as u64).skip_all_loads().ok()?;
        let mut frames = Vec::new();
        while let Some(call) = calls.next().ok()? {
            let symbol = call.function.as_ref().and_then(|name| name.raw_name().ok());
            let file = call.location.as_ref().and_then(|location| location.file);
            let line = call.location.as_ref().and_then(|location| location.line);
            // The outermost must stay, since it is about to be named.
            frames.truncate(MAX_FRAMES - 1);
            frames.push(Frame::new(
                &demangled(without_arguments(&symbol.unwrap_or_default())),
                file.unwrap_or_default(),
                line.unwrap_or_default(),
            ));
        }
        // Line tables alone have a function's name without its path, and the linker has both.
        frames.last_mut()?.function = Frame::new(function, "", 0).function;
        Some(frames)
    }
}

/// A Rust symbol as its source has it, without the hash. Any other is left as it is.
pub fn demangled(symbol: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(symbol))
}

/// Line tables name an inlined call with all its type arguments, which can fill a screen.
fn without_arguments(name: &str) -> &str {
    name.split_once('<').map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(name)
}

fn depth(dwarf: &Dwarf<Reader>) -> gimli::Result<isize> {
    let mut deepest = 0;
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let abbreviations = dwarf.abbreviations(&header)?;
        let mut entries = header.entries_raw(&abbreviations, None)?;
        // Surplus ends of lists take the depth below zero, and nesting then starts from there.
        let mut shallowest = 0;
        while !entries.is_empty() {
            if let Some(abbreviation) = entries.read_abbreviation()? {
                entries.skip_attributes(abbreviation.attributes())?;
            }
            shallowest = entries.next_depth().min(shallowest);
            deepest = deepest.max(entries.next_depth() - shallowest);
        }
    }
    Ok(deepest)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a unit of inlined calls, each within the last, is read.
    fn is_read(nested_calls: usize) -> bool {
        const UNIT: u8 = 1;
        const CALL: u8 = 2;
        // Each is a code, a tag, "has children" and no attributes.
        let abbreviations = [UNIT, 0x11, 1, 0, 0, CALL, 0x1d, 1, 0, 0, 0];
        // Version 4, the first abbreviations, and addresses of 4 bytes.
        let mut unit = vec![4, 0, 0, 0, 0, 0, 4, UNIT];
        unit.extend(std::iter::repeat_n(CALL, nested_calls));
        let info = [&(unit.len() as u32).to_le_bytes()[..], &unit].concat();
        let mut layout = Layout::default();
        layout.custom_sections.insert(".debug_abbrev", &abbreviations);
        layout.custom_sections.insert(".debug_info", &info);
        Table::read(&layout).is_some()
    }

    #[test]
    fn dwarf_that_could_exhaust_the_hosts_stack_is_not_read() {
        assert!(is_read(100));
        assert!(!is_read(100_000));
    }
}
