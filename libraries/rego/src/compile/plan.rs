//! A plan is a rule as it runs: steps in order, whose variables are slots of a frame.
//!
//! An expression has one value or none. All iteration is in the steps, and each step runs the rest
//! of its block once for each way in which it holds.

use std::collections::BTreeSet;

use super::resolved::{Callee, Replacement, Target};
use super::tree::NodeId;
use crate::error::Position;
use crate::syntax::{Collection, Rule};
use crate::value::Value;

pub type Slot = usize;

#[derive(Clone)]
pub enum Expr {
    Scalar(Value<'static>),
    Slot(Slot),
    Input,
    /// The part of `data` that no rule makes.
    BaseData,
    Rule(NodeId),
    /// `data`, with no more rules evaluated than these keys lead to. None is any key.
    Document(Vec<Option<Expr>>),
    Path(Box<Expr>, Vec<Expr>),
    Collection(Collection, Vec<Expr>),
    Comprehension(Collection, Block, Position),
    Call(Callee, Vec<Expr>, Position),
}

pub type Block = Vec<Step>;

#[derive(Clone)]
pub enum Step {
    /// Holds if the value is defined and not false.
    Test(Expr),
    Equal(Expr, Expr),
    Let(Slot, Expr),
    /// Holds if the value is an array, or an object, of this length.
    Shape(Expr, Collection, usize),
    /// Puts each key in the slot, and its value in the next.
    Scan(Expr, Slot),
    Not(Block),
    /// The same slots as `Scan` has, and the block that must hold for each.
    Every(Expr, Slot, Block),
    With(Vec<(Target, Replacement<Expr>)>),
    /// Ends the reach of the nearest `With`.
    EndWith,
    /// Ends each block, with its results.
    Yield(Vec<Expr>),
}

/// One rule in the source, which is one of the ways in which a node gets its value.
#[derive(Clone)]
pub struct Definition {
    pub at: Position,
    pub is_default: bool,
    pub adds_member: bool,
    /// The first, and then each `else`.
    pub branches: Vec<Block>,
    /// For each branch, whether the source gives it a constant value, so that it ends once it holds.
    pub are_constant: Vec<bool>,
}

impl Definition {
    pub fn new(rule: &Rule, branches: Vec<Block>) -> Self {
        let is_constant = |block: &Block| results(block).iter().all(Expr::is_constant);
        Self {
            at: rule.at,
            is_default: rule.is_default,
            adds_member: rule.adds_member,
            are_constant: branches.iter().map(is_constant).collect(),
            branches,
        }
    }
}

/// The rules of one node.
#[derive(Clone, Default)]
pub struct Plan {
    pub definitions: Vec<Definition>,
    /// A function's arguments are in the first.
    pub slots: usize,
    /// Whether the source gives two of its branches other values than one scalar. Unless it does,
    /// the first branch that holds decides.
    pub may_disagree: bool,
}

/// What a walk over a plan meets.
#[derive(Clone, Copy)]
pub enum Part<'p> {
    Step(&'p Step),
    Expr(&'p Expr),
}

impl Expr {
    pub fn scalar(&self) -> Option<&Value<'static>> {
        if let Self::Scalar(value) = self { Some(value) } else { None }
    }

    pub fn is_constant(&self) -> bool {
        match self {
            Self::Collection(_, items) => items.iter().all(Self::is_constant),
            _ => self.scalar().is_some(),
        }
    }

    pub fn walk<'p>(&'p self, visit: &mut dyn FnMut(Part<'p>)) {
        visit(Part::Expr(self));
        match self {
            Self::Document(keys) => keys.iter().flatten().for_each(|key| key.walk(visit)),
            Self::Path(head, keys) => {
                [&**head].into_iter().chain(keys).for_each(|it| it.walk(visit))
            }
            Self::Collection(_, items) | Self::Call(_, items, _) => {
                items.iter().for_each(|item| item.walk(visit));
            }
            Self::Comprehension(_, block, _) => walk(block, visit),
            _ => {}
        }
    }
}

pub fn walk<'p>(block: &'p [Step], visit: &mut dyn FnMut(Part<'p>)) {
    for step in block {
        visit(Part::Step(step));
        match step {
            Step::Test(it) | Step::Let(_, it) | Step::Shape(it, ..) | Step::Scan(it, _) => {
                it.walk(visit)
            }
            Step::Equal(a, b) => [a, b].into_iter().for_each(|it| it.walk(visit)),
            Step::Not(block) => walk(block, visit),
            Step::Every(domain, _, block) => {
                domain.walk(visit);
                walk(block, visit);
            }
            Step::With(replacements) => {
                for (_, replacement) in replacements {
                    if let Replacement::Value(value) = replacement {
                        value.walk(visit);
                    }
                }
            }
            Step::EndWith => {}
            Step::Yield(results) => results.iter().for_each(|it| it.walk(visit)),
        }
    }
}

/// What a block yields.
pub fn results(block: &[Step]) -> &[Expr] {
    if let Some(Step::Yield(results)) = block.last() { results } else { &[] }
}

impl Plan {
    pub fn add(&mut self, definition: Definition) {
        if !definition.is_default {
            let value = |block: &Block| results(block).last()?.scalar().cloned();
            let first = value(&self.alternatives().next().unwrap_or(&definition).branches[0]);
            self.may_disagree |=
                first.is_none() || definition.branches.iter().any(|block| value(block) != first);
        }
        self.definitions.push(definition);
    }

    /// The definitions other than the default.
    pub fn alternatives(&self) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().filter(|definition| !definition.is_default)
    }

    /// Whether a complete rule or a function can come to two different values.
    pub fn may_conflict(&self) -> bool {
        let has_loop = || self.blocks().flatten().any(|step| matches!(step, Step::Scan(..)));
        self.may_disagree && (!self.has_exclusive_definitions() || has_loop())
    }

    /// Whether at most one definition gets past its first step. That is so of a function that is a
    /// table, with a different string as the same argument in each.
    pub fn has_exclusive_definitions(&self) -> bool {
        let guard = |definition: &Definition| match &definition.branches[..] {
            [block] => match block.first()? {
                Step::Equal(Expr::Slot(slot), Expr::Scalar(value)) => {
                    Some((*slot, value.as_str()?.to_owned()))
                }
                _ => None,
            },
            _ => None,
        };
        let count = self.alternatives().count();
        let guards: BTreeSet<_> = self.alternatives().filter_map(guard).collect();
        let slots: BTreeSet<_> = guards.iter().map(|(slot, _)| slot).collect();
        count <= 1 || (guards.len() == count && slots.len() == 1)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.definitions.iter().flat_map(|definition| &definition.branches)
    }

    pub fn walk<'p>(&'p self, visit: &mut dyn FnMut(Part<'p>)) {
        self.blocks().for_each(|block| walk(block, visit));
    }
}
