//! Whether values of two types can be equal, and whether a value can be what is wanted of it.

use super::Checker;
use super::types::{Shape, Type};

impl Checker<'_> {
    /// Null may be compared with any value but an optional. Go writes null for some fields that are
    /// not set, and no schema says for which.
    pub(super) fn can_equal(&mut self, a: &Type, b: &Type) -> bool {
        let a = self.resolve(a);
        let b = self.resolve(b);
        if a.is_only("null") || b.is_only("null") {
            return !a.is_only("optional") && !b.is_only("optional");
        }
        a.is_open()
            || b.is_open()
            || !self.spend(a.shapes.len() * b.shapes.len())
            || a.shapes.iter().any(|a| b.shapes.iter().any(|b| self.shapes_can_equal(a, b)))
    }

    fn shapes_can_equal(&mut self, a: &Shape, b: &Shape) -> bool {
        match (a, b) {
            (Shape::List(a), Shape::List(b)) | (Shape::Optional(a), Shape::Optional(b)) => {
                self.can_equal(a, b)
            }
            (Shape::Map(key, value, _), Shape::Map(other_key, other_value, _)) => {
                self.can_equal(key, other_key) && self.can_equal(value, other_value)
            }
            (Shape::Record(a), Shape::Record(b)) => {
                a.rest.is_some()
                    || b.rest.is_some()
                    || a.fields.keys().any(|name| b.fields.contains_key(name))
            }
            _ => a.name() == b.name() || (a.is_number() && b.is_number()),
        }
    }

    /// Whether a value can be what a parameter in the table of overloads asks for.
    pub(super) fn can_be(&mut self, value: &Type, wanted: &str) -> bool {
        let value = self.resolve(value);
        if wanted == "dyn" || value.is_open() {
            return true;
        }
        match wanted.strip_prefix("list(").and_then(|item| item.strip_suffix(')')) {
            Some(item) => {
                let items = self.items(&value);
                value.can_be("list") && self.can_be(&items, item)
            }
            None => wanted.split('|').any(|name| value.can_be(name)),
        }
    }

    /// Gives a finding unless the value can be what is wanted. `role` names it for the user.
    pub(super) fn require(&mut self, at: usize, value: &Type, wanted: &str, role: &str) -> bool {
        let fits = self.can_be(value, wanted);
        if !fits {
            let value = self.resolve(value);
            let hint = hint(std::slice::from_ref(&value));
            let wanted = wanted.replace('|', " or ");
            self.report(at, format!("{role} must be {wanted}, but is {value}{hint}"));
        }
        fits
    }

    pub(super) fn require_comparable(&mut self, at: usize, a: &Type, b: &Type) {
        if !self.can_equal(a, b) {
            let a = self.resolve(a);
            let b = self.resolve(b);
            let hint = hint(&[a.clone(), b.clone()]);
            self.report(at, format!("{a} never equals {b}{hint}"));
        }
    }
}

/// Advice for the commonest causes of a wrong type, if one applies to these.
pub(super) fn hint(operands: &[Type]) -> &'static str {
    if operands.iter().filter(|it| it.is_only("optional")).count() == 1 {
        "; open the optional with `orValue` or `hasValue`"
    } else if operands.iter().any(|it| matches!(*it.shapes, [Shape::QuantityText])) {
        "; a quantity in an object is a string, which `quantity()` reads"
    } else {
        ""
    }
}
