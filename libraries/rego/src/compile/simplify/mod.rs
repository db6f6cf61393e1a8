//! Does at load the work that does not depend on the request.
//!
//! A template is written for any parameters, and one Constraint uses a small part of it. This pass
//! puts the parameters in, computes what follows from them, and drops what can then never hold.
//! A function that is called with constants gets a copy in which they are known, and so does a set
//! of which a rule wants only some members.
//!
//! The result has the same value. What may print or find a conflict still runs, unless it could only
//! make a member that is not wanted, which OPA does not evaluate either.

mod blocks;
mod copies;
mod exprs;

use std::collections::BTreeMap;

use super::behaviour::Behaviour;
use super::plan::{Definition, Expr, Plan, Step};
use super::tree::{NodeId, Role, Tree};
use crate::value::Value;

/// Gives a plan for each node, and for each copy that it adds to the tree.
///
/// `order` has each node after those that it needs, and none may have a `with`. `input` has members
/// that the input is sure to have.
pub fn simplify(
    tree: &mut Tree,
    plans: &[Plan],
    order: &[NodeId],
    input: Option<&Value<'static>>,
) -> Vec<Plan> {
    let mut simplifier = Simplifier {
        tree,
        input,
        originals: plans,
        plans: vec![Plan::default(); plans.len()],
        behaviours: vec![Behaviour::default(); plans.len()],
        outcomes: vec![Fact::Unknown; plans.len()],
        copies: BTreeMap::new(),
        copied_parts: 0,
        copies_in_progress: 0,
    };
    for id in order {
        simplifier.node(*id, &plans[*id], &vec![None; plans[*id].slots]);
    }
    simplifier.plans
}

/// What is known of an expression. One that has effects is always unknown.
#[derive(Clone)]
enum Fact {
    Unknown,
    Undefined,
    Known(Value<'static>),
}

/// A simplified expression.
#[derive(Clone)]
struct Folded {
    expr: Expr,
    fact: Fact,
}

/// For each slot whose value is known, what stands for it.
type Slots = Vec<Option<Folded>>;

struct Simplifier<'s, 'm> {
    tree: &'s mut Tree<'m>,
    input: Option<&'s Value<'static>>,
    originals: &'s [Plan],
    /// This and the next two are by node.
    plans: Vec<Plan>,
    behaviours: Vec<Behaviour>,
    outcomes: Vec<Fact>,
    /// The copy of a node for what is known in it, as that is printed.
    copies: BTreeMap<(NodeId, String), NodeId>,
    copied_parts: usize,
    copies_in_progress: usize,
}

impl Simplifier<'_, '_> {
    fn node(&mut self, id: NodeId, original: &Plan, slots: &Slots) {
        let role = self.tree.nodes[id].role;
        let mut definitions = Vec::new();
        for definition in &original.definitions {
            let with = |branches| Definition {
                branches,
                are_constant: definition.are_constant.clone(),
                ..*definition
            };
            if role == Role::Set {
                let blocks = self.unrolled(&definition.branches[0], slots.clone());
                definitions.extend(blocks.into_iter().map(|block| with(vec![block])));
            } else {
                let branches = definition.branches.iter();
                definitions
                    .push(with(branches.map(|it| self.block(it, &mut slots.clone())).collect()));
            }
        }
        // An object's first definition has the report for conflicts among the rules below it.
        if role != Role::Object {
            definitions.retain(|it| !it.branches.iter().all(|block| blocks::never_holds(block)));
        }
        let plan = Plan { definitions, ..*original };
        self.behaviours[id] = Behaviour::of_node(role, &plan, &self.behaviours);
        self.outcomes[id] = outcome(role, &plan);
        self.plans[id] = plan;
    }
}

/// What a node gives, whatever the request and the arguments are.
fn outcome(role: Role, plan: &Plan) -> Fact {
    match role {
        Role::Set if plan.definitions.is_empty() => return Fact::Known(Value::set([])),
        Role::Set | Role::Object | Role::Package => return Fact::Unknown,
        Role::Value | Role::Function(_) => {}
    }
    let mut alternatives = plan.alternatives();
    let Some(first) = alternatives.next().or(plan.definitions.first()) else {
        return Fact::Undefined;
    };
    match fixed_value(first) {
        Some(value) if alternatives.all(|it| fixed_value(it) == Some(value)) => {
            Fact::Known(value.clone())
        }
        _ => Fact::Unknown,
    }
}

/// The scalar that a definition gives with no condition.
fn fixed_value(definition: &Definition) -> Option<&Value<'static>> {
    match &definition.branches.iter().find(|block| !blocks::never_holds(block))?[..] {
        [Step::Yield(results)] => results.first()?.scalar(),
        _ => None,
    }
}
