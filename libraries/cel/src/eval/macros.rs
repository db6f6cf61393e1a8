//! The macros that bind variables, each run as a plain loop.
//!
//! Kubernetes expands a macro into a fold and prices the fold's steps. The charges here stand for
//! those steps, so that an expression reaches the limit at about the same size of input.

use super::{Session, Vote};
use crate::code::{Node, Op};
use crate::error::{Error, Result, invalid};
use crate::library;
use crate::value::Value;

type Pair<'a> = (Value<'a>, Value<'a>);

impl<'a> Session<'a> {
    #[inline(never)]
    pub(super) fn map_optional(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        let Value::Optional(value) = self.eval(node.child(0))? else {
            return Err(Error::overload());
        };
        self.cx.charge(2)?;
        let Some(value) = value else { return Ok(Value::Optional(None)) };
        self.locals.push(*value);
        let result = self.eval(node.child(1));
        self.locals.pop();
        if node.op == Op::OptionalMap { Ok(self.cx.optional(Some(result?))) } else { result }
    }

    #[inline(never)]
    pub(super) fn comprehension(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        let range = self.eval(node.child(0))?;
        match range {
            Value::Map(_) if node.b() != 0 => return Err(not_a_list()),
            Value::List(_) | Value::Map(_) => self.cx.charge(1)?,
            _ => return Err(not_iterable(range, node.a())),
        }
        // Policies often loop over lists that are empty.
        match (node.op, range) {
            (Op::All | Op::Exists, Value::List([])) => return Ok(Value::Bool(node.op == Op::All)),
            (Op::Filter | Op::TransformList, Value::List([])) => return Ok(range),
            _ => {}
        }
        let outer = self.locals.len();
        let result = match node.op {
            Op::All | Op::Exists => self.quantify(node, range),
            _ => self.gather(node, range).and_then(|gathered| self.assemble(node.op, gathered)),
        };
        self.locals.truncate(outer);
        result
    }

    /// Binds the macro's variables to one member of the range, unless it has no more. Gives the
    /// member's index or key, and the value of the last variable.
    #[inline(always)]
    fn bind(&mut self, node: Node, range: Value<'a>, index: usize) -> Option<Pair<'a>> {
        tollgate_stack::step();
        let two = node.a() == 2;
        let (key, last) = match range {
            Value::List(items) => (Value::Int(index as i64), *items.get(index)?),
            _ => range
                .as_map()?
                .entries()
                .get(index)
                .map(|it| (it.0, if two { it.1 } else { it.0 }))?,
        };
        if index > 0 {
            self.locals.truncate(self.locals.len() - 1 - usize::from(two));
        }
        if two {
            self.locals.push(key);
        }
        self.locals.push(last);
        Some((key, last))
    }

    fn quantify(&mut self, node: Node<'a>, range: Value<'a>) -> Result<Value<'a>> {
        let mut vote = Vote::new(node.op == Op::Exists);
        let mut index = 0;
        while self.bind(node, range, index).is_some() {
            self.cx.charge(if node.op == Op::All { 3 } else { 4 })?;
            if vote.decides(self.eval(node.child(1)))? {
                break;
            }
            index += 1;
        }
        vote.result()
    }

    /// For each member that counts, a key and the value that it adds to the result.
    fn gather(&mut self, node: Node<'a>, range: Value<'a>) -> Result<Vec<Pair<'a>>> {
        let mut gathered = Vec::new();
        let mut index = 0;
        let body = node.child(1);
        let price = match node.op {
            Op::Filter => 13,
            Op::TransformList | Op::SortBy => 12,
            Op::ExistsOne => 2,
            _ => 3,
        };
        while let Some((key, last)) = self.bind(node, range, index) {
            index += 1;
            let counts = match node.op {
                Op::Filter | Op::ExistsOne => self.test(body)?,
                _ => node.child_count() < 3 || self.test(node.child(2))?,
            };
            self.cx.charge(if counts { price } else { 0 })?;
            match node.op {
                _ if !counts => {}
                Op::Filter | Op::ExistsOne => gathered.push((key, last)),
                Op::SortBy => gathered.push((self.eval(body)?, last)),
                Op::TransformMapEntry => {
                    let Value::Map(map) = self.eval(body)? else { return Err(Error::overload()) };
                    gathered.extend(map.entries());
                }
                _ => gathered.push((key, self.eval(body)?)),
            }
            self.cx.check_room(size_of_val(&*gathered))?;
        }
        Ok(gathered)
    }

    fn assemble(&self, op: Op, gathered: Vec<Pair<'a>>) -> Result<Value<'a>> {
        match op {
            Op::ExistsOne => Ok(Value::Bool(gathered.len() == 1)),
            Op::SortBy => library::sorted(&self.cx, gathered),
            Op::TransformMap | Op::TransformMapEntry => self.cx.map(&gathered).map(Value::Map),
            _ => {
                self.cx.reserve(gathered.len() * size_of::<Value>())?;
                let items = gathered.iter().map(|pair| pair.1);
                Ok(Value::List(self.cx.arena.alloc_slice_fill_iter(items)))
            }
        }
    }
}

/// Kubernetes gives the name of its own type for the value.
#[cold]
fn not_iterable(range: Value, variables: usize) -> Error {
    let (initial, rest) =
        range.type_name().trim_end_matches("_type").split_at_checked(1).unwrap_or_default();
    let name = format!("types.{}{rest}", initial.to_ascii_uppercase());
    match variables {
        1 => invalid!("got '{name}', expected iterable type"),
        _ => invalid!("unsupported comprehension range type: {name}"),
    }
}

/// The embedder may have cut keys from this map, so no answer could be trusted.
#[cold]
fn not_a_list() -> Error {
    Error::host("a macro selects fields from the items of a list, but the object has a map there")
}
