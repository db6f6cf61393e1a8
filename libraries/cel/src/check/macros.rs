//! The macros, which bind variables, and `or` and `orValue`.

use super::Checker;
use super::types::Type;
use crate::code::Op;
use crate::compile;
use crate::syntax::{Expr, Kind};

const ORDERED: &str = "int|uint|double|string|bool|bytes|duration|timestamp";

impl Checker<'_> {
    /// The type of the call, if `name` is one of these forms.
    pub(super) fn expand(&mut self, expr: &Expr, name: &str) -> Option<Type> {
        let (count, op) = compile::form(name, expr.children.len() - 1)?;
        if op == Op::OptionalOrValue {
            return Some(self.operand(expr).whole());
        }
        let range = self.infer(&expr.children[0]);
        let is_optional = matches!(op, Op::OptionalOr | Op::OptionalMap | Op::OptionalFlatMap);
        let wanted = if is_optional { "optional" } else { "list|map" };
        let role = format!("the value before `{name}`");
        let range = if self.require(expr.at, &range, wanted, &role) { range } else { Type::any() };
        let (variables, bodies) = expr.children[1..].split_at(count);
        let key = self.keys(&range);
        let element = match count {
            _ if is_optional => self.unwrapped(&range),
            1 => self.elements(&range),
            _ => self.values(&range),
        };

        let outer = self.locals.len();
        for (variable, value) in variables.iter().rev().zip([&element, &key]) {
            self.declare_local(variable, value.clone());
        }
        let (body, filters) = bodies.split_last()?;
        for filter in filters {
            self.expect(filter, "bool", &format!("the filter of `{name}`"));
        }
        let wanted = match op {
            Op::All | Op::Exists | Op::ExistsOne | Op::Filter => "bool",
            Op::OptionalOr | Op::OptionalFlatMap => "optional",
            Op::TransformMapEntry => "map",
            Op::SortBy => ORDERED,
            _ => "dyn",
        };
        let body = self.expect(body, wanted, &format!("the expression in `{name}`"));
        self.locals.truncate(outer);

        Some(match op {
            Op::Filter | Op::SortBy => Type::list(element),
            Op::TransformList => Type::list(body),
            Op::TransformMap => Type::map(key, body),
            Op::TransformMapEntry | Op::OptionalFlatMap => body,
            Op::OptionalMap => Type::optional(body),
            Op::OptionalOr => Type::either(&[range, body]),
            _ => Type::named("bool"),
        })
    }

    /// `cel.bind(variable, value, body)`.
    pub(super) fn bind(&mut self, variable: &Expr, value: &Expr, body: &Expr) -> Type {
        let value = self.infer(value);
        let outer = self.locals.len();
        self.declare_local(variable, value);
        let result = self.infer(body);
        self.locals.truncate(outer);
        result
    }

    fn declare_local(&mut self, variable: &Expr, value: Type) {
        if let Kind::Name(name) = variable.kind {
            self.locals.push((name.into(), value));
        }
    }
}
