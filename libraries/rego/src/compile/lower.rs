//! Turns a body's clauses into steps, in an order in which each variable is bound before its use.
//!
//! A clause is tried with the variables that are bound so far. If it needs another, it is undone
//! and tried again after the rest. That is OPA's safety check and its reordering in one.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use super::plan::{Block, Expr, Slot, Step};
use super::resolve::builtin;
use super::resolved::{Branch, Callee, Clause, Goal, Replacement, Term, Variable, Within};
use super::tree::{ROOT, Role, Tree};
use crate::error::{Position, Problem};
use crate::syntax::Collection;

/// Bounds the retries, which nested bodies multiply.
const MAX_RETRIES: usize = 1 << 17;
/// The evaluator recurses once for each loop.
const MAX_LOOPS: usize = 200;

enum Stop {
    /// The variable is not bound yet.
    Unbound(Variable, Position),
    Refused(Problem),
}

type Result<T> = std::result::Result<T, Stop>;

pub struct Lowering<'l, 'm> {
    tree: &'l Tree<'m>,
    /// Whether the program has a `with data`, so that no reference can be tied to its rule.
    replaces_data: bool,
    /// A slot or a scalar for each variable that is bound.
    bindings: Vec<Option<Expr>>,
    /// Those variables, in the order in which they were bound.
    bound: Vec<Variable>,
    /// The variables of the bodies that enclose this place. No inner body may bind them.
    outer: BTreeSet<Variable>,
    steps: Block,
    slots: usize,
    retries: usize,
}

/// Gives the branch's steps, and the number of slots that they use.
pub fn lower(tree: &Tree, branch: &Branch, replaces_data: bool) -> super::Result<(Block, usize)> {
    let mut lowering = Lowering {
        tree,
        replaces_data,
        bindings: vec![None; branch.names.len()],
        bound: Vec::new(),
        outer: BTreeSet::new(),
        steps: Vec::new(),
        slots: branch.parameters.len(),
        retries: 0,
    };
    let mut parameters = branch.parameters.iter().enumerate();
    let lowered = parameters
        .try_for_each(|(slot, pattern)| lowering.bind(pattern, Expr::Slot(slot)))
        .and_then(|()| lowering.body(&branch.body, &branch.results));
    match lowered {
        Ok(()) => Ok((lowering.steps, lowering.slots)),
        Err(Stop::Refused(problem)) => Err(problem),
        Err(Stop::Unbound(variable, at)) => {
            let name = &branch.names[variable];
            Err(Problem::new(
                at,
                format!("the variable {name} is unsafe: nothing gives it a value"),
            ))
        }
    }
}

impl Lowering<'_, '_> {
    fn body(&mut self, clauses: &[Clause], results: &[Term]) -> Result<()> {
        let outer = self.outer.clone();
        for clause in clauses {
            clause.visit(Within::OwnBody, &mut |variable, _| _ = self.outer.insert(variable));
        }
        let lowered = self.in_safe_order(clauses.iter().collect(), Self::clause).and_then(|()| {
            let results = self.values(results)?;
            self.steps.push(Step::Yield(results));
            Ok(())
        });
        self.outer = outer;
        lowered
    }

    /// Lowers all the items, each as early as it can be.
    fn in_safe_order<T: Copy>(
        &mut self,
        mut waiting: Vec<T>,
        mut lower: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        while !waiting.is_empty() {
            let count = waiting.len();
            let mut first_unbound = None;
            for item in take(&mut waiting) {
                if let Err(stop) = self.attempt(|it| lower(it, item))? {
                    first_unbound.get_or_insert(stop);
                    waiting.push(item);
                }
            }
            if let Some(stop) = first_unbound.filter(|_| waiting.len() == count) {
                return Err(stop);
            }
        }
        Ok(())
    }

    /// Undoes what `lower` did if it needs an unbound variable, which is then the inner error.
    fn attempt(&mut self, lower: impl FnOnce(&mut Self) -> Result<()>) -> Result<Result<()>> {
        let steps = self.steps.len();
        let bound = self.bound.len();
        let slots = self.slots;
        match lower(self) {
            Err(Stop::Unbound(_, at)) if self.retries >= MAX_RETRIES => {
                Err(refused(at, "this rule is too large to put in order"))
            }
            Err(stop @ Stop::Unbound(..)) => {
                self.retries += 1;
                self.steps.truncate(steps);
                self.unbind(bound);
                self.slots = slots;
                Ok(Err(stop))
            }
            other => other.map(Ok),
        }
    }

