//! This module finds the defaults that a mutation has called for.
//!
//! The API server decodes and defaults an object after each mutation. Doing that to the whole
//! object would also change what the mutation never touched: a review that was written by hand
//! lacks defaults, and a newer cluster sends fields that the model lacks. So the same is done to
//! the object as it was before, and only what differs counts.

use serde_json::Value;

use crate::fit::counterpart;
use crate::place::{Place, Step};

/// One change that decoding and defaulting make.
#[derive(Clone, Debug, PartialEq)]
pub struct Filling {
    /// Where in the mutated object. No filling moves the place of another.
    pub path: Vec<Step>,
    /// What the mutation left there.
    pub written: Option<Value>,
    /// What the API server puts there. None if it drops the field.
    pub filled: Option<Value>,
}

/// What `defaulted` changes in `after`, and would not have changed in `before`. If it fails,
/// nothing is filled in.
pub fn fillings(
    root: &Place,
    before: &Value,
    after: &Value,
    defaulted: impl Fn(&Value) -> Option<Value>,
) -> Vec<Filling> {
    let Some(filled) = defaulted(after).filter(|filled| filled != after) else { return Vec::new() };
    let baseline = defaulted(before);
    let mut search = Search { root, path: Vec::new(), found: Vec::new() };
    search.compare(
        Pair { written: Some(after), filled: Some(&filled) },
        Pair { written: Some(before), filled: baseline.as_ref() },
    );
    search.found
}

/// One place in an object, without defaults and with them.
#[derive(Clone, Copy, Default, PartialEq)]
struct Pair<'v> {
    written: Option<&'v Value>,
    filled: Option<&'v Value>,
}

impl Pair<'_> {
    fn below(self, index: impl serde_json::value::Index) -> Self {
        Self {
            written: self.written.and_then(|it| it.get(&index)),
            filled: self.filled.and_then(|it| it.get(&index)),
        }
    }
}

struct Search<'p> {
    root: &'p Place<'p>,
    path: Vec<Step>,
    found: Vec<Filling>,
}

impl Search<'_> {
    fn compare(&mut self, after: Pair, before: Pair) {
        if after.written == after.filled || after == before {
            return;
        }
        match (after.written, after.filled) {
            (Some(Value::Object(written)), Some(Value::Object(filled))) => {
                let added = filled.keys().filter(|name| !written.contains_key(*name));
                for name in written.keys().chain(added) {
                    self.descend(Step::Key(name.clone()), after.below(name), before.below(name));
                }
            }
            (Some(Value::Array(written)), Some(Value::Array(filled)))
                if written.len() == filled.len() =>
            {
                for index in 0..written.len() {
                    let earlier = before.written.and_then(|it| counterpart(written, index, it));
                    let earlier = earlier.map(|at| before.below(at)).unwrap_or_default();
                    self.descend(Step::Index(index), after.below(index), earlier);
                }
            }
            (Some(written), None) if self.holds_unknown(written) => {}
            (written, filled) => self.found.push(Filling {
                path: self.path.clone(),
                written: written.cloned(),
                filled: filled.cloned(),
            }),
        }
    }

    fn descend(&mut self, step: Step, after: Pair, before: Pair) {
        self.path.push(step);
        self.compare(after, before);
        self.path.pop();
    }

    /// A field that the model lacks is kept, since the cluster may be newer than the model.
    fn holds_unknown(&self, written: &Value) -> bool {
        let Some((Step::Key(name), parent)) = self.path.split_last() else { return false };
        !written.is_null() && self.root.at(parent, |place| place.lacks(name))
    }
}

impl Filling {
    /// Makes the change.
    pub fn apply(&self, object: &mut Value) {
        exchange(object, &self.path, self.written.as_ref(), self.filled.as_ref());
    }

    /// Takes the change back, unless something else has been put in its place since.
    pub fn undo(&self, object: &mut Value) {
        exchange(object, &self.path, self.filled.as_ref(), self.written.as_ref());
    }
}

/// Puts `new` at `path`, if `old` is what is there. None is an absent field.
fn exchange(value: &mut Value, path: &[Step], old: Option<&Value>, new: Option<&Value>) {
    match (path, value) {
        ([Step::Key(name)], Value::Object(members)) if members.get(name) == old => match new {
            Some(new) => drop(members.insert(name.clone(), new.clone())),
            None => members.retain(|key, _| key != name),
        },
        ([], value) if Some(&*value) == old => *value = new.cloned().unwrap_or_default(),
        ([Step::Key(name), rest @ ..], Value::Object(members)) => {
            if let Some(member) = members.get_mut(name) {
                exchange(member, rest, old, new);
            }
        }
        ([Step::Index(index), rest @ ..], Value::Array(items)) => {
            if let Some(item) = items.get_mut(*index) {
                exchange(item, rest, old, new);
            }
        }
        _ => {}
    }
}
