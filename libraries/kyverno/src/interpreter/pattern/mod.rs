//! Whether an object fits a pattern.

pub mod anchor;
mod compile;
pub mod scalar;

pub use compile::write;
use tollgate_cel::Arena;
use tollgate_cel::Value::{self, List, Null};
use tollgate_kubernetes::wildcard;

use super::code::{Node, Op};
use super::error::Result;
use super::json::{self, Json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fit,
    Fail,
    /// A condition further down does not hold.
    Skip,
    /// A member's own condition does not hold, which outweighs the other anchors of its map.
    Unmet,
}

use self::Outcome::{Fail, Fit, Skip, Unmet};

/// The code for a pattern that is known only during a request.
pub fn compiled<'a>(pattern: Value, arena: &'a Arena) -> Result<Node<'a>> {
    Node::written(arena, |writer| write(writer, pattern, arena))
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

#[derive(Default)]
pub struct Checker<'a> {
    /// The way from the latest failure back up to the root.
    trail: Vec<Step<'a>>,
}

impl<'a> Checker<'a> {
    /// Appends the path at which the object differs, after a check that failed.
    pub fn push_path(&self, text: &mut String) {
        for step in self.trail.iter().rev() {
            match step {
                Step::Key(key) => text.extend(["/", key]),
                Step::Index(index) => json::push_index(text, *index),
            }
        }
        text.push('/');
    }

    pub fn check(&mut self, value: Value<'a>, pattern: Node<'a>) -> Outcome {
        match (pattern.op, value) {
            (Op::MapPattern, Value::Map(_)) => self.map(value, pattern),
            (Op::EachItem, List(items)) => {
                let [each] = pattern.parts();
                self.list(items, std::iter::repeat(each))
            }
            (Op::ItemByItem, List(items)) if items.len() >= pattern.children().count() => {
                self.list(items, pattern.children())
            }
            (Op::List, List(_)) => self.check(value, pattern.children().take_one()),
            (Op::NotNull, _) => self.require(!value.is_null()),
            _ => self.require(match (pattern.scalar(), value) {
                (Some(leaf), List(items)) => items.iter().all(|item| scalar::fits(*item, leaf)),
                (Some(leaf), _) => scalar::fits(value, leaf),
                (None, _) => false,
            }),
        }
    }

    fn require(&mut self, holds: bool) -> Outcome {
        if holds {
            return Fit;
        }
        self.trail.clear();
        Fail
    }

    fn list(&mut self, items: &[Value<'a>], patterns: impl Iterator<Item = Node<'a>>) -> Outcome {
        let mut applied = false;
        let mut skipped = false;
        for (index, (item, pattern)) in items.iter().zip(patterns).enumerate() {
            tollgate_stack::step();
            match self.check(*item, pattern) {
                Fit => applied = true,
                Skip | Unmet => skipped = true,
                Fail => {
                    self.trail.push(Step::Index(index));
                    return Fail;
                }
            }
        }
        if skipped && !applied { Skip } else { Fit }
    }

    fn map(&mut self, object: Value<'a>, pattern: Node<'a>) -> Outcome {
        let mut members = pattern.children();
        let mut applied = false;
        let mut skipped = false;
        for anchored in members.take_one().children() {
            match self.member(object, anchored) {
                Fit => applied = true,
                Skip => skipped = true,
                Unmet => return Skip,
                Fail => return Fail,
            }
        }
        if skipped && !applied {
            return Skip;
        }
        members.map(|member| self.member(object, member)).find(|it| *it != Fit).unwrap_or(Fit)
    }

    fn member(&mut self, object: Value<'a>, member: Node<'a>) -> Outcome {
        let [name, pattern] = member.parts();
        let glob = name.text();
        // Kyverno checks one of the keys that a wildcard fits, at random. Here all must fit.
        if name.op == Op::Glob && object.members().any(|(key, _)| wildcard::matches(glob, key)) {
            let fitting = object.members().filter(|(key, _)| wildcard::matches(glob, key));
            let mut outcomes =
                fitting.map(|(key, it)| self.field(key, Some(it), member.op, pattern));
            return outcomes.find(|outcome| *outcome != Fit).unwrap_or(Fit);
        }
        self.field(name.text(), object.field(name.text()), member.op, pattern)
    }

    /// `member` is the kind of member that has the pattern.
    #[inline]
    fn field(
        &mut self,
        key: &'a str,
        value: Option<Value<'a>>,
        member: Op,
        pattern: Node<'a>,
    ) -> Outcome {
        let outcome = match (member, value) {
            (Op::PlainMember, _) => self.check(value.unwrap_or(Null), pattern),
            (Op::ConditionMember, None) => Unmet,
            (_, None) => Fit,
            (Op::ConditionMember | Op::GlobalMember, Some(value)) => {
                if self.check(value, pattern) == Fit { Fit } else { Unmet }
            }
            (Op::SomeMember, Some(List(items))) if pattern.op == Op::Group => {
                let has_item = |each| items.iter().any(|item| self.check(*item, each) == Fit);
                let has_all = pattern.children().all(has_item);
                self.require(has_all)
            }
            (_, Some(value)) => self.check(value, pattern),
        };
        if outcome == Fail {
            self.trail.push(Step::Key(key));
        }
        outcome
    }
}
