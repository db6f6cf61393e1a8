//! This module parses a body, and the expressions that it is made of.

use serde_json::{Value, json};

use super::scanner::{Parsed, Parser};
use super::tree::{call, expression, path, set_unless_empty};
use crate::error::{Stop, require};

/// The operands of a term that is a use of `in`.
fn membership(term: &Value) -> Option<&[Value]> {
    let (function, operands) =
        term["value"].as_array().filter(|_| term["type"] == "call")?.split_first()?;
    let name = function["value"][1]["value"]
        .as_str()
        .filter(|_| function["value"][0]["value"] == "internal")?;
    name.starts_with("member_").then_some(operands)
}

impl Parser<'_> {
    pub fn body(&mut self, end: &str) -> Parsed {
        let _level = self.nesting.descend()?;
        let mut lines = Vec::new();
        loop {
            let mut line = self.line()?;
            line["index"] = lines.len().into();
            lines.push(line);
            if self.eat(end) {
                return Ok(lines.into());
            }
            require(self.eat(";") || self.is_on_new_line())?;
        }
    }

    pub fn braced_body(&mut self) -> Parsed {
        self.expect("{").and_then(|()| self.body("}"))
    }

    pub fn line(&mut self) -> Parsed {
        let is_negated = self.keyword("not");
        let mut line = if !is_negated && self.keyword("some") {
            expression(json!({"symbols": self.symbols()?}))
        } else if !is_negated && self.keyword("every") {
            expression(self.every()?)
        } else if is_negated && self.negates_bodies {
            let braced = self.attempt(Self::braced_body)?;
            let is_explicit = braced.is_some();
            let body = braced.map_or_else(|| self.statement().map(|it| vec![it].into()), Ok)?;
            expression(json!({"type": "not", "explicit_body": is_explicit, "body": body}))
        } else {
            self.statement()?
        };
        if is_negated && !self.negates_bodies {
            line["negated"] = true.into();
        }
        let mut replacements = Vec::new();
        while self.keyword("with") {
            let target = self.operand()?;
            require(self.keyword("as") && path(target.clone()).is_some())?;
            replacements.push(Value::from_iter([("target", target), ("value", self.wide_term()?)]));
        }
        set_unless_empty(&mut line, "with", replacements);
        Ok(line)
    }

    /// A term, or an assignment or unification of two.
    fn statement(&mut self) -> Parsed {
        let left = self.wide_term()?;
        Ok(expression(
            match [(":=", "assign"), ("=", "eq")].into_iter().find(|(sign, _)| self.eat(sign)) {
                Some((_, name)) => call(name, [left, self.wide_term()?]),
                None => left,
            },
        ))
    }

    fn symbols(&mut self) -> Parsed<Vec<Value>> {
        let ranging = self.attempt(|it| {
            it.wide_term().and_then(|term| require(membership(&term).is_some()).map(|()| term))
        })?;
        let mut symbols = Vec::from_iter(ranging);
        while symbols.is_empty() || (symbols[0]["type"] == "var" && self.eat(",")) {
            symbols
                .push(Some(self.operand()?).filter(|it| it["type"] == "var").ok_or(Stop::Invalid)?);
        }
        Ok(symbols)
    }

    fn every(&mut self) -> Parsed {
        let term = self.wide_term()?;
        let (domain, names) = membership(&term).and_then(<[_]>::split_last).ok_or(Stop::Invalid)?;
        require(names.iter().all(|it| it["type"] == "var"))?;
        let key = names.first().filter(|_| names.len() == 2);
        let mut every = json!({"key": key, "value": names.last(), "domain": domain});
        every["body"] = self.braced_body()?;
        Ok(every)
    }
}
