//! An `Item` is a value within a template.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use serde_json::Value;
use tollgate_go::printf::{self, Operand};

#[derive(Clone)]
pub enum Item<'a> {
    /// What a key that is not there gives.
    Missing,
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    /// A number among the variables, which OPA hands over as its text.
    Digits(Rc<str>),
    List(&'a [Value]),
    Map(&'a serde_json::Map<String, Value>),
}

impl<'a> From<&'a Value> for Item<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Nil,
            Value::Bool(it) => Self::Bool(*it),
            Value::Number(it) => Self::Digits(it.to_string().into()),
            Value::String(it) => Self::Text(it.as_str().into()),
            Value::Array(it) => Self::List(it),
            Value::Object(it) => Self::Map(it),
        }
    }
}

impl Item<'_> {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) | Self::Digits(text) = self { Some(text) } else { None }
    }

    pub fn length(&self) -> Option<usize> {
        match self {
            Self::List(items) => Some(items.len()),
            Self::Map(members) => Some(members.len()),
            other => other.text().map(str::len),
        }
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Missing | Self::Nil)
    }

    pub fn is_true(&self) -> bool {
        match *self {
            Self::Bool(it) => it,
            Self::Int(it) => it != 0,
            Self::Float(it) => it != 0.0,
            _ => self.length().is_some_and(|it| it > 0),
        }
    }

    pub fn operand(&self) -> Operand<'_> {
        let (type_name, verbs) = match self {
            Self::Int(it) => return Operand::Int((*it).into()),
            Self::Float(it) => return Operand::Float(*it),
            Self::Text(it) => return Operand::Text((&**it).into()),
            Self::Missing | Self::Nil => ("<nil>", ""),
            Self::Bool(_) => ("bool", "t"),
            Self::Digits(_) => ("json.Number", "sqxX"),
            Self::List(_) => ("[]interface {}", "s"),
            Self::Map(_) => ("map[string]interface {}", "s"),
        };
        Operand::Other { type_name, text: self.to_string(), verbs }
    }
}

/// As Go's `%v` prints it.
impl fmt::Display for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spaced = |all: Vec<String>| all.join(" ");
        match self {
            Self::Missing | Self::Nil => f.write_str("<nil>"),
            Self::Bool(it) => it.fmt(f),
            Self::Int(it) => it.fmt(f),
            Self::Float(it) => printf::float(*it).fmt(f),
            Self::Text(it) | Self::Digits(it) => it.fmt(f),
            Self::List(items) => write!(
                f,
                "[{}]",
                spaced(items.iter().map(|it| Item::from(it).to_string()).collect())
            ),
            Self::Map(members) => {
                let sorted = BTreeMap::from_iter(*members)
                    .into_iter()
                    .map(|(key, it)| format!("{key}:{}", Item::from(it)));
                write!(f, "map[{}]", spaced(sorted.collect()))
            }
        }
    }
}
