//! Writes an expression as steps that leave its value in a register.
//!
//! A small function is written in the place of each call. An expression whose value is the same each
//! time is computed on first use, and kept in a global that equal expressions share.

use std::mem::{replace, take};

use super::{Encoder, Frame};
use crate::code::{ABSENT, Address, FIRST_FUNCTION, Register, global, is_global, scalar, step};
use crate::compile::behaviour::{is_cheap, is_invariant};
use crate::compile::plan::{Expr, Part, Step};
use crate::compile::resolved::Callee;
use crate::compile::tree::NodeId;
use crate::syntax::Collection;

/// A function is inlined if it has no more steps and expressions, with those of what it calls.
const MAX_INLINED_PARTS: usize = 40;

pub fn tag(collection: Collection) -> usize {
    match collection {
        Collection::Array => step::ARRAY,
        Collection::Object => step::OBJECT,
        Collection::Set => step::SET,
    }
}

fn name(key: &Expr) -> Option<&str> {
    key.scalar()?.as_str()
}

impl Encoder<'_, '_> {
    pub(super) fn exprs(&mut self, exprs: &[Expr]) -> Vec<Register> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn expr(&mut self, expr: &Expr) -> Register {
        let register = self.unverified(expr);
        if matches!(expr, Expr::Path(head, _) if self.may_be_remote(head)) {
            self.emit([step::EXISTS, register, 0, 0]);
        }
        register
    }

    /// The same, but a path may give a remote object that does not exist.
    pub(super) fn unverified(&mut self, expr: &Expr) -> Register {
        if self.is_computed_once(expr) { self.once(expr) } else { self.each_time(expr) }
    }

    fn may_be_remote(&self, head: &Expr) -> bool {
        self.reads_data && (self.has_with || !matches!(head, Expr::Input))
    }

    /// The register at the start of a path of names, and the list of those. It emits nothing.
    pub(super) fn as_fields(&mut self, expr: &Expr) -> Option<(Register, Address)> {
        let Expr::Path(head, keys) = expr else { return None };
        let Expr::Slot(slot) = **head else { return None };
        let is_plain = !self.may_be_remote(head) && keys.iter().all(|key| name(key).is_some());
        is_plain.then(|| (self.frame.slots[slot], self.names(keys)))
    }

    fn names(&mut self, keys: &[Expr]) -> Address {
        let words = keys.iter().filter_map(name).flat_map(|it| self.sections.string(it)).collect();
        self.sections.list(words)
    }

    /// A global's value is kept until the evaluation ends. That costs nothing for a part of the
    /// input, so only other values have to be in a loop or a function to be worth it.
    fn is_computed_once(&self, expr: &Expr) -> bool {
        let is_invariant = || is_invariant(expr, |slot| is_global(self.frame.slots[slot]));
        match expr {
            Expr::Collection(..) if expr.is_constant() => self.frame.repeats,
            _ if self.has_with => false,
            Expr::Path(head, keys) if matches!(**head, Expr::Input) => {
                keys.iter().all(Expr::is_constant)
            }
            Expr::Collection(..) | Expr::Comprehension(..) | Expr::Call(..) => {
                self.frame.repeats && !self.prints && is_invariant()
            }
            _ => false,
        }
    }

    fn once(&mut self, expr: &Expr) -> Register {
        // In a frame of their own, equal expressions get equal registers, and so one block.
        let own = Frame { slots: take(&mut self.frame.slots), ..Frame::default() };
        let outer = replace(&mut self.frame, own);
        let block = self.nested(|it| {
            let result = it.each_time(expr);
            it.emit([step::YIELD, result, ABSENT, 0]);
        });
        let Frame { slots, size, .. } = replace(&mut self.frame, outer);
        self.frame.slots = slots;
        let register = *self.computed_once.entry(block).or_insert_with(|| {
            self.globals.push([scalar::NULL, 0, 0]);
            global(self.globals.len() - 1)
        });
        self.emit([step::ONCE, register, block, size]);
        register
    }

    /// Emits a step that has a result.
    fn result(&mut self, [kind, b, c]: [usize; 3]) -> Register {
        let register = self.frame.allocate(1);
        self.emit([kind, register, b, c]);
        register
    }

