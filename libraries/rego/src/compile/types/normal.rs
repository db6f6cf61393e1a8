//! Puts a branch into the form in which OPA checks it.
//!
//! A variable takes its type from the first clause that uses it, so the order and the size of the
//! clauses decide what is refused. Here each clause comes after those that bind its variables, and
//! each reference or comprehension within another term gets a clause and a variable of its own.

use std::collections::BTreeSet;
use std::mem::take;

use crate::builtins::BUILTINS;
use crate::compile::resolved::{Branch, Callee, Clause, Goal, Replacement, Term, Variable, Within};
use crate::error::Position;
use crate::syntax::Collection;

type Variables = BTreeSet<Variable>;

pub fn normalize(branch: &mut Branch, at: Position) {
    let mut bound = Variables::new();
    branch.parameters.iter().for_each(|it| add_variables(it, &mut bound));
    let mut normalizer = Normalizer { names: &mut branch.names, bound, clauses: Vec::new(), at };
    normalizer.body(&mut branch.body, &mut branch.results);
}

fn add_variables(term: &Term, variables: &mut Variables) {
    term.visit(Within::OwnBody, &mut |variable, _| _ = variables.insert(variable));
}

struct Normalizer<'n> {
    names: &'n mut Vec<String>,
    bound: Variables,
    /// The clauses so far of the innermost body.
    clauses: Vec<Clause>,
    at: Position,
}

impl Normalizer<'_> {
    fn body(&mut self, body: &mut Vec<Clause>, results: &mut [Term]) {
        let outer_clauses = take(&mut self.clauses);
        let outer_bound = self.bound.clone();
        let outer_at = self.at;
        let mut own = Variables::new();
        for clause in body.iter() {
            clause.visit(Within::OwnBody, &mut |variable, _| _ = own.insert(variable));
        }
        let mut waiting = take(body);
        while !waiting.is_empty() {
            let count = waiting.len();
            for clause in take(&mut waiting) {
                match is_ready(&clause, &self.bound, &own) {
                    true => self.clause(clause),
                    false => waiting.push(clause),
                }
            }
            // Lowering has found an order, by rules that are finer than these.
            if waiting.len() == count {
                self.clause(waiting.remove(0));
            }
        }
        self.at = outer_at;
        results.iter_mut().for_each(|result| self.operand(result));
        self.bound = outer_bound;
        *body = std::mem::replace(&mut self.clauses, outer_clauses);
    }

    fn clause(&mut self, mut clause: Clause) {
        self.at = clause.at;
        clause.visit(Within::OwnBody, &mut |variable, _| _ = self.bound.insert(variable));
        for (_, replacement) in &mut clause.with {
            if let Replacement::Value(value) = replacement {
                self.operand(value);
            }
        }
        let goal = match clause.goal {
            // A negation gives and needs the same types as what it negates.
            Goal::Not(goal) => *goal,
            goal => goal,
        };
        let mut goal = match goal {
            Goal::Call(Callee::Builtin(index), operands, result) => match &operands[..] {
                [a, b] if BUILTINS[index].name == "equal" && result.is_none() => {
                    Goal::Unify(a.clone(), b.clone())
                }
                _ => Goal::Call(Callee::Builtin(index), operands, result),
            },
            goal => goal,
        };
        match &mut goal {
            Goal::Test(term) => self.parts(term),
            Goal::Unify(a, b) => [a, b].into_iter().for_each(|side| self.parts(side)),
            Goal::Call(_, arguments, result) => {
                arguments.iter_mut().chain(result).for_each(|it| self.operand(it));
            }
            Goal::Every { key, value, domain, body } => {
                self.operand(domain);
                self.bound.extend([*key, *value]);
                self.body(body, &mut []);
            }
            Goal::NotBody(body) => self.body(body, &mut []),
            Goal::Not(_) => {}
        }
        self.clauses.push(Clause { goal, ..clause });
    }

    /// Leaves only scalars, variables and collections of them within the term.
    fn parts(&mut self, term: &mut Term) {
        match term {
            Term::Ref(head, keys) => {
                keys.iter_mut().for_each(|key| self.operand(key));
                if !matches!(**head, Term::Variable(..) | Term::Input | Term::Data(_)) {
                    self.parts(head);
                    self.hoist(head);
                }
            }
            Term::Collection(_, members) => members.iter_mut().for_each(|it| self.operand(it)),
            Term::Comprehension(_, head, body, _) => self.body(body, head),
            _ => {}
        }
    }

    /// Makes the term itself one of those.
    fn operand(&mut self, term: &mut Term) {
        self.parts(term);
        if !matches!(term, Term::Scalar(_) | Term::Variable(..) | Term::Collection(..)) {
            self.hoist(term);
        }
    }

    fn hoist(&mut self, term: &mut Term) {
        let variable = Term::Variable(self.names.len(), self.at);
        self.names.push(String::new());
        let value = std::mem::replace(term, variable.clone());
        self.clauses.push(Clause { at: self.at, goal: Goal::Unify(variable, value), with: vec![] });
    }
}

