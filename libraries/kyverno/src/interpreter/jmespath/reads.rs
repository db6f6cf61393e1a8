//! This module works out which parts of its document an expression can read.
//!
//! That decides which variables are loaded for it, and how much of an object the host sends.

use super::parser::Tree;

/// The keys from the root, with no indexes. It covers everything below it.
pub type Path<'a> = Vec<&'a str>;

#[derive(Default)]
pub struct Reads<'a> {
    pub paths: Vec<Path<'a>>,
    pub functions: Vec<&'a str>,
}

pub fn reads(node: Tree) -> Reads {
    let mut reads = Reads::default();
    reads.whole(node, &[Vec::new()]);
    reads
}

impl<'a> Reads<'a> {
    fn whole(&mut self, node: Tree<'a>, current: &[Path<'a>]) {
        let origins = self.origins(node, current);
        self.paths.extend(origins);
    }

    /// The places that the node's value, or its items, may be. Whatever else it looks at is noted.
    fn origins(&mut self, node: Tree<'a>, current: &[Path<'a>]) -> Vec<Path<'a>> {
        match node {
            Tree::Current | Tree::Index(_) | Tree::Slice(_) => return current.to_vec(),
            Tree::Field(name) => {
                return current.iter().map(|path| [path, &[name][..]].concat()).collect();
            }
            Tree::Flatten(inner) => return self.origins(*inner, current),
            Tree::Filter(items, condition) => {
                let items = self.origins(*items, current);
                self.whole(*condition, &items);
                return items;
            }
            Tree::Then(left, right)
            | Tree::Project(left, right)
            | Tree::Binary("|", left, right) => {
                let left = self.origins(*left, current);
                let noted = self.paths.len();
                let origins = self.origins(*right, &left);
                // The left side still decides how many results there are.
                if origins.is_empty() && self.paths.len() == noted {
                    self.paths.extend(left);
                }
                return origins;
            }
            Tree::List(items) => {
                return items.iter().flat_map(|item| self.origins(*item, current)).collect();
            }
            Tree::Literal(_) => {}
            // Its own value is an item of another argument, which is read whole.
            Tree::Reference(inner) => self.whole(*inner, &[]),
            Tree::Values(inner) | Tree::Not(inner) => self.whole(*inner, current),
            Tree::Binary(_, left, right) => {
                [left, right].iter().for_each(|side| self.whole(**side, current))
            }
            Tree::Map(_, values) => values.iter().for_each(|value| self.whole(*value, current)),
            Tree::Call(name, arguments) => {
                self.functions.push(name);
                arguments.iter().for_each(|argument| self.whole(*argument, current));
            }
        }
        Vec::new()
    }
}
