//! The types of the rules below `data`, as far as they have been checked.

use super::shape::{Object, Type};
use super::signature::Signature;
use crate::compile::resolved::Term;
use crate::compile::tree::{NodeId, ROOT, Role, Tree};

pub struct Documents<'d, 'm> {
    pub tree: &'d Tree<'m>,
    /// For each node. It is None for a package or a function.
    values: Vec<Type>,
    functions: Vec<Option<Signature>>,
}

impl<'d, 'm> Documents<'d, 'm> {
    pub fn new(tree: &'d Tree<'m>) -> Self {
        let count = tree.nodes.len();
        Self { tree, values: vec![Type::None; count], functions: vec![None; count] }
    }

    pub fn function(&self, id: NodeId) -> Option<&Signature> {
        self.functions[id].as_ref()
    }

    pub fn add_function(&mut self, id: NodeId, signature: Signature) {
        self.functions[id] = Some(match self.functions[id].take() {
            Some(earlier) => earlier.or(signature),
            None => signature,
        });
    }

    pub fn add_value(&mut self, id: NodeId, value: Type) {
        self.values[id] = merged(std::mem::take(&mut self.values[id]), value).bounded();
    }

    /// Adds the rules below a node whose own rules compute their keys, as `a.b` is below `a[x]`.
    pub fn add_children(&mut self, id: NodeId) {
        if let Type::Object(own) = &self.values[id] {
            let mut object = Object::clone(own);
            self.widen_by_children(id, &mut object);
            self.values[id] = Type::from(object).bounded();
        }
    }

    fn widen_by_children(&self, id: NodeId, object: &mut Object) {
        for &child in &self.tree.nodes[id].children {
            let node = &self.tree.nodes[child];
            let value = match node.role {
                Role::Package => {
                    let mut below = Object::default();
                    self.widen_by_children(child, &mut below);
                    below.into()
                }
                _ => self.of(child),
            };
            object.widen(node.path.last().map_or(Type::Any, Type::of_scalar), value);
        }
    }

    /// The type of a node's whole value.
    pub fn of(&self, id: NodeId) -> Type {
        let node = &self.tree.nodes[id];
        if node.role != Role::Package || node.children.is_empty() {
            return if self.values[id].is_none() { Type::Any } else { self.values[id].clone() };
        }
        // Data that no rule makes may stand beside the rules.
        let mut object = Object { rest: Some((Type::String, Type::Any)), ..Object::default() };
        for &child in &node.children {
            let key = self.tree.nodes[child].path.last().cloned().unwrap_or_default();
            object.fields.insert(key, self.of(child));
        }
        Type::from(object).bounded()
    }

    /// Follows keys from `data` while `goes_on` holds of the node, and gives the keys that are left.
    pub fn follow<'k>(&self, keys: &'k [Term], goes_on: fn(Role) -> bool) -> (Type, &'k [Term]) {
        let mut id = ROOT;
        let mut rest = keys;
        while let [Term::Scalar(key), after @ ..] = rest
            && goes_on(self.tree.nodes[id].role)
        {
            match self.tree.child(id, key) {
                Some(child) => id = child,
                None if self.tree.nodes[id].role == Role::Package => return (Type::Any, after),
                None => break,
            }
            rest = after;
        }
        match rest {
            [Term::Collection(..), ..] if self.tree.nodes[id].role == Role::Package => {
                (Type::Any, rest)
            }
            _ => (self.of(id), rest),
        }
    }
}

/// The type of a rule that has both definitions. Their sets, or their objects, become one.
fn merged(a: Type, b: Type) -> Type {
    let computed = |it: &Type| match it {
        Type::Object(object) if object.fields.is_empty() => object.rest.clone(),
        _ => None,
    };
    if let (Some((a_keys, a_values)), Some((b_keys, b_values))) = (computed(&a), computed(&b)) {
        return Type::object(a_keys.or(b_keys), merged(a_values, b_values));
    }
    match (&a, &b) {
        (Type::Set(_), Type::Set(_)) => Type::set(a.values().or(b.values())),
        (Type::Union(all), one) | (one, Type::Union(all))
            if computed(one).is_some() && all.iter().any(|it| computed(it).is_some()) =>
        {
            let widened = |own: &Type| match computed(own) {
                Some((keys, values)) => Type::object(keys.or(one.keys()), values.or(one.values())),
                None => own.clone(),
            };
            Type::union(all.iter().map(widened))
        }
        _ => a.or(b),
    }
}
