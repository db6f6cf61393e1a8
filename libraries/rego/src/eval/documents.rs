//! `data` as one document: what rules make, merged with the base data, under any `with`.
//!
//! Only references that the compiler could not tie to one rule come here.

use super::context::replaced;
use super::{Machine, Outcome, Stop, optional};
use crate::builtins::merged;
use crate::code::{ABSENT, Address, node, role};
use crate::value::Value;

const ROOT: usize = 0;

impl<'a> Machine<'_, 'a> {
    #[inline(never)]
    pub(super) fn document(&mut self, keys: Address) -> Outcome<'a> {
        let key = |register| (register != ABSENT).then(|| self.read(register).clone());
        let keys: Vec<_> = self.code.list(keys).map(key).collect();
        let base = self.data.clone();
        let mut document = self.subtree(ROOT, &mut Vec::new(), &keys, Some(&base))?;
        for (path, value) in &self.context.replaced_data {
            document = replaced(Some(&document), path, value);
        }
        Ok(document)
    }

    /// The value of a package that is the entrypoint.
    pub(super) fn package(&mut self, id: usize) -> Outcome<'a> {
        self.subtree(id, &mut Vec::new(), &[], None)
    }

    /// The value at `path`, with only those rules evaluated that `keys` lead to.
    fn subtree(
        &mut self,
        id: usize,
        path: &mut Vec<Value<'a>>,
        keys: &[Option<Value<'a>>],
        base: Option<&Value<'a>>,
    ) -> Outcome<'a> {
        let code = self.code;
        if self.context.replaced_data.iter().any(|(replaced, _)| replaced == path) {
            return Err(Stop::Undefined);
        }
        if code.word(code.node(id) + node::ROLE) != role::PACKAGE {
            return match (optional(self.node_value(id))?, base) {
                (Some(Value::Object(made)), Some(Value::Object(base))) => {
                    Ok(Value::Object(merged(&made, base)))
                }
                (made, base) => base.cloned().or(made).ok_or(Stop::Undefined),
            };
        }
        let mut entries = match base {
            Some(Value::Object(base)) => base.entries().to_vec(),
            Some(other) if keys.is_empty() => return Ok(other.clone()),
            _ => Vec::new(),
        };
        let (wanted, rest) = keys.split_first().unwrap_or((&None, &[]));
        for child in code.list(code.word(code.node(id) + node::CHILDREN)) {
            let key = self.key(code.node(child));
            if wanted.as_ref().is_none_or(|wanted| *wanted == key) {
                path.push(key.clone());
                let value =
                    self.subtree(child, path, rest, base.and_then(|it| it.get(&key)).as_ref());
                path.pop();
                entries.extend(optional(value)?.map(|value| (key, value)));
            }
        }
        Ok(Value::object(entries))
    }
}
