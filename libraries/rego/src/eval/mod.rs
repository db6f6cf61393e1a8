//! Evaluates a program in place.

mod calls;
mod context;
mod documents;
mod exprs;
mod rules;
mod steps;

use self::context::Context;
use crate::builtins::Patterns;
use crate::code::{ABSENT, Address, Code, header};
use crate::error::Error;
use crate::host::Host;
use crate::value::Value;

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
    let patterns = code.records(code.word(header::PATTERNS), 4);
    let mut machine = Machine {
        code,
        host,
        data,
        patterns: Patterns::new(patterns.map(|at| (code.string(at), code.bytes(at + 2))).collect()),
        stack: Vec::with_capacity(64),
        frame: 0,
        context: Context::new(input),
        outer_contexts: Vec::new(),
        conflict: ABSENT,
    };
    let outcome = machine.node_value(code.word(header::ENTRYPOINT));
    machine.patterns.check()?;
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Undefined) => Ok(None),
        Err(Stop::Conflict) => {
            Err(Error::Conflict(String::from_utf8_lossy(code.bytes(machine.conflict)).into()))
        }
    }
}

/// Why an expression has no value.
#[derive(Clone, Copy)]
enum Stop {
    Undefined,
    /// Its report is kept in the machine, so that a step's result fits one register.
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
    /// The slots of each rule that is being evaluated, and the arguments of calls.
    stack: Vec<Value<'a>>,
    /// Where the slots of the innermost rule start.
    frame: usize,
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

    #[inline]
    fn slot(&self, slot: usize) -> &Value<'a> {
        &self.stack[self.frame + slot]
    }

    /// What `evaluate` gives, which is called only once for each place and context.
    #[inline]
    fn cached(
        &mut self,
        place: usize,
        evaluate: impl FnOnce(&mut Self) -> Outcome<'a>,
    ) -> Outcome<'a> {
        if let Some(Some(known)) = self.context.cache.get(place) {
            return known.clone().ok_or(Stop::Undefined);
        }
        let value = optional(evaluate(self))?;
        if self.context.cache.is_empty() {
            self.context.cache.resize_with(self.code.word(header::CACHE_SIZE), || None);
        }
        self.context.cache[place] = Some(value.clone());
        value.ok_or(Stop::Undefined)
    }
}
