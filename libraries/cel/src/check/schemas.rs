//! Types from schemas. A policy is given plain JSON, so a timestamp, a quantity and bytes are all
//! strings, and no field's name is escaped.

use std::rc::Rc;

use tollgate_kubernetes::{OBJECT_META, Schema, Type as Json};

use super::Checker;
use super::types::{Record, Shape, Type, short_name};

impl Checker<'_> {
    /// The same type, with its references followed. Every look inside a type starts here, so this
    /// is also where work is counted.
    pub(super) fn resolve(&mut self, of: &Type) -> Type {
        if !self.spend(1 + of.shapes.len()) {
            return Type::any();
        }
        if !of.can_be("reference") {
            return of.clone();
        }
        let mut resolved = Vec::new();
        for shape in of.shapes.iter() {
            resolved.push(match shape {
                Shape::Reference(name) => self.definition(name),
                other => other.clone().into(),
            });
        }
        Type::either(&resolved)
    }

    fn definition(&mut self, name: &str) -> Type {
        if let Some(known) = self.schemas.get(name) {
            return known.clone();
        }
        let found = self.kinds.schema(name).map(|schema| convert(&schema, short_name(name)));
        let found = found.filter(|it| !it.can_be("reference")).unwrap_or_else(Type::any);
        self.schemas.insert(name.into(), found.clone());
        found
    }
}

fn convert(schema: &Schema, name: &str) -> Type {
    let below = |inner: &Option<Box<Schema>>| inner.as_ref().map(|inner| convert(inner, name));
    match schema.kind {
        _ if schema.reference.is_some() => Type::schema(schema.reference.as_deref()),
        _ if schema.int_or_string => Type::named("int|string"),
        None => Type::any(),
        Some(Json::Boolean) => Type::named("bool"),
        Some(Json::Integer) => Type::named("int"),
        Some(Json::Number) => Type::named("double|int"),
        Some(Json::String) if schema.format.as_deref() == Some("quantity") => {
            Shape::QuantityText.into()
        }
        Some(Json::String) => Type::named("string"),
        Some(Json::Array) => Type::list(below(&schema.items).unwrap_or_else(Type::any)),
        Some(Json::Object) => {
            let rest = below(&schema.additional_properties);
            if schema.properties.is_empty() {
                return Type::map(Type::named("string"), rest.unwrap_or_else(Type::any));
            }
            record(schema, name, rest.or(schema.preserves_unknown_fields.then(Type::any)))
        }
    }
}

fn record(schema: &Schema, name: &str, rest: Option<Type>) -> Type {
    let mut record = Record { name: name.into(), fields: Default::default(), rest };
    for (key, field) in &schema.properties {
        record.fields.insert(key.clone(), convert(field, key));
    }
    if schema.embedded_resource {
        record.fields.insert("apiVersion".into(), Type::named("string"));
        record.fields.insert("kind".into(), Type::named("string"));
        record.fields.insert("metadata".into(), Type::schema(Some(OBJECT_META)));
    }
    Shape::Record(Rc::new(record)).into()
}