/// Whether a clause needs only variables that are `bound`. `own` are all those of its body.
fn is_ready(clause: &Clause, bound: &Variables, own: &Variables) -> bool {
    let mut known = Known { bound, looped: Variables::new() };
    let has_inputs = match &clause.goal {
        Goal::Test(term) | Goal::Every { domain: term, .. } => known.after_loops([term]).has(term),
        Goal::Unify(a, b) => known.after_loops([a, b]).can_unify(a, b),
        Goal::Call(_, arguments, _) => {
            known.after_loops(arguments);
            arguments.iter().all(|argument| known.has(argument))
        }
        Goal::Not(goal) => {
            let mut has_all = true;
            goal.visit(Within::OwnBody, &mut |variable, _| has_all &= bound.contains(&variable));
            has_all
        }
        Goal::NotBody(_) => true,
    };
    let has_replacements = clause.with.iter().all(|(_, replacement)| match replacement {
        Replacement::Value(value) => known.after_loops([value]).has(value),
        Replacement::Callee(_) => true,
    });
    // An inner body cannot bind a variable of this one, so its uses must all be bound already.
    let is_missing = |variable| own.contains(&variable) && !bound.contains(&variable);
    let count_missing = |within| {
        let mut count = 0;
        clause.visit(within, &mut |variable, _| count += usize::from(is_missing(variable)));
        count
    };
    has_inputs
        && has_replacements
        && count_missing(Within::AllBodies) == count_missing(Within::OwnBody)
}

/// The variables that have values within one clause.
struct Known<'k> {
    bound: &'k Variables,
    /// Those that the clause binds by using them as keys.
    looped: Variables,
}

impl Known<'_> {
    fn after_loops<'t>(&mut self, terms: impl IntoIterator<Item = &'t Term>) -> &Self {
        terms.into_iter().for_each(|term| self.add_loops(term));
        self
    }

    fn add_loops(&mut self, term: &Term) {
        match term {
            Term::Ref(head, keys) => {
                self.add_loops(head);
                if self.has(head) {
                    keys.iter().for_each(|key| self.add_key(key));
                }
            }
            Term::Collection(_, members) => members.iter().for_each(|it| self.add_loops(it)),
            _ => {}
        }
    }

    fn add_key(&mut self, key: &Term) {
        match key {
            Term::Variable(variable, _) => _ = self.looped.insert(*variable),
            Term::Collection(_, members) => members.iter().for_each(|it| self.add_key(it)),
            _ => self.add_loops(key),
        }
    }

    fn has(&self, term: &Term) -> bool {
        let mut has_all = true;
        term.visit(Within::OwnBody, &mut |variable, _| {
            has_all &= self.bound.contains(&variable) || self.looped.contains(&variable);
        });
        has_all
    }

    fn can_unify(&self, a: &Term, b: &Term) -> bool {
        let can_bind = |term: &Term| !matches!(term, Term::Ref(..)) || self.has(term);
        match (a, b) {
            (Term::Collection(Collection::Array, a), Term::Collection(Collection::Array, b)) => {
                a.iter().zip(b).all(|(a, b)| self.can_unify(a, b))
            }
            _ => (self.has(a) && can_bind(b)) || (self.has(b) && can_bind(a)),
        }
    }
}
