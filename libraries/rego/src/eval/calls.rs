//! Calls builtins and functions, on the values in a list of registers.

use std::mem::replace;

use super::context::{Context, Mock};
use super::{Machine, Outcome, Stop, optional};
use crate::builtins::{BUILTINS, Body, Call, printed};
use crate::code::{Address, FIRST_FUNCTION, node, number};
use crate::value::Value;

impl<'a> Machine<'_, 'a> {
    #[inline(always)]
    pub(super) fn call(&mut self, callee: usize, arguments: Address) -> Outcome<'a> {
        if !self.context.mocks.is_empty() {
            return self.call_under_mocks(callee, arguments);
        }
        let Some(builtin) = BUILTINS.get(callee) else { return self.function(callee, arguments) };
        let read = |word| self.read(number(word));
        let (Body::Pure(run), words @ [first, ..]) = (builtin.body, self.code.words(arguments))
        else {
            return self.invoke(callee, arguments);
        };
        // Nearly all take up to three arguments, which then need no loop and no allocation.
        let values = [read(first), read(&words[words.len() / 2]), read(&words[words.len() - 1])];
        let Some(arguments) = values.get(..words.len()) else {
            return self.invoke(callee, arguments);
        };
        run(&Call { arguments, patterns: &self.patterns }).ok_or(Stop::Undefined)
    }

    #[cold]
    fn call_under_mocks(&mut self, callee: usize, arguments: Address) -> Outcome<'a> {
        match self.context.mocks.iter().rfind(|(replaced, _)| *replaced == callee) {
            None => self.invoke(callee, arguments),
            Some((_, Mock::Result(value))) => Ok(value.clone()),
            Some(&(_, Mock::Callee(other))) => {
                // Within a replacement nothing is replaced, so it can call what it replaces.
                let mut context = self.context.inherit();
                context.mocks.clear();
                let outer = replace(&mut self.context, context);
                let outcome = self.invoke(other, arguments);
                self.context = outer;
                outcome
            }
        }
    }

    /// Calls any callee, with no regard to what replaces it.
    #[inline(never)]
    fn invoke(&mut self, callee: usize, arguments: Address) -> Outcome<'a> {
        let Some(builtin) = BUILTINS.get(callee) else { return self.function(callee, arguments) };
        let arguments: Vec<_> = self.code.list(arguments).map(|it| self.read(it)).collect();
        let call = Call { arguments: &arguments, patterns: &self.patterns };
        let result = match builtin.body {
            Body::Pure(run) => run(&call),
            Body::Rare | Body::ExternalData => {
                let arguments = Value::array(call.to_vec()).to_term();
                self.host.call_builtin(builtin.name, &arguments).and_then(Value::from_term)
            }
            Body::Now => Some(self.host.now_ns().into()),
            Body::Print => {
                self.host.print(&printed(&arguments, " "));
                Some(true.into())
            }
            Body::Refused(_) => None,
        };
        result.ok_or(Stop::Undefined)
    }

    #[inline(never)]
    fn function(&mut self, callee: usize, arguments: Address) -> Outcome<'a> {
        let code = self.code;
        let node = code.node(callee - FIRST_FUNCTION);
        let size = code.word(node + node::REGISTERS);
        let copies = self.top..self.top + code.word(arguments);
        self.reserve(copies.len());
        for (place, argument) in copies.clone().zip(code.list(arguments)) {
            self.store(place, self.read(argument).copy());
        }
        let place = match code.word(node + node::IS_REMEMBERED) {
            0 => None,
            _ => Context::place_of_call(callee, &self.stack[copies.clone()]),
        };
        if let Some(place) = place
            && let Some(known) = self.context.call(place, callee, &self.stack[copies.clone()])
        {
            return known.as_ref().map(Value::copy).ok_or(Stop::Undefined);
        }
        let outcome = self.in_frame(size, |it| it.single_value(code.word(node + node::BRANCHES)));
        let Some(place) = place else { return outcome };
        let result = optional(outcome)?;
        self.context.remember_call(place, callee, &self.stack[copies], result.clone());
        result.ok_or(Stop::Undefined)
    }
}
