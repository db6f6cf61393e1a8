//! What an apply configuration or a JSON patch writes, against the schema of the object.

use tollgate_kubernetes::{nearest, pointer};

use super::Checker;
use super::types::{Literal, Member, Place, Shape, Type};
use super::walk::COMPUTED;

const OPERATIONS: [&str; 6] = ["add", "remove", "replace", "move", "copy", "test"];

impl Checker<'_> {
    pub(super) fn check_configuration(&mut self, at: usize, value: &Type, object: &Type) {
        if value.is_open() || value.can_be("object") {
            self.write(object, value, &self.place(at), Some("Object"));
        } else {
            self.report(
                at,
                format!("an apply configuration must be Object{{...}}, but is {value}"),
            );
        }
    }

    pub(super) fn check_patch(&mut self, at: usize, value: &Type, object: &Type) {
        let operations = self.items(value);
        let mut is_patch = operations.is_open() && self.can_be(value, "list");
        for shape in operations.shapes.iter() {
            if let Shape::Literal(operation) = shape
                && operation.name == "JSONPatch"
            {
                is_patch = true;
                self.check_operation(operation, object);
            }
        }
        if !is_patch {
            self.report(at, format!("a JSON patch must be list(JSONPatch), but is {value}"));
        }
    }

    fn check_operation(&mut self, operation: &Literal, object: &Type) {
        let member = |key: &str| operation.members.iter().find(|member| member.key == key);
        // A missing field tests equal to null, which some patches use as a step that does nothing.
        if member("op").is_some_and(|op| op.text.as_deref() == Some("test"))
            && member("value").is_none_or(|it| it.value.is_only("null"))
        {
            return;
        }
        let mut target = Type::any();
        for member in operation.members.iter().filter(|member| member.key != "value") {
            self.write(&Type::named("string"), &member.value, &member.place, None);
            match (member.key.as_str(), member.text.as_deref()) {
                ("op", Some(op)) if !op.contains(COMPUTED) && !OPERATIONS.contains(&op) => {
                    let near = nearest(op, OPERATIONS).map(|it| format!("; did you mean `{it}`?"));
                    let hint = near.unwrap_or_default();
                    self.report_at(&member.place, format!("no operation is called {op:?}{hint}"));
                }
                ("path", Some(pointer)) => target = self.follow(object, pointer, &member.place),
                ("from", Some(pointer)) => _ = self.follow(object, pointer, &member.place),
                _ => {}
            }
        }
        if let Some(Member { value, place, .. }) = member("value") {
            self.write(&target, value, place, None);
        }
    }

    /// The type at a JSON Pointer.
    fn follow(&mut self, object: &Type, pointer: &str, place: &Place) -> Type {
        let mut found = object.clone();
        for segment in pointer.split('/').skip(1) {
            found = self.resolve(&found);
            let is_index = segment == "-" || segment.parse::<i64>().is_ok();
            found = if segment.contains(COMPUTED) || (is_index && found.can_be("list")) {
                self.values(&found)
            } else if found.is_only("string") {
                let why = "the path leads into a string; write a `/` within a key as `~1`";
                self.report_at(place, why.into())
            } else {
                self.require_field(&found, &pointer::unescape(segment), place)
            };
        }
        found
    }

    /// `path` is the name that an `Object` must have here, if that is fixed.
    fn write(&mut self, target: &Type, value: &Type, place: &Place, path: Option<&str>) {
        let target = self.resolve(target);
        let value = self.unwrapped(value);
        let fits = |value: &Shape| target.shapes.iter().any(|target| accepts(target, value));
        if !self.spend(target.shapes.len() * value.shapes.len()) {
            return;
        }
        if !target.is_open() && !value.is_open() && !value.shapes.iter().any(fits) {
            self.report_at(place, format!("this writes {value} where {target} belongs"));
            return;
        }
        for shape in value.shapes.iter() {
            match shape {
                Shape::List(item) => {
                    let slot = self.items(&target);
                    self.write(&slot, item, place, path);
                }
                Shape::Map(_, values, members) if members.is_empty() => {
                    let slot = self.values(&target);
                    self.write(&slot, values, place, None);
                }
                Shape::Map(_, _, members) => self.write_members(&target, members, path),
                Shape::Literal(literal) => {
                    let path = path.unwrap_or(&literal.name);
                    if path != literal.name && !target.is_open() {
                        let why = format!("an object here must be named `{path}`, after its path");
                        self.report_at(&literal.place, why);
                    }
                    self.write_members(&target, &literal.members, Some(path));
                }
                _ => {}
            }
        }
    }

    fn write_members(&mut self, target: &Type, members: &[Member], path: Option<&str>) {
        for Member { key, place, value, .. } in members {
            let slot = self.require_field(target, key, place);
            let path = path.map(|path| format!("{path}.{key}"));
            self.write(&slot, value, place, path.as_deref());
        }
    }
}

/// Whether the JSON of a value can be of the sort that a field holds.
fn accepts(target: &Shape, value: &Shape) -> bool {
    match value.name() {
        "null" | "optional" => true,
        "int" | "uint" | "double" => target.is_number() || matches!(target, Shape::QuantityText),
        "bytes" | "duration" | "timestamp" => target.name() == "string",
        "object" => target.name() == "map",
        name => target.name() == name,
    }
}
