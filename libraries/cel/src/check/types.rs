//! The checker's types. A type is the set of shapes that a value may have, so that one expression
//! can serve several kinds.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

/// Lists, maps and optionals that nest deeper are `dyn`, so that any walk of a type may recurse.
const MAX_NESTING: usize = 32;
/// A value with more possible shapes is `dyn`.
const MAX_SHAPES: usize = 256;

/// What is known of a value before any request.
#[derive(Clone)]
pub struct Type {
    /// Empty where there is never a value, as for the items of `[]`.
    pub(super) shapes: Rc<[Shape]>,
    nesting: usize,
}

#[derive(Clone)]
pub(super) enum Shape {
    /// Any value. Nothing that is done with it is a finding.
    Dyn,
    /// A type with no parts, such as `int` or `url`.
    Scalar(&'static str),
    /// A quantity in an object. It is read as a string, and may be written as a number too.
    QuantityText,
    List(Type),
    Optional(Type),
    /// Keys, values, and the members of the literal that made it, if one did.
    Map(Type, Type, Rc<[Member]>),
    /// An object whose schema names its fields. At run time it is a map.
    Record(Rc<Record>),
    /// The name of a schema, which is fetched only if an expression looks inside.
    Reference(Rc<str>),
    /// An `Object{...}` or a `JSONPatch{...}`.
    Literal(Rc<Literal>),
}

pub(super) struct Record {
    pub name: String,
    pub fields: BTreeMap<String, Type>,
    /// The type of every other field, if it may have others.
    pub rest: Option<Type>,
}

pub(super) struct Literal {
    pub name: String,
    pub place: Place,
    pub members: Rc<[Member]>,
}

/// A member of a literal whose key is written out.
pub(super) struct Member {
    pub key: String,
    pub place: Place,
    pub value: Type,
    /// The value as text, where the source spells it out.
    pub text: Option<String>,
}

/// A byte of an expression. A literal keeps its place, since it may be written in a variable and
/// prove wrong only in the mutation that uses it.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub source: Rc<Source>,
    pub at: usize,
}

#[derive(Default)]
pub(super) struct Source {
    pub field: String,
    pub text: String,
}

impl Type {
    /// Any value.
    pub fn any() -> Self {
        Shape::Dyn.into()
    }

    /// A type by its name, such as `string`, `list(int)` or `int|string`. In `map(T)` the keys are
    /// strings.
    pub fn named(name: &'static str) -> Self {
        match name.strip_suffix(')').and_then(|name| name.split_once('(')) {
            Some(("list", item)) => Self::list(Self::named(item)),
            Some(("optional", value)) => Self::optional(Self::named(value)),
            Some((_, value)) => Self::map(Self::named("string"), Self::named(value)),
            None if name == "dyn" => Self::any(),
            None => Self::of(name.split('|').map(Shape::Scalar)),
        }
    }

    /// An object with these fields and no others.
    pub fn record(name: &str, fields: &[(&str, Self)]) -> Self {
        let fields = fields.iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
        Shape::Record(Rc::new(Record { name: name.into(), fields, rest: None })).into()
    }

    /// A value of the schema with this name, or any value if there is no name.
    pub fn schema(name: Option<&str>) -> Self {
        name.map_or(Shape::Dyn, |name| Shape::Reference(name.into())).into()
    }

    /// A value of any one of these types.
    pub fn either(types: &[Self]) -> Self {
        Self::of(types.iter().flat_map(|it| it.shapes.iter().cloned()))
    }

    pub(super) fn list(item: Self) -> Self {
        Shape::List(item).into()
    }

    pub(super) fn optional(value: Self) -> Self {
        Shape::Optional(value).into()
    }

    pub(super) fn map(key: Self, value: Self) -> Self {
        Shape::Map(key, value, Rc::new([])).into()
    }

    pub(super) fn of(shapes: impl IntoIterator<Item = Shape>) -> Self {
        Self::distinct(&mut shapes.into_iter())
    }

    fn distinct(shapes: &mut dyn Iterator<Item = Shape>) -> Self {
        let mut kept: Vec<Shape> = Vec::new();
        let mut nesting = 0;
        for shape in shapes {
            nesting = nesting.max(shape.nesting());
            if nesting > MAX_NESTING || kept.len() == MAX_SHAPES {
                return Self::any();
            }
            if !kept.iter().any(|other| other.is_same(&shape)) {
                kept.push(shape);
            }
        }
        Self { shapes: kept.into(), nesting }
    }

    /// Whether it is too little known for anything to be proved of it.
    pub(super) fn is_open(&self) -> bool {
        self.shapes.is_empty() || self.can_be("dyn")
    }

    pub(super) fn can_be(&self, name: &str) -> bool {
        self.shapes.iter().any(|shape| shape.name() == name)
    }

    pub(super) fn is_only(&self, name: &str) -> bool {
        !self.shapes.is_empty() && self.shapes.iter().all(|shape| shape.name() == name)
    }

    fn describe(&self, levels: usize) -> String {
        let mut names = Vec::new();
        for shape in self.shapes.iter().take(12) {
            let name = match shape {
                Shape::Record(record) => record.name.clone(),
                Shape::Reference(name) => short_name(name).into(),
                Shape::Literal(literal) => literal.name.clone(),
                Shape::List(inner) | Shape::Optional(inner) if levels > 0 => {
                    format!("{}({})", shape.name(), inner.describe(levels - 1))
                }
                _ => shape.name().into(),
            };
            if !names.contains(&name) {
                names.push(name);
            }
        }
        if self.is_open() { "dyn".into() } else { names.join(" or ") }
    }
}

impl From<Shape> for Type {
    fn from(shape: Shape) -> Self {
        Self::of([shape])
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.describe(2))
    }
}

impl Shape {
    /// What it is at run time. A reference must have been resolved first.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Dyn => "dyn",
            Self::Scalar(name) => name,
            Self::QuantityText => "string",
            Self::List(_) => "list",
            Self::Optional(_) => "optional",
            Self::Map(..) | Self::Record(_) => "map",
            Self::Reference(_) => "reference",
            Self::Literal(_) => "object",
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Scalar("int" | "uint" | "double"))
    }

    fn nesting(&self) -> usize {
        match self {
            Self::List(inner) | Self::Optional(inner) => 1 + inner.nesting,
            Self::Map(key, value, _) => 1 + key.nesting.max(value.nesting),
            Self::Literal(literal) => {
                1 + literal.members.iter().map(|it| it.value.nesting).max().unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// It errs towards false, which only makes a type longer.
    fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Dyn, Self::Dyn) | (Self::QuantityText, Self::QuantityText) => true,
            (Self::Scalar(a), Self::Scalar(b)) => a == b,
            (Self::Reference(a), Self::Reference(b)) => a == b,
            (Self::Record(a), Self::Record(b)) => Rc::ptr_eq(a, b),
            (Self::Literal(a), Self::Literal(b)) => Rc::ptr_eq(a, b),
            (Self::List(a), Self::List(b)) | (Self::Optional(a), Self::Optional(b)) => {
                Rc::ptr_eq(&a.shapes, &b.shapes)
                    || matches!((&*a.shapes, &*b.shapes), ([a], [b]) if a.is_same(b))
            }
            _ => false,
        }
    }
}

/// `PodSpec` for `io.k8s.api.core.v1.PodSpec`.
pub(super) fn short_name(schema: &str) -> &str {
    schema.find(|letter: char| letter.is_ascii_uppercase()).map_or(schema, |at| &schema[at..])
}
