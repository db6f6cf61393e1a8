//! This module checks that each keyword of a schema holds what it should.

use serde_json::Value;

use super::Schema;
use crate::Error;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "number", "null", "object", "string"];

pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl Schema<'_> {
    /// The first thing that is wrong with this part of the schema.
    pub(super) fn flaw(&self, part: &Value) -> Result<Option<String>, Error> {
        let _level = self.nesting.descend()?;
        let Value::Object(keywords) = part else {
            return Ok((!part.is_boolean()).then(|| "schema is invalid".into()));
        };
        for (keyword, value) in keywords {
            if let Some(flaw) = self.keyword_flaw(keyword, value)? {
                return Ok(Some(flaw));
            }
            let inner: Vec<_> = match keyword.as_str() {
                "properties" | "patternProperties" | "definitions" | "dependencies" => {
                    let all = value.as_object().into_iter().flat_map(|it| it.values());
                    all.filter(|it| keyword != "dependencies" || !it.is_array()).collect()
                }
                "items" | "allOf" | "anyOf" | "oneOf" => one_or_many(value).iter().collect(),
                "additionalItems"
                | "additionalProperties"
                | "contains"
                | "propertyNames"
                | "not"
                | "if"
                | "then"
                | "else" => vec![value],
                _ => Vec::new(),
            };
            if let Some(flaw) = inner.into_iter().find_map(|it| self.flaw(it).transpose()) {
                return flaw.map(Some);
            }
        }
        let crossed = ["Length", "Properties"].into_iter().find(|of| {
            let [least, most] = ["min", "max"].map(|end| part[format!("{end}{of}")].as_f64());
            most.is_some() && least > most
        });
        Ok(crossed.map(|of| format!("min{of} cannot be greater than max{of}")))
    }

    fn keyword_flaw(&self, keyword: &str, value: &Value) -> Result<Option<String>, Error> {
        let is_count = |it: f64| it.fract() == 0.0;
        let must = match keyword {
            "type" => {
                let unknown =
                    one_or_many(value).iter().find(|it| !TYPES.iter().any(|name| it == name));
                return Ok(unknown.map(|it| {
let given = it.as_str().unwrap_or_default();
let known = TYPES.join(" ");
                    format!("has a primitive type that is NOT VALID -- given: /{given}/ Expected valid values are:[{known}]")
                }));
            }
            "properties" if !value.is_object() => {
                return Ok(Some("Properties must be of type object".into()));
            }
            "patternProperties" | "definitions" | "dependencies" if !value.is_object() => {
                "be of type object"
            }
            "required" | "enum" | "allOf" | "anyOf" | "oneOf" if !value.is_array() => {
                "be of an array"
            }
            "required" if !one_or_many(value).iter().all(Value::is_string) => "hold only strings",
            "$ref" | "pattern" | "format" | "title" | "description" if !value.is_string() => {
                "be of type string"
            }
            "uniqueItems" if !value.is_boolean() => "be of type boolean",
            "minimum" | "maximum" | "multipleOf" if !value.is_number() => "be of a number",
            "exclusiveMinimum" | "exclusiveMaximum"
                if !value.is_number() && !value.is_boolean() =>
            {
                "be of a number"
            }
            "multipleOf" if value.as_f64() <= Some(0.0) => "be strictly greater than 0",
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" => match value.as_f64().filter(|it| is_count(*it)) {
                None => "be of an integer",
                Some(..0.0) => "be greater than or equal to 0",
                Some(_) => return Ok(None),
            },
            "$ref" if self.referent(value.as_str().unwrap_or_default())?.is_none() => {
                "lead to a schema"
            }
            "pattern" if self.fits(value.as_str().unwrap_or_default(), "")?.is_none() => {
                "be a valid regex"
            }
            "patternProperties" => {
                for pattern in value.as_object().into_iter().flat_map(|it| it.keys()) {
                    if self.fits(pattern, "")?.is_none() {
                        return Ok(Some(format!("Invalid regex pattern '{pattern}'")));
                    }
                }
                return Ok(None);
            }
            _ => return Ok(None),
        };
        Ok(Some(format!("{keyword} must {must}")))
    }
}
