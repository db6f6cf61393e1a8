//! Drops the steps that always hold, and ends a block at one that never does.

use super::exprs::exprs;
use super::{Fact, Folded, Simplifier, Slots};
use crate::compile::behaviour::Behaviour;
use crate::compile::plan::{Block, Expr, Slot, Step, results};
use crate::syntax::Collection;
use crate::value::Value;

/// A loop over at most this many known members may be written out.
const MAX_UNROLLED: usize = 4;
/// An expression of more parts stays in its slot, and is not repeated at each use.
const MAX_REPEATED_PARTS: usize = 16;

/// Whether a simplified block fails at once.
pub fn never_holds(block: &[Step]) -> bool {
    matches!(block, [Step::Test(Expr::Scalar(Value::Bool(false))), ..])
}

/// What becomes of one step.
enum Simplified {
    Holds,
    Fails,
    Step(Step),
    /// A loop over a known collection.
    KnownScan(Folded, Slot),
}

impl From<bool> for Simplified {
    fn from(holds: bool) -> Self {
        if holds { Self::Holds } else { Self::Fails }
    }
}

impl Simplifier<'_, '_> {
    pub(super) fn block(&mut self, steps: &[Step], slots: &mut Slots) -> Block {
        self.continued(Vec::new(), steps, slots, false).remove(0)
    }

    /// Blocks that together yield what this one does: one for each member of its first loop, if
    /// those are few and known.
    pub(super) fn unrolled(&mut self, steps: &[Step], mut slots: Slots) -> Vec<Block> {
        self.continued(Vec::new(), steps, &mut slots, true)
    }

    /// Adds `steps` to those that are `done`. Unless it may unroll, it gives one block.
    fn continued(
        &mut self,
        mut done: Block,
        steps: &[Step],
        slots: &mut Slots,
        may_unroll: bool,
    ) -> Vec<Block> {
        for (index, step) in steps.iter().enumerate() {
            let rest = &steps[index + 1..];
            match self.step(step, rest, slots) {
                Simplified::Holds => {}
                Simplified::Fails => return vec![self.failed(done, results(steps).len())],
                Simplified::Step(step) => done.push(step),
                Simplified::KnownScan(collection, slot) => {
                    if !(may_unroll && self.may_unroll(&done, &collection, rest)) {
                        done.push(Step::Scan(collection.expr, slot));
                        continue;
                    }
                    let members = (0..).map_while(|index| collection.known()?.member(index));
                    let mut blocks = Vec::new();
                    for (key, _) in members {
                        let mut slots = slots.clone();
                        let mut done = done.clone();
                        let key = Folded::new(Expr::Scalar(key.clone()), Fact::Known(key));
                        let value = self.index(collection.clone(), key.clone());
                        slots[slot] = Some(key);
                        done.extend(assign(slot + 1, value, &mut slots));
                        blocks.extend(self.continued(done, rest, &mut slots, false));
                    }
                    return blocks;
                }
            }
        }
        vec![done]
    }

    /// The steps before the loop will run once for each member, so they must be of no account.
    fn may_unroll(&mut self, before: &[Step], collection: &Folded, rest: &[Step]) -> bool {
        let before = Behaviour::of_steps(before, &self.behaviours);
        let is_short =
            |value: &Value| value.as_array().is_some_and(|items| items.len() <= MAX_UNROLLED);
        !before.has_effects
            && !before.is_slow
            && collection.small().is_some_and(is_short)
            && self.has_room_to_copy(rest, MAX_UNROLLED)
    }

    /// A block that runs those of the steps that have effects, and then fails.
    fn failed(&self, mut steps: Block, width: usize) -> Block {
        let has_effects = |step: &Step| {
            Behaviour::of_steps(std::slice::from_ref(step), &self.behaviours).has_effects
        };
        steps.truncate(steps.iter().rposition(has_effects).map_or(0, |last| last + 1));
        steps.push(Step::Test(Expr::Scalar(false.into())));
        steps.push(Step::Yield(vec![Expr::Scalar(Value::Null); width]));
        steps
    }

