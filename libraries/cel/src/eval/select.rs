//! Fields and indexes.
//!
//! Once a chain has an optional step, every later step is optional too. As in Kubernetes, null
//! or a scalar simply lacks the field that is asked for.

use super::Session;
use crate::code::{Node, Op};
use crate::error::{Error, ErrorKind, Result, invalid};
use crate::scalar::double;
use crate::value::Value;

impl<'a> Session<'a> {
    #[inline(never)]
    pub(super) fn select(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        let (operand, chained) = unwrapped(self.eval(node.child(0))?);
        if let Value::List(_) = operand {
            return Err(invalid!("unsupported index type 'string' in list"));
        }
        let found = operand.as_map().and_then(|map| map.field_by_bytes(node.bytes()));
        if node.op == Op::Has {
            return Ok(Value::Bool(found.is_some()));
        }
        self.cx.charge(1)?;
        if chained || node.op == Op::OptionalSelect {
            return Ok(self.cx.optional(found));
        }
        found.ok_or_else(|| no_such_key(Value::String(node.text().unwrap_or_default())))
    }

    #[inline(never)]
    pub(super) fn index(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        let operand = self.eval(node.child(0))?;
        if let Value::Optional(None) = operand {
            return Ok(operand);
        }
        let (operand, chained) = unwrapped(operand);
        let key = self.eval(node.child(1))?;
        self.cx.charge(1)?;
        let optional = chained || node.op == Op::OptionalIndex;
        let found = match operand {
            Value::List(items) => {
                let index = position(key)?;
                let item = usize::try_from(index).ok().and_then(|index| items.get(index));
                if item.is_none() && !optional {
                    return Err(invalid!("index out of bounds: {index}"));
                }
                item.copied()
            }
            _ => operand.as_map().and_then(|map| map.get(key)),
        };
        if optional { Ok(self.cx.optional(found)) } else { found.ok_or_else(|| no_such_key(key)) }
    }
}

/// The value within an optional, and whether there was an optional.
fn unwrapped(value: Value) -> (Value, bool) {
    match value {
        Value::Optional(inner) => (inner.copied().unwrap_or(Value::Null), true),
        _ => (value, false),
    }
}

fn position(key: Value) -> Result<i128> {
    match key {
        Value::Int(index) => Ok(index.into()),
        Value::Uint(index) => Ok(index.into()),
        Value::Double(index) if index.fract() == 0.0 => Ok(index as i128),
        Value::Double(index) => Err(invalid!("unsupported index value {index} in list")),
        _ => Err(invalid!("unsupported index type '{}' in list", key.type_name())),
    }
}

#[cold]
fn no_such_key(key: Value) -> Error {
    let key = match key {
        Value::String(text) => text.into(),
        Value::Double(number) => double::print(number),
        Value::Int(_) | Value::Uint(_) | Value::Bool(_) => key.to_json().unwrap_or_default(),
        _ => key.type_name().into(),
    };
    Error::new(ErrorKind::NoSuchKey, format_args!("no such key: {key}"))
}
