//! Evaluates expressions.

use super::steps::Sink;
use super::{Machine, Outcome, Stop};
use crate::code::{Address, expr};
use crate::value::{Array, Entry, Object, Set, Value};

impl<'a> Machine<'_, 'a> {
    pub(super) fn value(&mut self, at: Address) -> Outcome<'a> {
        let code = self.code;
        match code.word(at) {
            expr::SLOT => Ok(self.slot(code.word(at + 1)).clone()),
            expr::STRING => Ok(code.string(at + 1).into()),
            expr::PATH => self.path(at, true),
            expr::CALL => self.call(at),
            expr::CACHED => self.cached(code.word(at + 1), |it| it.value(code.word(at + 2))),
            _ => self.other(at),
        }
    }

    /// The same, but may give a remote object that does not exist. A loop over it finds that out.
    pub(super) fn unverified(&mut self, at: Address) -> Outcome<'a> {
        if self.code.word(at) == expr::PATH { self.path(at, false) } else { self.value(at) }
    }

    /// Names are followed by reference, which counts no references, for as long as they can be.
    #[inline(never)]
    fn path(&mut self, at: Address, must_exist: bool) -> Outcome<'a> {
        let code = self.code;
        let head = code.word(at + 1);
        let computed;
        let mut value = match code.word(head) {
            expr::SLOT => self.slot(code.word(head + 1)),
            expr::INPUT => self.context.input.as_ref().ok_or(Stop::Undefined)?,
            _ => {
                computed = self.value(head)?;
                &computed
            }
        };
        for (index, key) in code.list(at + 2).enumerate() {
            let name = match code.word(key) {
                expr::STRING => Some(code.string(key + 1)),
                expr::SLOT => self.slot(code.word(key + 1)).as_str(),
                _ => None,
            };
            match (value, name) {
                (Value::Object(object), Some(name)) if object.remote().is_none() => {
                    value = object.field(name).ok_or(Stop::Undefined)?;
                }
                _ => return self.rest_of_path(value.clone(), at, index, must_exist),
            }
        }
        Ok(value.clone())
    }

    #[inline(never)]
    fn rest_of_path(
        &mut self,
        mut value: Value<'a>,
        at: Address,
        followed: usize,
        must_exist: bool,
    ) -> Outcome<'a> {
        for key in self.code.list(at + 2).skip(followed) {
            value = value.step(&self.value(key)?).ok_or(Stop::Undefined)?;
        }
        if must_exist && !value.exists() { Err(Stop::Undefined) } else { Ok(value) }
    }

    #[inline(never)]
    fn other(&mut self, at: Address) -> Outcome<'a> {
        let code = self.code;
        let operand = |index: usize| code.word(at + index);
        Ok(match code.word(at) {
            expr::BOOL => Value::Bool(operand(1) == 1),
            expr::INT => Value::Int(operand(1) as i64 | (operand(2) as i64) << 32),
            expr::DECIMAL => Value::Decimal(code.string(at + 1).into()),
            expr::INPUT => self.context.input.clone().ok_or(Stop::Undefined)?,
            expr::BASE_DATA => self.data.clone(),
            expr::RULE => return self.node_value(operand(1)),
            expr::DOCUMENT => return self.document(at + 1),
            expr::OBJECT => {
                let mut entries = Vec::with_capacity(operand(1) / 2);
                for entry in code.records(at + 1, 2) {
                    let key = self.value(code.word(entry))?;
                    entries.push((key, self.value(code.word(entry + 1))?));
                }
                Value::Object(Object::new(entries))
            }
            kind @ (expr::ARRAY | expr::SET) => {
                let mut values = Vec::with_capacity(operand(1));
                for item in code.list(at + 1) {
                    values.push(self.value(item)?);
                }
                collection(kind, values)
            }
            expr::COMPREHENSION => return self.comprehension(at),
            _ => Value::Null,
        })
    }

    #[inline(never)]
    fn comprehension(&mut self, at: Address) -> Outcome<'a> {
        let kind = self.code.word(at + 1);
        let mut sink = if kind == expr::SET { Sink::members() } else { Sink::All(Vec::new()) };
        self.run(self.code.word(at + 2), &mut sink)?;
        if kind != expr::OBJECT {
            return Ok(collection(kind, sink.into_values()));
        }
        let entries = entries(sink.into_values());
        let object = Object::new(entries.clone());
        let has_conflict = object.entries().len() < entries.len()
            && entries.iter().any(|(key, value)| object.get(key) != Some(value));
        if has_conflict { Err(self.conflict(at + 3)) } else { Ok(Value::Object(object)) }
    }
}

/// An array or a set.
fn collection(kind: usize, values: Vec<Value>) -> Value {
    match kind {
        expr::ARRAY => Value::Array(Array::new(values)),
        _ => Value::Set(Set::new(values)),
    }
}

/// Pairs up keys and values that come by turns.
fn entries(values: Vec<Value>) -> Vec<Entry> {
    let mut entries = Vec::with_capacity(values.len() / 2);
    let mut values = values.into_iter();
    while let Some(key) = values.next() {
        entries.push((key, values.next().unwrap_or_default()));
    }
    entries
}
