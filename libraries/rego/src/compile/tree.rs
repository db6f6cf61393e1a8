//! The tree of packages and rules below `data`, and the conflicts that show in it at load.

use super::Result;
use crate::error::{Position, Problem};
use crate::syntax::{Module, Rule};
use crate::value::Value;

pub type NodeId = usize;
pub const ROOT: NodeId = 0;

/// What the rules of one node make.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It has no rules, only children.
    Package,
    Value,
    Set,
    /// An object whose keys the rules compute, as in `a[b].c`.
    Object,
    /// With its number of parameters.
    Function(usize),
}

pub struct Node<'m> {
    pub at: Position,
    /// The keys that lead to it from `data`.
    pub path: Vec<Value<'static>>,
    pub children: Vec<NodeId>,
    pub role: Role,
    pub rules: Vec<(&'m Module, &'m Rule)>,
    is_declared_package: bool,
}

pub struct Tree<'m> {
    pub nodes: Vec<Node<'m>>,
}

/// How many of the keys in a rule's head are constants, and so part of its node's path.
pub fn fixed_keys(rule: &Rule) -> usize {
    rule.path.iter().take_while(|key| key.scalar().is_some()).count()
}

impl Node<'_> {
    fn new(at: Position, path: Vec<Value<'static>>) -> Self {
        let role = Role::Package;
        Self { at, path, children: vec![], role, rules: vec![], is_declared_package: false }
    }

    pub fn name(&self) -> String {
        let key =
            |key: &Value| key.as_str().map_or_else(|| format!("[{key}]"), |it| format!(".{it}"));
        format!("data{}", self.path.iter().map(key).collect::<String>())
    }
}

impl<'m> Tree<'m> {
    pub fn new(modules: &'m [Module]) -> Result<Self> {
        let mut tree = Self { nodes: vec![Node::new(0, Vec::new())] };
        for module in modules {
            let keys = module.package.iter().map(|name| name.clone().into());
            let package = tree.make(ROOT, keys, module.at)?;
            tree.nodes[package].is_declared_package = true;
            for rule in &module.rules {
                tree.add(package, module, rule)?;
            }
        }
        for node in &tree.nodes {
            let is_leaf = !matches!(node.role, Role::Package | Role::Object);
            if is_leaf && (node.is_declared_package || !node.children.is_empty()) {
                let message =
                    format!("{} conflicts with a package or a rule below it", node.name());
                return Err(Problem::new(node.at, message));
            }
        }
        tree.nodes.iter().try_for_each(|node| tree.check_function(node))?;
        Ok(tree)
    }

    /// A function cannot be a member of an object that rules build.
    fn check_function(&self, node: &Node) -> Result<()> {
        let mut above = node.path.iter().scan(ROOT, |id, key| {
            *id = self.child(*id, key)?;
            Some(&self.nodes[*id])
        });
        if let Role::Function(_) = node.role
            && let Some(object) = above.find(|it| it.role == Role::Object)
        {
            let message = format!("{} conflicts with the function {}", object.name(), node.name());
            return Err(Problem::new(object.at, message));
        }
        Ok(())
    }

    fn add(&mut self, package: NodeId, module: &'m Module, rule: &'m Rule) -> Result<()> {
        let fixed = rule.path.iter().map_while(|key| key.scalar().cloned());
        let id =
            self.make(package, [rule.name.clone().into()].into_iter().chain(fixed), rule.at)?;
        let role = if fixed_keys(rule) < rule.path.len() {
            Role::Object
        } else if rule.adds_member {
            Role::Set
        } else if rule.parameters.is_empty() {
            Role::Value
        } else {
            Role::Function(rule.parameters.len())
        };
        let node = &mut self.nodes[id];
        let conflict = if node.role != Role::Package && node.role != role {
            "has rules of different kinds, or with different numbers of arguments"
        } else if rule.is_default && node.rules.iter().any(|(_, other)| other.is_default) {
            "has more than one default"
        } else if rule.is_default && matches!(role, Role::Object | Role::Set) {
            "is built from parts, and so can have no default"
        } else {
            node.at = if node.rules.is_empty() { rule.at } else { node.at };
            node.role = role;
            node.rules.push((module, rule));
            return Ok(());
        };
        Err(Problem::new(rule.at, format!("{} {conflict}", node.name())))
    }

    fn make(
        &mut self,
        mut id: NodeId,
        keys: impl Iterator<Item = Value<'static>>,
        at: Position,
    ) -> Result<NodeId> {
        const MAX_KEYS: usize = 100;
        for key in keys {
            if let Some(child) = self.child(id, &key) {
                id = child;
                continue;
            }
            let path = [&self.nodes[id].path[..], &[key]].concat();
            if path.len() > MAX_KEYS {
                return Err(Problem::new(at, format!("this name has over {MAX_KEYS} parts")));
            }
            let child = self.nodes.len();
            self.nodes.push(Node::new(at, path));
            self.nodes[id].children.push(child);
            id = child;
        }
        Ok(id)
    }

    /// Adds a node of the same name and role, to which no path leads.
    pub fn add_copy(&mut self, id: NodeId) -> NodeId {
        let original = &self.nodes[id];
        self.nodes
            .push(Node { role: original.role, ..Node::new(original.at, original.path.clone()) });
        self.nodes.len() - 1
    }

    pub fn child(&self, id: NodeId, key: &Value<'static>) -> Option<NodeId> {
        let mut children = self.nodes[id].children.iter().copied();
        children.find(|child| self.nodes[*child].path.last() == Some(key))
    }

    pub fn find(&self, names: &[String]) -> Option<NodeId> {
        names.iter().try_fold(ROOT, |id, name| self.child(id, &name.clone().into()))
    }

    /// The nodes with rules whose values a reference may need. None in `keys` is any key.
    pub fn reached(&self, id: NodeId, keys: &[Option<&Value<'static>>], found: &mut Vec<NodeId>) {
        let node = &self.nodes[id];
        if !matches!(node.role, Role::Package | Role::Function(_)) {
            return found.push(id);
        }
        let (key, rest) = keys.split_first().unwrap_or((&None, &[]));
        for child in &node.children {
            if key.is_none() || self.nodes[*child].path.last() == *key {
                self.reached(*child, rest, found);
            }
        }
    }
}
