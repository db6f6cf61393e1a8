//! This module tells whether the API server could take a value that a mutation has written.
//!
//! One that it cannot take fails the request there, whatever the webhook's failure policy says.
//! Only types are judged. Null fits anywhere, and so does a field that the schema lacks, since the
//! API server drops both.

use std::fmt;

use serde_json::Value;

use crate::place::{Place, Step, field_path};
use crate::quantity::Written;
use crate::{Schema, Type};

/// A value of the wrong type. It does not hold the value, which may be a Secret's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    /// Where the value is.
    pub path: Vec<Step>,
    /// What the place takes, such as "an integer".
    pub wanted: &'static str,
    /// What it was given.
    pub found: &'static str,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} takes {}, and was given {}", field_path(&self.path), self.wanted, self.found)
    }
}

impl Place<'_> {
    /// The first value within `value` that does not fit. What is the same in `before` is passed
    /// over, so that only the schemas on the way to a change are fetched.
    pub fn misfit(&self, value: &Value, before: Option<&Value>) -> Option<Misfit> {
        if before == Some(value) || self.is_unknown() {
            return None;
        }
        if let Some(misfit) = self.own_misfit(value) {
            return Some(misfit);
        }
        let (step, mut misfit) = match value {
            Value::Object(members) => members.iter().find_map(|(name, member)| {
                let misfit = self.field(name).misfit(member, before.and_then(|it| it.get(name)))?;
                Some((Step::Key(name.clone()), misfit))
            }),
            Value::Array(items) => {
                let place = self.item();
                items.iter().enumerate().find_map(|(index, item)| {
                    let earlier = before.and_then(|it| it.get(counterpart(items, index, it)?));
                    Some((Step::Index(index), place.misfit(item, earlier)?))
                })
            }
            _ => None,
        }?;
        misfit.path.insert(0, step);
        Some(misfit)
    }

    /// Judges `value` itself, and nothing within it.
    pub fn own_misfit(&self, value: &Value) -> Option<Misfit> {
        let schema = self.schema();
        let strict_format = schema.format.as_deref().filter(|_| self.is_built_in());
        let wanted = match (value, schema) {
            (Value::Null, _) => return None,
            (_, Schema { format: Some(format), .. })
                if format == "quantity" && self.is_built_in() =>
            {
                let fits = value.is_number() || value.as_str().is_some_and(is_quantity);
                (!fits).then_some("a quantity")
            }
            (Value::String(_), Schema { int_or_string: true, .. }) => None,
            (_, Schema { int_or_string: true, .. }) => {
                let format = self.is_built_in().then_some("int32");
                self.wanted_integer(value, format).map(|_| "an integer or a string")
            }
            (_, Schema { kind, .. }) => match kind.as_ref()? {
                Type::Object => (!value.is_object()).then_some("a map"),
                Type::Array => (!value.is_array()).then_some("a list"),
                Type::Boolean => (!value.is_boolean()).then_some("true or false"),
                Type::Number => (!value.is_number()).then_some("a number"),
                Type::Integer => self.wanted_integer(value, strict_format),
                Type::String => wanted_string(value, strict_format),
            },
        }?;
        let found = match value {
            Value::Object(_) => "a map",
            Value::Array(_) => "a list",
            Value::Bool(_) => "a boolean",
            Value::Number(number) if number.is_f64() => "a number with a fraction",
            Value::Number(_) if wanted.contains("integer") => "a number out of range",
            Value::Number(_) => "a number",
            _ if schema.kind == Some(Type::String) => "a string of another form",
            _ => "a string",
        };
        Some(Misfit { path: Vec::new(), wanted, found })
    }

    /// Go refuses `1.0` for an integer, while a CRD's validation takes it.
    fn wanted_integer(&self, value: &Value, format: Option<&str>) -> Option<&'static str> {
        match (value.as_i64(), format) {
            (Some(integer), Some("int32")) => {
                i32::try_from(integer).err().map(|_| "a 32-bit integer")
            }
            (Some(_), _) => None,
            _ if !self.is_built_in() && value.as_f64().is_some_and(|it| it.fract() == 0.0) => None,
            _ => Some("an integer"),
        }
    }
}

/// The index in the list `before` of what became `items[index]`, as far as that can be told: the
/// item as far from the start or from the end that is equal to it or has its name, or else the one
/// in its place if the list kept its length.
pub(crate) fn counterpart(items: &[Value], index: usize, before: &Value) -> Option<usize> {
    let earlier = before.as_array()?;
    let item = &items[index];
    let from_end = (earlier.len() + index).checked_sub(items.len());
    let near = || [Some(index), from_end].into_iter().flatten().filter(|at| *at < earlier.len());
    let name = item.get("name");
    near()
        .find(|at| earlier[*at] == *item)
        .or_else(|| near().find(|at| name.is_some() && earlier[*at].get("name") == name))
        .or((earlier.len() == items.len()).then_some(index))
}

fn wanted_string(value: &Value, format: Option<&str>) -> Option<&'static str> {
    match (value, format) {
        (Value::String(text), Some("byte")) => (!is_base64(text)).then_some("base64"),
        (Value::String(text), Some("date-time")) => (!is_time(text)).then_some("an RFC 3339 time"),
        (Value::String(_), _) => None,
        // Go also reads bytes from a list of numbers.
        (Value::Array(items), Some("byte")) if items.iter().all(is_byte) => None,
        _ => Some("a string"),
    }
}

fn is_byte(value: &Value) -> bool {
    value.as_u64().is_some_and(|it| it <= 255)
}

fn is_quantity(text: &str) -> bool {
    Written::parse(text.trim()).is_ok()
}

/// Padded, and with line breaks anywhere, as Go reads it.
fn is_base64(text: &str) -> bool {
    let symbols = || text.bytes().filter(|it| !matches!(it, b'\r' | b'\n'));
    let is_data = |it: &u8| it.is_ascii_alphanumeric() || matches!(it, b'+' | b'/');
    let padding = || symbols().skip_while(is_data);
    symbols().count() % 4 == 0 && padding().count() <= 2 && padding().all(|it| it == b'=')
}

/// Judges the form alone, so a day that no month has passes.
fn is_time(text: &str) -> bool {
    let is_digit = |it: char| it.is_ascii_digit();
    let marks: String = text.split(is_digit).collect();
    let zone = marks.strip_prefix("--T::").map(|it| it.trim_start_matches(['.', ',']));
    text.starts_with(is_digit) && matches!(zone, Some("Z" | "+:" | "-:"))
}