    fn unbind(&mut self, kept: usize) {
        self.bound.drain(kept..).for_each(|variable| self.bindings[variable] = None);
    }

    /// Lowers an inner body, whose bindings end with it.
    fn block(&mut self, lower: impl FnOnce(&mut Self) -> Result<()>) -> Result<Block> {
        let steps = take(&mut self.steps);
        let bound = self.bound.len();
        let lowered = lower(self);
        self.unbind(bound);
        let block = replace(&mut self.steps, steps);
        lowered.map(|()| block)
    }

    /// Fails on the first unbound variable that `visit` meets and that is `wanted`.
    fn require(
        &self,
        wanted: impl Fn(Variable) -> bool,
        visit: impl FnOnce(&mut dyn FnMut(Variable, Position)),
    ) -> Result<()> {
        let mut unbound = None;
        visit(&mut |variable, at| {
            if self.bindings[variable].is_none() && wanted(variable) {
                unbound.get_or_insert(Stop::Unbound(variable, at));
            }
        });
        unbound.map_or(Ok(()), Err)
    }

    fn inner_body(&mut self, clauses: &[Clause], results: &[Term]) -> Result<()> {
        self.require(
            |variable| self.outer.contains(&variable),
            |visit| {
                clauses.iter().for_each(|it| it.visit(Within::AllBodies, visit));
                results.iter().for_each(|it| it.visit(Within::AllBodies, visit));
            },
        )?;
        self.body(clauses, results)
    }

    fn clause(&mut self, clause: &Clause) -> Result<()> {
        if clause.with.is_empty() {
            return self.goal(&clause.goal, clause.at);
        }
        let mut replacements = Vec::new();
        for (target, replacement) in &clause.with {
            let replacement = match replacement {
                Replacement::Value(term) => Replacement::Value(self.value(term)?),
                Replacement::Callee(callee) => Replacement::Callee(*callee),
            };
            replacements.push((target.clone(), replacement));
        }
        self.push_loop(Step::With(replacements), clause.at)?;
        self.goal(&clause.goal, clause.at)?;
        self.steps.push(Step::EndWith);
        Ok(())
    }

    fn goal(&mut self, goal: &Goal, at: Position) -> Result<()> {
        let step = match goal {
            Goal::Test(term) => Step::Test(self.value(term)?),
            Goal::Unify(a, b) => return self.unify(a, b),
            Goal::Call(callee, operands, None) if *callee == builtin("equal") => {
                let mut sides = self.values(operands)?;
                Step::Equal(sides.remove(0), sides.remove(0))
            }
            Goal::Call(callee, arguments, result) => {
                let mut call = match *callee {
                    Callee::Function(id) if arguments.is_empty() => {
                        let path = self.tree.nodes[id].path.iter().cloned().map(Term::Scalar);
                        self.reference(&Term::Data(at), &path.collect::<Vec<_>>())?
                    }
                    _ => Expr::Call(*callee, self.values(arguments)?, at),
                };
                if *callee == builtin("walk") {
                    call = Expr::Slot(self.scan(call, at)? + 1);
                }
                match result {
                    Some(pattern) => return self.bind(pattern, call),
                    None => Step::Test(call),
                }
            }
            Goal::Not(goal) => {
                self.require(|_| true, |visit| goal.visit(Within::OwnBody, visit))?;
                let goal = self.with_operands_evaluated(goal)?;
                let clause = Clause { at, goal, with: Vec::new() };
                Step::Not(self.block(|it| it.body(&[clause], &[]))?)
            }
            Goal::NotBody(body) => Step::Not(self.block(|it| it.inner_body(body, &[]))?),
            Goal::Every { key, value, domain, body } => {
                let domain = self.value(domain)?;
                let slot = self.new_slots(2);
                let block = self.block(|it| {
                    it.assign(*key, Expr::Slot(slot));
                    it.assign(*value, Expr::Slot(slot + 1));
                    it.inner_body(body, &[])
                })?;
                Step::Every(domain, slot, block)
            }
        };
        self.steps.push(step);
        Ok(())
    }

    /// OPA evaluates a call's arguments, and the references within other references and within
    /// collections, before a `not`. If one is undefined, the `not` does not hold either.
    fn with_operands_evaluated(&mut self, goal: &Goal) -> Result<Goal> {
        Ok(match goal {
            Goal::Test(term) => Goal::Test(self.with_parts_evaluated(term)?),
            Goal::Unify(a, b) => {
                Goal::Unify(self.with_parts_evaluated(a)?, self.with_parts_evaluated(b)?)
            }
            Goal::Call(callee, operands, None) if *callee == builtin("equal") => {
                let operands = operands.iter().map(|it| self.with_parts_evaluated(it));
                Goal::Call(*callee, operands.collect::<Result<_>>()?, None)
            }
            Goal::Call(callee, arguments, result) => {
                let arguments = self.evaluated(arguments)?;
                Goal::Call(*callee, arguments, self.evaluated(result.as_slice())?.pop())
            }
            _ => goal.clone(),
        })
    }