    fn step(&mut self, step: &Step, rest: &[Step], slots: &mut Slots) -> Simplified {
        let operands = match step {
            Step::Test(it) | Step::Let(_, it) | Step::Shape(it, ..) | Step::Every(it, ..) => {
                vec![self.fold(it, slots)]
            }
            Step::Scan(Expr::Rule(id), slot) => {
                let id = self.copy_for_pattern(*id, *slot, rest, slots);
                vec![self.fold(&Expr::Rule(id), slots)]
            }
            Step::Scan(it, _) => vec![self.fold(it, slots)],
            Step::Equal(a, b) => vec![self.fold(a, slots), self.fold(b, slots)],
            Step::Yield(results) => self.fold_all(results, slots),
            Step::Not(_) | Step::With(_) | Step::EndWith => Vec::new(),
        };
        if self.one_is_undefined(&operands) {
            return Simplified::Fails;
        }
        match step {
            Step::Yield(_) => Simplified::Step(Step::Yield(exprs(operands))),
            Step::Not(block) => match self.block(block, slots) {
                block if never_holds(&block) => Simplified::Holds,
                block if block.len() == 1 => Simplified::Fails,
                block => Simplified::Step(Step::Not(block)),
            },
            Step::With(_) | Step::EndWith => Simplified::Step(step.clone()),
            _ => self.with_operands(step, operands, slots),
        }
    }

    /// For the steps that have one or two operands, none of which is known to be undefined.
    fn with_operands(
        &mut self,
        step: &Step,
        mut operands: Vec<Folded>,
        slots: &mut Slots,
    ) -> Simplified {
        let first = operands.remove(0);
        Simplified::Step(match (step, first.known()) {
            (Step::Equal(..), _) => {
                let second = operands.remove(0);
                if let (Some(a), Some(b)) = (first.small(), second.small()) {
                    return (a == b).into();
                }
                Step::Equal(first.expr, second.expr)
            }
            (Step::Let(slot, _), _) => {
                return assign(*slot, first, slots).map_or(Simplified::Holds, Simplified::Step);
            }
            (Step::Shape(_, collection, length), Some(value)) => {
                return (length_as(*collection, value) == Some(*length)).into();
            }
            (Step::Shape(_, collection, length), None) => {
                Step::Shape(first.expr, *collection, *length)
            }
            (Step::Scan(..), Some(value)) if value.member(0).is_none() => return Simplified::Fails,
            (Step::Scan(_, slot), Some(_)) => return Simplified::KnownScan(first, *slot),
            (Step::Scan(_, slot), None) => Step::Scan(first.expr, *slot),
            (Step::Every(_, slot, block), _) => {
                Step::Every(first.expr, *slot, self.block(block, slots))
            }
            (_, Some(value)) => return (!matches!(value, Value::Bool(false))).into(),
            (_, None) => Step::Test(first.expr),
        })
    }
}

fn length_as(collection: Collection, value: &Value) -> Option<usize> {
    match (collection, value) {
        (Collection::Array, Value::Array(array)) => Some(array.items().len()),
        (Collection::Object, Value::Object(object)) => Some(object.entries().len()),
        _ => None,
    }
}

/// Notes what is known of a slot, and gives the step that fills it if it is still read.
fn assign(slot: Slot, value: Folded, slots: &mut Slots) -> Option<Step> {
    if value.known().is_none() {
        return Some(Step::Let(slot, value.expr));
    }
    let mut parts = 0;
    value.expr.walk(&mut |_| parts += 1);
    if parts <= MAX_REPEATED_PARTS {
        slots[slot] = Some(value);
        return None;
    }
    slots[slot] = Some(Folded { expr: Expr::Slot(slot), fact: value.fact });
    Some(Step::Let(slot, value.expr))
}
