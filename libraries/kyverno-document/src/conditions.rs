//! The conditions of `preconditions`, `deny`, attestations and exceptions.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::values::Json;

/// They hold if one of `any` does, where that is given, and all of `all` do.
#[derive(Clone, Default, Serialize)]
pub struct Conditions {
    pub any: Option<Vec<Condition>>,
    pub all: Vec<Condition>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Condition {
    pub key: Option<Json>,
    pub operator: Operator,
    pub value: Option<Json>,
    #[serde(default)]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equals,
    NotEquals,
    AnyIn,
    AllIn,
    AnyNotIn,
    AllNotIn,
    In,
    NotIn,
    GreaterThan,
    GreaterThanOrEquals,
    LessThan,
    LessThanOrEquals,
    DurationGreaterThan,
    DurationGreaterThanOrEquals,
    DurationLessThan,
    DurationLessThanOrEquals,
}

/// Kyverno takes these in any case. They begin in the order of the enum.
const OPERATORS: [(&str, Operator); 18] = [
    ("Equals", Operator::Equals),
    ("NotEquals", Operator::NotEquals),
    ("AnyIn", Operator::AnyIn),
    ("AllIn", Operator::AllIn),
    ("AnyNotIn", Operator::AnyNotIn),
    ("AllNotIn", Operator::AllNotIn),
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("GreaterThan", Operator::GreaterThan),
    ("GreaterThanOrEquals", Operator::GreaterThanOrEquals),
    ("LessThan", Operator::LessThan),
    ("LessThanOrEquals", Operator::LessThanOrEquals),
    ("DurationGreaterThan", Operator::DurationGreaterThan),
    ("DurationGreaterThanOrEquals", Operator::DurationGreaterThanOrEquals),
    ("DurationLessThan", Operator::DurationLessThan),
    ("DurationLessThanOrEquals", Operator::DurationLessThanOrEquals),
    ("Equal", Operator::Equals),
    ("NotEqual", Operator::NotEquals),
];

impl Operator {
    /// The operator whose discriminant this is.
    pub fn numbered(number: usize) -> Option<Self> {
        OPERATORS.get(number).map(|(_, operator)| *operator)
    }
}

impl<'a> Deserialize<'a> for Operator {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        let written = <&str>::deserialize(input)?;
        let found = OPERATORS.iter().find(|(name, _)| name.eq_ignore_ascii_case(written));
        found.map(|(_, operator)| *operator).ok_or_else(|| {
            de::Error::custom(format!(
                "{written:?} is no operator; write one such as Equals, AnyIn or LessThan"
            ))
        })
    }
}

impl Serialize for Operator {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let found = OPERATORS.iter().find(|(_, operator)| operator == self);
        out.serialize_str(found.map_or("", |(name, _)| name))
    }
}

impl<'a> Deserialize<'a> for Conditions {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            return input.deserialize_any(ListOrMap);
        }
        let (any, all) = Deserialize::deserialize(input)?;
        Ok(Self { any, all })
    }
}

/// A plain list is the older way to write `all`.
struct ListOrMap;

impl<'a> Visitor<'a> for ListOrMap {
    type Value = Conditions;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of conditions, or a map with `any` or `all`")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, items: A) -> Result<Conditions, A::Error> {
        Ok(Conditions { any: None, all: Vec::deserialize(SeqAccessDeserializer::new(items))? })
    }

    fn visit_map<A: MapAccess<'a>>(self, members: A) -> Result<Conditions, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            any: Option<Vec<Condition>>,
            all: Option<Vec<Condition>>,
        }
        let Written { any, all } = Written::deserialize(MapAccessDeserializer::new(members))?;
        Ok(Conditions { any, all: all.unwrap_or_default() })
    }
}

#[cfg(test)]
mod tests {
    use super::{OPERATORS, Operator};

    #[test]
    fn each_operator_is_found_by_its_number() {
        for (_, operator) in OPERATORS {
            assert_eq!(Operator::numbered(operator as usize), Some(operator));
        }
    }
}
