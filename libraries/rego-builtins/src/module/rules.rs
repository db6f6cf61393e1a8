//! This module parses a module's package, imports and rules.

use serde_json::{Value, json};

use super::scanner::{Parsed, Parser};
use super::tree::{expression, node, path, set_unless_empty, truth};
use crate::error::{Stop, require};

impl Parser<'_> {
    pub fn module(&mut self) -> Parsed {
        require(self.keyword("package"))?;
        let keys = self.static_path()?.into_iter().map(|mut it| node("string", it["value"].take()));
        let mut module = json!({"package": {"path": Value::from_iter([node("var", "data")].into_iter().chain(keys))}});
        let mut imports = Vec::new();
        let mut rules = Vec::new();
        while !self.ahead().is_empty() {
            if self.keyword("import") {
                imports.push(self.import()?);
                continue;
            }
            let rule = self.rule()?;
            // Each further body is a rule with the same head.
            let head = rule["head"].clone();
            rules.push(rule);
            while self.ahead().starts_with('{') {
                rules.push(Value::from_iter([
                    ("head", head.clone()),
                    ("body", self.braced_body()?),
                ]));
            }
        }
        set_unless_empty(&mut module, "imports", imports);
        set_unless_empty(&mut module, "rules", rules);
        Ok(module)
    }

    fn static_path(&mut self) -> Parsed<Vec<Value>> {
        path(self.operand()?)
            .filter(|all| all[1..].iter().all(|it| it["type"] == "string"))
            .ok_or(Stop::Invalid)
    }

    fn import(&mut self) -> Parsed {
        let path = self.static_path()?;
        let names: Vec<_> = path.iter().filter_map(|it| it["value"].as_str()).collect();
        match names[..] {
            ["future", "keywords", "not"] => self.negates_bodies = true,
            ["input" | "data", ..] | ["rego", "v1"] | ["future", "keywords"] => {}
            ["future", "keywords", "if" | "in" | "every" | "contains"] => {}
            _ => return Err(Stop::Invalid),
        }
        let mut import = json!({"path": node("ref", path)});
        if self.keyword("as") {
            import["alias"] = self.word()?.into();
        }
        Ok(import)
    }

    fn rule(&mut self) -> Parsed {
        let is_default = self.keyword("default");
        let mut term = self.operand()?;
        let mut head = json!({});
        let is_function = term["type"] == "call";
        if let Some(parts) = term["value"].as_array_mut().filter(|_| is_function) {
            set_unless_empty(&mut head, "args", parts.split_off(1));
            term = parts.remove(0);
        }
        let path = path(term).ok_or(Stop::Invalid)?;
        let is_set = !is_function && self.keyword("contains");
        let has_value = !is_set && self.value_of(&mut head)?;
        if is_set {
            head["key"] = self.wide_term()?;
        } else if let ([_, key], false) = (&path[..], is_function) {
            head["key"] = key.clone();
        }
        if path.len() == 1 || (path.len() == 2 && (has_value || is_function) && !is_set) {
            head["name"] = path[0]["value"].clone();
        }
        head["ref"] = path.into();
        if is_default {
            require(has_value)?;
            return Ok(json!({"default": true, "head": head, "body": [expression(truth())]}));
        }
        let has_body = self.word_ahead() == "if";
        require(has_body || has_value || is_set || is_function)?;
        self.branches(head, !is_set)
    }

    /// Gives a head the value that follows it, or else `true`. It returns whether one followed.
    fn value_of(&mut self, head: &mut Value) -> Parsed<bool> {
        let assigns = self.eat(":=");
        let has_value = assigns || self.eat("=");
        head["value"] = if has_value { self.wide_term()? } else { truth() };
        if assigns {
            head["assign"] = true.into();
        } else if let Some(fields) = head.as_object_mut().filter(|_| has_value) {
            fields.remove("assign");
        }
        Ok(has_value)
    }

    /// A rule's body, and the chain of `else` after it.
    fn branches(&mut self, head: Value, may_branch: bool) -> Parsed {
        let _level = self.nesting.descend()?;
        let has_body = self.keyword("if");
        let body = match has_body {
            true => self.attempt(Self::braced_body)?.map_or_else(|| self.rule_line(), Ok)?,
            // Rego v1 has no body without `if`.
            false => {
                require(!self.ahead().starts_with('{')).map(|()| json!([expression(truth())]))?
            }
        };
        let mut rule = Value::from_iter([("body", body)]);
        if has_body && self.keyword("else") {
            require(may_branch)?;
            let mut other = head.clone();
            let arguments =
                other.get_mut("args").and_then(Value::as_array_mut).into_iter().flatten();
            let is_wildcard = |it: &&mut Value| {
                it["type"] == "var" && it["value"].as_str().is_some_and(|it| it.starts_with('$'))
            };
            arguments.filter(is_wildcard).for_each(|it| *it = self.wildcard());
            self.value_of(&mut other)?;
            rule["else"] = self.branches(other, true)?;
        }
        rule["head"] = head;
        Ok(rule)
    }

    /// A body of one line with no braces. What begins like a set is taken for a faulty body.
    fn rule_line(&mut self) -> Parsed {
        let is_braced = self.ahead().starts_with('{');
        let line = self.line()?;
        require(!is_braced || line["terms"]["type"] != "set").map(|()| vec![line].into())
    }
}
