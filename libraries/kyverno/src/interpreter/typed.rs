//! Reads one of serde's types from a value. A field that the type lacks is never looked into.

use serde::de::value::{BorrowedStrDeserializer, Error};
use serde::de::{self, DeserializeSeed, Error as _, Unexpected, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};
use tollgate_cel::Value;

use super::json::Json;

/// An error begins with the keys that lead to its place.
pub fn read<'a, T: Deserialize<'a>>(value: Value<'a>) -> Result<T, Error> {
    T::deserialize(Reader(&value))
}

struct Reader<'r, 'a>(&'r Value<'a>);

impl Reader<'_, '_> {
    #[cold]
    fn mismatch(self, wanted: &dyn de::Expected) -> Error {
        let found = match *self.0 {
            Value::Null => Unexpected::Other("null"),
            Value::Bool(value) => Unexpected::Bool(value),
            Value::Int(number) => Unexpected::Signed(number),
            Value::Double(number) => Unexpected::Float(number),
            Value::String(text) => Unexpected::Str(text),
            Value::List(_) => Unexpected::Seq,
            _ => Unexpected::Map,
        };
        Error::invalid_type(found, wanted)
    }
}

impl<'a> de::Deserializer<'a> for Reader<'_, 'a> {
    type Error = Error;

    /// Only for scalars, so that a struct's code is built for maps alone.
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match *self.0 {
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Int(number) => visitor.visit_i64(number),
            Value::String(text) => visitor.visit_borrowed_str(text),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match *self.0 {
            Value::List(items) => visitor.visit_seq(Items(items)),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match *self.0 {
            Value::Map(map) => visitor.visit_map(Members(map.entries())),
            _ => Err(self.mismatch(&visitor)),
        }
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _name: &str,
        _fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct enum identifier
    }
}

/// Those that are still to be read.
struct Items<'a>(&'a [Value<'a>]);

impl<'a> de::SeqAccess<'a> for Items<'a> {
    type Error = Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'a>,
    {
        self.0.split_off_first().map(|item| seed.deserialize(Reader(item))).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

/// Those whose values are still to be read.
struct Members<'a>(&'a [(Value<'a>, Value<'a>)]);

impl<'a> de::MapAccess<'a> for Members<'a> {
    type Error = Error;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'a>,
    {
        let key = self.0.first().map(|(key, _)| BorrowedStrDeserializer::new(key.text()));
        key.map(|key| seed.deserialize(key)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, value) = self.0.split_off_first().ok_or_else(|| Error::custom("no key"))?;
        seed.deserialize(Reader(value)).map_err(|error| below(key, error))
    }
}

#[cold]
fn below(key: &Value, error: Error) -> Error {
    Error::custom(format_args!("{}: {error}", key.text()))
}
