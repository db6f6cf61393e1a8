//! Reads JSON into the document types, and names the field of whatever does not fit.
//!
//! It differs from serde_json's reader in three ways. A null field is absent, as it is to the API
//! server. A list never stands for a struct. An unknown field gets its nearest right spelling.

use std::fmt::{self, Display};

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Expected, Unexpected, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::Value;
use tollgate_kubernetes::nearest;

/// Why a document is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Such as `match.any[0].resources`. It is empty for the whole of what was read.
    pub field: String,
    /// The rest of a sentence that begins with the field.
    pub why: String,
}

pub fn read<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Refusal> {
    T::deserialize(Reader(value))
}

impl Refusal {
    pub fn new(field: &str, why: &str) -> Self {
        Self { field: field.into(), why: why.into() }
    }

    /// The same refusal, for a field that lies within `parent`.
    pub fn below(mut self, parent: &str) -> Self {
        if !self.field.is_empty() && !self.field.starts_with('[') {
            self.field.insert(0, '.');
        }
        self.field.insert_str(0, parent);
        self
    }
}

/// Checks each item of the list in `field`.
pub(super) fn check_each<T>(
    field: &str,
    items: &[T],
    check: impl Fn(&T) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    for (index, item) in items.iter().enumerate() {
        check(item).map_err(|refusal| refusal.below(&format!("{field}[{index}]")))?;
    }
    Ok(())
}

/// The only one of some alternative fields that is given. `names` lists them for the message.
pub(super) fn exactly_one<T, const N: usize>(
    alternatives: [Option<T>; N],
    names: &str,
) -> Result<T, Refusal> {
    let mut given = alternatives.into_iter().flatten();
    match (given.next(), given.next()) {
        (Some(only), None) => Ok(only),
        _ => Err(Refusal::new("", &format!("needs exactly one of: {names}"))),
    }
}

impl Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let subject = if self.field.is_empty() { "it" } else { &self.field };
        write!(out, "{subject} {}", self.why)
    }
}

impl std::error::Error for Refusal {}

impl de::Error for Refusal {
    fn custom<T: Display>(why: T) -> Self {
        Self::new("", &format!("is not valid: {why}"))
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::new("", &format!("must be {expected}"))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::new("", &format!("is {variant:?}, and must be one of: {}", expected.join(", ")))
    }

    fn unknown_field(field: &str, expected: &'static [&'static str]) -> Self {
        let hint = match nearest(field, expected.iter().copied()) {
            Some(near) => format!("did you mean {near}?"),
            None => format!("it knows {}", expected.join(", ")),
        };
        Self::new(field, &format!("is not a field that Tollgate knows here; {hint}"))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(field, "is missing")
    }
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a Value);

impl<'a> Reader<'a> {
    fn text(self) -> Result<&'a str, Refusal> {
        self.0.as_str().ok_or_else(|| Refusal::new("", "must be a string"))
    }

    fn items(self) -> Result<Items<'a>, Refusal> {
        let items = self.0.as_array().ok_or_else(|| Refusal::new("", "must be a list"))?;
        Ok(Items { items, next: 0 })
    }

    fn members(self, keeps_nulls: bool) -> Result<Members<'a>, Refusal> {
        let members = self.0.as_object().ok_or_else(|| Refusal::new("", "must be a map"))?;
        Ok(Members { rest: members.iter(), keeps_nulls, key: "", value: &Value::Null })
    }
}

impl<'a> de::Deserializer<'a> for Reader<'a> {
    type Error = Refusal;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(whole)) => visitor.visit_i64(whole),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(_) => visitor.visit_seq(self.items()?),
            Value::Object(_) => visitor.visit_map(self.members(true)?),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_borrowed_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_borrowed_str(self.text()?)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_seq(self.items()?)
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_map(self.members(false)?)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        visitor.visit_map(self.members(false)?)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.text()?))
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a> {
    items: &'a [Value],
    next: usize,
}

impl Items<'_> {
    fn locate(&self, refusal: Refusal) -> Refusal {
        refusal.below(&format!("[{}]", self.next - 1))
    }
}

impl<'a> de::SeqAccess<'a> for Items<'a> {
    type Error = Refusal;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Refusal> {
        let Some(item) = self.items.get(self.next) else { return Ok(None) };
        self.next += 1;
        seed.deserialize(Reader(item)).map(Some).map_err(|refusal| self.locate(refusal))
    }
}

struct Members<'a> {
    rest: serde_json::map::Iter<'a>,
    keeps_nulls: bool,
    key: &'a str,
    value: &'a Value,
}

impl<'a> Members<'a> {
    /// Not inlined, since every struct would otherwise hold a copy of the map's iterator.
    #[inline(never)]
    fn advance(&mut self) -> Option<&'a str> {
        let (key, value) = self.rest.find(|(_, value)| self.keeps_nulls || !value.is_null())?;
        self.key = key;
        self.value = value;
        Some(key)
    }
}

impl<'a> de::MapAccess<'a> for Members<'a> {
    type Error = Refusal;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Refusal> {
        self.advance().map(|key| seed.deserialize(BorrowedStrDeserializer::new(key))).transpose()
    }

    #[inline(never)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Refusal> {
        seed.deserialize(Reader(self.value)).map_err(|refusal| refusal.below(self.key))
    }
}
