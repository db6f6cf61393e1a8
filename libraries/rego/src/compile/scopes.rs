//! The variables of one branch of a rule, and the bodies in which their names hold.

use std::collections::BTreeMap;

use super::Result;
use super::resolved::Variable;
use crate::error::{Position, Problem};
use crate::syntax::{Body, Collection, Kind, Statement, Term};

/// How a body came to know a name.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Parameter,
    Assigned,
    /// By `some` or `every`.
    Declared,
    /// It was only used.
    Used,
}

#[derive(Default)]
struct Scope {
    known: BTreeMap<String, (Variable, Origin)>,
    /// The names that the body declares anywhere. They hide rules and imports from its start.
    hiding: Vec<String>,
}

#[derive(Default)]
pub struct Scopes {
    stack: Vec<Scope>,
    /// A name that nothing declares is one variable throughout the branch.
    undeclared: BTreeMap<String, Variable>,
    pub names: Vec<String>,
}

/// The names that a term binds when it stands left of `:=`.
pub fn pattern_names<'t>(term: &'t Term, names: &mut Vec<(&'t str, Position)>) {
    match &term.kind {
        Kind::Name(name) if name != "_" => names.push((name, term.at)),
        Kind::Collection(Collection::Array, items) => {
            items.iter().for_each(|item| pattern_names(item, names));
        }
        Kind::Collection(Collection::Object, terms) => {
            terms.iter().skip(1).step_by(2).for_each(|value| pattern_names(value, names));
        }
        _ => {}
    }
}

impl Scopes {
    pub fn enter(&mut self, body: &Body) {
        let mut names = Vec::new();
        for literal in body {
            match &literal.statement {
                Statement::Assign(pattern, _) => pattern_names(pattern, &mut names),
                Statement::Some(terms) => terms.iter().for_each(|it| pattern_names(it, &mut names)),
                Statement::SomeIn(iteration) => {
                    iteration.patterns().for_each(|it| pattern_names(it, &mut names));
                }
                _ => {}
            }
        }
        let hiding = names.into_iter().map(|(name, _)| name.into()).collect();
        self.stack.push(Scope { hiding, ..Scope::default() });
    }

    pub fn leave(&mut self) {
        self.stack.pop();
    }

    pub fn fresh(&mut self, name: &str) -> Variable {
        self.names.push(name.into());
        self.names.len() - 1
    }

    fn innermost(&mut self) -> &mut Scope {
        self.stack.last_mut().expect("a body has been entered")
    }

    pub fn declare(&mut self, name: &str, origin: Origin, at: Position) -> Result<Variable> {
        let earlier = match self.innermost().known.get(name) {
            None => {
                let variable = self.fresh(name);
                self.innermost().known.insert(name.into(), (variable, origin));
                return Ok(variable);
            }
            Some((variable, Origin::Parameter)) if origin == Origin::Parameter => {
                return Ok(*variable);
            }
            Some((_, Origin::Parameter)) => "is an argument",
            Some((_, Origin::Assigned)) => "is assigned above",
            Some((_, Origin::Declared)) => "is declared above",
            Some((_, Origin::Used)) => "is used above",
        };
        Err(Problem::new(
            at,
            format!("the variable {name} {earlier}, and cannot be declared again"),
        ))
    }

    pub fn find(&self, name: &str) -> Option<Variable> {
        self.stack.iter().rev().find_map(|scope| Some(scope.known.get(name)?.0))
    }

    /// Whether the name is a variable's, even where a rule or an import has it too.
    pub fn hides(&self, name: &str) -> bool {
        let hides = |scope: &Scope| scope.hiding.iter().any(|own| own == name);
        self.find(name).is_some() || self.stack.iter().any(hides)
    }

    pub fn used(&mut self, name: &str) -> Variable {
        if let Some(variable) = self.find(name) {
            return variable;
        }
        let variable = self.undeclared.get(name).copied().unwrap_or_else(|| self.fresh(name));
        self.undeclared.insert(name.into(), variable);
        self.innermost().known.insert(name.into(), (variable, Origin::Used));
        variable
    }
}
