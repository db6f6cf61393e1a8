//! Gives a node the value that its rules make, once for each context.

use tollgate_stack::{Frame, within};

use super::steps::{Done, Sink};
use super::{Machine, Outcome, Stop, optional, scalar_value};
use crate::code::{ABSENT, Address, branch, node, role, step};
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
    #[inline(never)]
    pub(super) fn node_value(&mut self, id: usize) -> Outcome<'a> {
        if let Some(known) = self.context.rule(id) {
            return known.clone().ok_or(Stop::Undefined);
        }
        let at = self.code.node(id);
        let branches = self.code.word(at + node::BRANCHES);
        let size = self.code.word(at + node::REGISTERS);
        let outcome = match self.code.word(at + node::ROLE) {
            role::VALUE => self.in_frame(size, |it| it.single_value(branches)),
            role::SET => self.in_frame(size, |it| it.set(branches)),
            role::OBJECT => self.object(at),
            role::PACKAGE => self.package(id),
            _ => Err(Stop::Undefined),
        };
        self.release_from(self.top);
        let value = optional(outcome)?;
        self.context.remember_rule(id, value.clone());
        value.ok_or(Stop::Undefined)
    }

    /// The last key in the path of the node at this address.
    pub(super) fn key(&self, at: Address) -> Value<'a> {
        scalar_value(self.code, self.code.record(self.code.word(at + node::KEY)))
    }

    /// Runs a branch, which shows by its origin if the host should ask for a stack.
    #[inline(always)]
    fn run_rule(&mut self, block: Address, origin: Address, sink: &mut Sink<'a>) -> Done {
        let code = self.code;
        let frame = move || {
            let [rule, rule_length, source, source_length, line] = code.record(origin);
            Frame {
                rule: code.string(rule, rule_length).into(),
                source: code.string(source, source_length).into(),
                line: line as u32,
            }
        };
        within(frame, || self.run(block, sink))
    }

    /// The value of a complete rule, or the result of a function. All that hold must agree.
    #[inline(never)]
    pub(super) fn single_value(&mut self, branches: Address) -> Outcome<'a> {
        let code = self.code;
        let mut sink = Sink::one();
        for [block, flags, report, _, origin] in code.records::<{ branch::LENGTH }>(branches) {
            let Sink::One { value, has_yielded, wants_more, conflict } = &mut sink else { break };
            if flags & branch::IS_FALLBACK != 0 && value.is_some() {
                break;
            }
            if flags & branch::IS_ELSE != 0 && *has_yielded {
                continue;
            }
            *has_yielded = false;
            *wants_more = flags & branch::IS_CONSTANT == 0;
            *conflict = report;
            // Functions that are tables of strings have many branches that fail at once.
            if let [step::EQUAL, a, b, 1] = code.record(block)
                && self.read(a) != self.read(b)
            {
                continue;
            }
            self.run_rule(block, origin, &mut sink)?;
        }
        sink.into_value().ok_or(Stop::Undefined)
    }

    fn set(&mut self, branches: Address) -> Outcome<'a> {
        let mut sink = Sink::members();
        for record in self.code.records::<{ branch::LENGTH }>(branches) {
            self.run_rule(record[branch::BLOCK], record[branch::ORIGIN], &mut sink)?;
        }
        Ok(Value::Set(Set::new(sink.into_values())))
    }

    #[inline(never)]
    fn object(&mut self, at: Address) -> Outcome<'a> {
        let mut rows = Vec::new();
        let mut branches =
            self.code.records::<{ branch::LENGTH }>(self.code.word(at + node::BRANCHES));
        let conflict = branches.next().map_or(ABSENT, |first| first[branch::CONFLICT]);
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
        for record in code.records::<{ branch::LENGTH }>(code.word(at + node::BRANCHES)) {
            let mut sink = Sink::All(Vec::new());
            let size = code.word(at + node::REGISTERS);
            self.in_frame(size, |it| {
                it.run_rule(record[branch::BLOCK], record[branch::ORIGIN], &mut sink)
            })?;
            for results in sink.into_values().chunks(record[branch::WIDTH]) {
                let [keys @ .., value] = results else { continue };
                let leaf = match record[branch::FLAGS] & branch::ADDS_MEMBER {
                    0 => Leaf::Value(value.clone()),
                    _ => Leaf::Members(vec![value.clone()]),
                };
                let conflict = record[branch::CONFLICT];
                rows.push(Row { path: [path, keys].concat(), leaf, conflict });
            }
        }
        for child in code.list(code.word(at + node::CHILDREN)) {
            let at = code.node(child);
            let path = [path, &[self.key(at)]].concat();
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
