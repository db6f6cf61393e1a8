//! This module follows a location through an object, and makes what is missing on the way.

use serde_json::{Map, Value};

use crate::Result;
use crate::location::Node;

/// Gives the new value at the end of a location from the old, or None to leave it as it is.
pub type Change<'a> = dyn FnMut(Option<&Value>) -> Result<Option<Value>> + 'a;

pub struct Step {
    pub node: Node,
    /// Whether the node must exist, or must not. None if either will do.
    pub must_exist: Option<bool>,
}

impl Step {
    fn allows(&self, exists: bool) -> bool {
        self.must_exist.is_none_or(|wanted| wanted == exists)
    }
}

/// Returns whether the end of the location was reached. What was made on the way stays only then.
pub fn apply(current: &mut Value, steps: &[Step], change: &mut Change) -> Result<bool> {
    let Some((step, rest)) = steps.split_first() else { return Ok(false) };
    match (&step.node, current) {
        (Node::Field(name), Value::Object(members)) => {
            if !step.allows(members.contains_key(name)) {
                return Ok(false);
            }
            let Some(next) = rest.first() else {
                members.extend(change(members.get(name))?.map(|value| (name.clone(), value)));
                return Ok(true);
            };
            if let Some(member) = members.get_mut(name) {
                return apply(member, rest, change);
            }
            let mut made = if matches!(next.node, Node::Field(_)) {
                Map::new().into()
            } else {
                Value::Array(Vec::new())
            };
            let is_reached = apply(&mut made, rest, change)?;
            members.extend(is_reached.then(|| (name.clone(), made)));
            Ok(is_reached)
        }
        (Node::Item { key, value }, Value::Array(items)) => {
            let is_chosen =
                |item: &Value| value.as_ref().is_none_or(|value| item.get(key) == Some(value));
            let exists = value.is_none() || items.iter().any(is_chosen);
            let mut is_reached = false;
            if !step.allows(exists) {
                return Ok(false);
            }
            items.extend(
                value
                    .iter()
                    .filter(|_| !exists)
                    .map(|value| Value::from_iter([(key.clone(), value.clone())])),
            );
            for item in items.iter_mut().filter(|item| is_chosen(item)) {
                if rest.is_empty() {
                    *item = change(None)?.unwrap_or_default();
                    return Ok(true);
                }
                is_reached |= apply(item, rest, change)?;
            }
            items.truncate(items.len() - usize::from(!exists && !is_reached));
            Ok(is_reached)
        }
        (Node::Field(name), _) => Err(format!("the location expects an object that holds {name}")),
        (Node::Item { key, .. }, _) => {
            Err(format!("the location expects a list of items with a {key}"))
        }
    }
}
