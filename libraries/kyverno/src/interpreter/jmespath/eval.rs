//! This module runs an expression's code.

use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Bool, List, Null};

use super::functions::{self, Ambient, Call};
use crate::interpreter::code::{Node, Op};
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
    pub fn eval(&self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        match node.op {
            Op::Current => Ok(current),
            Op::Field => field(current, node.text()),
            Op::Then => {
                let mut value = current;
                for step in node.children() {
                    value = match step.op {
                        Op::Field => field(value, step.text())?,
                        _ => self.eval(step, value)?,
                    };
                }
                Ok(value)
            }
            Op::Index => Ok(item(current.items(), node.number()).unwrap_or(Null)),
            Op::Slice => self.slice(node, current),
            Op::Flatten | Op::Values | Op::Filter => self.items(node, current),
            Op::Project => self.project(node, current),
            Op::Pipe | Op::Or | Op::And => self.logic(node, current),
            Op::Equal
            | Op::NotEqual
            | Op::Less
            | Op::LessOrEqual
            | Op::Greater
            | Op::GreaterOrEqual => self.compare(node, current),
            Op::Not => Ok(Bool(!holds(self.or_null(node.children().take_one(), current)?))),
            Op::SelectList | Op::SelectMap if current.is_null() => Ok(Null),
            Op::SelectList => {
                node.list_of(self.arena, &mut |item| self.or_null(item, current)).map(List)
            }
            Op::SelectMap => node.map_of(self.arena, &mut |part| self.or_null(part, current)),
            Op::Call => self.call(node, current),
            Op::Reference => {
                Err(invalid("`&` belongs in the arguments of map, max_by, min_by or sort_by"))
            }
            _ => node.constant(self.arena),
        }
    }

    /// Runs a function on values that are already known.
    pub fn apply(&self, name: &str, arguments: &[Value<'a>]) -> Result<Value<'a>> {
        functions::run(name, Call { arguments, arena: self.arena, ambient: self.ambient })
    }

    /// Takes a missing key for null.
    fn or_null(&self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        if node.op == Op::Field {
            return Ok(current.at(node.text()));
        }
        match self.eval(node, current) {
            Err(Error::Missing(_)) => Ok(Null),
            other => other,
        }
    }

    #[inline(never)]
    fn slice(&self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        let List(items) = current else { return Ok(Null) };
        let parts = node.parts().map(|part| (part.op == Op::Int).then(|| part.number()));
        Ok(json::list(slice(items, parts)?, self.arena))
    }

    /// The three operators that take any error on their left for null.
    #[inline(never)]
    fn items(&self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        let [left, condition] = node.parts();
        Ok(match (node.op, forgiven(self.eval(left, current))?) {
            (Op::Flatten, Some(List(items))) => List(self.flattened(items)),
            (Op::Values, Some(Value::Map(map))) => {
                List(self.arena.alloc_slice_fill_iter(map.entries().iter().map(|entry| entry.1)))
            }
            (Op::Filter, Some(List(items))) => self
                .gather(items, |item| Ok(holds(self.or_null(condition, item)?).then_some(item)))?,
            _ => Null,
        })
    }

    fn flattened(&self, items: &'a [Value<'a>]) -> &'a [Value<'a>] {
        if !items.iter().any(|item| matches!(item, List(_))) {
            return items;
        }
        let inner = |item: &'a Value<'a>| match item {
            List(inner) => *inner,
            other => std::slice::from_ref(other),
        };
        let length = items.iter().map(|item| inner(item).len()).sum();
        let flat = self.arena.alloc_slice_fill_copy(length, Null);
        for (place, item) in flat.iter_mut().zip(items.iter().flat_map(inner)) {
            *place = *item;
        }
        flat
    }

    #[inline(never)]
    fn project(&self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        let [left, each] = node.parts();
        let List(items) = self.or_null(left, current)? else { return Ok(Null) };
        if each.op == Op::Current && !items.iter().any(|item| item.is_null()) {
            return Ok(List(items));
        }
        self.gather(items, |item| Ok(Some(self.or_null(each, item)?).filter(|it| !it.is_null())))
    }

    fn gather(
        &self,
        items: &[Value<'a>],
        each: impl Fn(Value<'a>) -> Result<Option<Value<'a>>>,
    ) -> Result<Value<'a>> {
        // The arena frees nothing, so it gets only what is kept of what may be a long list.
        let mut kept = Vec::new();
        for item in items {
            tollgate_stack::step();
            kept.extend(each(*item)?);
        }
        Ok(List(self.arena.alloc_slice_copy(&kept)))
    }

    #[inline(never)]
    fn logic(&self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        let [left, right] = node.parts();
        let left = self.or_null(left, current)?;
        match node.op {
            Op::Pipe => self.or_null(right, left),
            Op::Or if !holds(left) => self.or_null(right, current),
            Op::And if holds(left) => self.eval(right, current),
            _ => Ok(left),
        }
    }

    #[inline(never)]
    fn compare(&self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        let [left, right] = node.parts();
        let left = self.or_null(left, current)?;
        let right = self.or_null(right, current)?;
        Ok(match (node.op, left.as_number().zip(right.as_number())) {
            (Op::Equal, _) => Bool(left.same(right)),
            (Op::NotEqual, _) => Bool(!left.same(right)),
            (_, None) => Null,
            (Op::Less, Some((a, b))) => Bool(a < b),
            (Op::LessOrEqual, Some((a, b))) => Bool(a <= b),
            (Op::Greater, Some((a, b))) => Bool(a > b),
            (_, Some((a, b))) => Bool(a >= b),
        })
    }

    /// A function that takes an expression is given that expression's value for each item.
    #[inline(never)]
    fn call(&self, node: Node<'a>, current: Value<'a>) -> Result<Value<'a>> {
        let mut written = node.children();
        let name = written.take_one().text();
        if !matches!(name, "map" | "max_by" | "min_by" | "sort_by") {
            let arguments = written.values(self.arena, &mut |it| self.or_null(it, current))?;
            return self.apply(name, arguments);
        }
        let [_, first, second] = node.parts();
        let (reference, items) = if name == "map" { (first, second) } else { (second, first) };
        if reference.op != Op::Reference || written.count() != 2 {
            return Err(invalid(format!("{name} takes a list and an `&expression`")));
        }
        let [key] = reference.parts();
        let items = self.or_null(items, current)?;
        let keys = self.gather(items.items(), |item| self.or_null(key, item).map(Some))?;
        self.apply(name, &[items, keys])
    }
}

#[inline]
fn field<'a>(value: Value<'a>, name: &str) -> Result<Value<'a>> {
    match value.field(name) {
        Some(found) => Ok(found),
        None if value.as_map().is_none() => Ok(Null),
        None => Err(Error::Missing(name.into())),
    }
}

/// A negative index counts from the end.
fn item<'a>(items: &[Value<'a>], index: i64) -> Option<Value<'a>> {
    let index = if index < 0 { index + items.len() as i64 } else { index };
    items.get(usize::try_from(index).ok()?).copied()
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
