//! Rego's syntax tree, and the parser for both versions of the language.

#![allow(missing_docs, reason = "the parts have the names that Rego's grammar gives them")]

mod bodies;
mod cursor;
mod prints;
mod rules;
mod terms;

pub use cursor::MAX_DEPTH;
pub use rules::{Unparsed, parse_alone};
pub(crate) use rules::{parse, parse_name};

use crate::error::Position;
use crate::value::Value;

/// The version of the language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// `if`, `contains`, `in` and `every` are keywords only once they are imported.
    V0,
    /// They always are, a rule's body follows `if`, and the deprecated builtins are gone.
    V1,
}

pub struct Module {
    pub at: Position,
    pub package: Vec<String>,
    pub comments: Vec<Comment>,
    pub imports: Vec<Import>,
    pub rules: Vec<Rule>,
    /// V1 also for a module that imports `rego.v1`.
    pub version: Version,
}

pub struct Comment {
    pub at: Position,
    /// The rest of the line after the `#`.
    pub text: String,
    pub starts_line: bool,
}

pub struct Import {
    pub at: Position,
    pub path: Vec<String>,
    /// The name by which the module knows it.
    pub name: String,
    pub has_alias: bool,
}

/// The bodies of a chain, as in `a { b } { c }`, are rules with one position.
#[derive(Clone)]
pub struct Rule {
    pub at: Position,
    pub is_default: bool,
    pub name: String,
    /// What follows the name in a head such as `a.b[c]`.
    pub path: Vec<Term>,
    /// Only a function has any.
    pub parameters: Vec<Term>,
    /// Whether its head has parentheses, which may be empty.
    pub is_called: bool,
    /// Whether it adds a member to a set, and does not give a value.
    pub adds_member: bool,
    /// The first, and then each `else`.
    pub branches: Vec<Branch>,
}

#[derive(Clone)]
pub struct Branch {
    /// `:=` or `=`, if the value is written after one.
    pub sign: Option<&'static str>,
    pub value: Term,
    pub body: Body,
}

pub type Body = Vec<Literal>;

/// One line of a body.
#[derive(Clone)]
pub struct Literal {
    pub at: Position,
    pub statement: Statement,
    /// The target and the value of each `with`.
    pub with: Vec<(Term, Term)>,
}

#[derive(Clone)]
pub enum Statement {
    Term(Term),
    Assign(Term, Term),
    Unify(Term, Term),
    /// OPA evaluates the operands of what is negated first, and outside of the negation.
    Not(Box<Statement>),
    /// `not` after `import future.keywords.not`, which negates all that follows it.
    NotBody {
        body: Body,
        is_braced: bool,
    },
    Some(Vec<Term>),
    SomeIn(Iteration),
    Every(Iteration, Body),
}

/// `key, value in domain`
#[derive(Clone)]
pub struct Iteration {
    pub key: Option<Term>,
    pub value: Term,
    pub domain: Term,
}

#[derive(Clone)]
pub struct Term {
    pub at: Position,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Collection {
    Array,
    /// Its terms are keys and values by turns.
    Object,
    Set,
}

#[derive(Clone)]
pub enum Kind {
    Scalar(Value<'static>),
    Name(String),
    /// A term, and the keys that follow it.
    Ref(Box<Term>, Vec<Term>),
    Collection(Collection, Vec<Term>),
    Comprehension(Collection, Vec<Term>, Body),
    /// The function's name, split at its dots, and the arguments.
    Call(Vec<String>, Vec<Term>),
    /// An infix operator, by the name of its builtin.
    Operator(&'static str, Vec<Term>),
    Template {
        parts: Vec<Literal>,
        is_raw: bool,
    },
}

impl Iteration {
    pub fn patterns(&self) -> impl Iterator<Item = &Term> {
        self.key.iter().chain([&self.value])
    }
}

impl Term {
    /// The parts of a name such as `a.b["c"]`. None for any other term.
    pub fn dotted_name(&self) -> Option<Vec<String>> {
        match &self.kind {
            Kind::Name(name) => Some(vec![name.clone()]),
            Kind::Ref(head, keys) => {
                let keys = keys.iter().map(|key| key.scalar()?.as_str().map(String::from));
                head.dotted_name()?.into_iter().map(Some).chain(keys).collect()
            }
            _ => None,
        }
    }

    pub fn scalar(&self) -> Option<&Value<'static>> {
        if let Kind::Scalar(value) = &self.kind { Some(value) } else { None }
    }
}
