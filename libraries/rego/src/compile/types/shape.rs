//! The types that the checker infers, and what can be asked of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use crate::value::Value;

/// A few assignments can double a type again and again, so a larger one forgets its members.
const MAX_PARTS: usize = 1024;
const MAX_DEPTH: usize = 32;
/// How many members of a type a message lists.
const SHOWN: usize = 6;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    /// Nothing has given it a type, or no value can have it. It meets no type at all.
    #[default]
    None,
    Null,
    Boolean,
    Number,
    String,
    Array(Rc<Array>),
    Object(Rc<Object>),
    Set(Rc<Type>),
    /// Two or more of the above.
    Union(Rc<BTreeSet<Type>>),
    Any,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Array {
    pub items: Vec<Type>,
    /// The type of any further items. It is None if there can be none.
    pub rest: Type,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Object {
    pub fields: BTreeMap<Value<'static>, Type>,
    /// The types of any further keys and of their values.
    pub rest: Option<(Type, Type)>,
}

impl Array {
    pub fn item(&self, index: usize) -> &Type {
        self.items.get(index).unwrap_or(&self.rest)
    }

    fn meets(&self, other: &Self) -> bool {
        let length = self.items.len().max(other.items.len());
        (0..length).all(|index| self.item(index).meets(other.item(index)))
            && (self.rest.is_none() || other.rest.is_none() || self.rest.meets(&other.rest))
    }
}

impl Object {
    pub fn field(&self, key: &Value<'static>) -> &Type {
        match (self.fields.get(key), &self.rest) {
            (Some(field), _) => field,
            (None, Some((keys, values))) if keys.includes(&Type::of_scalar(key)) => values,
            _ => &Type::None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.rest.as_ref().is_some_and(|(_, values)| !values.is_none())
    }

    /// Admits more keys and values.
    pub fn widen(&mut self, keys: Type, values: Type) {
        let (own_keys, own_values) = self.rest.take().unwrap_or_default();
        self.rest = Some((own_keys.or(keys), own_values.or(values)));
    }

    fn meets(&self, other: &Self) -> bool {
        let field_meets = |key| match (self.field(key), other.field(key)) {
            (Type::None, _) | (_, Type::None) => self.is_open() || other.is_open(),
            (own, other) => own.meets(other),
        };
        let rests_meet = match (&self.rest, &other.rest) {
            (Some((_, a)), Some((_, b))) if self.is_open() && other.is_open() => a.meets(b),
            _ => true,
        };
        let more_keys = other.fields.keys().filter(|key| !self.fields.contains_key(key));
        rests_meet && self.fields.keys().chain(more_keys).all(field_meets)
    }
}

impl From<Object> for Type {
    fn from(object: Object) -> Self {
        Self::Object(object.into())
    }
}

impl Type {
    pub fn of_scalar(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            _ if value.is_number() => Self::Number,
            _ => Self::String,
        }
    }

    pub fn tuple(items: Vec<Self>) -> Self {
        Self::Array(Array { items, rest: Self::None }.into())
    }

    pub fn array(rest: Self) -> Self {
        Self::Array(Array { items: Vec::new(), rest }.into())
    }

    pub fn object(keys: Self, values: Self) -> Self {
        Object { fields: BTreeMap::new(), rest: Some((keys, values)) }.into()
    }

    pub fn set(members: Self) -> Self {
        Self::Set(members.into())
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    /// Whether it and all its members have a type.
    pub fn is_complete(&self) -> bool {
        match self {
            Self::None => false,
            Self::Array(array) => {
                array.items.iter().all(Self::is_complete)
                    && (array.rest.is_none() || array.rest.is_complete())
            }
            Self::Object(object) => {
                object.fields.values().all(Self::is_complete)
                    && object.rest.iter().all(|(key, it)| key.is_complete() && it.is_complete())
            }
            Self::Set(members) => members.is_complete(),
            _ => true,
        }
    }

    /// The type of a value that has either.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            (Self::Any, _) | (_, Self::Any) => Self::Any,
            (own, other) if own == other => own,
            (Self::Union(mut all), other) | (other, Self::Union(mut all)) => {
                match other {
                    Self::Union(more) => Rc::make_mut(&mut all).extend(more.iter().cloned()),
                    _ => _ = Rc::make_mut(&mut all).insert(other),
                }
                Self::Union(all)
            }
            (own, other) => Self::Union(BTreeSet::from([own, other]).into()),
        }
    }

    pub fn union(types: impl IntoIterator<Item = Self>) -> Self {
        types.into_iter().fold(Self::None, Self::or)
    }

    fn includes(&self, scalar: &Self) -> bool {
        match self {
            Self::Any => true,
            Self::Union(all) => all.contains(scalar),
            _ => self == scalar,
        }
    }

    /// Whether one value may have both types.
    pub fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, _) | (_, Self::None) => false,
            (Self::Any, _) | (_, Self::Any) => true,
            (Self::Union(all), other) | (other, Self::Union(all)) => {
                all.iter().any(|one| one.meets(other))
            }
            (Self::Array(a), Self::Array(b)) => a.meets(b),
            (Self::Object(a), Self::Object(b)) => a.meets(b),
            (Self::Set(a), Self::Set(b)) => a.meets(b),
            _ => self == other,
        }
    }

    /// The type of `self[key]`, for a scalar key.
    pub fn select(&self, key: &Value<'static>) -> Self {
        match self {
            Self::Array(array) => {
                let index = key.as_i64().and_then(|index| usize::try_from(index).ok());
                index.map_or(Self::None, |index| array.item(index).clone())
            }
            Self::Object(object) => object.field(key).clone(),
            Self::Set(members) if members.includes(&Self::of_scalar(key)) => Self::of_scalar(key),
            Self::Union(all) => Self::union(all.iter().map(|one| one.select(key))),
            Self::Any => Self::Any,
            _ => Self::None,
        }
    }

    pub fn keys(&self) -> Self {
        match self {
            Self::Array(_) => Self::Number,
            Self::Object(object) => {
                let rest = object.rest.iter().map(|(keys, _)| keys.clone());
                Self::union(object.fields.keys().map(Self::of_scalar).chain(rest))
            }
            Self::Set(members) => (**members).clone(),
            Self::Union(all) => Self::union(all.iter().map(Self::keys)),
            Self::Any => Self::Any,
            _ => Self::None,
        }
    }

    pub fn values(&self) -> Self {
        match self {
            Self::Array(array) => Self::union(array.items.iter().chain([&array.rest]).cloned()),
            Self::Object(object) => {
                let rest = object.rest.iter().map(|(_, values)| values);
                Self::union(object.fields.values().chain(rest).cloned())
            }
            Self::Set(members) => (**members).clone(),
            Self::Union(all) => Self::union(all.iter().map(Self::values)),
            Self::Any => Self::Any,
            _ => Self::None,
        }
    }

    /// Itself, or a wider type if it is too large to go on with.
    pub fn bounded(self) -> Self {
        match self {
            _ if self.fits(&mut { MAX_PARTS }, MAX_DEPTH) => self,
            Self::Array(_) => Self::array(Self::Any),
            Self::Object(_) => Self::object(Self::Any, Self::Any),
            Self::Set(_) => Self::set(Self::Any),
            _ => Self::Any,
        }
    }

    fn fits(&self, parts: &mut usize, depth: usize) -> bool {
        if *parts == 0 || depth == 0 {
            return false;
        }
        *parts -= 1;
        let mut fits = |member: &Self| member.fits(parts, depth - 1);
        match self {
            Self::Array(array) => array.items.iter().chain([&array.rest]).all(fits),
            Self::Object(object) => {
                let rest = object.rest.iter().flat_map(|(keys, values)| [keys, values]);
                object.fields.values().chain(rest).all(fits)
            }
            Self::Set(members) => fits(members),
            Self::Union(all) => all.iter().all(fits),
            _ => true,
        }
    }

    /// Members below `depth` levels are left out.
    fn describe(&self, depth: usize) -> String {
        let member = |member: &Self| member.describe(depth.saturating_sub(1));
        let of = |name: &str, members: &Self| match members {
            _ if depth == 0 => name.to_owned(),
            Self::Any | Self::None => name.to_owned(),
            Self::Union(_) => format!("{name} of ({})", member(members)),
            _ => format!("{name} of {}", member(members)),
        };
        match self {
            Self::None | Self::Any => "any".into(),
            Self::Null => "null".into(),
            Self::Boolean => "boolean".into(),
            Self::Number => "number".into(),
            Self::String => "string".into(),
            Self::Array(array) if depth > 0 && !array.items.is_empty() => {
                format!("[{}]", listed(array.items.iter().map(member), ", "))
            }
            Self::Object(object) if depth > 0 && !object.fields.is_empty() => {
                let fields = object.fields.iter().map(|(key, it)| format!("{key}: {}", member(it)));
                format!("{{{}}}", listed(fields, ", "))
            }
            Self::Array(_) => of("array", &self.values()),
            Self::Object(_) => of("object", &self.values()),
            Self::Set(members) => of("set", members),
            Self::Union(all) => listed(all.iter().map(|one| one.describe(depth)), " or "),
        }
    }
}

fn listed(mut parts: impl Iterator<Item = String>, separator: &str) -> String {
    let mut shown: Vec<_> = parts.by_ref().take(SHOWN).collect();
    shown.extend(parts.next().map(|_| "…".into()));
    shown.join(separator)
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.describe(2))
    }
}
