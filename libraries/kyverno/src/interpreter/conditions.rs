//! The conditions of `preconditions` and `deny`, and the messages that go with them.

use tollgate_cel::Arena;

use super::code::{Node, Op, Writer, corrupt};
use super::error::Result;
use super::scope::Scope;
use super::{operators, variables};
use crate::document::{Condition, Conditions, Operator};

/// A group of those in `any`, or null, and then each of those in `all`. With neither, it is empty.
pub fn write(writer: &mut Writer, conditions: &Conditions, arena: &Arena) {
    let write_one = |writer: &mut Writer, condition: &Condition| {
        writer.node(Op::Group, |writer| {
            writer.number(Op::Int, condition.operator as i64);
            variables::write_json(writer, condition.key.as_ref(), arena);
            variables::write_json(writer, condition.value.as_ref(), arena);
            variables::write_message(writer, &condition.message, arena);
        })
    };
    if conditions.any.is_none() && conditions.all.is_empty() {
        return writer.mark(Op::Group);
    }
    writer.node(Op::Group, |writer| {
        match &conditions.any {
            Some(any) => writer.node(Op::Group, |it| any.iter().for_each(|one| write_one(it, one))),
            None => writer.mark(Op::Null),
        }
        conditions.all.iter().for_each(|condition| write_one(writer, condition));
    });
}

/// The messages of the conditions that hold, or None if the whole does not.
pub fn check<'a>(scope: Scope<'a>, conditions: Node<'a>) -> Result<Option<Vec<Node<'a>>>> {
    let mut messages = Vec::new();
    let mut holds = |condition: Node<'a>| -> Result<bool> {
        let [operator, key, value, message] = condition.parts();
        let operator = Operator::numbered(operator.number() as usize).ok_or_else(corrupt)?;
        let key = variables::fill(scope, key)?;
        let value = variables::fill(scope, value)?;
        let holds = operators::compare(operator, key, value);
        if holds && !message.is_empty() {
            messages.push(message);
        }
        Ok(holds)
    };
    let mut all = conditions.children();
    let any = all.take_one();
    let mut has_any = any.op != Op::Group;
    for condition in any.children() {
        if holds(condition)? {
            has_any = true;
            break;
        }
    }
    // These are evaluated even if none of `any` held, since one of them may be an error.
    for condition in all {
        if !holds(condition)? {
            return Ok(None);
        }
    }
    Ok(has_any.then_some(messages))
}

pub fn hold<'a>(scope: Scope<'a>, conditions: Node<'a>) -> Result<bool> {
    Ok(conditions.is_empty() || check(scope, conditions)?.is_some())
}

/// The same, for conditions that are not code yet.
pub fn hold_written(scope: Scope, conditions: &Conditions) -> Result<bool> {
    let arena = scope.arena();
    hold(scope, Node::written(arena, |writer| write(writer, conditions, arena))?)
}
