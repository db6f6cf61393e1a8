//! Evaluation, by walking a program's nodes where they lie.
//!
//! A tree walk needs no set-up, which for one short request matters more than the speed of a
//! long loop. Recursion is counted, so not even damaged bytes can exhaust the stack.

mod literals;
mod macros;
mod select;

use tollgate_stack::{Frame, within};

use crate::Arena;
use crate::code::{MAX_DEPTH, Node, Op, Program};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::host::Host;
use crate::library::{self, MAX_ARGUMENTS};
use crate::value::Value;

/// Kubernetes prices `variables.name` as an input and a field.
const VARIABLE_PRICE: u64 = 2;

/// Evaluates the expressions of one program against one set of inputs. Inputs and variables are
/// worked out on first use, and remembered for as long as the session lasts.
pub struct Session<'a> {
    program: Program<'a>,
    cx: Context<'a>,
    slots: Vec<Option<Result<Value<'a>>>>,
    /// The variables of the enclosing macros. Those of the expression under way start at `base`.
    locals: Vec<Value<'a>>,
    base: usize,
    depth: usize,
    budget: u64,
    spent: u64,
}

impl<'a> Session<'a> {
    /// `budget` is what all of the session's expressions may cost together.
    pub fn new(
        program: Program<'a>,
        host: &'a dyn Host<'a>,
        arena: &'a Arena,
        budget: u64,
    ) -> Self {
        let cx = Context::new(arena, host);
        let slots = vec![None; program.slots()];
        Self { program, cx, slots, locals: Vec::new(), base: 0, depth: 0, budget, spent: 0 }
    }

    /// A session with another host and a new budget, which keeps the inputs and variables that
    /// this one has worked out, and does not charge for them again.
    pub fn continued(mut self, host: &'a dyn Host<'a>, budget: u64) -> Self {
        self.cx = Context::new(self.cx.arena, host);
        Self { budget, spent: 0, ..self }
    }

