//! Tests of `object.kind` whose answer is the same for every kind that a policy is narrowed to.

use super::Checker;
use super::walk::short_path;
use crate::code::Op;
use crate::syntax::{Expr, Kind};

/// How an expression asks which kind it has been given. The last is Gatekeeper's.
const KIND_FIELDS: [&str; 4] =
    ["object.kind", "oldObject.kind", "request.kind.kind", "variables.anyObject.kind"];

impl Checker<'_> {
    /// The value of a condition, if the kinds alone settle it.
    pub(super) fn settled_by_kind(&mut self, condition: &Expr) -> Option<bool> {
        if self.narrowed_to.is_none() || !self.spend(1) {
            return None;
        }
        match (&condition.kind, &condition.children[..]) {
            (Kind::Call("!"), [inner]) => self.settled_by_kind(inner).map(|value| !value),
            (Kind::Plain(op @ (Op::And | Op::Or)), sides) => {
                let deciding = *op == Op::Or;
                let values: Vec<_> = sides.iter().map(|it| self.settled_by_kind(it)).collect();
                if values.contains(&Some(deciding)) {
                    Some(deciding)
                } else {
                    (!values.contains(&None)).then_some(!deciding)
                }
            }
            (Kind::Call(name @ ("==" | "!=" | "in")), [a, b]) => {
                let names = [(a, b), (b, a)].into_iter().find(|(it, _)| is_kind_field(it))?.1;
                self.is_among(names).map(|is_among| is_among != (*name == "!="))
            }
            // As in `['Job', 'CronJob'].all(kind, object.kind != kind)`.
            (Kind::Method(name), [names, _, test]) if test.children.iter().any(is_kind_field) => {
                match (*name, &test.kind) {
                    ("exists", Kind::Call("==")) => self.is_among(names),
                    ("all", Kind::Call("!=")) => self.is_among(names).map(|is_among| !is_among),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// Whether the object's kind is this string or in this list, if that is so for all or for none.
    fn is_among(&self, names: &Expr) -> Option<bool> {
        let is_list = names.kind == Kind::Plain(Op::List);
        let written = if is_list { &names.children } else { std::slice::from_ref(names) };
        let kinds = self.narrowed_to.as_ref()?;
        let mut named = Vec::new();
        for name in written {
            let Kind::String(name) = &name.kind else { return None };
            named.push(name);
        }
        let count = kinds.iter().filter(|kind| named.contains(kind)).count();
        (count == 0 || count == kinds.len()).then_some(count > 0)
    }
}

fn is_kind_field(expr: &Expr) -> bool {
    short_path(expr).is_some_and(|path| KIND_FIELDS.contains(&path.as_str()))
}
