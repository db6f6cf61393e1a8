//! This module applies an untrusted JSON Patch within bounds on depth and size.
//!
//! The patch is spliced into the object's bytes: what it does not reach into is never parsed.

mod compare;
mod list;
mod node;
#[cfg(test)]
mod tests;

use bytes::Bytes;
pub use compare::{changes, text_at};
use json_patch::jsonptr::Pointer;
use json_patch::{PatchErrorKind, PatchOperation};
use serde_json::Value;

use self::node::{Budget, Node};
use super::reads::Read;
use super::{MAX_DEPTH, Reads, TreeError, measure};
use crate::json;

const MAX_OPERATIONS: usize = 100_000;
/// Each `copy` can double the object, so a short patch could otherwise fill memory.
const MAX_RELOCATED_BYTES: usize = 16 << 20;
/// Enough to reach five levels into the largest body, or eighty into the largest stored object.
const MAX_SCANNED_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("operation {index} on {path:?}: {kind}")]
    Operation { index: usize, path: String, kind: PatchErrorKind },
    #[error("it has more than {MAX_OPERATIONS} operations")]
    TooLong,
    #[error("it copies or moves more than {} MiB", MAX_RELOCATED_BYTES >> 20)]
    TooLarge,
    #[error("it reaches too deep into an object this large")]
    TooFar,
    #[error("it nests the object deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("it changes the object's apiVersion or kind")]
    ChangesType,
    #[error("it changes {0:?}, which the policy does not read whole; add that to its `reads`")]
    Unread(String),
    #[error(transparent)]
    Json(#[from] TreeError),
}

/// Returns the patched copy of a Kubernetes object. If the patch was made from an excerpt, `seen`
/// is what that held, and the patch may overwrite nothing else.
pub fn apply(
    object: &Bytes,
    patch: &[PatchOperation],
    seen: Option<&Reads>,
) -> Result<Bytes, PatchError> {
    let mut splice = Splice::of(object, seen);
    let before = splice.type_fields()?;
    splice.run(patch)?;
    let after = splice.type_fields()?;
    let is_kept = before.iter().zip(&after).all(|(was, is)| was.is_none() || was == is);
    if !(is_kept && matches!(splice.root, Node::Object(_))) {
        return Err(PatchError::ChangesType);
    }
    Ok(text(&splice.root, object.len()).into())
}

/// Returns the patched copy of any value.
pub fn bounded(value: &Value, patch: &[PatchOperation]) -> Result<Value, PatchError> {
    let mut splice = Splice::of(&json::bytes(value).into(), None);
    splice.run(patch)?;
    tree(&splice.root)
}

struct Splice<'a> {
    root: Node,
    seen: Option<&'a Reads>,
    budget: Budget,
    relocated: usize,
}

/// A failure is either the operation's own, which gets its index, or the whole patch's.
type Step<T = ()> = Result<Result<T, PatchErrorKind>, PatchError>;

const NO_TARGET: Step = Ok(Err(PatchErrorKind::InvalidPointer));

impl<'a> Splice<'a> {
    fn of(json: &Bytes, seen: Option<&'a Reads>) -> Self {
        let root = Node::Text(json.clone());
        let budget = Budget(MAX_SCANNED_BYTES);
        Self { root, seen, budget, relocated: 0 }
    }

    fn type_fields(&mut self) -> Result<[Option<Value>; 2], PatchError> {
        let mut field = |pointer| self.value(Pointer::from_static(pointer));
        Ok([field("/apiVersion")?, field("/kind")?])
    }

    fn run(&mut self, patch: &[PatchOperation]) -> Result<(), PatchError> {
        if patch.len() > MAX_OPERATIONS {
            return Err(PatchError::TooLong);
        }
        for (index, operation) in patch.iter().enumerate() {
            let path = operation.path();
            if path.count() > MAX_DEPTH {
                return Err(PatchError::TooDeep);
            }
            let failed = |kind| PatchError::Operation { index, path: path.to_string(), kind };
            self.step(operation)?.map_err(failed)?;
        }
        Ok(())
    }

