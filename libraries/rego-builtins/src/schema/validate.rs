//! This module checks a value against a schema whose shape is known to be right.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Schema;
use super::shape::one_or_many;
use crate::Error;

type Done = Result<(), Error>;

#[derive(Default)]
pub struct Outcome {
    pub errors: Vec<Value>,
    /// How close the value came. Of several choices that all fail, the closest one's errors are shown.
    score: i64,
}

/// One value at one part of the schema.
struct Visit<'a> {
    schema: &'a Schema<'a>,
    part: &'a Value,
    value: &'a Value,
    /// The keys and indexes on the way here, with dots between.
    field: &'a str,
    outcome: Outcome,
}

impl<'a> Schema<'a> {
    pub(super) fn check(&self, part: &Value, value: &Value, field: &str) -> Result<Outcome, Error> {
        let _level = self.nesting.descend()?;
        if let Some(reference) = part["$ref"].as_str() {
            return self.check(
                self.referent(reference)?.unwrap_or(&Value::Bool(false)),
                value,
                field,
            );
        }
        let mut visit = Visit { schema: self, part, value, field, outcome: Outcome::default() };
        visit.all()?;
        Ok(visit.outcome)
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(it) if it.as_f64().is_some_and(|it| it.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// JSON that is the same for equal values.
fn canonical(value: &Value) -> String {
    match value {
        Value::Number(it) => it.as_f64().unwrap_or_default().to_string(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(","))
        }
        Value::Object(members) => {
            let sorted = BTreeMap::from_iter(members)
                .into_iter()
                .map(|(key, it)| format!("{}:{}", json!(key), canonical(it)));
            format!("{{{}}}", sorted.collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}

impl<'a> Visit<'a> {
    fn place(&self) -> &'a str {
        if self.field.is_empty() { "(Root)" } else { self.field }
    }

    fn fail(&mut self, kind: &str, text: impl AsRef<str>) {
        let field = self.place();
        let text = text.as_ref();
        self.outcome.errors.push(json!({"type": kind, "field": field, "desc": text, "error": format!("{field}: {text}")}));
        self.outcome.score -= 2;
    }

    fn merge(&mut self, other: Outcome) {
        self.outcome.errors.extend(other.errors);
        self.outcome.score += other.score;
    }

    fn here(&self, part: &Value) -> Result<Outcome, Error> {
        self.schema.check(part, self.value, self.field)
    }

    fn below(
        &self,
        part: &Value,
        step: impl std::fmt::Display,
        value: &Value,
    ) -> Result<Outcome, Error> {
        let field =
            if self.field.is_empty() { step.to_string() } else { format!("{}.{step}", self.field) };
        self.schema.check(part, value, &field)
    }

    /// Fails with the closest of these outcomes, unless one of them has no error.
    fn any_of(&mut self, all: Vec<Outcome>, kind: &str, text: &str) {
        if all.iter().all(|it| !it.errors.is_empty()) {
            self.fail(kind, text);
            self.merge(all.into_iter().min_by_key(|it| -it.score).unwrap_or_default());
        }
    }

    /// `keywords` bound a count from below and from above. Each has its kind of error and its text.
    fn count(&mut self, count: usize, keywords: [[&str; 3]; 2]) {
        for ([keyword, kind, text], beyond) in keywords.into_iter().zip([f64::lt, f64::gt]) {
            if let Some(limit) =
                self.part[keyword].as_f64().filter(|limit| beyond(&(count as f64), limit))
            {
                self.fail(kind, text.replace("{}", &limit.to_string()));
            }
        }
    }

    fn all(&mut self) -> Done {
        let part = self.part;
        let given = type_of(self.value);
        if let Value::Bool(allows) = part {
            if !allows {
                self.fail("false", "False always fails validation");
            }
            return Ok(());
        }
        let types: Vec<_> = one_or_many(&part["type"]).iter().filter_map(Value::as_str).collect();
        if !(types.is_empty()
            || types.contains(&given)
            || (given == "integer" && types.contains(&"number")))
        {
            let expected =
                if let [only] = types[..] { only.into() } else { format!("[{}]", types.join(",")) };
            self.fail(
                "invalid_type",
                format!("Invalid type. Expected: {expected}, given: {given}"),
            );
            return Ok(());
        }
        self.combinations()?;
        match self.value {
            Value::Array(items) => self.array(items)?,
            Value::Object(members) => self.object(members)?,
            Value::Number(number) => self.number(number.as_f64().unwrap_or_default()),
            _ => {}
        }
        self.constants();
        if let Value::String(text) = self.value {
            self.text(text)?;
        }
        for (key, inner) in part["properties"].as_object().into_iter().flatten() {
            if let Some(value) = self.value.get(key) {
                self.merge(self.below(inner, key, value)?);
            }
        }
        self.outcome.score += if self.value.is_null() || self.value.is_boolean() { 3 } else { 4 };
        Ok(())
    }

    fn combinations(&mut self) -> Done {
        let part = self.part;
        for keyword in ["anyOf", "oneOf", "allOf"] {
            let Some(choices) = part[keyword].as_array().filter(|all| !all.is_empty()) else {
                continue;
            };
            let all = choices.iter().map(|it| self.here(it)).collect::<Result<Vec<_>, _>>()?;
            let passed = all.iter().filter(|it| it.errors.is_empty()).count();
            let one_of = "Must validate one and only one schema (oneOf)";
            match keyword {
                "anyOf" => {
                    self.any_of(all, "number_any_of", "Must validate at least one schema (anyOf)")
                }
                "oneOf" if passed > 1 => self.fail("number_one_of", one_of),
                "oneOf" => self.any_of(all, "number_one_of", one_of),
                _ => {
                    all.into_iter().for_each(|it| self.merge(it));
                    if passed < choices.len() {
                        self.fail("number_all_of", "Must validate all the schemas (allOf)");
                    }
                }
            }
        }
        if part
            .get("not")
            .map(|it| self.here(it))
            .transpose()?
            .is_some_and(|it| it.errors.is_empty())
        {
            self.fail("number_not", "Must not validate the schema (not)");
        }
        for (key, needed) in part["dependencies"].as_object().into_iter().flatten() {
            match needed {
                _ if self.value.get(key).is_none() => {}
                Value::Array(keys) => {
                    for key in keys
                        .iter()
                        .filter_map(Value::as_str)
                        .filter(|it| self.value.get(it).is_none())
                    {
                        self.fail("missing_dependency", format!("Has a dependency on {key}"));
                    }
                }
                inner => self.merge(self.here(inner)?),
            }
        }
        if let Some(condition) = part.get("if") {
            let (branch, was) = if self.here(condition)?.errors.is_empty() {
                ("then", "was")
            } else {
                ("else", "was not")
            };
            let outcome = part.get(branch).map_or(Ok(Outcome::default()), |it| self.here(it))?;
            self.any_of(
                vec![outcome],
                &format!("condition_{branch}"),
                &format!(r#"Must validate "{branch}" as "if" {was} valid"#),
            );
        }
        Ok(())
    }

    fn constants(&mut self) {
        let choices = [
            ("const", "does not match", self.part.get("const").map(std::slice::from_ref)),
            ("enum", "must be one of the following", self.part.get("enum").map(one_or_many)),
        ];
        for (kind, text, allowed) in
            choices.into_iter().filter_map(|(kind, text, it)| Some((kind, text, it?)))
        {
            let allowed: Vec<_> = allowed.iter().map(canonical).collect();
            if !allowed.contains(&canonical(self.value)) {
                self.fail(kind, format!("{} {text}: {}", self.place(), allowed.join(", ")));
            }
        }
    }

    fn number(&mut self, number: f64) {
        if let Some(step) = self.part["multipleOf"].as_f64() {
            // The quotient of two decimals may be off in its last binary digits.
            let times = number / step;
            if (times - times.round()).abs() > times.abs() * 4.0 * f64::EPSILON {
                self.fail("multiple_of", format!("Must be a multiple of {step}"));
            }
        }
        for (bound, exclusive, kind, side, sign) in [
            ("maximum", "exclusiveMaximum", "number_lt", "less", 1.0),
            ("minimum", "exclusiveMinimum", "number_gt", "greater", -1.0),
        ] {
            // In draft 4, the exclusive keyword is a flag on the other.
            let [closed, open] = match (&self.part[bound], &self.part[exclusive]) {
                (limit, Value::Bool(true)) => [None, limit.as_f64()],
                (closed, open) => [closed.as_f64(), open.as_f64()],
            };
            if let Some(limit) = closed.filter(|limit| number * sign > limit * sign) {
                self.fail(&format!("{kind}e"), format!("Must be {side} than or equal to {limit}"));
            }
            if let Some(limit) = open.filter(|limit| number * sign >= limit * sign) {
                self.fail(kind, format!("Must be {side} than {limit}"));
            }
        }
    }

    fn text(&mut self, text: &str) -> Done {
        if let Some(format) = self.part["format"].as_str()
            && !self.schema.has_format(format, text)?
        {
            self.fail("format", format!("Does not match format '{format}'"));
        }
        self.count(
            text.chars().count(),
            [
                ["minLength", "string_gte", "String length must be greater than or equal to {}"],
                ["maxLength", "string_lte", "String length must be less than or equal to {}"],
            ],
        );
        if let Some(pattern) = self.part["pattern"].as_str()
            && self.schema.fits(pattern, text)? != Some(true)
        {
            self.fail("pattern", format!("Does not match pattern '{pattern}'"));
        }
        Ok(())
    }

    fn array(&mut self, items: &[Value]) -> Done {
        let part = self.part;
        for (index, item) in items.iter().enumerate() {
            let inner = match part.get("items") {
                Some(Value::Array(each))
                    if index >= each.len() && part["additionalItems"] == false =>
                {
                    self.fail("array_no_additional_items", "No additional items allowed on array");
                    break;
                }
                Some(Value::Array(each)) => each.get(index).or(part.get("additionalItems")),
                every => every,
            };
            let Some(inner) = inner else { break };
            self.merge(self.below(inner, index, item)?);
        }
        self.count(
            items.len(),
            [
                ["minItems", "array_min_items", "Array must have at least {} items"],
                ["maxItems", "array_max_items", "Array must have at most {} items"],
            ],
        );
        let mut seen = BTreeMap::new();
        for (index, item) in items.iter().enumerate().take_while(|_| part["uniqueItems"] == true) {
            if let Some(earlier) = seen.insert(canonical(item), index) {
                self.fail("unique", format!("array items[{earlier},{index}] must be unique"));
            }
        }
        if let Some(inner) = part.get("contains") {
            let all = items
                .iter()
                .enumerate()
                .map(|(index, item)| self.below(inner, index, item))
                .collect::<Result<_, _>>()?;
            self.any_of(all, "contains", "At least one of the items must match");
        }
        Ok(())
    }

    fn object(&mut self, members: &Map<String, Value>) -> Done {
        let part = self.part;
        self.count(
            members.len(),
            [
                ["minProperties", "array_min_properties", "Must have at least {} properties"],
                ["maxProperties", "array_max_properties", "Must have at most {} properties"],
            ],
        );
        for key in one_or_many(&part["required"]).iter().filter_map(Value::as_str) {
            match members.contains_key(key) {
                true => self.outcome.score += 1,
                false => self.fail("required", format!("{key} is required")),
            }
        }
        for (key, value) in members {
            let mut is_described = part["properties"].get(key).is_some();
            for (pattern, inner) in part["patternProperties"].as_object().into_iter().flatten() {
                if self.schema.fits(pattern, key)? == Some(true) {
                    is_described = true;
                    self.merge(self.below(inner, key, value)?);
                }
            }
            match part.get("additionalProperties").filter(|_| !is_described) {
                Some(Value::Bool(false)) => {
                    self.fail(
                        "additional_property_not_allowed",
                        format!("Additional property {key} is not allowed"),
                    );
                }
                Some(inner) => self.merge(self.below(inner, key, value)?),
                None => {}
            }
            if let Some(inner) = part.get("propertyNames") {
                let outcome = self.schema.check(inner, &json!(key), self.field)?;
                self.any_of(
                    vec![outcome],
                    "invalid_property_name",
                    &format!(r#"Property name of "{key}" does not match"#),
                );
            }
        }
        Ok(())
    }
}
