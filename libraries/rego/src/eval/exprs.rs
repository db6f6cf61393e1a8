//! Evaluates expressions.

use super::steps::Sink;
use super::{Machine, Outcome, Stop};
use crate::code::{Address, expr};
use crate::value::{Array, Entry, Object, Set, Value};

impl<'a> Machine<'_, 'a> {
    #[inline]
    pub(super) fn value(&mut self, at: Address) -> Outcome<'a> {
        match self.code.word(at) {
            expr::SLOT => Ok(self.stack[self.frame + self.code.word(at + 1)].clone()),
            expr::STRING => Ok(self.code.string(at + 1).into()),
            expr::PATH => {
                self.path(at).and_then(|it| if it.exists() { Ok(it) } else { Err(Stop::Undefined) })
            }
            _ => self.other(at),
        }
    }

    /// The same, but may give a remote object that does not exist. A loop over it finds that out.
    pub(super) fn unverified(&mut self, at: Address) -> Outcome<'a> {
        if self.code.word(at) == expr::PATH { self.path(at) } else { self.value(at) }
    }

    fn path(&mut self, at: Address) -> Outcome<'a> {
        let code = self.code;
        let mut owner = self.value(code.word(at + 1))?;
        let mut keys = code.list(at + 2);
        loop {
            // Constant names are followed by reference, which counts no references.
            let mut value = &owner;
            let key = loop {
                let Some(key) = keys.next() else { return Ok(value.clone()) };
                match value {
                    Value::Object(object)
                        if code.word(key) == expr::STRING && object.remote().is_none() =>
                    {
                        value = object.field(code.string(key + 1)).ok_or(Stop::Undefined)?;
                    }
                    _ => break key,
                }
            };
            owner = value.step(&self.value(key)?).ok_or(Stop::Undefined)?;
        }
    }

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
            expr::CALL => return self.call(at),
            expr::CONSTANT => {
                if let Some(known) = &self.constants[operand(1)] {
                    return Ok(known.clone());
                }
                let built = self.other(operand(2))?;
                self.constants[operand(1)].insert(built).clone()
            }
            kind @ (expr::ARRAY | expr::OBJECT | expr::SET) => {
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
        if has_conflict { Err(Stop::Conflict(at + 3)) } else { Ok(Value::Object(object)) }
    }
}

fn collection(kind: usize, values: Vec<Value>) -> Value {
    match kind {
        expr::ARRAY => Value::Array(Array::new(values)),
        expr::SET => Value::Set(Set::new(values)),
        _ => Value::Object(Object::new(entries(values))),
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
