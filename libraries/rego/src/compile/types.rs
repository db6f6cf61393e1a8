//! Refuses what can never hold for its types, such as `count(1)` or `lower(x) == 1`.
//!
//! It knows which of the seven types a value may have, and nothing of a collection's members. OPA
//! also follows those, so it refuses all that this does and some more.

use super::Result;
use super::plan::{Block, Expr, Plan, Step};
use super::resolved::{Callee, Replacement};
use super::tree::{NodeId, Role, Tree};
use crate::builtins::BUILTINS;
use crate::error::{Position, Problem};
use crate::syntax::Collection;
use crate::value::TYPE_NAMES;

/// One bit for each of [`TYPE_NAMES`].
type Types = u8;
const ANY: Types = 0x7f;

/// The types that a part of a builtin's signature names.
fn named(letters: &str) -> Types {
    letters
        .chars()
        .fold(0, |types, letter| types | "0bnsaoe".find(letter).map_or(ANY, |bit| 1 << bit))
}

fn of_collection(collection: Collection) -> Types {
    named(match collection {
        Collection::Array => "a",
        Collection::Object => "o",
        Collection::Set => "e",
    })
}

fn describe(types: Types) -> String {
    let names = TYPE_NAMES.iter().enumerate().filter(|(bit, _)| types & (1 << bit) != 0);
    names.map(|(_, name)| *name).collect::<Vec<_>>().join(" or ")
}

/// `order` has each node after those that it needs.
pub fn check(tree: &Tree, plans: &[Plan], order: &[NodeId]) -> Result<()> {
    let mut checker = Checker { rules: vec![ANY; plans.len()], slots: Vec::new() };
    for &id in order {
        let mut types = 0;
        for block in plans[id].blocks() {
            checker.slots = vec![ANY; plans[id].slots];
            types |= checker.block(block)?;
        }
        checker.rules[id] = match tree.nodes[id].role {
            Role::Value | Role::Function(_) => types,
            Role::Set => of_collection(Collection::Set),
            Role::Object | Role::Package => of_collection(Collection::Object),
        };
    }
    Ok(())
}

struct Checker {
    rules: Vec<Types>,
    slots: Vec<Types>,
}

impl Checker {
    /// Gives the types of the last thing that the block yields.
    fn block(&mut self, block: &Block) -> Result<Types> {
        let mut yielded = ANY;
        for step in block {
            match step {
                Step::Test(it) | Step::Shape(it, ..) | Step::Scan(it, _) => _ = self.types(it)?,
                Step::Let(slot, value) => self.slots[*slot] = self.types(value)?,
                Step::Equal(a, b, at) => self.comparable(a, b, *at)?,
                Step::Not(block) => _ = self.block(block)?,
                Step::Every(domain, _, block) => {
                    self.types(domain)?;
                    self.block(block)?;
                }
                Step::With(replacements) => {
                    for (_, replacement) in replacements {
                        if let Replacement::Value(value) = replacement {
                            self.types(value)?;
                        }
                    }
                }
                Step::EndWith => {}
                Step::Yield(results) => {
                    for result in results {
                        yielded = self.types(result)?;
                    }
                }
            }
        }
        Ok(yielded)
    }

    fn comparable(&mut self, a: &Expr, b: &Expr, at: Position) -> Result<()> {
        let left = self.types(a)?;
        let right = self.types(b)?;
        if left & right != 0 {
            return Ok(());
        }
        let message =
            format!("the types {} and {} are never equal", describe(left), describe(right));
        Err(Problem::new(at, message))
    }

    fn types(&mut self, expr: &Expr) -> Result<Types> {
        Ok(match expr {
            Expr::Scalar(value) => 1 << value.rank(),
            Expr::Slot(slot) => self.slots[*slot],
            Expr::Input | Expr::BaseData | Expr::Document(_) => ANY,
            Expr::Rule(id) => self.rules[*id],
            Expr::Path(head, keys) => {
                self.types(head)?;
                self.each(keys)?;
                ANY
            }
            Expr::Collection(collection, items) => {
                self.each(items)?;
                of_collection(*collection)
            }
            Expr::Comprehension(collection, block, _) => {
                self.block(block)?;
                of_collection(*collection)
            }
            Expr::Call(Callee::Function(id), arguments, _) => {
                self.each(arguments)?;
                self.rules[*id]
            }
            Expr::Call(Callee::Builtin(index), arguments, at) => {
                self.builtin(*index, arguments, *at)?
            }
        })
    }

    fn each(&mut self, exprs: &[Expr]) -> Result<Vec<Types>> {
        exprs.iter().map(|expr| self.types(expr)).collect()
    }

    fn builtin(&mut self, index: usize, arguments: &[Expr], at: Position) -> Result<Types> {
        let builtin = &BUILTINS[index];
        let pairs = self.each(arguments)?.into_iter().zip(builtin.parameters().map(named));
        for (number, (given, wanted)) in (1..).zip(pairs) {
            if given & wanted == 0 {
                let name = builtin.name;
                let types = format!("{}, not {}", describe(wanted), describe(given));
                return Err(Problem::new(
                    at,
                    format!("argument {number} of {name} must be of type {types}"),
                ));
            }
        }
        Ok(named(builtin.result()))
    }
}
