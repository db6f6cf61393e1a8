//! Gives a node the value that its rules make, once for each context.

use std::mem::replace;

use tollgate_stack::{Frame, within};

use super::steps::Sink;
use super::{Machine, Outcome, Stop, optional};
use crate::code::{ABSENT, Address, definition, node, role, step};
use crate::value::{Set, Value};

/// One thing that a rule puts into an object.
struct Row<'a> {
    path: Vec<Value<'a>>,
    leaf: Leaf<'a>,
    /// The report for a row that conflicts with this one.
    conflict: Address,
}

enum Leaf<'a> {
    Value(Value<'a>),
    /// Members of the set at the path.
    Members(Vec<Value<'a>>),
}

impl<'a> Machine<'_, 'a> {
    pub(super) fn node_value(&mut self, id: usize) -> Outcome<'a> {
        self.cached(id, |it| it.evaluate_node(id))
    }

    #[inline(never)]
    fn evaluate_node(&mut self, id: usize) -> Outcome<'a> {
        let at = self.code.node(id);
        let first = self.stack.len();
        let outcome = match self.code.word(at + node::ROLE) {
            role::VALUE => self.in_frame(at, first, Self::single_value),
            role::SET => self.in_frame(at, first, Self::set),
            role::OBJECT => self.object(at),
            role::PACKAGE => self.package(id),
            _ => Err(Stop::Undefined),
        };
        self.stack.truncate(first);
        outcome
    }

    /// Makes room for a node's slots from `first` on. The caller frees them.
    pub(super) fn in_frame<T>(
        &mut self,
        at: Address,
        first: usize,
        run: impl FnOnce(&mut Self, Address) -> T,
    ) -> T {
        self.stack.resize_with(first + self.code.word(at + node::SLOTS), Value::default);
        let outer = replace(&mut self.frame, first);
        let outcome = run(self, at);
        self.frame = outer;
        outcome
    }

    fn definitions(&self, at: Address) -> impl Iterator<Item = Address> + use<'a> {
        self.code.list(self.code.word(at + node::DEFINITIONS))
    }

    /// Describes a definition for a stack, if the host should ask for one.
    fn origin(&self, definition: Address) -> impl Fn() -> Frame + use<'a> {
        let code = self.code;
        let at = definition + definition::ORIGIN;
        move || Frame {
            rule: code.string(at).into(),
            source: code.string(at + 2).into(),
            line: code.word(at + 4) as u32,
        }
    }

    /// The value of a complete rule, or the result of a function.
    pub(super) fn single_value(&mut self, at: Address) -> Outcome<'a> {
        let code = self.code;
        let mut found = None;
        for definition in self.definitions(at) {
            for branch in code.records(definition + definition::BRANCHES, 2) {
                // Functions that are tables of strings have many branches that fail at once.
                let block = code.word(branch);
                if code.word(block) == step::IS_STRING && !self.is_string(block) {
                    continue;
                }
                let is_constant = code.word(branch + 1) == 1;
                let conflict = definition + definition::CONFLICT;
                let origin = self.origin(definition);
                if within(origin, || self.branch(block, &mut found, !is_constant, conflict))? {
                    break;
                }
            }
            if found.is_some() && code.word(at + node::IS_UNANIMOUS) == 1 {
                break;
            }
        }
        let default = code.word(at + node::DEFAULT);
        if found.is_none() && default != ABSENT {
            self.branch(default, &mut found, false, ABSENT)?;
        }
        found.ok_or(Stop::Undefined)
    }

    /// Whether the block yields. What it yields must be equal to what has been `found`.
    fn branch(
        &mut self,
        block: Address,
        found: &mut Option<Value<'a>>,
        wants_more: bool,
        conflict: Address,
    ) -> Result<bool, Stop> {
        let mut sink = Sink::One { value: found.take(), has_yielded: false, wants_more, conflict };
        self.run(block, &mut sink)?;
        let Sink::One { value, has_yielded, .. } = sink else { return Ok(false) };
        *found = value;
        Ok(has_yielded)
    }

    fn set(&mut self, at: Address) -> Outcome<'a> {
        let mut sink = Sink::members();
        for definition in self.definitions(at) {
            let block = self.code.word(definition + definition::BRANCHES + 1);
            within(self.origin(definition), || self.run(block, &mut sink))?;
        }
        Ok(Value::Set(Set::new(sink.into_values())))
    }

    #[inline(never)]
    fn object(&mut self, at: Address) -> Outcome<'a> {
        let mut rows = Vec::new();
        let conflict = self.definitions(at).next().unwrap_or_default() + definition::CONFLICT;
        self.rows(at, &[], conflict, &mut rows)?;
        rows.sort_by(|a, b| a.path.cmp(&b.path));
        assembled(&rows, 0).map_err(|report| self.conflict(report))
    }

    /// Adds what the rules of a node and of those below it put at `path` and below.
    fn rows(
        &mut self,
        at: Address,
        path: &[Value<'a>],
        conflict: Address,
        rows: &mut Vec<Row<'a>>,
    ) -> Result<(), Stop> {
        let code = self.code;
        let first = self.stack.len();
        for definition in self.definitions(at) {
            let mut sink = Sink::All(Vec::new());
            let block = code.word(definition + definition::BRANCHES + 1);
            let origin = self.origin(definition);
            within(origin, || self.in_frame(at, first, |it, _| it.run(block, &mut sink)))?;
            for results in sink.into_values().chunks(code.word(definition + definition::WIDTH)) {
                let [keys @ .., value] = results else { continue };
                let leaf = match code.word(definition + definition::ADDS_MEMBER) {
                    0 => Leaf::Value(value.clone()),
                    _ => Leaf::Members(vec![value.clone()]),
                };
                let conflict = definition + definition::CONFLICT;
                rows.push(Row { path: [path, keys].concat(), leaf, conflict });
            }
        }
        for child in code.list(code.word(at + node::CHILDREN)) {
            let at = code.node(child);
            let path = [path, &[self.value(code.word(at + node::KEY))?]].concat();
            let role = code.word(at + node::ROLE);
            if role == role::PACKAGE || role == role::OBJECT {
                self.rows(at, &path, conflict, rows)?;
                continue;
            }
            let leaf = match optional(self.node_value(child))? {
                Some(Value::Set(set)) if role == role::SET && set.items().is_empty() => continue,
                Some(Value::Set(set)) if role == role::SET => Leaf::Members(set.items().into()),
                Some(value) => Leaf::Value(value),
                None => continue,
            };
            rows.push(Row { path, leaf, conflict });
        }
        Ok(())
    }
}

/// The value that sorted rows make, whose paths start with the same `depth` keys. The error is the
/// report of a conflict.
fn assembled<'a>(rows: &[Row<'a>], depth: usize) -> Result<Value<'a>, Address> {
    let Some(first) = rows.first().filter(|row| row.path.len() == depth) else {
        let groups = rows.chunk_by(|a, b| a.path[depth] == b.path[depth]);
        let entry =
            |group: &[Row<'a>]| Ok((group[0].path[depth].clone(), assembled(group, depth + 1)?));
        return groups.map(entry).collect::<Result<_, _>>().map(Value::Object);
    };
    let mut members = Vec::new();
    for row in rows {
        match (&first.leaf, &row.leaf) {
            (Leaf::Value(a), Leaf::Value(b)) if row.path.len() == depth && a == b => {}
            (Leaf::Members(_), Leaf::Members(more)) if row.path.len() == depth => {
                members.extend_from_slice(more)
            }
            _ => return Err(row.conflict),
        }
    }
    Ok(match &first.leaf {
        Leaf::Value(value) => value.clone(),
        Leaf::Members(_) => Value::set(members),
    })
}
