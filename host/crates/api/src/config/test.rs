//! A PolicyTest document lists requests, and the answers that its policies must give to them.

use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{ConfigError, resource};
use crate::review::Operation;

#[derive(Clone, Debug)]
pub struct PolicyTest {
    pub name: String,
    pub spec: TestSpec,
}

/// Requests, and the answers that some policies must give to them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestSpec {
    /// The names of the policies to test.
    pub policies: Vec<String>,
    /// The cluster objects that every case sees.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(schema_with = "inputs")]
    pub context: Vec<Input>,
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// The object of the request.
    pub object: Option<Input>,
    /// With `object` it makes an UPDATE, and alone a DELETE.
    pub old_object: Option<Input>,
    /// A whole review, which is taken as it is.
    pub review: Option<Input>,
    /// Default: what `object` and `oldObject` imply.
    #[schemars(schema_with = "operations")]
    #[serde(default)]
    pub operation: Option<Operation>,
    /// Such as `status`.
    pub sub_resource: Option<String>,
    /// Who asks, with `username` and `groups`.
    pub user_info: Option<serde_json::Map<String, Value>>,
    /// Makes the case a conversion to this version.
    #[serde(rename = "desiredAPIVersion")]
    pub desired_api_version: Option<String>,
    /// More cluster objects, for this case alone.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(schema_with = "inputs")]
    pub context: Vec<Input>,
    pub expect: Option<Expectation>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// Whether any of the policies is to match the request.
    pub matched: Option<bool>,
    /// Whether the request is to be allowed.
    pub allowed: Option<bool>,
    /// Text that the denial is to hold.
    pub message: Option<String>,
    /// Texts that the warnings are to hold.
    pub warnings: Option<Vec<String>>,
    /// The object as it is to be afterwards.
    pub object: Option<Input>,
}

/// A file, relative to the test's, or an object written in place.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected the name of a file, or an object")]
pub enum Input {
    File(PathBuf),
    Inline(serde_json::Map<String, Value>),
}

fn inputs(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["string", "object", "array", "null"], "items": {"type": ["string", "object"]}})
}

fn operations(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": [Operation::Create, Operation::Update, Operation::Delete, Operation::Connect]})
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Input>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        one => vec![one],
    };
    items
        .into_iter()
        .map(Input::deserialize)
        .collect::<Result<_, _>>()
        .map_err(serde::de::Error::custom)
}

impl Input {
    pub fn path(&self, test_file: &Path) -> Option<PathBuf> {
        match self {
            Self::File(name) => Some(test_file.with_file_name(name)),
            Self::Inline(_) => None,
        }
    }
}

impl PolicyTest {
    pub fn parse(document: &Value) -> Result<Self, ConfigError> {
        let (name, spec): (_, TestSpec) = resource::parse(document)?;
        if spec.policies.is_empty() {
            return Err(ConfigError::field("spec.policies", "name the policies to test"));
        }
        if spec.cases.is_empty() {
            return Err(ConfigError::field("spec.cases", "there is no case"));
        }
        for (index, case) in spec.cases.iter().enumerate() {
            if let Some(problem) = case.problem() {
                return Err(ConfigError::field(
                    format!("spec.cases[{index}] ({})", case.name),
                    problem,
                ));
            }
        }
        Ok(Self { name, spec })
    }

    /// The paths of all the files that the test refers to. `test_file` is the test's own file.
    pub fn files(&self, test_file: &Path) -> Vec<PathBuf> {
        let of_cases = self.spec.cases.iter().flat_map(|case| {
            let expected = case.expect.as_ref().and_then(|expect| expect.object.as_ref());
            case.object
                .iter()
                .chain(&case.old_object)
                .chain(&case.review)
                .chain(&case.context)
                .chain(expected)
        });
        self.spec.context.iter().chain(of_cases).filter_map(|input| input.path(test_file)).collect()
    }
}

impl Case {
    /// The case's `operation`, or else the one that its `object` and `oldObject` imply.
    pub fn operation(&self) -> Operation {
        self.operation.unwrap_or(match (&self.object, &self.old_object) {
            (Some(_), Some(_)) => Operation::Update,
            (None, _) => Operation::Delete,
            (_, None) => Operation::Create,
        })
    }

    fn problem(&self) -> Option<&'static str> {
        let Some(expect) = self.expect.as_ref().filter(|expect| **expect != Expectation::default())
        else {
            return Some(
                "it expects nothing; give expect.allowed, message, warnings, object or matched",
            );
        };
        let has_object = self.object.is_some() || self.old_object.is_some();
        let describes_request =
            self.operation.is_some() || self.sub_resource.is_some() || self.user_info.is_some();
        let both = self.object.is_some() && self.old_object.is_some();
        Some(match (&self.review, &self.desired_api_version) {
            (None, _) if !has_object => "it has no input; give object, oldObject or review",
            (Some(_), desired) if has_object || describes_request || desired.is_some() => {
                "a review is taken as it is; remove the case's other inputs"
            }
            (None, Some(_)) if describes_request || self.old_object.is_some() => {
                "a conversion takes only an object"
            }
            (None, Some(_)) if expect.matched.is_some() => {
                "a conversion that no policy makes always fails; remove expect.matched"
            }
            (None, _) if both && self.operation() != Operation::Update => {
                "only an UPDATE has both object and oldObject"
            }
            (None, _) if self.object.is_none() && self.operation() != Operation::Delete => {
                "only a DELETE has no object"
            }
            _ if expect.message.is_some() && expect.allowed == Some(true) => {
                "only a denial has a message; use expect.warnings"
            }
            _ if expect.object.is_some()
                && (expect.allowed == Some(false) || expect.message.is_some()) =>
            {
                "a denial has no resulting object"
            }
            _ if expect.matched == Some(false)
                && (expect.allowed == Some(false) || expect.message.is_some()) =>
            {
                "a request that no policy matches is never denied"
            }
            _ => return None,
        })
    }
}
