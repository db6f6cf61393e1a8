//! List, map and object literals. A member marked `?` is left out when its optional is empty.

use super::Session;
use crate::code::{Node, Op};
use crate::error::{Result, invalid};
use crate::value::{Object, Value};

impl<'a> Session<'a> {
    #[inline(never)]
    pub(super) fn list(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        self.cx.charge(10)?;
        let mut items = Vec::new();
        for item in node.children() {
            items.extend(self.member(item)?);
        }
        self.cx.list(&items)
    }

    #[inline(never)]
    pub(super) fn map(&mut self, node: Node<'a>) -> Result<Value<'a>> {
        self.cx.charge(if node.op == Op::Map { 30 } else { 40 })?;
        let mut entries = Vec::new();
        for pair in 0..node.child_count() / 2 {
            let key = self.eval(node.child(2 * pair))?;
            entries.extend(self.member(node.child(2 * pair + 1))?.map(|value| (key, value)));
        }
        let fields = self.cx.map(&entries)?;
        Ok(match node.op {
            Op::Map => Value::Map(fields),
            _ => Value::Object(self.cx.arena.alloc(Object { type_name: node.text()?, fields })),
        })
    }

    fn member(&mut self, node: Node<'a>) -> Result<Option<Value<'a>>> {
        if node.op != Op::IfPresent {
            return self.eval(node).map(Some);
        }
        match self.eval(node.child(0))? {
            Value::Optional(value) => Ok(value.copied()),
            other => Err(invalid!("cannot initialize optional entry from {}", other.type_name())),
        }
    }
}
