//! This module works out which parts of its document an expression can read.
//!
//! That decides which variables are loaded for it, and how much of an object the host sends.

use super::parser::Node;

/// The keys from the root, with no indexes. It covers everything below it.
pub type Path<'a> = Vec<&'a str>;

#[derive(Default)]
pub struct Reads<'a> {
    pub paths: Vec<Path<'a>>,
    pub functions: Vec<&'a str>,
}

pub fn reads(node: Node) -> Reads {
    let mut reads = Reads::default();
    reads.whole(node, &[Vec::new()]);
    reads
}

impl<'a> Reads<'a> {
    fn whole(&mut self, node: Node<'a>, current: &[Path<'a>]) {
        let origins = self.origins(node, current);
        self.paths.extend(origins);
    }

    /// The places that the node's value, or its items, may be. Whatever else it looks at is noted.
    fn origins(&mut self, node: Node<'a>, current: &[Path<'a>]) -> Vec<Path<'a>> {
        match node {
            Node::Current | Node::Index(_) | Node::Slice(_) => return current.to_vec(),
            Node::Field(name) => {
                return current.iter().map(|path| [path, &[name][..]].concat()).collect();
            }
            Node::Flatten(inner) => return self.origins(*inner, current),
            Node::Filter(items, condition) => {
                let items = self.origins(*items, current);
                self.whole(*condition, &items);
                return items;
            }
            Node::Then(left, right)
            | Node::Project(left, right)
            | Node::Binary("|", left, right) => {
                let left = self.origins(*left, current);
                let noted = self.paths.len();
                let origins = self.origins(*right, &left);
                // The left side still decides how many results there are.
                if origins.is_empty() && self.paths.len() == noted {
                    self.paths.extend(left);
                }
                return origins;
            }
            Node::List(items) => {
                return items.iter().flat_map(|item| self.origins(*item, current)).collect();
            }
            Node::Literal(_) => {}
            // Its own value is an item of another argument, which is read whole.
            Node::Reference(inner) => self.whole(*inner, &[]),
            Node::Values(inner) | Node::Not(inner) => self.whole(*inner, current),
            Node::Binary(_, left, right) => {
                [left, right].iter().for_each(|side| self.whole(**side, current))
            }
            Node::Map(_, values) => values.iter().for_each(|value| self.whole(*value, current)),
            Node::Call(name, arguments) => {
                self.functions.push(name);
                arguments.iter().for_each(|argument| self.whole(*argument, current));
            }
        }
        Vec::new()
    }
}
