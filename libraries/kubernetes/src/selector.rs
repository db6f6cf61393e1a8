//! Label selectors: what makes one valid, and which labels it selects.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names::{self, NAMESPACE_NAME};

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Selector {
    /// Labels that must all be present with these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub operator: Operator,
    /// For `In` and `NotIn`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Debug)]
pub enum SelectorError {
    Values(String),
    Key(String),
    Value(String),
}

impl fmt::Display for SelectorError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Values(key) => write!(
                out,
                "the expression for {key:?} needs values with In or NotIn, and none with any other \
                 operator"
            ),
            Self::Key(key) => {
                write!(out, "{key:?} is no label key; write one such as team or example.com/team")
            }
            Self::Value(value) => write!(
                out,
                "{value:?} is no label value; use up to 63 letters, digits and inner `-`, `_` and \
                 `.`"
            ),
        }
    }
}

impl std::error::Error for SelectorError {}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.match_labels.keys().chain(self.match_expressions.iter().map(|each| &each.key))
    }

    pub fn validate(&self) -> Result<(), SelectorError> {
        let wrong = |each: &&Requirement| {
            matches!(each.operator, Operator::In | Operator::NotIn) == each.values.is_empty()
        };
        let expressions = &self.match_expressions;
        let listed = expressions.iter().flat_map(|each| &each.values);
        let mut values = self.match_labels.values().chain(listed);
        if let Some(key) = self.keys().find(|key| !names::is_label_key(key)) {
            return Err(SelectorError::Key(key.clone()));
        }
        if let Some(value) = values.find(|value| !names::is_label_value(value)) {
            return Err(SelectorError::Value(value.clone()));
        }
        expressions
            .iter()
            .find(wrong)
            .map_or(Ok(()), |each| Err(SelectorError::Values(each.key.clone())))
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.selects(|key| labels.get(key).map(String::as_str))
    }

    /// Like [`Self::matches`], for labels in any form. `label` gives the value of a key.
    pub fn selects<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|each| each.is_met_by(label(&each.key)))
    }

    /// The first requirement that the labels do not meet, in words.
    pub fn unmet(&self, labels: &BTreeMap<String, String>) -> Option<String> {
        let exact = self.match_labels.iter().map(|(key, value)| Requirement {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        });
        let mut all = exact.chain(self.match_expressions.iter().cloned());
        let Requirement { key, operator, values } =
            all.find(|each| !each.is_met_by(labels.get(&each.key).map(String::as_str)))?;
        let found = labels.get(&key).map_or("absent".into(), |value| format!("{value:?}"));
        let values: Vec<_> = values.iter().map(|value| format!("{value:?}")).collect();
        let wanted = match operator {
            Operator::In => format!("be {}", values.join(" or ")),
            Operator::NotIn => format!("not be {}", values.join(" or ")),
            Operator::Exists => "be present".into(),
            Operator::DoesNotExist => "be absent".into(),
        };
        Some(format!("{key} is {found}, and must {wanted}"))
    }

    /// The selector that matches what both do.
    pub fn and(mut self, other: Self) -> Self {
        for (key, value) in other.match_labels {
            if *self.match_labels.entry(key.clone()).or_insert(value.clone()) != value {
                self.match_expressions.push(Requirement {
                    key,
                    operator: Operator::In,
                    values: vec![value],
                });
            }
        }
        self.match_expressions.extend(other.match_expressions);
        self
    }

    /// The namespaces that this selector picks by their name label.
    pub fn named_namespaces(&self) -> Vec<&str> {
        let picks = |it: &&Requirement| it.key == NAMESPACE_NAME && it.operator == Operator::In;
        let listed = self.match_expressions.iter().filter(picks).flat_map(|it| &it.values);
        let all = self.match_labels.get(NAMESPACE_NAME).into_iter().chain(listed);
        all.map(String::as_str).collect()
    }

    /// Whether a namespace of this name could match, whatever its other labels are.
    pub fn could_match_namespace(&self, name: &str) -> bool {
        let mut by_name = self.clone();
        by_name.match_labels.retain(|key, _| key == NAMESPACE_NAME);
        by_name.match_expressions.retain(|each| each.key == NAMESPACE_NAME);
        by_name.selects(|_| Some(name))
    }

    /// Undoes [`Self::with_namespaces`] for this operator.
    pub fn take_namespaces(&mut self, operator: Operator) -> Vec<String> {
        let is_added =
            |last: &mut Requirement| last.key == NAMESPACE_NAME && last.operator == operator;
        self.match_expressions.pop_if(is_added).map(|added| added.values).unwrap_or_default()
    }

    /// This namespace selector, with a last requirement on the namespace's name if there are values.
    pub fn with_namespaces(mut self, operator: Operator, values: Vec<String>) -> Self {
        if !values.is_empty() {
            let key = NAMESPACE_NAME.to_owned();
            self.match_expressions.push(Requirement { key, operator, values });
        }
        self
    }
}

impl Requirement {
    /// `value` is that of the label with its key.
    pub fn is_met_by(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|each| each == value));
        self.operator.holds(value.is_some(), is_listed)
    }
}

impl Operator {
    /// `is_listed` is whether the label is present with one of the requirement's values.
    pub fn holds(self, is_present: bool, is_listed: bool) -> bool {
        match self {
            Self::In => is_listed,
            Self::NotIn => !is_listed,
            Self::Exists => is_present,
            Self::DoesNotExist => !is_present,
        }
    }
}
