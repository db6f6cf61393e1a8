//! `Symbols` finds the source lines of positions in a module, from DWARF or from Go's line table.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use wasmparser::{Encoding, KnownCustom, Name, Parser, Payload, TypeRef};

use super::{Captured, Frame, Position, dwarf, go, shortened};
use crate::sized_work;

/// The core modules of one policy module that have line tables. Most have none, and cost nothing.
#[derive(Default)]
pub struct Symbols {
    modules: Vec<Box<[u8]>>,
    /// The last answer, since a check of many objects tends to fail in one place.
    last: Mutex<Option<(Captured, Vec<Frame>)>>,
}

/// What the line tables need of a core module.
#[derive(Default)]
pub(super) struct Layout<'a> {
    name: Option<&'a str>,
    symbols: HashMap<u32, &'a str>,
    imported_functions: u32,
    /// Each function's offset in the code section, and its body.
    bodies: Vec<(usize, &'a [u8])>,
    pub custom_sections: HashMap<&'a str, &'a [u8]>,
    pub data: Option<wasmparser::DataSectionReader<'a>>,
}

/// A position whose function has been found in a module.
pub(super) struct Instruction<'a> {
    /// Counts the module's own functions, and not its imports.
    pub function: usize,
    pub body: &'a [u8],
    pub offset_in_body: usize,
    pub offset_in_section: usize,
}

impl Symbols {
    /// Copies what it will need, and parses none of it. `wasm` is a component or a core module.
    pub fn of(wasm: &[u8]) -> Self {
        let modules = modules_with_lines(wasm).into_iter().map(Box::from).collect();
        Self { modules, last: Mutex::default() }
    }

    /// The frames of one stack, the innermost first. It may take some milliseconds.
    pub(crate) fn frames(&self, stack: &Captured) -> Vec<Frame> {
        let last = || self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, frames)) = last().as_ref().filter(|(known, _)| known == stack) {
            return frames.clone();
        }
        let frames = self.frames_of_each(std::slice::from_ref(stack)).concat();
        *last() = Some((stack.clone(), frames.clone()));
        frames
    }

    /// The same for many stacks, for which it reads the tables once.
    pub(crate) fn frames_of_each(&self, stacks: &[Captured]) -> Vec<Vec<Frame>> {
        let positions = stacks.iter().flat_map(|stack| match stack {
            Captured::Wasm(positions) => &positions[..],
            Captured::Reported(_) => &[],
        });
        let wanted: HashSet<_> = positions.filter(|it| it.is_of_the_guest()).collect();
        let mut known = HashMap::new();
        for module in self.modules.iter().filter(|_| !wanted.is_empty()) {
            known.extend(sized_work(module.len(), || look_up(module, &wanted)));
        }
        let frames_at = |position: &Position| match known.get(position) {
            Some(frames) => frames.clone(),
            None if position.is_of_the_guest() => vec![Frame::new(&position.function(), "", 0)],
            None => Vec::new(),
        };
        let frames_of = |stack: &Captured| match stack {
            Captured::Wasm(positions) => positions.iter().flat_map(frames_at).collect(),
            Captured::Reported(frames) => frames.clone(),
        };
        stacks.iter().map(frames_of).collect()
    }
}

/// Whether `wasm` has a line table, which is of use only if its code is compiled with an address map.
pub fn has_lines(wasm: &[u8]) -> bool {
    !modules_with_lines(wasm).is_empty()
}

fn modules_with_lines(wasm: &[u8]) -> Vec<&[u8]> {
    let mut modules = Vec::new();
    let mut current = Some(0..wasm.len());
    for payload in Parser::new(0).parse_all(wasm).map_while(Result::ok) {
        match payload {
            Payload::Version { encoding: Encoding::Component, .. } | Payload::End(_) => {
                current = None;
            }
            Payload::ModuleSection { unchecked_range, .. } => current = Some(unchecked_range),
            Payload::CustomSection(section) if tells_of_lines(section.name(), section.data()) => {
                modules.extend(current.take().and_then(|range| wasm.get(range)));
            }
            _ => {}
        }
    }
    modules
}

fn tells_of_lines(section: &str, contents: &[u8]) -> bool {
    section == dwarf::LINE_SECTION || (section == "producers" && go::is_producer(contents))
}

/// The frames of those positions that are in this module. Inlined calls make several of one.
fn look_up<'p>(module: &[u8], wanted: &HashSet<&'p Position>) -> Vec<(&'p Position, Vec<Frame>)> {
    let Ok(layout) = Layout::read(module) else { return Vec::new() };
    let found = wanted.iter().filter_map(|&position| Some((position, layout.find(position)?)));
    if layout.custom_sections.contains_key(dwarf::LINE_SECTION) {
        let Some(table) = dwarf::Table::read(&layout) else { return Vec::new() };
        let frames = |(position, at): (&'p Position, _)| {
            Some((position, table.frames(&at, &position.function())?))
        };
        found.filter_map(frames).collect()
    } else {
        let Some(table) = go::Table::read(&layout) else { return Vec::new() };
        found.filter_map(|(position, at)| Some((position, table.frames(&at)?))).collect()
    }
}

impl<'a> Layout<'a> {
    fn read(module: &'a [u8]) -> wasmparser::Result<Self> {
        let mut layout = Self::default();
        let mut code_start = 0;
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        let is_function = matches!(import?.ty, TypeRef::Func(_));
                        layout.imported_functions += u32::from(is_function);
                    }
                }
                Payload::CodeSectionStart { range, .. } => code_start = range.start,
                Payload::CodeSectionEntry(body) => {
                    layout.bodies.push((body.range().start - code_start, body.as_bytes()));
                }
                Payload::DataSection(data) => layout.data = Some(data),
                Payload::CustomSection(section) => match section.as_known() {
                    KnownCustom::Name(names) => {
                        names.map_while(Result::ok).for_each(|it| layout.learn(it));
                    }
                    _ => _ = layout.custom_sections.insert(section.name(), section.data()),
                },
                _ => {}
            }
        }
        Ok(layout)
    }

    fn learn(&mut self, names: Name<'a>) {
        match names {
            Name::Module { name, .. } => self.name = Some(name),
            Name::Function(names) => {
                let names = names.into_iter().map_while(Result::ok);
                self.symbols.extend(names.map(|naming| (naming.index, naming.name)));
            }
            _ => {}
        }
    }

    /// None if the position is in another module, which the names tell.
    fn find(&self, position: &Position) -> Option<Instruction<'a>> {
        let symbol = self.symbols.get(&position.function_index).copied();
        if self.name.map(shortened) != position.module || symbol.map(shortened) != position.symbol {
            return None;
        }
        let function = position.function_index.checked_sub(self.imported_functions)? as usize;
        let (start, body) = *self.bodies.get(function)?;
        let offset_in_body = position.offset?;
        let offset_in_section = start + offset_in_body;
        Some(Instruction { function, body, offset_in_body, offset_in_section })
    }
}

impl Position {
    fn function(&self) -> String {
        dwarf::demangled(self.symbol.as_deref().unwrap_or_default())
    }
}
