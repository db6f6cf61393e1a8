//! A rule once its names are resolved, and before its clauses are put in order.
//!
//! Every call is a clause of its own here, as in OPA, where that decides what `not` covers.

use super::tree::NodeId;
use crate::error::Position;
use crate::syntax::Collection;
use crate::value::Value;

/// An index among the variables of one branch of a rule.
pub type Variable = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    /// An index in the table of builtins.
    Builtin(usize),
    Function(NodeId),
}

#[derive(Clone)]
pub enum Term {
    Scalar(Value<'static>),
    Variable(Variable, Position),
    Input,
    Data(Position),
    /// A term that is no reference itself, and the keys that follow it.
    Ref(Box<Term>, Vec<Term>),
    Collection(Collection, Vec<Term>),
    Comprehension(Collection, Vec<Term>, Vec<Clause>, Position),
}

#[derive(Clone)]
pub struct Clause {
    pub at: Position,
    pub goal: Goal,
    pub with: Vec<(Target, Replacement<Term>)>,
}

#[derive(Clone)]
pub enum Goal {
    /// The term is defined, and is not false.
    Test(Term),
    Unify(Term, Term),
    /// The result is unified with the last term, or else tested.
    Call(Callee, Vec<Term>, Option<Term>),
    /// A `not` whose variables must all be bound outside of it.
    Not(Box<Goal>),
    NotBody(Vec<Clause>),
    Every {
        key: Variable,
        value: Variable,
        domain: Term,
        body: Vec<Clause>,
    },
}

/// What a `with` replaces.
#[derive(Clone)]
pub enum Target {
    Input(Vec<String>),
    Data(Vec<String>),
    Callee(Callee),
}

#[derive(Clone)]
pub enum Replacement<T> {
    Value(T),
    Callee(Callee),
}

pub struct Branch {
    /// What the arguments of a function are unified with.
    pub parameters: Vec<Term>,
    pub body: Vec<Clause>,
    /// The computed keys of the head, and then its value or member.
    pub results: Vec<Term>,
    /// The name of each variable. Those that the compiler made have none.
    pub names: Vec<String>,
}

/// Which uses of variables to visit.
#[derive(Clone, Copy, PartialEq)]
pub enum Within {
    /// Not those in comprehensions, or in the bodies of `every` and `not`.
    OwnBody,
    AllBodies,
}

type Visitor<'v> = &'v mut dyn FnMut(Variable, Position);

impl Term {
    pub fn visit(&self, within: Within, visit: Visitor) {
        match self {
            Self::Variable(variable, at) => visit(*variable, *at),
            Self::Ref(head, keys) => {
                head.visit(within, visit);
                keys.iter().for_each(|key| key.visit(within, visit));
            }
            Self::Collection(_, terms) => terms.iter().for_each(|it| it.visit(within, visit)),
            Self::Comprehension(_, head, body, _) if within == Within::AllBodies => {
                head.iter().for_each(|it| it.visit(within, visit));
                body.iter().for_each(|it| it.visit(within, visit));
            }
            _ => {}
        }
    }
}

impl Goal {
    pub fn visit(&self, within: Within, visit: Visitor) {
        match self {
            Self::Test(term) | Self::Every { domain: term, .. } => term.visit(within, visit),
            Self::Unify(a, b) => [a, b].iter().for_each(|it| it.visit(within, visit)),
            Self::Call(_, arguments, result) => {
                arguments.iter().chain(result).for_each(|it| it.visit(within, visit));
            }
            Self::Not(goal) => goal.visit(within, visit),
            Self::NotBody(_) => {}
        }
        if let (Self::NotBody(body) | Self::Every { body, .. }, Within::AllBodies) = (self, within)
        {
            body.iter().for_each(|it| it.visit(within, visit));
        }
    }
}

impl Clause {
    pub fn visit(&self, within: Within, visit: Visitor) {
        self.goal.visit(within, visit);
        for (_, replacement) in &self.with {
            if let Replacement::Value(term) = replacement {
                term.visit(within, visit);
            }
        }
    }
}
