//! Evaluates a program in place.
//!
//! In Wasm a call costs as much as a simple step does. So the common steps are written out in one
//! loop, and the functions around it say whether they are to be inlined.

mod calls;
mod collections;
mod context;
mod documents;
mod rules;
mod steps;
mod with;

use std::mem::replace;

use self::context::Context;
use crate::builtins::Patterns;
use crate::code::{ABSENT, Address, Code, Register, header, is_global, scalar};
use crate::error::Error;
use crate::host::Host;
use crate::value::Value;

/// Enough for most programs, so that the stack is allocated once.
const SPARE_REGISTERS: usize = 64;

/// The value of a program's entrypoint, or None if that is undefined.
///
/// `data` is the part of Rego's `data` that no rule makes. `program` must be as it was compiled:
/// other bytes may cause a panic.
pub fn evaluate<'a>(
    program: &'a [u8],
    input: Option<Value<'a>>,
    data: Value<'a>,
    host: &dyn Host,
) -> Result<Option<Value<'a>>, Error> {
    let code = Code::new(program)?;
    let pattern = |[source, length, tables, size]: [usize; 4]| {
        (code.string(source, length), code.bytes(tables, size))
    };
    let globals = code.records(code.word(header::GLOBALS));
    let mut stack = Vec::with_capacity(globals.len() + SPARE_REGISTERS);
    stack.extend(globals.map(|words| scalar_value(code, words)));
    let mut machine = Machine {
        code,
        host,
        data,
        patterns: Patterns::new(code.records(code.word(header::PATTERNS)).map(pattern).collect()),
        are_defined: vec![None; stack.len()],
        frame: stack.len(),
        top: stack.len(),
        stack,
        context: Context::new(input),
        outer_contexts: Vec::new(),
        conflict: ABSENT,
    };
    let outcome = machine.node_value(code.word(header::ENTRYPOINT));
    machine.release_from(0);
    machine.patterns.check()?;
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Undefined) => Ok(None),
        Err(Stop::Conflict) => {
            let [offset, length] = code.record(machine.conflict);
            Err(Error::Conflict(String::from_utf8_lossy(code.bytes(offset, length)).into()))
        }
    }
}

#[inline(always)]
fn scalar_value(code: Code<'_>, [kind, a, b]: [usize; scalar::LENGTH]) -> Value<'_> {
    match kind {
        scalar::STRING => code.string(a, b).into(),
        scalar::BOOL => Value::Bool(a == 1),
        scalar::INT => Value::Int(a as i64 | (b as i64) << 32),
        scalar::DECIMAL => Value::Decimal(code.string(a, b).into()),
        _ => Value::Null,
    }
}

/// Why a step gives no value.
#[derive(Clone, Copy)]
enum Stop {
    Undefined,
    /// Its report is kept in the machine, so that a block's result is one byte.
    Conflict,
}

type Outcome<'a> = Result<Value<'a>, Stop>;

/// None for undefined, which leaves only a conflict as the error.
#[inline]
fn optional(outcome: Outcome<'_>) -> Result<Option<Value<'_>>, Stop> {
    match outcome {
        Err(Stop::Undefined) => Ok(None),
        other => other.map(Some),
    }
}

struct Machine<'h, 'a> {
    code: Code<'a>,
    host: &'h dyn Host,
    data: Value<'a>,
    patterns: Patterns<'a>,
    /// The globals, and then the frame of each rule and function that is being evaluated. A function
    /// leaves its values there, until they are overwritten or the rule that called it ends.
    stack: Vec<Value<'a>>,
    /// Where the innermost frame starts.
    frame: usize,
    /// Where it ends.
    top: usize,
    /// For each global whose `step::ONCE` has run, whether that gave a value.
    are_defined: Vec<Option<bool>>,
    context: Context<'a>,
    /// The context around each `with` that is in force.
    outer_contexts: Vec<Context<'a>>,
    /// The address of the report of the conflict that ends the evaluation.
    conflict: Address,
}

impl<'a> Machine<'_, 'a> {
    #[cold]
    fn conflict(&mut self, report: Address) -> Stop {
        self.conflict = report;
        Stop::Conflict
    }

    #[inline(always)]
    fn place(&self, register: Register) -> usize {
        register / 2 + if is_global(register) { 0 } else { self.frame }
    }

    #[inline(always)]
    fn read(&self, register: Register) -> &Value<'a> {
        &self.stack[self.place(register)]
    }

    #[inline(always)]
    fn store(&mut self, place: usize, value: Value<'a>) {
        replace(&mut self.stack[place], value).release();
    }

    /// Makes sure that the stack has room for a frame above the innermost.
    #[inline(always)]
    fn reserve(&mut self, size: usize) {
        if self.stack.len() < self.top + size {
            self.grow(self.top + size);
        }
    }

    #[inline(never)]
    fn grow(&mut self, length: usize) {
        self.stack.resize_with(length, Value::default);
    }

    #[inline(never)]
    fn release_from(&mut self, place: usize) {
        self.stack.drain(place..).for_each(Value::release);
    }

    #[inline(always)]
    fn in_frame<T>(&mut self, size: usize, run: impl FnOnce(&mut Self) -> T) -> T {
        self.reserve(size);
        let outer = replace(&mut self.frame, self.top);
        self.top += size;
        let outcome = run(self);
        self.top = replace(&mut self.frame, outer);
        outcome
    }
}