    /// The value of the expression that [`crate::Compiler::expression`] gave this number.
    pub fn evaluate(&mut self, number: usize) -> Result<Value<'a>> {
        self.metered(self.program.root(number)?)
    }

    /// What the session's expressions have cost so far, at Kubernetes' prices.
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// Evaluates a whole expression or variable, which has a cost limit of its own.
    #[inline(never)]
    fn metered(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        let outer = (self.cx.cost.replace(0), self.base);
        self.base = self.locals.len();
        let result = self.eval(node);
        self.spent = self.spent.saturating_add(self.cx.cost.replace(outer.0));
        self.base = outer.1;
        match result {
            Err(error) if error.kind() == ErrorKind::Host => Err(error),
            _ if self.spent > self.budget => Err(over_budget()),
            result => result,
        }
    }

    /// Most nodes are names, fields and calls. Those are told apart in the caller, since a call to
    /// a function costs more in Wasm than reading a name does. Without optimisation, the copies
    /// would make the frames too large for the deepest program.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn eval(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        match node.op {
            Op::Local => return self.local(node),
            Op::Variable if let Some(Some(Ok(known))) = self.slots.get(node.a()) => {
                return self.cx.charge(VARIABLE_PRICE).map(|()| *known);
            }
            _ if self.depth > MAX_DEPTH => return Err(Error::corrupt()),
            _ => {}
        }
        self.depth += 1;
        let result = match node.op {
            Op::Select | Op::OptionalSelect | Op::Has => self.select(node),
            Op::Call => self.call(node),
            _ => self.eval_other(node),
        };
        self.depth -= 1;
        result
    }

    #[inline(never)]
    fn eval_other(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        match node.op {
            Op::Null => Ok(Value::Null),
            Op::Bool => Ok(Value::Bool(node.a() != 0)),
            Op::Int => Ok(Value::Int(node.bits() as i64)),
            Op::Uint => Ok(Value::Uint(node.bits())),
            Op::Double => Ok(Value::Double(f64::from_bits(node.bits()))),
            Op::String => node.text().map(Value::String),
            Op::Bytes => Ok(Value::Bytes(node.bytes())),
            Op::Type => node.text().map(Value::Type),
            Op::Input | Op::Variable | Op::Constant => self.remembered(node),
            Op::Index | Op::OptionalIndex => self.index(node),
            Op::And | Op::Or => self.logic(node),
            Op::Conditional => self.conditional(node),
            Op::List => self.list(node),
            Op::Map | Op::Object => self.map(node),
            Op::OptionalOr | Op::OptionalOrValue => self.fallback(node),
            Op::OptionalMap | Op::OptionalFlatMap => self.map_optional(node),
            Op::Corrupt | Op::IfPresent => Err(Error::corrupt()),
            _ => self.comprehension(node),
        }
    }

    #[inline(always)]
    fn local(&self, node: Node) -> Result<Value<'a>> {
        self.cx.charge(1)?;
        self.locals.get(self.base.wrapping_add(node.a())).copied().ok_or_else(Error::corrupt)
    }

    #[inline(never)]
    fn remembered(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        self.cx.charge(match node.op {
            Op::Variable => VARIABLE_PRICE,
            Op::Input => 1,
            _ => 0,
        })?;
        if let Some(known) = self.slots.get(node.a()).ok_or_else(Error::corrupt)? {
            return known.clone();
        }
        let result = match node.op {
            Op::Input => self.cx.host.input(node.child(0).text()?, self.cx.arena),
            Op::Variable => {
                let name = || node.child(0).text().unwrap_or_default();
                let frame = || Frame::named(format_args!("variables.{}", name()));
                within(frame, || self.metered(node.child(1)))
                    .map_err(|it| in_variable(it, node.child(0)))
            }
            _ => {
                // Kubernetes builds constants ahead of the request, at no charge.
                let cost = self.cx.cost.replace(0);
                let result = self.eval(node.child(0));
                self.cx.cost.set(cost);
                result
            }
        };
        self.slots[node.a()] = Some(result.clone());
        result
    }

    #[inline(never)]
    fn logic(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        let mut vote = Vote::new(node.op == Op::Or);
        for operand in node.children() {
            if vote.decides(self.eval(operand))? {
                break;
            }
        }
        vote.result()
    }

    fn test(&mut self, node: Node<'a>) -> Result<bool> {
        let Value::Bool(holds) = self.eval(node)? else { return Err(Error::overload()) };
        Ok(holds)
    }

    #[inline(never)]
    fn conditional(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        let branch = if self.test(node.child(0))? { 1 } else { 2 };
        self.eval(node.child(branch))
    }

    #[inline(never)]
    fn call(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        let function = library::numbered(node.a()).ok_or_else(Error::corrupt)?;
        let mut arguments = [Value::Null; MAX_ARGUMENTS];
        let arguments = arguments.get_mut(..node.child_count()).ok_or_else(Error::corrupt)?;
        for (index, argument) in arguments.iter_mut().enumerate() {
            *argument = self.eval(node.child(index))?;
        }
        self.cx.tables.set(node.attachment());
        (function.run)(&self.cx, arguments).map_err(|error| function.explain(error, arguments))
    }

    #[inline(never)]
    fn fallback(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        match self.eval(node.child(0))? {
            Value::Optional(None) => self.eval(node.child(1)),
            Value::Optional(Some(value)) if node.op == Op::OptionalOrValue => Ok(*value),
            // Like cel-go, this lets through a value that is no optional.
            present => Ok(present),
        }
    }
}

/// The rule of `&&`, `||`, `all` and `exists`: one deciding operand outweighs the others' errors.
struct Vote {
    deciding: bool,
    so_far: Result<bool>,
}

impl Vote {
    fn new(deciding: bool) -> Self {
        Self { deciding, so_far: Ok(!deciding) }
    }

    #[inline]
    fn decides(&mut self, operand: Result<Value>) -> Result<bool> {
        match operand {
            Ok(Value::Bool(value)) if value == self.deciding => {
                self.so_far = Ok(value);
                return Ok(true);
            }
            Ok(Value::Bool(_)) => {}
            Err(error) if error.is_fatal() => return Err(error),
            _ if self.so_far.is_err() => {}
            other => self.so_far = Err(other.err().unwrap_or_else(Error::overload)),
        }
        Ok(false)
    }

    fn result<'a>(self) -> Result<Value<'a>> {
        self.so_far.map(Value::Bool)
    }
}

#[cold]
fn over_budget() -> Error {
    let message = "validation failed due to running out of cost budget, no further validation \
                   rules will be run";
    Error::new(ErrorKind::Budget, format_args!("{message}"))
}

/// A variable over its own cost limit is an ordinary error to the expression that reads it.
#[cold]
fn in_variable(error: Error, name: Node) -> Error {
    let kind = match error.kind() {
        ErrorKind::Budget | ErrorKind::Host | ErrorKind::Corrupt => return error,
        ErrorKind::CostLimit => ErrorKind::Invalid,
        kind => kind,
    };
    let name = name.text().unwrap_or_default();
    Error::new(kind, format_args!("composited variable {name:?} fails to evaluate: {error}"))
}
