//! CEL's grammar, read into a tree in which every node knows its place in the source.
//!
//! The `cel` crate's parser is not used because it returns no positions and expands macros into
//! loops. Carets need the first, and the evaluator runs each macro directly.

mod error;
mod lexer;
mod parser;
mod quoted;

pub use error::{CompileError, Located, Problem};
pub use parser::parse;

use crate::code::{MAX_DEPTH, Op};

pub const TOO_DEEP: Problem = Problem::TooLarge("the expression nests too deeply");

#[derive(Clone, Debug, PartialEq)]
pub enum Kind<'s> {
    /// A null, boolean or number, as its operation and its bits.
    Scalar(Op, u64),
    String(String),
    Bytes(Vec<u8>),
    Name(&'s str),
    /// A name after a leading dot, which no macro's variable hides.
    RootedName(&'s str),
    Select(&'s str),
    OptionalSelect(&'s str),
    /// A function or an operator.
    Call(&'s str),
    /// A function whose first child stood before the dot.
    Method(&'s str),
    /// Its children alternate between field name and value.
    Object(String),
    /// A node that the program holds just as it was written.
    Plain(Op),
}

#[derive(Debug)]
pub struct Expr<'s> {
    pub at: usize,
    pub kind: Kind<'s>,
    pub children: Vec<Self>,
    height: usize,
}

impl<'s> Expr<'s> {
    /// Refuses a tall tree, so that whatever walks or drops one may recurse.
    fn new(at: usize, kind: Kind<'s>, children: Vec<Self>) -> Located<Self> {
        let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
        if height > MAX_DEPTH { TOO_DEEP.at(at) } else { Ok(Self { at, kind, children, height }) }
    }

    /// The text of a name and the selections after it, such as `a.b.c`.
    pub fn dotted(&self) -> Option<String> {
        match self.kind {
            Kind::Name(name) | Kind::RootedName(name) => Some(name.into()),
            Kind::Select(field) => Some(self.children[0].dotted()? + "." + field),
            _ => None,
        }
    }

    /// The node that a chain of selections starts from.
    pub fn head(&self) -> &Self {
        let mut head = self;
        while let Kind::Select(_) = head.kind {
            head = &head.children[0];
        }
        head
    }
}
