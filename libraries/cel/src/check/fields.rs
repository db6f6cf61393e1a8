//! The parts of a value: its fields, its items, and what an optional holds.

use tollgate_kubernetes::nearest;

use super::Checker;
use super::types::{Place, Shape, Type};
use crate::syntax::{Expr, Kind};

/// Where workloads keep a pod's fields, below their own `spec`.
const POD_SPECS: [&str; 2] = ["template.spec", "jobTemplate.spec.template.spec"];

impl Checker<'_> {
    /// The type of a field, unless no shape of the operand has it.
    pub(super) fn field(&mut self, of: &Type, name: &str) -> Option<Type> {
        let of = self.resolve(of);
        let mut found = Vec::new();
        for shape in of.shapes.iter() {
            found.extend(match shape {
                Shape::Dyn | Shape::Literal(_) => Some(Type::any()),
                Shape::Record(record) => record.fields.get(name).or(record.rest.as_ref()).cloned(),
                Shape::Map(key, value, _) if key.is_open() || key.can_be("string") => {
                    Some(value.clone())
                }
                _ => None,
            });
        }
        (of.is_open() || !found.is_empty()).then(|| Type::either(&found))
    }

    /// The same, with a finding where there is no such field.
    pub(super) fn require_field(&mut self, of: &Type, name: &str, place: &Place) -> Type {
        self.field(of, name).unwrap_or_else(|| {
            let of = self.resolve(of);
            let hint = self.hint(&of, name);
            let verdict = match of.to_string() {
                one if !one.contains(" or ") || of.is_only("list") => format!("{one} has no field"),
                several => format!("none of {} has a field", several.replace(" or ", ", ")),
            };
            self.report_at(place, format!("{verdict} `{name}`{hint}"))
        })
    }

    fn hint(&mut self, of: &Type, name: &str) -> String {
        for path in POD_SPECS {
            let mut steps = path.split('.').chain([name]);
            let found = steps.try_fold(of.clone(), |outer, step| self.field(&outer, step));
            if found.is_some_and(|it| !it.is_open()) {
                return format!("; did you mean `{path}.{name}`?");
            }
        }
        let mut known = Vec::new();
        for shape in of.shapes.iter() {
            if let Shape::Record(record) = shape {
                known.extend(record.fields.keys().map(String::as_str));
            }
        }
        // Kubernetes' own checker wants `__namespace__` for `namespace`, which no object has.
        match nearest(name.trim_matches('_'), known) {
            Some(near) => format!("; did you mean `{near}`?"),
            None if of.can_be("list") => {
                "; reach its items with `all`, `exists` or an index".into()
            }
            None if of.is_only("null") => "; the value is always null here".into(),
            None => String::new(),
        }
    }

    /// `a.b` and `a.?b`. Once a chain has an optional step, every later step is optional too.
    pub(super) fn select(&mut self, expr: &Expr, name: &str, is_optional: bool) -> Type {
        let operand = self.infer(&expr.children[0]);
        let found = self.unwrapped(&operand);
        let found = self.require_field(&found, name, &self.place(expr.at));
        if is_optional || operand.can_be("optional") {
            self.tested.insert(name.into());
        }
        chained(&operand, found, is_optional)
    }

    /// `a[b]` and `a[?b]`.
    pub(super) fn index(&mut self, expr: &Expr, is_optional: bool) -> Type {
        let operand = self.infer(&expr.children[0]);
        let container = self.unwrapped(&operand);
        let written = &expr.children[1];
        let key = self.infer(written);
        let found = match &written.kind {
            Kind::String(name) => self.require_field(&container, name, &self.place(written.at)),
            _ => {
                let mut found = Vec::new();
                for shape in container.shapes.iter() {
                    if let Some((keys, values)) = entries(shape)
                        && !key.is_only("null")
                        && self.can_equal(&keys, &key)
                    {
                        found.push(values);
                    }
                }
                if found.is_empty() && !container.is_open() {
                    self.report(expr.at, format!("{container} cannot be indexed by {key}"))
                } else {
                    Type::either(&found)
                }
            }
        };
        chained(&operand, found, is_optional)
    }

    /// The value within an optional. Any other value stays as it is.
    pub(super) fn unwrapped(&mut self, of: &Type) -> Type {
        let inner = self.parts(of, |shape| match shape {
            Shape::Optional(value) => Some(value.clone()),
            other => Some(other.clone().into()),
        });
        self.resolve(&inner)
    }

    /// The items of a list.
    pub(super) fn items(&mut self, of: &Type) -> Type {
        self.parts(of, |shape| match shape {
            Shape::Dyn => Some(Type::any()),
            Shape::List(item) => Some(item.clone()),
            _ => None,
        })
    }

    /// What `in` and a macro with one variable see: the items of a list, or the keys of a map.
    pub(super) fn elements(&mut self, of: &Type) -> Type {
        self.parts(of, |shape| match shape {
            Shape::List(item) => Some(item.clone()),
            other => entries(other).map(|(keys, _)| keys),
        })
    }

    /// The indexes of a list, or the keys of a map.
    pub(super) fn keys(&mut self, of: &Type) -> Type {
        self.parts(of, |shape| entries(shape).map(|(keys, _)| keys))
    }

    /// The items of a list, or the values of a map.
    pub(super) fn values(&mut self, of: &Type) -> Type {
        self.parts(of, |shape| entries(shape).map(|(_, values)| values))
    }

    fn parts(&mut self, of: &Type, part: fn(&Shape) -> Option<Type>) -> Type {
        let parts: Vec<_> = self.resolve(of).shapes.iter().filter_map(part).collect();
        Type::either(&parts)
    }
}

/// The types of the keys and the values of whatever can be indexed.
fn entries(shape: &Shape) -> Option<(Type, Type)> {
    match shape {
        Shape::Dyn => Some((Type::any(), Type::any())),
        Shape::List(item) => Some((Type::named("int"), item.clone())),
        Shape::Map(key, value, _) => Some((key.clone(), value.clone())),
        Shape::Record(_) | Shape::Literal(_) => Some((Type::named("string"), Type::any())),
        _ => None,
    }
}

fn chained(operand: &Type, found: Type, is_optional: bool) -> Type {
    if is_optional || operand.is_only("optional") {
        Type::optional(found)
    } else if operand.can_be("optional") {
        Type::either(&[Type::optional(found.clone()), found])
    } else {
        found
    }
}