    fn each_time(&mut self, expr: &Expr) -> Register {
        let words = match expr {
            Expr::Scalar(value) => return self.constant(value),
            Expr::Slot(slot) => return self.frame.slots[*slot],
            Expr::Input => [step::INPUT, 0, 0],
            Expr::BaseData => [step::BASE_DATA, 0, 0],
            Expr::Rule(id) => [step::RULE, *id, 0],
            Expr::Document(keys) => {
                let keys = keys.iter().map(|key| key.as_ref().map_or(ABSENT, |key| self.expr(key)));
                let keys = keys.collect();
                [step::DOCUMENT, self.sections.list(keys), 0]
            }
            Expr::Path(head, keys) => return self.path(head, keys),
            Expr::Collection(collection, items) => {
                let mut registers = self.exprs(items);
                if *collection == Collection::Object {
                    registers = in_order_of_keys(items, &registers);
                }
                [tag(*collection), self.sections.list(registers), 0]
            }
            Expr::Comprehension(collection, block, at) => {
                let mut details = vec![tag(*collection)];
                if *collection == Collection::Object {
                    details.extend(self.conflict(*at, "this has different values under one key"));
                }
                [step::COMPREHENSION, self.block(block), self.sections.write(details)]
            }
            Expr::Call(callee, arguments, _) => {
                let arguments = self.exprs(arguments);
                match *callee {
                    Callee::Function(id) if self.inlined_size(id).is_some() => {
                        return self.inlined(id, &arguments);
                    }
                    _ => [step::CALL, self.callee(*callee), self.sections.list(arguments)],
                }
            }
        };
        self.result(words)
    }

    fn path(&mut self, head: &Expr, keys: &[Expr]) -> Register {
        let takes_names = !self.may_be_remote(head);
        let is_name = |key: &Expr| takes_names && name(key).is_some();
        let mut register = self.expr(head);
        for run in keys.chunk_by(|a, b| is_name(a) && is_name(b)) {
            let words = match is_name(&run[0]) {
                true => [step::FIELDS, register, self.names(run)],
                false => [step::INDEX, register, self.expr(&run[0])],
            };
            register = self.result(words);
        }
        register
    }

    pub(super) fn callee(&mut self, callee: Callee) -> usize {
        match callee {
            Callee::Builtin(index) => index,
            Callee::Function(id) => {
                self.called.insert(id);
                FIRST_FUNCTION + id
            }
        }
    }

    /// None for a function that is large, or whose results are worth remembering.
    fn inlined_size(&mut self, id: NodeId) -> Option<usize> {
        if let Some(known) = self.inlined_sizes.get(&id) {
            return *known;
        }
        let plans = self.plans;
        let mut size = Some(0).filter(|_| !self.has_with);
        plans[id].walk(&mut |part| {
            let added = match part {
                _ if size.is_none() => None,
                Part::Expr(Expr::Call(Callee::Function(id), ..)) => self.inlined_size(*id),
                Part::Expr(Expr::Call(Callee::Builtin(index), ..)) => is_cheap(*index).then_some(0),
                Part::Expr(Expr::BaseData | Expr::Document(_)) => None,
                Part::Step(Step::Scan(..) | Step::Every(..)) => None,
                _ => Some(0),
            };
            size = size.zip(added).map(|(size, added)| size + added + 1);
            size = size.filter(|size| *size <= MAX_INLINED_PARTS);
        });
        self.inlined_sizes.insert(id, size);
        size
    }

    fn inlined(&mut self, id: NodeId, arguments: &[Register]) -> Register {
        let plans = self.plans;
        // With one body, a step that fails can end the caller's block as well.
        if let [block] = plans[id].blocks().collect::<Vec<_>>()[..]
            && let [steps @ .., Step::Yield(results)] = &block[..]
        {
            return self.with_slots(id, arguments, |it| {
                it.steps(steps);
                it.expr(&results[0])
            });
        }
        let branches = self.branches(id, arguments);
        self.result([step::INLINED, branches, 0])
    }
}

/// Sorts an object's registers if its keys are constants, which spares sorting each time it is built.
fn in_order_of_keys(terms: &[Expr], registers: &[Register]) -> Vec<Register> {
    let keys = terms.iter().step_by(2).map(Expr::scalar);
    let mut entries: Vec<_> = keys.zip(registers.chunks(2)).collect();
    if entries.iter().all(|(key, _)| key.is_some()) {
        entries.sort_by_key(|(key, _)| *key);
    }
    entries.into_iter().flat_map(|(_, entry)| entry).copied().collect()
}
