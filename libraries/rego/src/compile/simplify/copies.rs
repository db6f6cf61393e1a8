//! Copies a function for its known arguments, and a set for the members that a rule wants.

use super::{Fact, Folded, Simplifier, Slots};
use crate::compile::behaviour::Behaviour;
use crate::compile::plan::{Block, Expr, Plan, Slot, Step, results, walk};
use crate::compile::tree::{NodeId, Role};
use crate::syntax::Collection;
use crate::value::Value;

/// Each request copies the program, so copies may add only this many steps and expressions to it.
const MAX_COPIED_PARTS: usize = 8000;
/// A copy may need another, which is made by recursion.
const MAX_COPIES_IN_PROGRESS: usize = 8;

impl Simplifier<'_, '_> {
    /// The function itself, if no argument is known.
    pub(super) fn copy_for_arguments(&mut self, id: NodeId, arguments: &[Folded]) -> NodeId {
        let originals = self.originals;
        let mut slots = vec![None; originals[id].slots];
        let mut known = String::new();
        for (slot, argument) in arguments.iter().enumerate() {
            if let Some(value) = argument.small() {
                known += &format!("{slot}: {value}, ");
                slots[slot] = Some(Folded::new(Expr::Slot(slot), Fact::Known(value.clone())));
            }
        }
        if known.is_empty() { id } else { self.copy(id, known, &originals[id], &slots) }
    }

    /// Templates share a rule by asking for some of its members, as in
    /// `general_violation[{"msg": msg, "field": "containers"}]`. The copy leaves out the others.
    ///
    /// `slot` is where the loop over the set puts a member, and `rest` starts with the pattern.
    pub(super) fn copy_for_pattern(
        &mut self,
        id: NodeId,
        slot: Slot,
        rest: &[Step],
        slots: &Slots,
    ) -> NodeId {
        let wanted = wanted_fields(slot, rest, slots);
        if wanted.is_empty() || self.tree.nodes[id].role != Role::Set {
            return id;
        }
        let mut plan = self.originals[id].clone();
        let mut is_narrower = false;
        for definition in &mut plan.definitions {
            for (key, value) in &wanted {
                is_narrower |= narrow(&mut definition.branches[0], key, value);
            }
        }
        if is_narrower {
            self.copy(id, format!("{wanted:?}"), &plan, &vec![None; plan.slots])
        } else {
            id
        }
    }

    /// Gives the original past the limits, since that has all that the copy would.
    fn copy(&mut self, id: NodeId, known: String, plan: &Plan, slots: &Slots) -> NodeId {
        let key = (id, known);
        if let Some(copy) = self.copies.get(&key) {
            return *copy;
        }
        if self.copies_in_progress == MAX_COPIES_IN_PROGRESS
            || !plan.blocks().all(|block| self.has_room_to_copy(block, 1))
        {
            return id;
        }
        let copy = self.tree.add_copy(id);
        self.plans.push(Plan::default());
        self.behaviours.push(Behaviour::default());
        self.outcomes.push(Fact::Unknown);
        self.copies_in_progress += 1;
        self.node(copy, plan, slots);
        self.copies_in_progress -= 1;
        self.copies.insert(key, copy);
        copy
    }

    /// Takes the room, if there is enough.
    pub(super) fn has_room_to_copy(&mut self, steps: &[Step], times: usize) -> bool {
        if self.copied_parts <= MAX_COPIED_PARTS {
            walk(steps, &mut |_| self.copied_parts += times);
        }
        self.copied_parts <= MAX_COPIED_PARTS
    }
}

/// The keys under which an object's pattern has known strings, with those strings.
///
/// Only strings are taken, since equal numbers can be written and printed in different ways.
fn wanted_fields(
    slot: Slot,
    pattern: &[Step],
    slots: &Slots,
) -> Vec<(Value<'static>, Value<'static>)> {
    let is_member = |expr: &Expr| matches!(expr, Expr::Slot(own) if *own == slot);
    let key_of = |expr: &Expr| match expr {
        Expr::Path(head, keys) if is_member(head) && keys.len() == 1 => keys[0].scalar().cloned(),
        _ => None,
    };
    let mut wanted = Vec::new();
    let [Step::Shape(whole, Collection::Object, length), fields @ ..] = pattern else {
        return wanted;
    };
    for step in fields.iter().take(*length).take_while(|_| is_member(whole)) {
        let (field, value) = match step {
            Step::Let(_, field) => (field, None),
            Step::Equal(field, Expr::Scalar(value)) => (field, Some(value)),
            Step::Equal(field, Expr::Slot(slot)) => {
                (field, slots[*slot].as_ref().and_then(Folded::small))
            }
            _ => break,
        };
        let Some(key) = key_of(field) else { break };
        wanted.extend(value.filter(|it| it.as_str().is_some()).map(|it| (key, it.clone())));
    }
    wanted
}

/// Keeps a block from making objects with any other value under `key`, where its text shows how.
/// Says whether it changed the block.
fn narrow(block: &mut Block, key: &Value<'static>, wanted: &Value<'static>) -> bool {
    let [Expr::Collection(Collection::Object, terms)] = results(block) else { return false };
    // Of equal keys the last wins, and one that is computed may be equal to any.
    let last = terms.chunks(2).rfind(|entry| entry[0].scalar().is_none_or(|own| own == key));
    match last {
        Some([Expr::Scalar(_), Expr::Scalar(value)]) if value != wanted => {
            block.insert(0, Step::Test(Expr::Scalar(false.into())));
            true
        }
        Some([Expr::Scalar(_), Expr::Slot(slot)]) => {
            let slot = *slot;
            let found = block.iter().enumerate().find_map(|(index, step)| match step {
                Step::Scan(collection, own) if *own == slot => Some((index, collection.clone())),
                _ => None,
            });
            let Some((index, collection)) = found else { return false };
            let key = Expr::Scalar(wanted.clone());
            block[index] = Step::Let(slot + 1, Expr::Path(collection.into(), vec![key.clone()]));
            block.insert(index, Step::Let(slot, key));
            true
        }
        _ => false,
    }
}
