//! This module evaluates an expression's tree.

use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Bool, List, Null};

use super::functions::{self, Ambient, Call};
use super::parser::Node;
use crate::interpreter::error::{Error, Result, forgiven, invalid};
use crate::interpreter::json::{self, Json};

#[derive(Clone, Copy)]
pub struct Evaluator<'a, 'h> {
    pub arena: &'a Arena,
    pub ambient: Ambient<'h>,
}

fn holds(value: Value) -> bool {
    match value {
        Null | Bool(false) | List([]) | Value::String("") => false,
        Value::Map(map) => !map.entries().is_empty(),
        _ => true,
    }
}

impl<'a> Evaluator<'a, '_> {
    pub fn eval(self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        let arena = self.arena;
        Ok(match node {
            Node::Current => current,
            Node::Literal(value) => value,
            Node::Field(_) if current.as_map().is_none() => Null,
            Node::Field(name) => current.field(name).ok_or_else(|| Error::Missing(name.into()))?,
            Node::Index(index) => {
                let index = if index < 0 { index + current.items().len() as i64 } else { index };
                usize::try_from(index)
                    .ok()
                    .and_then(|at| current.items().get(at))
                    .map_or(Null, |it| *it)
            }
            Node::Slice(parts) => match current {
                List(items) => json::list(slice(items, parts)?, arena),
                _ => Null,
            },
            // These three take any error on their left for null.
            Node::Flatten(left) => match forgiven(self.eval(*left, current))? {
                Some(List(items)) => {
                    let inner = |item: &'a Value<'a>| {
                        if let List(inner) = item { *inner } else { std::slice::from_ref(item) }
                    };
                    json::list(items.iter().flat_map(inner).copied(), arena)
                }
                _ => Null,
            },
            Node::Values(left) => match forgiven(self.eval(*left, current))? {
                Some(map @ Value::Map(_)) => {
                    json::list(map.members().map(|(_, value)| value), arena)
                }
                _ => Null,
            },
            Node::Filter(left, condition) => match forgiven(self.eval(*left, current))? {
                Some(List(items)) => self.gather(items, |item| {
                    Ok(holds(self.or_null(*condition, item)?).then_some(item))
                })?,
                _ => Null,
            },
            Node::Then(left, right) => self.eval(*right, self.eval(*left, current)?)?,
            Node::Project(left, each) => match self.or_null(*left, current)? {
                List(items) => self.gather(items, |item| {
                    Ok(Some(self.or_null(*each, item)?).filter(|it| !it.is_null()))
                })?,
                _ => Null,
            },
            Node::Binary(sign, left, right) => {
                self.binary(sign, self.or_null(*left, current)?, *right, current)?
            }
            Node::Not(inner) => Bool(!holds(self.or_null(*inner, current)?)),
            Node::List(_) | Node::Map(..) if current.is_null() => Null,
            Node::List(items) => json::list(self.all(items, current)?, arena),
            Node::Map(keys, values) => {
                json::map(keys.iter().copied().zip(self.all(values, current)?), arena)
            }
            Node::Call(name, arguments) => self.call(name, arguments, current)?,
            Node::Reference(_) => {
                return Err(invalid(
                    "`&` belongs in the arguments of map, max_by, min_by or sort_by",
                ));
            }
        })
    }

    fn or_null(self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        match self.eval(node, current) {
            Err(Error::Missing(_)) => Ok(Null),
            other => other,
        }
    }

    fn all(self, nodes: &[Node<'a>], current: Value<'a>) -> Result<Vec<Value<'a>>> {
        nodes.iter().map(|node| self.or_null(*node, current)).collect()
    }

    fn gather(
        self,
        items: &[Value<'a>],
        each: impl Fn(Value<'a>) -> Result<Option<Value<'a>>>,
    ) -> Result<Value<'a>> {
        let kept: Result<Vec<_>> =
            items.iter().filter_map(|item| each(*item).transpose()).collect();
        Ok(json::list(kept?, self.arena))
    }

    fn binary(
        self,
        sign: &str,
        left: Value<'a>,
        right: Node<'a>,
        current: Value<'a>,
    ) -> Result<Value<'a>> {
        let right = match (sign, holds(left)) {
            ("||", true) | ("&&", false) => return Ok(left),
            ("||", false) => return self.or_null(right, current),
            ("&&", true) => return self.eval(right, current),
            ("|", _) => return self.or_null(right, left),
            _ => self.or_null(right, current)?,
        };
        Ok(match (sign, left.as_number().zip(right.as_number())) {
            ("==", _) => Bool(left.same(right)),
            ("!=", _) => Bool(!left.same(right)),
            (_, None) => Null,
            ("<", Some((a, b))) => Bool(a < b),
            ("<=", Some((a, b))) => Bool(a <= b),
            (">", Some((a, b))) => Bool(a > b),
            (_, Some((a, b))) => Bool(a >= b),
        })
    }

    /// A function that takes an expression is given that expression's value for each item.
    fn call(self, name: &'a str, written: &[Node<'a>], current: Value<'a>) -> Result<Value<'a>> {
        let arguments = match (name, written) {
            ("map", [Node::Reference(key), items])
            | ("max_by" | "min_by" | "sort_by", [items, Node::Reference(key)]) => {
                let items = self.or_null(*items, current)?;
                vec![items, self.gather(items.items(), |item| self.or_null(**key, item).map(Some))?]
            }
            ("map" | "max_by" | "min_by" | "sort_by", _) => {
                return Err(invalid(format!("{name} takes a list and an `&expression`")));
            }
            _ => self.all(written, current)?,
        };
        functions::run(
            name,
            Call { arguments: &arguments, arena: self.arena, ambient: self.ambient },
        )
    }
}

fn slice<'a>(items: &[Value<'a>], [start, stop, step]: [Option<i64>; 3]) -> Result<Vec<Value<'a>>> {
    let length = items.len() as i64;
    let step = step.unwrap_or(1);
    if step == 0 {
        return Err(invalid("a slice's step cannot be 0"));
    }
    let (low, high) = if step < 0 { (-1, length - 1) } else { (0, length) };
    let place = |at: i64| if at < 0 { at + length } else { at }.clamp(low, high);
    let (first, last) = if step < 0 { (high, low) } else { (low, high) };
    let start = start.map_or(first, place);
    let stop = stop.map_or(last, place);
    let places = std::iter::successors(Some(start), |at| at.checked_add(step));
    Ok(places
        .take_while(|at| (stop - at).signum() == step.signum() && (low..=high).contains(at))
        .map(|at| items[at as usize])
        .collect())
}
