//! Orders the rules by what they need, and refuses recursion.

use super::Result;
use super::plan::{Expr, Part, Plan, Step};
use super::resolved::{Callee, Replacement};
use super::tree::{NodeId, ROOT, Role, Tree};
use crate::error::Problem;

/// The evaluator recurses once for each rule in a chain.
const MAX_CHAIN: usize = 100;

/// The nodes that a node's value may need.
fn needs(tree: &Tree, plans: &[Plan], id: NodeId) -> Vec<NodeId> {
    let node = &tree.nodes[id];
    let mut needed = Vec::new();
    if matches!(node.role, Role::Object | Role::Package) {
        let children = node.children.iter().copied();
        needed.extend(children.filter(|it| !matches!(tree.nodes[*it].role, Role::Function(_))));
    }
    plans[id].walk(&mut |part| match part {
        Part::Expr(Expr::Rule(id) | Expr::Call(Callee::Function(id), ..)) => needed.push(*id),
        Part::Expr(Expr::Document(keys)) => {
            let keys: Vec<_> = keys.iter().map(|key| key.as_ref()?.scalar()).collect();
            tree.reached(ROOT, &keys, &mut needed);
        }
        Part::Step(Step::With(replacements)) => {
            for (_, replacement) in replacements {
                if let Replacement::Callee(Callee::Function(id)) = replacement {
                    needed.push(*id);
                }
            }
        }
        _ => {}
    });
    needed
}

/// The nodes that `roots` need, and the roots, each after all that it needs.
pub fn in_order(
    tree: &Tree,
    plans: &[Plan],
    roots: impl IntoIterator<Item = NodeId>,
) -> Result<Vec<NodeId>> {
    let heights = vec![None; plans.len()];
    let mut search = Search { tree, plans, heights, chain: Vec::new(), order: Vec::new() };
    roots.into_iter().try_for_each(|root| search.height(root).map(drop))?;
    Ok(search.order)
}

struct Search<'s, 'm> {
    tree: &'s Tree<'m>,
    plans: &'s [Plan],
    /// For each node that is done, the length of the longest chain that starts at it.
    heights: Vec<Option<usize>>,
    chain: Vec<NodeId>,
    order: Vec<NodeId>,
}

impl Search<'_, '_> {
    fn height(&mut self, id: NodeId) -> Result<usize> {
        let node = &self.tree.nodes[id];
        if let Some(start) = self.chain.iter().position(|other| *other == id) {
            let circle = self.chain[start..].iter().chain([&id]);
            let names: Vec<_> = circle.map(|id| self.tree.nodes[*id].name()).collect();
            return Err(Problem::new(
                node.at,
                format!("rules cannot be recursive: {}", names.join(" -> ")),
            ));
        }
        if self.chain.len() + self.heights[id].unwrap_or(1) > MAX_CHAIN {
            let message = format!("{} is in a chain of over {MAX_CHAIN} rules", node.name());
            return Err(Problem::new(node.at, message));
        }
        if let Some(height) = self.heights[id] {
            return Ok(height);
        }
        self.chain.push(id);
        let mut height = 1;
        for needed in needs(self.tree, self.plans, id) {
            height = height.max(self.height(needed)? + 1);
        }
        self.chain.pop();
        self.heights[id] = Some(height);
        self.order.push(id);
        Ok(height)
    }
}
