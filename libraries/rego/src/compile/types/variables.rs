//! The types of a branch's variables, and how unifying a term with a type gives them one.

use super::shape::{Object, Type};
use crate::compile::resolved::{Term, Variable};
use crate::syntax::Collection;

pub struct Variables {
    types: Vec<Type>,
    /// Each change with the type that it replaced, so that an inner body's changes can be undone.
    trail: Vec<(Variable, Type)>,
}

/// What becomes of a variable that already has a type.
#[derive(Clone, Copy, PartialEq)]
pub enum Known {
    MustMeet,
    /// OPA cannot tell which member of a union a literal will be, so it lets its variables be any.
    Widens,
}

impl Variables {
    pub fn new(count: usize) -> Self {
        Self { types: vec![Type::None; count], trail: Vec::new() }
    }

    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    pub fn undo_to(&mut self, mark: usize) {
        for (variable, before) in self.trail.drain(mark..).rev() {
            self.types[variable] = before;
        }
    }

    fn set(&mut self, variable: Variable, wanted: Type) {
        let before = std::mem::replace(&mut self.types[variable], wanted.bounded());
        self.trail.push((variable, before));
    }

    /// A variable with no type yet may be anything from now on.
    pub fn default_to_any(&mut self, variable: Variable) {
        if self.types[variable].is_none() {
            self.set(variable, Type::Any);
        }
    }

    /// The type of a scalar, a variable, or a collection of those.
    pub fn type_of(&self, term: &Term) -> Type {
        let or_any = |members: Type| if members.is_none() { Type::Any } else { members };
        match term {
            Term::Scalar(value) => Type::of_scalar(value),
            Term::Variable(variable, _) => self.types[*variable].clone(),
            Term::Collection(Collection::Array, items) if items.is_empty() => {
                Type::array(Type::Any)
            }
            Term::Collection(Collection::Array, items) => {
                Type::tuple(items.iter().map(|item| self.type_of(item)).collect())
            }
            Term::Collection(Collection::Set, members) => {
                Type::set(or_any(Type::union(members.iter().map(|it| self.type_of(it)))))
            }
            Term::Collection(Collection::Object, terms) if terms.is_empty() => {
                Type::object(Type::Any, Type::Any)
            }
            Term::Collection(Collection::Object, terms) => {
                let mut object = Object::default();
                for (key, value) in entries(terms) {
                    match key {
                        Term::Scalar(key) => {
                            object.fields.insert(key.clone(), self.type_of(value));
                        }
                        _ => object.widen(self.type_of(key), self.type_of(value)),
                    }
                }
                object.into()
            }
            _ => Type::Any,
        }
    }

    /// Whether such a term can have the type. Its variables that have none get theirs.
    pub fn bind(&mut self, term: &Term, wanted: &Type, known: Known) -> bool {
        match (term, wanted) {
            (Term::Variable(variable, _), _) => {
                let own = self.types[*variable].clone();
                if known == Known::MustMeet && !own.is_none() {
                    return own.meets(wanted);
                }
                self.set(*variable, own.or(wanted.clone()));
                true
            }
            (Term::Collection(_, members), Type::Any) => {
                members.iter().for_each(|it| _ = self.bind(it, &Type::Any, Known::Widens));
                true
            }
            (Term::Collection(..), Type::Union(all)) => {
                all.iter().filter(|one| self.bind(term, one, Known::Widens)).count() > 0
            }
            (Term::Collection(Collection::Array, items), Type::Array(array)) => {
                (items.len() == array.items.len() || !array.rest.is_none())
                    && (0..items.len()).all(|at| self.bind(&items[at], array.item(at), known))
            }
            (Term::Collection(Collection::Set, members), Type::Set(wanted)) => {
                members.iter().all(|member| self.bind(member, wanted, known))
            }
            (Term::Collection(Collection::Object, terms), Type::Object(object)) => {
                self.bind_object(terms, object, known)
            }
            (Term::Collection(..), _) => false,
            _ => self.type_of(term).meets(wanted),
        }
    }

    fn bind_object(&mut self, terms: &[Term], wanted: &Object, known: Known) -> bool {
        if terms.len() / 2 < wanted.fields.len() && !wanted.is_open() {
            return false;
        }
        entries(terms).all(|(key, value)| match key {
            Term::Scalar(key) => {
                let field = wanted.field(key);
                !field.is_none() && self.bind(value, field, known)
            }
            _ => self.bind(value, &Type::Any, known),
        })
    }

    /// Whether two terms of these types can be equal. Each gives its type to the other's variables.
    pub fn unify(&mut self, (a, of_a): (&Term, &Type), (b, of_b): (&Term, &Type)) -> bool {
        match (of_a.is_complete(), of_b.is_complete()) {
            (true, true) => return of_a.meets(of_b),
            (false, true) => return self.bind(a, of_b, Known::MustMeet),
            (true, false) => return self.bind(b, of_a, Known::MustMeet),
            (false, false) => {}
        }
        match (a, b) {
            (Term::Collection(Collection::Array, a), Term::Collection(Collection::Array, b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.unify_members(a, b))
            }
            (Term::Collection(Collection::Object, a), Term::Collection(Collection::Object, b)) => {
                a.len() == b.len() && entries(a).all(|entry| self.unify_entry(entry, b))
            }
            (variable @ Term::Variable(..), other) | (other, variable @ Term::Variable(..)) => {
                let of_other = if std::ptr::eq(other, a) { of_a } else { of_b };
                let of_other = match other {
                    Term::Variable(..) | Term::Collection(..) => {
                        self.bind(other, &Type::Any, Known::MustMeet);
                        self.type_of(other)
                    }
                    _ => of_other.clone(),
                };
                self.bind(variable, &of_other, Known::MustMeet)
            }
            _ => false,
        }
    }

    fn unify_members(&mut self, a: &Term, b: &Term) -> bool {
        let of_a = self.type_of(a);
        let of_b = self.type_of(b);
        self.unify((a, &of_a), (b, &of_b))
    }

    fn unify_entry(&mut self, (key, value): (&Term, &Term), among: &[Term]) -> bool {
        let partner = entries(among).find(|(other, _)| match (key, other) {
            (Term::Scalar(a), Term::Scalar(b)) => a == b,
            (Term::Variable(a, _), Term::Variable(b, _)) => a == b,
            _ => matches!((key, other), (Term::Collection(..), Term::Collection(..))),
        });
        partner.is_some_and(|(_, other)| self.unify_members(value, other))
    }
}

fn entries(terms: &[Term]) -> impl Iterator<Item = (&Term, &Term)> {
    terms.as_chunks().0.iter().map(|[key, value]| (key, value))
}