    fn with_parts_evaluated(&mut self, term: &Term) -> Result<Term> {
        Ok(match term {
            Term::Ref(head, keys) => {
                let head = self.with_parts_evaluated(head)?;
                Term::Ref(head.into(), self.evaluated(keys)?)
            }
            Term::Collection(collection, terms) => {
                Term::Collection(*collection, self.evaluated(terms)?)
            }
            _ => term.clone(),
        })
    }

    /// Evaluates each term here, and gives what stands for its value.
    fn evaluated(&mut self, terms: &[Term]) -> Result<Vec<Term>> {
        let evaluate = |term: &Term| {
            if let Term::Scalar(_) | Term::Variable(..) = term {
                return Ok(term.clone());
            }
            let value = self.value(term)?;
            self.bindings.push(None);
            let variable = self.bindings.len() - 1;
            self.assign(variable, value);
            Ok(Term::Variable(variable, 0))
        };
        terms.iter().map(evaluate).collect()
    }

    fn unify(&mut self, a: &Term, b: &Term) -> Result<()> {
        if let Some(pairs) = pairs(a, b) {
            return self.in_safe_order(pairs, |it, (a, b)| it.unify(a, b));
        }
        let one_way = |it: &mut Self, known: &Term, pattern: &Term| {
            it.value(known).and_then(|value| it.bind(pattern, value))
        };
        if self.attempt(|it| one_way(it, a, b))?.is_ok() {
            return Ok(());
        }
        one_way(self, b, a)
    }

    /// Whether unifying the term with a value would bind a variable, other than in a reference.
    fn is_pattern(&self, term: &Term) -> bool {
        match term {
            Term::Variable(variable, _) => self.bindings[*variable].is_none(),
            Term::Collection(Collection::Array, items) => {
                items.iter().any(|it| self.is_pattern(it))
            }
            Term::Collection(Collection::Object, terms) => {
                terms.iter().skip(1).step_by(2).any(|it| self.is_pattern(it))
            }
            _ => false,
        }
    }

    /// Unifies a term with a value.
    fn bind(&mut self, pattern: &Term, value: Expr) -> Result<()> {
        match pattern {
            Term::Variable(variable, _) if self.is_pattern(pattern) => {
                self.assign(*variable, value)
            }
            Term::Collection(collection, terms) if self.is_pattern(pattern) => {
                let whole = self.stored(value);
                let width = if *collection == Collection::Object { 2 } else { 1 };
                self.steps.push(Step::Shape(whole.clone(), *collection, terms.len() / width));
                let members = terms.chunks(width).enumerate().collect();
                self.in_safe_order(members, |it, (index, member): (usize, &[Term])| {
                    let key = match member {
                        [key, _] => it.value(key)?,
                        _ => Expr::Scalar(index.into()),
                    };
                    it.bind(&member[width - 1], Expr::Path(whole.clone().into(), vec![key]))
                })?;
            }
            _ => {
                let other = self.value(pattern)?;
                self.steps.push(Step::Equal(value, other));
            }
        }
        Ok(())
    }

    fn assign(&mut self, variable: Variable, value: Expr) {
        self.bindings[variable] = Some(self.stored(value));
        self.bound.push(variable);
    }

    /// Evaluates an expression here, and gives one that is free to evaluate again.
    fn stored(&mut self, value: Expr) -> Expr {
        if let Expr::Slot(_) | Expr::Scalar(_) = value {
            return value;
        }
        let slot = self.new_slots(1);
        self.steps.push(Step::Let(slot, value));
        Expr::Slot(slot)
    }

    fn new_slots(&mut self, count: usize) -> Slot {
        self.slots += count;
        self.slots - count
    }

    fn push_loop(&mut self, step: Step, at: Position) -> Result<()> {
        let loops = self.steps.iter().filter(|it| matches!(it, Step::Scan(..) | Step::With(_)));
        if loops.count() >= MAX_LOOPS {
            return Err(refused(at, &format!("this body has over {MAX_LOOPS} loops")));
        }
        self.steps.push(step);
        Ok(())
    }

