//! Calls builtins and functions. The arguments are the top of the stack.

use std::mem::replace;

use super::context::{Context, Mock};
use super::{Machine, Outcome, Stop, optional};
use crate::builtins::{BUILTINS, Body, Call, printed};
use crate::code::{Address, FIRST_FUNCTION, node};
use crate::value::Value;

impl<'a> Machine<'_, 'a> {
    #[inline(never)]
    pub(super) fn call(&mut self, at: Address) -> Outcome<'a> {
        let first = self.stack.len();
        let pushed = self.code.list(at + 2).try_for_each(|argument| {
            let value = self.value(argument)?;
            self.stack.push(value);
            Ok(())
        });
        let callee = self.code.word(at + 1);
        let outcome = pushed.and_then(|()| {
            match self.context.mocks.iter().rfind(|(replaced, _)| *replaced == callee) {
                None => self.invoke(callee, first),
                Some((_, Mock::Result(value))) => Ok(value.clone()),
                Some((_, Mock::Callee(other))) => self.invoke_unmocked(*other, first),
            }
        });
        self.stack.truncate(first);
        outcome
    }

    /// Within a replacement nothing is replaced, so that it can call the function that it replaces.
    #[cold]
    fn invoke_unmocked(&mut self, callee: usize, first: usize) -> Outcome<'a> {
        let mut context = self.context.inherit();
        context.mocks.clear();
        let outer = replace(&mut self.context, context);
        let outcome = self.invoke(callee, first);
        self.context = outer;
        outcome
    }

    #[inline]
    fn invoke(&mut self, callee: usize, first: usize) -> Outcome<'a> {
        let arguments = &self.stack[first..];
        let result = match BUILTINS.get(callee).map(|builtin| builtin.body) {
            None => self.function(callee, first)?,
            Some(Body::Pure(run)) => run(&Call { arguments, patterns: &self.patterns }),
            Some(Body::Rare) => self.rare(BUILTINS[callee].name, arguments),
            Some(Body::Now) => Some(self.host.now_ns().into()),
            Some(Body::Print) => {
                self.host.print(&printed(arguments, " "));
                Some(true.into())
            }
            Some(Body::Refused(_)) => None,
        };
        result.ok_or(Stop::Undefined)
    }

    #[inline(never)]
    fn function(&mut self, callee: usize, first: usize) -> Result<Option<Value<'a>>, Stop> {
        let node = self.code.node(callee - FIRST_FUNCTION);
        let arguments = first..self.stack.len();
        let place = match self.code.word(node + node::IS_REMEMBERED) {
            0 => None,
            _ => Context::place_of_call(callee, &self.stack[first..]),
        };
        if let Some(known) =
            place.and_then(|it| self.context.call(it, callee, &self.stack[first..]))
        {
            return Ok(known.clone());
        }
        let result = optional(self.in_frame(node, first, Self::single_value))?;
        if let Some(place) = place {
            self.context.remember_call(place, callee, &self.stack[arguments], result.clone());
        }
        Ok(result)
    }

    #[cold]
    fn rare(&self, name: &str, arguments: &[Value<'a>]) -> Option<Value<'a>> {
        let result = self.host.call_builtin(name, &Value::array(arguments.to_vec()).to_term())?;
        Value::from_term(result)
    }
}
