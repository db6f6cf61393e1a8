//! Turns expressions into a program: resolves names, checks literals, and notes what is read.
//!
//! All expressions of a policy share one program, so that they share its inputs and variables.
//! Types are left to the checker, so some expressions compile that Kubernetes would refuse.

mod calls;
mod lower;
mod macros;
mod names;
mod reads;

use std::collections::BTreeMap;

use self::lower::{Lowered, Lowering};
pub use self::macros::form;
pub use self::names::TYPES;
use self::reads::Reads;
use crate::code::{Op, Writer};
use crate::syntax::{self, CompileError};

/// The number of arguments of an extension that takes one or more. It gets them as one list.
pub const ANY_NUMBER: usize = usize::MAX;

/// What an expression may refer to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scope<'s> {
    /// The names that [`crate::Host::input`] answers for. A name may hold dots.
    pub inputs: &'s [&'s str],
    /// Names that are declared but always null here.
    pub nulls: &'s [&'s str],
    /// Whether `variables.NAME` reads the variables compiled so far.
    pub variables: bool,
    /// Whether `Object{...}` and `JSONPatch{...}` may be written.
    pub mutations: bool,
    /// Whether the `lookup` functions may be called.
    pub lookups: bool,
    /// The embedder's own functions, each with how many arguments it takes. A method's name starts
    /// with a dot, and its receiver counts. Naming `cel.bind` allows that macro.
    pub extensions: &'s [(&'s str, usize)],
}

/// Collects expressions into one program.
pub struct Compiler {
    program: Shared,
    roots: Vec<u32>,
}

/// What the expressions of one program have in common.
struct Shared {
    writer: Writer,
    reads: Reads,
    inputs: BTreeMap<String, u32>,
    variables: BTreeMap<String, Lowered>,
    looks_up: bool,
}

impl Default for Compiler {
    fn default() -> Self {
        let (reads, inputs, variables) = Default::default();
        let program = Shared { writer: Writer::new(), reads, inputs, variables, looks_up: false };
        Self { program, roots: Vec::new() }
    }
}

impl Compiler {
    /// Adds an expression, and gives its number. Expressions and texts count up together from 0.
    pub fn expression(&mut self, source: &str, scope: Scope) -> Result<usize, CompileError> {
        let lowered = self.lower(source, scope)?;
        self.program.reads.whole(&lowered.origins);
        Ok(self.root(lowered.node))
    }

    /// Adds `variables.NAME` for the expressions that follow.
    pub fn variable(&mut self, name: &str, source: &str, scope: Scope) -> Result<(), CompileError> {
        let body = self.lower(source, scope)?;
        let label = self.program.writer.text(Op::String, name.as_bytes(), &[]);
        let node = self.program.writer.remembered(Op::Variable, &[label, body.node]);
        let variable = Lowered { node, height: body.height + 1, constant: false, ..body };
        self.program.variables.insert(name.into(), variable);
        Ok(())
    }

    /// Stores a text for [`crate::Program::text`], and gives its number. Evaluated, it is a string.
    pub fn text(&mut self, text: &str) -> usize {
        let node = self.program.writer.text(Op::String, text.as_bytes(), &[]);
        self.root(node)
    }

    /// Ends the program.
    pub fn finish(self) -> Compiled {
        let Shared { writer, reads, looks_up, .. } = self.program;
        Compiled { bytes: writer.finish(&self.roots), looks_up, reads }
    }

    fn root(&mut self, node: u32) -> usize {
        self.roots.push(node);
        self.roots.len() - 1
    }

    fn lower(&mut self, source: &str, scope: Scope) -> Result<Lowered, CompileError> {
        let mut lowering = Lowering { program: &mut self.program, scope, locals: Vec::new() };
        let lowered = syntax::parse(source).and_then(|expr| lowering.lower(&expr));
        lowered.map_err(|located| {
            let mut error = CompileError::new(source, *located);
            error.suggestion = lowering.suggestion(&error.problem);
            error
        })
    }
}

/// A program, and what it needs of its host.
#[derive(Debug)]
pub struct Compiled {
    /// What [`crate::Program::new`] takes. They suit only this version of the crate.
    pub bytes: Vec<u8>,
    /// Whether any expression calls a `lookup` function.
    pub looks_up: bool,
    reads: Reads,
}

impl Compiled {
    /// Whether any expression or variable names this input.
    pub fn uses(&self, input: &str) -> bool {
        self.reads.uses(input)
    }

    /// JSON Pointers to all that can be read of an input, or `None` if that is the whole of it.
    /// A pointer has no indexes, applies to every item of a list, and covers everything below it.
    pub fn reads(&self, input: &str) -> Option<Vec<String>> {
        self.reads.pointers(input)
    }
}