    /// Gives the key's slot. The value is in the next.
    fn scan(&mut self, collection: Expr, at: Position) -> Result<Slot> {
        let slot = self.new_slots(2);
        self.push_loop(Step::Scan(collection, slot), at)?;
        Ok(slot)
    }

    /// A later term may bind what an earlier one uses, as in `x == a[x]`.
    fn values(&mut self, terms: &[Term]) -> Result<Vec<Expr>> {
        let mut values = vec![Expr::Input; terms.len()];
        self.in_safe_order((0..terms.len()).collect(), |it, index| {
            it.value(&terms[index]).map(|value| values[index] = value)
        })?;
        Ok(values)
    }

    /// The expression for a term. Each key of a reference that is not bound adds a loop before it.
    fn value(&mut self, term: &Term) -> Result<Expr> {
        Ok(match term {
            Term::Scalar(value) => Expr::Scalar(value.clone()),
            Term::Variable(variable, at) => {
                self.bindings[*variable].clone().ok_or(Stop::Unbound(*variable, *at))?
            }
            Term::Input => Expr::Input,
            Term::Data(_) => self.reference(term, &[])?,
            Term::Ref(head, keys) => self.reference(head, keys)?,
            Term::Collection(collection, terms) => {
                Expr::Collection(*collection, self.values(terms)?)
            }
            Term::Comprehension(collection, head, body, at) => {
                Expr::Comprehension(*collection, self.block(|it| it.inner_body(body, head))?, *at)
            }
        })
    }

    fn reference(&mut self, head: &Term, keys: &[Term]) -> Result<Expr> {
        let (mut value, keys) = match head {
            Term::Data(at) => self.data(keys, *at)?,
            _ => (self.value(head)?, keys),
        };
        for key in keys {
            if self.is_pattern(key) {
                let mut at = 0;
                key.visit(Within::OwnBody, &mut |_, position| at = position);
                let slot = self.scan(value, at)?;
                self.bind(key, Expr::Slot(slot))?;
                value = Expr::Slot(slot + 1);
                continue;
            }
            let key = self.value(key)?;
            match &mut value {
                Expr::Path(_, keys) => keys.push(key),
                _ => value = Expr::Path(value.into(), vec![key]),
            }
        }
        Ok(value)
    }

    /// Follows keys from `data` as far as the tree of rules tells, and gives the keys that are left.
    fn data<'k>(&mut self, keys: &'k [Term], at: Position) -> Result<(Expr, &'k [Term])> {
        let mut id = Some(ROOT);
        let mut rest = keys;
        while let Some(node) = id.filter(|id| self.tree.nodes[*id].role == Role::Package)
            && let [Term::Scalar(key), after @ ..] = rest
        {
            id = self.tree.child(node, key);
            rest = after;
        }
        match id.map(|id| (id, self.tree.nodes[id].role)) {
            Some((id, Role::Function(_))) => {
                let name = self.tree.nodes[id].name();
                Err(refused(at, &format!("{name} is a function, and needs its arguments")))
            }
            Some((id, role)) if role != Role::Package && !self.replaces_data => {
                Ok((Expr::Rule(id), rest))
            }
            None if !self.replaces_data => Ok((Expr::BaseData, keys)),
            _ => {
                let known = keys.iter().map(|key| match key {
                    Term::Scalar(value) => Some(Expr::Scalar(value.clone())),
                    Term::Variable(variable, _) => self.bindings[*variable].clone(),
                    _ => None,
                });
                Ok((Expr::Document(known.collect()), keys))
            }
        }
    }
}

fn refused(at: Position, message: &str) -> Stop {
    Stop::Refused(Problem::new(at, message))
}

/// The members that must unify if two arrays, or two objects with the same constant keys, do.
fn pairs<'t>(a: &'t Term, b: &'t Term) -> Option<Vec<(&'t Term, &'t Term)>> {
    let (Term::Collection(kind, a), Term::Collection(other, b)) = (a, b) else { return None };
    match kind {
        _ if kind != other || a.len() != b.len() => None,
        Collection::Array => Some(a.iter().zip(b).collect()),
        Collection::Object => {
            let partner = |entry: &'t [Term], among: &'t [Term]| {
                let Term::Scalar(key) = &entry[0] else { return None };
                let mut others = among.chunks(2);
                let found = others.find(|it| matches!(&it[0], Term::Scalar(own) if own == key))?;
                Some((&entry[1], &found[1]))
            };
            b.chunks(2).try_for_each(|entry| partner(entry, a).map(drop))?;
            a.chunks(2).map(|entry| partner(entry, b)).collect()
        }
        Collection::Set => None,
    }
}
