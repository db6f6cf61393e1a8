//! Evaluates a program in place.

mod calls;
mod context;
mod documents;
mod exprs;
mod rules;
mod steps;

use self::context::Context;
use crate::builtins::Patterns;
use crate::code::{Address, Code, header};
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
        constants: vec![None; code.word(header::CONSTANTS)],
        stack: Vec::with_capacity(64),
        frame: 0,
        context: Context::new(input),
        outer_contexts: Vec::new(),
    };
    let outcome = machine.node_value(code.word(header::ENTRYPOINT));
    machine.patterns.check()?;
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Undefined) => Ok(None),
        Err(Stop::Conflict(report)) => {
            Err(Error::Conflict(String::from_utf8_lossy(code.bytes(report)).into()))
        }
    }
}

/// Why an expression has no value.
#[derive(Clone, Copy)]
enum Stop {
    Undefined,
    /// With the address of its report.
    Conflict(Address),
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
    /// The program's constant collections, each built when it is first used.
    constants: Vec<Option<Value<'a>>>,
    /// The slots of each rule that is being evaluated, and the arguments of calls.
    stack: Vec<Value<'a>>,
    /// Where the slots of the innermost rule start.
    frame: usize,
    context: Context<'a>,
    /// The context around each `with` that is in force.
    outer_contexts: Vec<Context<'a>>,
}
