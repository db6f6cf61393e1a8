//! Runs the steps of a block.

use std::mem::replace;

use tollgate_json::same_text;

use super::context::{Mock, replaced};
use super::{Machine, Stop, optional};
use crate::code::{Address, expr, step, with};
use crate::value::Value;

/// A set under construction is rid of repeats each time that it has doubled from this size.
const FIRST_TIDYING: usize = 1024;

/// Takes what a block yields.
pub enum Sink<'a> {
    /// Only whether it yields matters.
    Nothing,
    /// Every result, in order.
    All(Vec<Value<'a>>),
    /// The members of a set, and the length at which to drop repeats.
    Members(Vec<Value<'a>>, usize),
    /// One value. A different one is a conflict.
    One { value: Option<Value<'a>>, has_yielded: bool, wants_more: bool, conflict: Address },
}

impl<'a> Sink<'a> {
    pub fn members() -> Self {
        Self::Members(Vec::new(), FIRST_TIDYING)
    }

    pub fn into_values(self) -> Vec<Value<'a>> {
        match self {
            Self::All(values) | Self::Members(values, _) => values,
            Self::Nothing | Self::One { .. } => Vec::new(),
        }
    }
}

/// True once the sink wants no more results.
type Done = Result<bool, Stop>;

impl<'a> Machine<'_, 'a> {
    /// Runs the steps from `at` on, once for each way in which they hold. Its only error is a
    /// conflict.
    #[inline]
    pub(super) fn run(&mut self, at: Address, sink: &mut Sink<'a>) -> Done {
        match self.steps(at, sink) {
            Err(Stop::Undefined) => Ok(false),
            other => other,
        }
    }

    fn steps(&mut self, mut at: Address, sink: &mut Sink<'a>) -> Done {
        let code = self.code;
        loop {
            let operand = |index: usize| code.word(at + index);
            let (holds, length) = match code.word(at) {
                step::TEST => (!matches!(self.value(operand(1))?, Value::Bool(false)), 2),
                step::EQUAL => (self.value(operand(1))? == self.value(operand(2))?, 3),
                step::IS_STRING => (self.is_string(at), 4),
                step::NOT_TEST => (
                    matches!(optional(self.value(operand(1)))?, None | Some(Value::Bool(false))),
                    2,
                ),
                step::LET => {
                    self.stack[self.frame + operand(1)] = self.value(operand(2))?;
                    (true, 3)
                }
                step::SHAPE => {
                    let length = match (self.value(operand(1))?, operand(2)) {
                        (Value::Array(array), expr::ARRAY) => array.items().len(),
                        (Value::Object(object), expr::OBJECT) => object.entries().len(),
                        _ => return Ok(false),
                    };
                    (length == operand(3), 4)
                }
                step::SCAN => {
                    let collection = self.unverified(operand(1))?;
                    return self.scan(&collection, operand(2), |it| it.run(at + 3, sink));
                }
                step::NOT => (!self.run(operand(1), &mut Sink::Nothing)?, 2),
                step::EVERY => {
                    let domain = self.value(operand(1))?;
                    let fails = |it: &mut Self| Ok(!it.run(operand(3), &mut Sink::Nothing)?);
                    (domain.is_collection() && !self.scan(&domain, operand(2), fails)?, 4)
                }
                step::WITH => return self.with(at + 1, sink),
                step::END_WITH => return self.after_with(at + 1, sink),
                _ => return self.yield_to(at + 1, sink),
            };
            if !holds {
                return Ok(false);
            }
            at += length;
        }
    }

    /// Whether the `step::IS_STRING` at this address holds.
    #[inline]
    pub(super) fn is_string(&self, at: Address) -> bool {
        let text = self.slot(self.code.word(at + 1)).as_str();
        text.is_some_and(|text| {
            text.len() == self.code.word(at + 3) && same_text(text, self.code.string(at + 2))
        })
    }

    /// Puts each key and value in the two slots, until `visit` gives true.
    fn scan(
        &mut self,
        collection: &Value<'a>,
        slot: usize,
        mut visit: impl FnMut(&mut Self) -> Done,
    ) -> Done {
        let slot = self.frame + slot;
        let mut remote = collection.as_object().and_then(|it| it.remote()).map(|it| it.members());
        for index in 0.. {
            let entry = match &mut remote {
                Some(members) => members.next(),
                None => collection.member(index),
            };
            let Some((key, value)) = entry else { break };
            tollgate_stack::step();
            self.stack[slot] = key;
            self.stack[slot + 1] = value;
            if visit(self)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn yield_to(&mut self, results: Address, sink: &mut Sink<'a>) -> Done {
        match sink {
            Sink::Nothing => return Ok(true),
            Sink::All(values) => {
                let length = values.len();
                let pushed = self
                    .code
                    .list(results)
                    .try_for_each(|it| self.value(it).map(|it| values.push(it)));
                pushed.inspect_err(|_| values.truncate(length))?;
            }
            Sink::Members(members, limit) => {
                members.push(self.value(self.code.word(results + 1))?);
                if members.len() >= *limit {
                    members.sort();
                    members.dedup();
                    *limit = FIRST_TIDYING.max(members.len() * 2);
                }
            }
            Sink::One { value, has_yielded, wants_more, conflict } => {
                let new = self.value(self.code.word(results + 1))?;
                match value {
                    Some(old) if *old != new => return Err(self.conflict(*conflict)),
                    Some(_) => {}
                    None => *value = Some(new),
                }
                *has_yielded = true;
                return Ok(!*wants_more);
            }
        }
        Ok(false)
    }

    #[inline(never)]
    fn with(&mut self, replacements: Address, sink: &mut Sink<'a>) -> Done {
        let code = self.code;
        let mut context = self.context.inherit();
        for at in code.records(replacements, 3) {
            let target = code.word(at + 1);
            let by = code.word(at + 2);
            match code.word(at) {
                with::CALLEE => context.mocks.push((target, Mock::Callee(by))),
                with::RESULT => context.mocks.push((target, Mock::Result(self.value(by)?))),
                root => {
                    let path = self.value(target)?.items().unwrap_or_default().to_vec();
                    let value = self.value(by)?;
                    match root {
                        with::INPUT => {
                            context.input = Some(replaced(context.input.as_ref(), &path, &value))
                        }
                        _ => context.replaced_data.push((path, value)),
                    }
                }
            }
        }
        self.outer_contexts.push(replace(&mut self.context, context));
        let done = self.run(replacements + 1 + code.word(replacements), sink);
        self.context = self.outer_contexts.pop().unwrap_or_default();
        done
    }

    /// Runs the rest outside of the `with`, and returns into it for the next way in which it holds.
    #[inline(never)]
    fn after_with(&mut self, rest: Address, sink: &mut Sink<'a>) -> Done {
        let outer = self.outer_contexts.pop().unwrap_or_default();
        let inner = replace(&mut self.context, outer);
        let done = self.run(rest, sink);
        self.outer_contexts.push(replace(&mut self.context, inner));
        done
    }
}
