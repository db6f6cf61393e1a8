//! Enters and leaves the context of a `with`.

use std::mem::replace;

use super::Machine;
use super::context::{Mock, replaced};
use super::steps::{Done, Sink};
use crate::code::{Address, with};

impl<'a> Machine<'_, 'a> {
    #[inline(never)]
    pub(super) fn with(
        &mut self,
        replacements: Address,
        rest: Address,
        sink: &mut Sink<'a>,
    ) -> Done {
        let mut context = self.context.inherit();
        for [kind, target, by] in self.code.records(replacements) {
            let path = || self.read(target).items().unwrap_or_default();
            match kind {
                with::CALLEE => context.mocks.push((target, Mock::Callee(by))),
                with::RESULT => context.mocks.push((target, Mock::Result(self.read(by).clone()))),
                with::INPUT => {
                    context.input = Some(replaced(context.input.as_ref(), path(), self.read(by)));
                }
                _ => context.replaced_data.push((path().to_vec(), self.read(by).clone())),
            }
        }
        self.outer_contexts.push(replace(&mut self.context, context));
        let done = self.run(rest, sink);
        self.context = self.outer_contexts.pop().unwrap_or_default();
        done
    }

    /// Runs the rest outside of the `with`, and returns into it for the next way in which it holds.
    #[inline(never)]
    pub(super) fn after_with(&mut self, rest: Address, sink: &mut Sink<'a>) -> Done {
        let outer = self.outer_contexts.pop().unwrap_or_default();
        let inner = replace(&mut self.context, outer);
        let done = self.run(rest, sink);
        self.outer_contexts.push(replace(&mut self.context, inner));
        done
    }
}
