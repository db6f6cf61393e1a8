//! Checks the clauses of a body, which are in the form that `normal` gives them.

use super::Dialect;
use super::documents::Documents;
use super::shape::Type;
use super::signature::Signature;
use super::variables::{Known, Variables};
use crate::builtins::BUILTINS;
use crate::compile::Result;
use crate::compile::resolved::{Callee, Clause, Goal, Replacement, Target, Term};
use crate::compile::tree::Role;
use crate::error::{Position, Problem};
use crate::syntax::Collection;

pub struct Checker<'c, 'd, 'm> {
    pub documents: &'c Documents<'d, 'm>,
    pub dialect: Dialect,
    pub variables: Variables,
}

impl Checker<'_, '_, '_> {
    pub fn body(&mut self, body: &[Clause]) -> Result<()> {
        body.iter().try_for_each(|clause| self.clause(clause))
    }

    fn clause(&mut self, Clause { at, goal, with }: &Clause) -> Result<()> {
        for (target, replacement) in with {
            if let (Target::Callee(target), Replacement::Callee(by)) = (target, replacement) {
                self.replacement(*target, *by, *at)?;
            }
        }
        match goal {
            Goal::Test(term) => self.term(term, *at).map(drop),
            Goal::Unify(a, b) => {
                let [of_a, of_b] = self.sides([a, b], *at)?;
                if self.variables.unify((a, &of_a), (b, &of_b)) {
                    return Ok(());
                }
                Err(Problem::new(*at, format!("the types {of_a} and {of_b} are never equal")))
            }
            Goal::Call(callee, arguments, result) => {
                self.call(*callee, arguments, result.as_ref(), *at)
            }
            Goal::Every { body, .. } | Goal::NotBody(body) => {
                // OPA checks the comprehensions and references of such a body, and nothing else.
                let mut terms = Vec::new();
                top_terms(body, &mut terms);
                for (term, _) in &terms {
                    self.comprehension(term)?;
                }
                terms.iter().try_for_each(|(term, at)| self.reference(term, *at))
            }
            Goal::Not(_) => Ok(()),
        }
    }

    /// One side's keys may give types to the other side's variables, so both are checked first.
    fn sides(&mut self, sides: [&Term; 2], at: Position) -> Result<[Type; 2]> {
        sides.iter().try_for_each(|side| self.reference(side, at))?;
        Ok([self.type_of(sides[0])?, self.type_of(sides[1])?])
    }

    fn term(&mut self, term: &Term, at: Position) -> Result<Type> {
        self.reference(term, at)?;
        self.type_of(term)
    }

    fn type_of(&mut self, term: &Term) -> Result<Type> {
        let (head, keys) = match term {
            Term::Comprehension(..) => return self.comprehension(term),
            Term::Ref(head, keys) => (&**head, &keys[..]),
            _ => (term, &[][..]),
        };
        let (whole, keys) = match head {
            Term::Data(_) => self.documents.follow(keys, |_| true),
            _ => (self.variables.type_of(head), keys),
        };
        Ok(keys.iter().fold(whole, |whole, key| match key {
            Term::Scalar(key) => whole.select(key),
            _ => whole.values(),
        }))
    }

    /// Any other term passes.
    fn comprehension(&mut self, term: &Term) -> Result<Type> {
        let Term::Comprehension(collection, head, body, _) = term else { return Ok(Type::Any) };
        let mark = self.variables.mark();
        self.body(body)?;
        let mut head = head.iter().map(|term| self.variables.type_of(term));
        let first = head.next().unwrap_or_default();
        let second = head.next().unwrap_or_default();
        self.variables.undo_to(mark);
        Ok(match collection {
            Collection::Array => Type::array(first),
            Collection::Set => Type::set(first),
            Collection::Object => Type::object(first, second),
        })
    }

    /// Refuses a key that its collection cannot have. Any term that is no reference passes.
    fn reference(&mut self, term: &Term, at: Position) -> Result<()> {
        let Term::Ref(head, keys) = term else { return Ok(()) };
        let (mut whole, keys) = match **head {
            Term::Data(_) => self.documents.follow(keys, |role| role == Role::Package),
            Term::Variable(variable, _) => {
                self.variables.default_to_any(variable);
                (self.variables.type_of(head), &keys[..])
            }
            _ => (Type::Any, &keys[..]),
        };
        let at = if let Term::Variable(_, at) | Term::Data(at) = **head { at } else { at };
        for key in keys {
            let wanted = whole.keys();
            let member = match key {
                _ if wanted.is_none() => Err("no members".to_owned()),
                Term::Scalar(key) => Some(whole.select(key))
                    .filter(|member| !member.is_none())
                    .ok_or_else(|| format!("no key {key}")),
                _ if self.variables.bind(key, &wanted, Known::MustMeet) => Ok(whole.values()),
                _ => Err(format!("no key of type {}", self.variables.type_of(key))),
            };
            whole = member.map_err(|lacks| {
                Problem::new(at, format!("this is never defined: the type {whole} has {lacks}"))
            })?;
        }
        Ok(())
    }

    /// None for a rule that is called with no arguments.
    fn signature(&self, callee: Callee) -> Option<Signature> {
        match callee {
            Callee::Builtin(index) => Some(Signature::of(&BUILTINS[index])),
            Callee::Function(id) => self.documents.function(id).cloned(),
        }
    }

    fn name(&self, callee: Callee) -> String {
        match callee {
            Callee::Builtin(index) => BUILTINS[index].name.into(),
            Callee::Function(id) => self.documents.tree.nodes[id].name(),
        }
    }

    fn call(
        &mut self,
        callee: Callee,
        arguments: &[Term],
        result: Option<&Term>,
        at: Position,
    ) -> Result<()> {
        if let Callee::Function(id) = callee
            && self.documents.tree.nodes[id].role == Role::Value
            // OPA lets a rule be called if it cannot tell what the rule is.
            && !matches!(self.documents.of(id), Type::Any | Type::Union(_))
        {
            let message = format!("{} is no function; leave out the `()`", self.name(callee));
            return Err(Problem::new(at, message));
        }
        let anything = || Signature { parameters: Vec::new(), result: Type::Any };
        let signature = self.signature(callee).unwrap_or_else(anything);
        // `print` and a template string take any number of arguments.
        let parameters = signature.parameters.iter().chain(std::iter::repeat(&Type::Any));
        for (number, (argument, wanted)) in (1..).zip(arguments.iter().zip(parameters)) {
            self.operand(argument, wanted).map_err(|given| {
                let name = self.name(callee);
                let message =
                    format!("argument {number} of {name} must be of type {wanted}, not {given}");
                Problem::new(at, message)
            })?;
        }
        let Some(result) = result else { return Ok(()) };
        self.operand(result, &signature.result).map_err(|given| {
            let name = self.name(callee);
            let wanted = &signature.result;
            Problem::new(at, format!("the result of {name} is of type {wanted}, not {given}"))
        })
    }

    /// The error is the type that the operand has instead.
    fn operand(&mut self, operand: &Term, wanted: &Type) -> std::result::Result<(), Type> {
        let given = self.variables.type_of(operand);
        // Gatekeeper's OPA is older, and lacks this check of the variables in a literal.
        let clashes = self.dialect == Dialect::Opa && given.is_complete() && !given.meets(wanted);
        match !clashes && self.variables.bind(operand, wanted, Known::MustMeet) {
            true => Ok(()),
            false => Err(given),
        }
    }

    fn replacement(&self, target: Callee, by: Callee, at: Position) -> Result<()> {
        let Some((old, new)) = self.signature(target).zip(self.signature(by)) else {
            return Ok(());
        };
        let mut pairs = old.parameters.iter().zip(&new.parameters);
        pairs.find(|(old, new)| !old.meets(new)).map_or(Ok(()), |(old, new)| {
            let message =
                format!("{} takes {old}, but {} takes {new}", self.name(target), self.name(by));
            Err(Problem::new(at, message))
        })
    }
}

/// The terms of a body that may be references or comprehensions.
fn top_terms<'t>(body: &'t [Clause], terms: &mut Vec<(&'t Term, Position)>) {
    for Clause { at, goal, .. } in body {
        match goal {
            Goal::Test(term) => terms.push((term, *at)),
            Goal::Unify(a, b) => terms.extend([(a, *at), (b, *at)]),
            Goal::Every { body, .. } | Goal::NotBody(body) => top_terms(body, terms),
            Goal::Call(..) | Goal::Not(_) => {}
        }
    }
}
