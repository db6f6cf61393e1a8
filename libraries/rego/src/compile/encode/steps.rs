//! Writes the steps of a plan, each after those that compute its operands.

use std::mem::{replace, take};

use super::Encoder;
use super::exprs::tag;
use crate::builtins::BUILTINS;
use crate::code::{ABSENT, Address, Register, local, step, with};
use crate::compile::behaviour::reads_slot;
use crate::compile::plan::{Expr, Slot, Step};
use crate::compile::resolved::{Callee, Replacement, Target};
use crate::syntax::Collection;

impl Encoder<'_, '_> {
    pub(super) fn emit(&mut self, words: [usize; step::LENGTH]) {
        self.frame.block.extend(words);
    }

    pub(super) fn block(&mut self, steps: &[Step]) -> Address {
        self.nested(|it| it.steps(steps))
    }

    pub(super) fn steps(&mut self, steps: &[Step]) {
        for (index, step) in steps.iter().enumerate() {
            self.step(step, &steps[index + 1..]);
        }
    }

    /// The block that `write` emits. Its registers are free again after it.
    pub(super) fn nested(&mut self, write: impl FnOnce(&mut Self)) -> Address {
        let outer = take(&mut self.frame.block);
        let live = self.frame.live;
        let repeats = self.frame.repeats;
        write(self);
        self.frame.live = live;
        self.frame.repeats = repeats;
        self.sections.write(replace(&mut self.frame.block, outer))
    }

    fn step(&mut self, step: &Step, rest: &[Step]) {
        let words = match step {
            Step::Test(value) => self.test(value),
            Step::Equal(a, b) => [step::EQUAL, self.expr(a), self.expr(b), 1],
            Step::Let(slot, value) => {
                self.frame.slots[*slot] = self.expr(value);
                return;
            }
            Step::Shape(value, collection, length) => {
                [step::SHAPE, self.expr(value), tag(*collection), *length]
            }
            Step::Scan(collection, slot) => {
                // The loop finds out whether a remote object exists.
                let collection = self.unverified(collection);
                [step::SCAN, collection, self.enter_loop(*slot), reads_slot(rest, *slot).into()]
            }
            Step::Not(block) => self.not(block),
            Step::Every(domain, slot, block) => {
                let domain = self.expr(domain);
                let repeats = self.frame.repeats;
                let words = [step::EVERY, domain, self.enter_loop(*slot), self.block(block)];
                self.frame.repeats = repeats;
                words
            }
            Step::With(replacements) => {
                let words =
                    replacements.iter().flat_map(|(target, by)| self.replacement(target, by));
                let words = words.collect();
                [step::WITH, self.sections.list(words), 0, 0]
            }
            Step::EndWith => [step::END_WITH, 0, 0, 0],
            Step::Yield(results) => {
                let results = self.exprs(results);
                let first = results.first().copied().unwrap_or(ABSENT);
                [step::YIELD, first, self.sections.list(results), 0]
            }
        };
        self.emit(words);
    }

    /// Gives the register of a loop's key.
    fn enter_loop(&mut self, slot: Slot) -> Register {
        let key = self.frame.allocate(2);
        self.frame.slots[slot] = key;
        self.frame.slots[slot + 1] = local(self.frame.live - 1);
        self.frame.repeats = true;
        key
    }

    fn test(&mut self, value: &Expr) -> [usize; step::LENGTH] {
        if let Some((start, names)) = self.as_fields(value) {
            return [step::TEST_FIELDS, start, names, 1];
        }
        match value {
            Expr::Call(Callee::Builtin(index), operands, _)
                if BUILTINS[*index].name == "neq" && !self.has_with =>
            {
                [step::EQUAL, self.expr(&operands[0]), self.expr(&operands[1]), 0]
            }
            _ => [step::TEST, self.expr(value), 0, 0],
        }
    }

    fn not(&mut self, block: &[Step]) -> [usize; step::LENGTH] {
        if let [Step::Test(value), Step::Yield(_)] = block
            && let Some((start, names)) = self.as_fields(value)
        {
            return [step::TEST_FIELDS, start, names, 0];
        }
        [step::NOT, self.block(block), 0, 0]
    }

    fn replacement(&mut self, target: &Target, replacement: &Replacement<Expr>) -> [usize; 3] {
        let mut path = |keys: &[String]| {
            let keys = keys.iter().map(|key| Expr::Scalar(key.clone().into())).collect();
            self.expr(&Expr::Collection(Collection::Array, keys))
        };
        let (kind, target) = match target {
            Target::Input(keys) => (with::INPUT, path(keys)),
            Target::Data(keys) => (with::DATA, path(keys)),
            Target::Callee(target) => (with::RESULT, self.callee(*target)),
        };
        match replacement {
            Replacement::Value(value) => [kind, target, self.expr(value)],
            Replacement::Callee(by) => [with::CALLEE, target, self.callee(*by)],
        }
    }
}
