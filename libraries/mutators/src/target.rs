//! A location implies a type for each field on its way. Two mutators of one kind of object conflict
//! if they imply different types, or choose the items of one list by different keys.

use serde_json::Value;

use crate::location::{Node, parse};

/// Where one mutator writes, and in which kinds of object.
pub struct Target {
    apply_to: Vec<Value>,
    nodes: Vec<Node>,
    /// None for an Assign of a value, which may write anything.
    written: Option<Type>,
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Object,
    List,
    Set,
    Text,
}

impl Target {
    /// `spec` has the `applyTo` and the `location` of a mutator of this kind. None for one that
    /// conflicts with nothing, or is malformed.
    pub fn of(kind: &str, spec: &Value) -> Option<Self> {
        let written = match kind {
            "Assign" if spec["parameters"]["assign"]["externalData"].is_object() => {
                Some(Type::Text)
            }
            "Assign" => None,
            "AssignImage" => Some(Type::Text),
            "ModifySet" => Some(Type::Set),
            _ => return None,
        };
        let nodes = parse(spec["location"].as_str()?).ok()?;
        Some(Self { apply_to: spec["applyTo"].as_array()?.clone(), nodes, written })
    }

    /// The name of the field that the two disagree about, if they conflict.
    pub fn conflict(&self, other: &Self) -> Option<&str> {
        let mut field = None;
        for (depth, pair) in self.nodes.iter().zip(&other.nodes).enumerate() {
            match pair {
                (Node::Field(own), Node::Field(theirs)) if own == theirs => field = Some(&**own),
                (Node::Item { key: own, .. }, Node::Item { key: theirs, .. }) if own == theirs => {}
                (Node::Item { .. }, Node::Item { .. }) => {
                    return field.filter(|_| self.meets(other));
                }
                _ => return None,
            }
            if self.type_at(depth)? != other.type_at(depth)? {
                return field.filter(|_| self.meets(other));
            }
        }
        None
    }

    fn type_at(&self, depth: usize) -> Option<Type> {
        match self.nodes.get(depth + 1) {
            Some(Node::Field(_)) => Some(Type::Object),
            Some(Node::Item { .. }) => Some(Type::List),
            None => self.written,
        }
    }

    /// Whether some group, version and kind is in the `applyTo` of both.
    fn meets(&self, other: &Self) -> bool {
        let overlap = |own: &Value, theirs: &Value| {
            ["groups", "versions", "kinds"].iter().all(|list| {
                let [own, theirs] = [own, theirs].map(|it| it[list].as_array());
                own.zip(theirs)
                    .is_some_and(|(own, theirs)| own.iter().any(|it| theirs.contains(it)))
            })
        };
        self.apply_to.iter().any(|own| other.apply_to.iter().any(|theirs| overlap(own, theirs)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn target(mutator: &str, object: &str, location: &str) -> Target {
        let apply_to = json!([{"groups": [""], "versions": ["v1"], "kinds": [object]}]);
        Target::of(mutator, &json!({"applyTo": apply_to, "location": location})).unwrap()
    }

    #[test]
    fn mutators_conflict_where_they_imply_different_types_or_keys() {
        let own = target("Assign", "Pod", "spec.containers[name: a].env[name: A].value");
        for (mutator, location, expected) in [
            ("Assign", "spec.containers.a.tty", Some("containers")),
            ("Assign", "spec.containers[image: a].tty", Some("containers")),
            ("ModifySet", "spec.containers[name: b].env", Some("env")),
            ("AssignImage", "spec.containers[name: *].env", Some("env")),
            ("Assign", "spec.containers[name: b].env", None),
            ("Assign", "spec.containers", None),
            ("AssignImage", "spec.containers[name: a].env[name: A].value", None),
            ("ModifySet", "spec.tolerations", None),
        ] {
            let other = target(mutator, "Pod", location);
            assert_eq!(own.conflict(&other), expected, "{mutator} {location}");
            assert_eq!(other.conflict(&own), expected, "{mutator} {location}");
            assert_eq!(own.conflict(&target(mutator, "Service", location)), None);
        }
    }
}
