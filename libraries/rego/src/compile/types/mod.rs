//! Refuses what can never hold for its types, such as `count(1)` or `{"a": 1}.b`.
//!
//! It follows OPA's inference, also where that is lax, since a program that loads there must load
//! here. Nothing later depends on what it finds.

// Each module imports only from those above it.
mod shape;

mod signature;
mod variables;

mod documents;
mod normal;

mod bodies;

use self::bodies::Checker;
use self::documents::Documents;
use self::shape::Type;
use self::signature::Signature;
use self::variables::Variables;
use super::Result;
use super::resolved::{Branch, Within};
use super::tree::{NodeId, Role, Tree};
use crate::error::{Position, Problem};

/// Whose checks apply.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Those of OPA 1.17.
    Opa,
    /// Those of Gatekeeper 3.21, which has OPA 1.10 and reads the entrypoint as its violations.
    Gatekeeper,
}

/// One branch of a rule, with what the checker needs of that rule.
pub struct Subject {
    pub at: Position,
    pub adds_member: bool,
    pub branch: Branch,
}

/// `subjects` are those of each node, and `order` has each node after those that it needs.
pub fn check(
    tree: &Tree,
    mut subjects: Vec<Vec<Subject>>,
    order: &[NodeId],
    entrypoint: Option<NodeId>,
    dialect: Dialect,
) -> Result<()> {
    let mut documents = Documents::new(tree);
    for &id in order {
        for subject in std::mem::take(&mut subjects[id]) {
            add(&mut documents, id, subject, dialect)?;
        }
        if tree.nodes[id].role == Role::Object {
            documents.add_children(id);
        }
    }
    let is_violation = |id: &NodeId| tree.nodes[*id].path.last() == Some(&"violation".into());
    match entrypoint.filter(|id| dialect == Dialect::Gatekeeper && is_violation(id)) {
        Some(id) => check_violations(&documents.of(id), tree.nodes[id].at),
        None => Ok(()),
    }
}

fn add(documents: &mut Documents, id: NodeId, subject: Subject, dialect: Dialect) -> Result<()> {
    let Subject { at, adds_member, mut branch } = subject;
    normal::normalize(&mut branch, at);
    let mut checker = Checker { documents, dialect, variables: Variables::new(branch.names.len()) };
    checker.body(&branch.body)?;

    let mut variables = checker.variables;
    for parameter in &branch.parameters {
        parameter.visit(Within::OwnBody, &mut |variable, _| variables.default_to_any(variable));
    }
    let type_of = |term| variables.type_of(term).bounded();
    let Some((value, keys)) = branch.results.split_last() else { return Ok(()) };
    let value = type_of(value);
    if !branch.parameters.is_empty() {
        let parameters = branch.parameters.iter().map(type_of).collect();
        documents.add_function(id, Signature { parameters, result: value });
        return Ok(());
    }
    let mut keys: Vec<_> = keys.iter().map(type_of).collect();
    // OPA gives no type to a variable that only a part it does not check has bound.
    let or_any = |it: Type| if it.is_complete() { it } else { Type::Any };
    let leaf = match adds_member {
        // Gatekeeper's OPA does not follow the sets of a rule such as `a[b] contains c`.
        true if dialect == Dialect::Gatekeeper && !keys.is_empty() => {
            keys = vec![Type::Any];
            Type::Any
        }
        true => Type::set(or_any(value)),
        false => or_any(value),
    };
    let whole = keys.into_iter().rfold(leaf, |value, key| Type::object(or_any(key), value));
    documents.add_value(id, whole);
    Ok(())
}

/// Gatekeeper loops over the keys of `violation`, and reads `msg` from each as from an object.
fn check_violations(violations: &Type, at: Position) -> Result<()> {
    let each = violations.keys();
    if each.meets(&Type::object(Type::Any, Type::Any)) && !each.select(&"msg".into()).is_none() {
        return Ok(());
    }
    let message =
        format!(r#"`violation` must be a set of {{"msg": …}}, but its type is {violations}"#);
    Err(Problem::new(at, message))
}