    fn step(&mut self, operation: &PatchOperation) -> Step {
        let path = operation.path();
        let (from, moves) = match operation {
            PatchOperation::Add(add) => return self.add(path, &add.value),
            PatchOperation::Replace(replace) => return self.replace(path, &replace.value),
            PatchOperation::Remove(_) => return self.remove(path),
            PatchOperation::Test(test) => {
                let Some(found) = self.value(path)? else { return NO_TARGET };
                return Ok((found == test.value).then_some(()).ok_or(PatchErrorKind::TestFailed));
            }
            PatchOperation::Copy(copy) => (&copy.from, false),
            PatchOperation::Move(relocation) => (&relocation.from, true),
        };
        if moves && path.starts_with(from) && path != from {
            return Ok(Err(PatchErrorKind::CannotMoveInsideItself));
        }
        if from.count() > MAX_DEPTH {
            return Err(PatchError::TooDeep);
        }
        let Some(value) = self.value(from)? else {
            return Ok(Err(PatchErrorKind::InvalidFromPointer));
        };
        self.relocated += measure(&value).bytes;
        if self.relocated > MAX_RELOCATED_BYTES {
            return Err(PatchError::TooLarge);
        }
        if moves && path == from {
            return Ok(Ok(()));
        }
        if moves && self.remove(from)?.is_err() {
            return Ok(Err(PatchErrorKind::InvalidFromPointer));
        }
        self.add(path, &value)
    }

    fn value(&mut self, pointer: &Pointer) -> Result<Option<Value>, PatchError> {
        self.root.at(pointer, &mut self.budget)?.map(|node| tree(node)).transpose()
    }

    fn parent(&mut self, parent: &Pointer) -> Result<Option<&mut Node>, PatchError> {
        let Self { root, budget, .. } = self;
        root.at(parent, budget)?.map(|parent| parent.open(budget)).transpose()
    }

    fn add(&mut self, path: &Pointer, value: &Value) -> Step {
        let Some((parent, last)) = path.split_back() else { return self.replace(path, value) };
        let new = node_at(path, value)?;
        let displaced = match self.parent(parent)? {
            Some(Node::Object(members)) => {
                members.insert(last.decoded().into_owned().into(), Some(new)).flatten()
            }
            Some(Node::Array(items)) if let Some(at) = node::index(&last, items.len()) => {
                items.insert(at, new);
                None
            }
            _ => return NO_TARGET,
        };
        self.check_seen(path, displaced)
    }

    fn replace(&mut self, path: &Pointer, value: &Value) -> Step {
        let new = node_at(path, value)?;
        let Some(target) = self.root.at(path, &mut self.budget)? else { return NO_TARGET };
        let displaced = std::mem::replace(target, new);
        self.check_seen(path, Some(displaced))
    }

    fn remove(&mut self, path: &Pointer) -> Step {
        let Some((parent, last)) = path.split_back() else { return NO_TARGET };
        match self.parent(parent)? {
            Some(Node::Object(members)) => {
                let removed = members.get_mut(last.decoded().as_bytes()).and_then(Option::take);
                if removed.is_some() { self.check_seen(path, removed) } else { NO_TARGET }
            }
            // An excerpt has every item of a list, so the policy knew which one it removed.
            Some(Node::Array(items)) => {
                let removed = node::index(&last, items.len()).and_then(|at| items.remove(at));
                if removed.is_some() { self.check_seen(path, None) } else { NO_TARGET }
            }
            _ => NO_TARGET,
        }
    }

    /// A field that was left out of an excerpt looks absent, so setting it would destroy it.
    fn check_seen(&mut self, path: &Pointer, displaced: Option<Node>) -> Step {
        let Some(seen) = self.seen else { return Ok(Ok(())) };
        let mut keys = Vec::new();
        let mut node = Some(&mut self.root);
        for token in path.tokens() {
            node = match node {
                Some(Node::Array(items)) => {
                    node::index(&token, items.len()).and_then(|at| items.get_mut(at))
                }
                Some(Node::Object(members)) => {
                    keys.push(token.decoded().into_owned());
                    members.get_mut(token.decoded().as_bytes()).and_then(Option::as_mut)
                }
                _ => None,
            };
        }
        match seen.extent(&keys) {
            Read::Whole => Ok(Ok(())),
            Read::Partial if displaced.is_none_or(|node| node.is_null()) => Ok(Ok(())),
            Read::Partial | Read::Nothing => Err(PatchError::Unread(path.to_string())),
        }
    }
}

fn node_at(path: &Pointer, value: &Value) -> Result<Node, PatchError> {
    if path.count() + measure(value).depth > MAX_DEPTH {
        return Err(PatchError::TooDeep);
    }
    Ok(Node::Text(json::bytes(value).into()))
}

fn text(node: &Node, about: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(about + 256);
    node.write(&mut out);
    out
}

fn tree(node: &Node) -> Result<Value, PatchError> {
    Ok(json::tree(&text(node, 0))?)
}
