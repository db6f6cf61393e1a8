//! Writes plans as the bytes that `code` describes. Parts come before what refers to them.

mod exprs;
mod steps;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use self::words::Sections;
use super::behaviour;
use super::plan::{Plan, results};
use super::tree::{NodeId, Role, Tree};
use crate::code::{ABSENT, Address, Register, branch, global, header, local, role, scalar};
use crate::error::{Position, Source, line_of, locate};
use crate::value::Value;

/// Each request copies the tables, so past this many bytes a pattern is compiled when it is used.
const MAX_TABLE_BYTES: usize = 64 << 10;

pub struct Encoder<'e, 'm> {
    sources: &'e [Source<'e>],
    tree: &'e Tree<'m>,
    plans: &'e [Plan],
    sections: Sections,
    /// The first value of each global.
    globals: Vec<[usize; scalar::LENGTH]>,
    constants: BTreeMap<[usize; scalar::LENGTH], Register>,
    /// The global of each block that runs once, so that equal expressions share it.
    computed_once: BTreeMap<Address, Register>,
    /// By node, once it is known: its steps and expressions, or None if it is not to be inlined.
    inlined_sizes: BTreeMap<NodeId, Option<usize>>,
    /// The functions that some call has not inlined.
    called: BTreeSet<NodeId>,
    frame: Frame,
    /// A `with` can change any value and any function.
    has_with: bool,
    /// A `print` must show each time that it is reached.
    prints: bool,
    reads_data: bool,
}

/// The registers and steps of the rule that is being written.
#[derive(Default)]
struct Frame {
    /// Where each slot's value is. An inlined function has its own.
    slots: Vec<Register>,
    /// How many registers hold values that later steps may read.
    live: usize,
    /// The most that were ever live.
    size: usize,
    /// The words of the innermost block so far.
    block: Vec<usize>,
    /// Whether what is being written may run many times, being in a loop or a function.
    repeats: bool,
}

impl Frame {
    /// The first of `count` new registers.
    fn allocate(&mut self, count: usize) -> Register {
        self.live += count;
        self.size = self.size.max(self.live);
        local(self.live - count)
    }
}

