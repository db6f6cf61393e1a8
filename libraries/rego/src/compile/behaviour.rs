//! What running a part of a plan involves, which decides whether it may be left out or cached.

use std::collections::BTreeSet;

use super::plan::{Expr, Part, Plan, Slot, Step, walk};
use super::resolved::Callee;
use super::tree::Role;
use crate::builtins::{BUILTINS, Body};
use crate::syntax::Collection;

/// These take little time, and give little more than they are given.
const CHEAP_BUILTINS: [&str; 28] = [
    "concat",
    "contains",
    "count",
    "endswith",
    "equal",
    "gt",
    "gte",
    "internal.member_2",
    "is_array",
    "is_boolean",
    "is_null",
    "is_number",
    "is_object",
    "is_set",
    "is_string",
    "lt",
    "lte",
    "minus",
    "mul",
    "neq",
    "object.get",
    "plus",
    "split",
    "startswith",
    "substring",
    "to_number",
    "trim_prefix",
    "trim_suffix",
];

pub fn is_cheap(builtin: usize) -> bool {
    CHEAP_BUILTINS.contains(&BUILTINS[builtin].name)
}

/// What a step or an expression may do besides giving a value, with all the rules that it needs.
#[derive(Clone, Copy, Default)]
pub struct Behaviour {
    /// It may print or find a conflict, and so has to run even if its value is of no use.
    pub has_effects: bool,
    /// It may loop or look objects up, and so should not run more often than it is written.
    pub is_slow: bool,
}

impl Behaviour {
    const ANY: Self = Self { has_effects: true, is_slow: true };

    /// Here and below, `nodes` has the behaviour of each node that is needed.
    pub fn of_node(role: Role, plan: &Plan, nodes: &[Self]) -> Self {
        let has_effects = match role {
            Role::Package | Role::Object => return Self::ANY,
            Role::Value | Role::Function(_) => plan.may_conflict(),
            Role::Set => false,
        };
        let mut all = Self { has_effects, is_slow: false };
        plan.walk(&mut |part| all.add(part, nodes));
        all
    }

    pub fn of_steps(steps: &[Step], nodes: &[Self]) -> Self {
        let mut all = Self::default();
        walk(steps, &mut |part| all.add(part, nodes));
        all
    }

    pub fn of_expr(expr: &Expr, nodes: &[Self]) -> Self {
        let mut all = Self::default();
        expr.walk(&mut |part| all.add(part, nodes));
        all
    }

    fn add(&mut self, part: Part, nodes: &[Self]) {
        let own = match part {
            Part::Expr(Expr::Rule(id) | Expr::Call(Callee::Function(id), ..)) => nodes[*id],
            Part::Expr(Expr::Call(Callee::Builtin(index), ..)) => match BUILTINS[*index].body {
                Body::Pure(_) => Self { has_effects: false, is_slow: !is_cheap(*index) },
                _ => Self::ANY,
            },
            Part::Expr(Expr::Document(_) | Expr::Comprehension(Collection::Object, ..)) => {
                Self::ANY
            }
            Part::Expr(Expr::BaseData) | Part::Step(Step::Scan(..) | Step::Every(..)) => {
                Self { has_effects: false, is_slow: true }
            }
            _ => Self::default(),
        };
        self.has_effects |= own.has_effects;
        self.is_slow |= own.is_slow;
    }
}

fn any_part(plan: &Plan, test: fn(Part) -> bool) -> bool {
    let mut found = false;
    plan.walk(&mut |part| found |= test(part));
    found
}

pub fn prints(plan: &Plan) -> bool {
    any_part(plan, |part| match part {
        Part::Expr(Expr::Call(Callee::Builtin(index), ..)) => {
            matches!(BUILTINS[*index].body, Body::Print)
        }
        _ => false,
    })
}

/// Whether a function costs more than it does to remember its result.
pub fn is_costly(plan: &Plan) -> bool {
    any_part(plan, |part| match part {
        Part::Expr(Expr::Call(Callee::Builtin(index), ..)) => !is_cheap(*index),
        Part::Expr(expr) => matches!(expr, Expr::Call(..) | Expr::BaseData | Expr::Document(_)),
        Part::Step(step) => matches!(step, Step::Scan(..) | Step::Every(..)),
    })
}

pub fn reads_slot(steps: &[Step], slot: Slot) -> bool {
    let mut found = false;
    walk(steps, &mut |part| found |= matches!(part, Part::Expr(Expr::Slot(own)) if *own == slot));
    found
}

pub fn has_with(plan: &Plan) -> bool {
    any_part(plan, |part| matches!(part, Part::Step(Step::With(_))))
}

/// Whether it can meet an object whose members are fetched as they are needed.
pub fn reads_data(plan: &Plan) -> bool {
    any_part(plan, |part| matches!(part, Part::Expr(Expr::BaseData | Expr::Document(_))))
}

/// Whether an expression's value is the same each time, since it reads only the slots that it fills
/// itself and those that are fixed.
pub fn is_invariant(expr: &Expr, is_fixed: impl Fn(Slot) -> bool) -> bool {
    let mut filled = BTreeSet::new();
    let mut is_invariant = true;
    expr.walk(&mut |part| match part {
        Part::Step(Step::Let(slot, _)) => _ = filled.insert(*slot),
        Part::Step(Step::Scan(_, slot) | Step::Every(_, slot, _)) => {
            filled.extend([*slot, slot + 1]);
        }
        Part::Expr(Expr::Slot(slot)) => is_invariant &= filled.contains(slot) || is_fixed(*slot),
        _ => {}
    });
    is_invariant
}