impl<'e, 'm> Encoder<'e, 'm> {
    pub fn new(sources: &'e [Source<'e>], tree: &'e Tree<'m>, plans: &'e [Plan]) -> Self {
        Self {
            sources,
            tree,
            plans,
            sections: Sections::new(),
            globals: vec![[scalar::NULL, 0, 0]],
            constants: BTreeMap::new(),
            computed_once: BTreeMap::new(),
            inlined_sizes: BTreeMap::new(),
            called: BTreeSet::new(),
            frame: Frame::default(),
            has_with: plans.iter().any(behaviour::has_with),
            prints: plans.iter().any(behaviour::prints),
            reads_data: plans.iter().any(behaviour::reads_data),
        }
    }

    pub fn program(
        mut self,
        entrypoint: NodeId,
        patterns: impl IntoIterator<Item = String>,
    ) -> Vec<u8> {
        // A function gets its body only once a call needs it, since every call may be inlined.
        let is_function = |id: NodeId| matches!(self.tree.nodes[id].role, Role::Function(_));
        let bodies: Vec<_> = (0..self.plans.len()).map(|id| !is_function(id)).collect();
        let mut nodes: Vec<_> =
            bodies.iter().enumerate().map(|(id, has_body)| self.node(id, *has_body)).collect();
        let mut written = BTreeSet::new();
        while let Some(id) = self.called.pop_first() {
            if written.insert(id) {
                nodes[id] = self.node(id, true);
            }
        }
        let mut known = Vec::new();
        let mut room = MAX_TABLE_BYTES;
        for pattern in patterns {
            if let Ok(Some(tables)) = tollgate_go::regex::tables(&pattern, false) {
                let Some(left) = room.checked_sub(tables.len()) else { break };
                room = left;
                known.extend(self.sections.string(&pattern));
                known.extend(self.sections.seldom_read(&tables));
            }
        }
        let mut sections = self.sections;
        sections.words[header::ENTRYPOINT] = entrypoint;
        sections.words[header::NODES] = sections.list(nodes);
        sections.words[header::PATTERNS] = sections.list(known);
        sections.words[header::GLOBALS] = sections.list(self.globals.concat());
        sections.into_bytes()
    }

    fn conflict(&mut self, at: Position, message: &str) -> [usize; 2] {
        self.sections.seldom_read(locate(self.sources, at, message).as_bytes())
    }

    fn origin(&mut self, rule: &str, at: Position) -> Address {
        let (source, line) = line_of(self.sources, at).unwrap_or_default();
        let names = [self.sections.string(rule), self.sections.string(source)];
        self.sections.write([names.as_flattened(), &[line]].concat())
    }

    fn constant(&mut self, value: &Value) -> Register {
        let words = self.sections.scalar(value);
        *self.constants.entry(words).or_insert_with(|| {
            self.globals.push(words);
            global(self.globals.len() - 1)
        })
    }

    fn node(&mut self, id: NodeId, has_body: bool) -> Address {
        let node = &self.tree.nodes[id];
        let (role, parameters) = match node.role {
            Role::Package => (role::PACKAGE, 0),
            Role::Value => (role::VALUE, 0),
            Role::Set => (role::SET, 0),
            Role::Object => (role::OBJECT, 0),
            Role::Function(parameters) => (role::FUNCTION, parameters),
        };
        self.frame = Frame { repeats: parameters > 0, ..Frame::default() };
        let arguments: Vec<_> = (0..parameters).map(|_| self.frame.allocate(1)).collect();
        let branches = if has_body { self.branches(id, &arguments) } else { ABSENT };
        let key = self.sections.scalar(&node.path.last().cloned().unwrap_or_default());
        let words = vec![
            role,
            self.sections.write(key.to_vec()),
            self.sections.list(node.children.clone()),
            self.frame.size,
            branches,
            (has_body && behaviour::is_costly(&self.plans[id])).into(),
        ];
        self.sections.write(words)
    }

    /// Runs `write` with a node's own slots, the first of which are its arguments.
    fn with_slots<T>(
        &mut self,
        id: NodeId,
        arguments: &[Register],
        write: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = take(&mut self.frame.slots);
        self.frame.slots.extend(arguments);
        self.frame.slots.resize(self.plans[id].slots.max(arguments.len()), ABSENT);
        let written = write(self);
        self.frame.slots = outer;
        written
    }

    /// The list of a node's branches, as they run in the current frame.
    fn branches(&mut self, id: NodeId, arguments: &[Register]) -> Address {
        let node = &self.tree.nodes[id];
        let plan = &self.plans[id];
        let conflict = match node.role {
            Role::Object => Some("has different values under one key"),
            Role::Value if plan.may_conflict() => Some("has more than one value"),
            Role::Function(_) if plan.may_conflict() => {
                Some("has more than one result for these arguments")
            }
            _ => None,
        };
        let name = node.name();
        let first_decides = !plan.may_disagree || plan.has_exclusive_definitions();
        let default = plan.definitions.iter().find(|it| it.is_default);
        let mut words = Vec::new();
        for definition in plan.alternatives().chain(default) {
            let report = conflict.filter(|_| !definition.is_default).map_or(ABSENT, |conflict| {
                let report = self.conflict(definition.at, &format!("{name} {conflict}"));
                self.sections.write(report.to_vec())
            });
            let origin = self.origin(&name, definition.at);
            for (index, block) in definition.branches.iter().enumerate() {
                let flags = [
                    (branch::IS_ELSE, index > 0),
                    (branch::IS_FALLBACK, definition.is_default || first_decides),
                    (branch::IS_CONSTANT, definition.are_constant[index]),
                    (branch::ADDS_MEMBER, definition.adds_member),
                ];
                let flags = flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag).sum();
                let address = self.with_slots(id, arguments, |it| it.block(block));
                words.extend([address, flags, report, results(block).len(), origin]);
            }
        }
        self.sections.list(words)
    }
}
