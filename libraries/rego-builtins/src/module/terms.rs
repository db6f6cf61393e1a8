//! This module parses terms: values, references, calls and operators.

use serde_json::{Value, json};

use super::scanner::{Parsed, Parser};
use super::tree::{call, expression, is_scalar, node, path, rank};
use crate::error::{Error, Stop, require};
use crate::nesting::MAX_DEPTH;

/// Each operator takes two levels of JSON.
const MAX_TREE_DEPTH: usize = 2 * MAX_DEPTH;
const KEYWORDS: [&str; 12] = [
    "as", "contains", "default", "else", "every", "if", "import", "in", "not", "package", "some",
    "with",
];
/// Each operator's sign, its builtin, and how tightly it binds.
const OPERATORS: [(&str, &str, u8); 14] = [
    ("in", "internal.member_2", 1),
    ("==", "equal", 2),
    ("!=", "neq", 2),
    ("<=", "lte", 2),
    (">=", "gte", 2),
    ("<", "lt", 2),
    (">", "gt", 2),
    ("|", "or", 3),
    ("&", "and", 4),
    ("+", "plus", 5),
    ("-", "minus", 5),
    ("*", "mul", 6),
    ("/", "div", 6),
    ("%", "rem", 6),
];

/// A row of operators deepens the tree, though the parser does not recurse for it.
fn check_depth(tree: &Value, room: usize) -> Parsed<()> {
    let room = room.checked_sub(1).ok_or(Error::TooManyOperators)?;
    let members = tree.as_object().into_iter().flat_map(|it| it.values());
    members.chain(tree.as_array().into_iter().flatten()).try_for_each(|it| check_depth(it, room))
}

impl Parser<'_> {
    /// A term, which may be `key, value in collection`.
    pub fn wide_term(&mut self) -> Parsed {
        let first = self.term()?;
        let rest = self.attempt(|it| {
            let value = it.expect(",").and_then(|()| it.operation(2, false))?;
            require(it.keyword("in"))?;
            Ok([value, it.operation(2, false)?])
        })?;
        Ok(match rest {
            Some(rest) => call("internal.member_3", [first].into_iter().chain(rest)),
            None => first,
        })
    }

    pub fn term(&mut self) -> Parsed {
        self.operation(1, false)
    }

    /// With `ends_at_bar`, a `|` begins a comprehension's body, and is no union.
    fn operation(&mut self, least: u8, ends_at_bar: bool) -> Parsed {
        let _level = self.nesting.descend()?;
        let mut left = self.operand()?;
        loop {
            let next = OPERATORS.iter().find(|(sign, _, binding)| {
                *binding >= least
                    && !(ends_at_bar && *sign == "|")
                    && if *sign == "in" { self.keyword(sign) } else { self.eat(sign) }
            });
            let Some((_, name, binding)) = next else { return Ok(left) };
            left = call(name, [left, self.operation(binding + 1, ends_at_bar)?]);
            check_depth(&left, MAX_TREE_DEPTH)?;
        }
    }

    /// A value with the keys and calls that follow it.
    pub fn operand(&mut self) -> Parsed {
        let mut term = self.value()?;
        let mut levels = Vec::new();
        while !is_scalar(&term) && self.rest.starts_with(['.', '[', '(']) {
            if self.eat_here("(") {
                levels.push(self.nesting.descend()?);
                let function = node("ref", path(term).ok_or(Stop::Invalid)?);
                term = node("call", self.items(vec![function], ")")?);
                continue;
            }
            let key = match self.eat_here("[") {
                true => self.wide_term().and_then(|key| self.expect("]").map(|()| key))?,
                false => {
                    self.expect(".").and_then(|()| self.word()).map(|key| node("string", key))?
                }
            };
            if term["type"] != "ref" {
                term = node("ref", vec![term]);
            }
            term["value"].as_array_mut().ok_or(Stop::Invalid)?.push(key);
        }
        Ok(term)
    }

    /// Adds terms with commas between them, up to `end`.
    pub fn items(&mut self, mut items: Vec<Value>, end: &str) -> Parsed<Vec<Value>> {
        while !self.eat(end) {
            items.push(self.term()?);
            require(self.eat(",") || self.ahead().starts_with(end))?;
        }
        Ok(items)
    }

    fn value(&mut self) -> Parsed {
        self.rest = self.ahead();
        if self.eat("(") {
            return self.wide_term().and_then(|inner| self.expect(")").map(|()| inner));
        } else if self.eat("[") {
            return self.collection("]");
        } else if self.eat("{") {
            return self.collection("}");
        } else if self.eat("set()") {
            return Ok(node("set", json!([])));
        } else if self.rest.starts_with(['"', '`', '$']) {
            return self.string();
        } else if self.word_ahead().is_empty() {
            return self.number();
        }
        Ok(match self.word()? {
            word if self.rest.starts_with(['.', '[']) && word != "_" => node("var", word),
            "contains" if self.rest.starts_with('(') => node("var", "contains"),
            "null" => node("null", json!({})),
            word @ ("true" | "false") => node("boolean", word == "true"),
            root @ ("input" | "data") => node("ref", vec![node("var", root)]),
            "_" => self.wildcard(),
            word => require(!KEYWORDS.contains(&word)).map(|()| node("var", word))?,
        })
    }

    /// Each `_` is a variable of its own.
    pub fn wildcard(&mut self) -> Value {
        self.wildcards += 1;
        node("var", format!("${}", self.wildcards - 1))
    }

    fn number(&mut self) -> Parsed {
        let bytes = self.rest.as_bytes();
        let belongs = |at: &usize| match bytes[*at] {
            b'+' | b'-' => at.checked_sub(1).is_none_or(|before| b"eE".contains(&bytes[before])),
            byte => byte.is_ascii_alphanumeric() || byte == b'.',
        };
        let digits;
        (digits, self.rest) = self.rest.split_at((0..bytes.len()).take_while(belongs).count());
        digits.parse::<serde_json::Number>().map(|it| node("number", it)).or(Err(Stop::Invalid))
    }

    /// A plain string, or after a `$` one with expressions in braces.
    fn string(&mut self) -> Parsed {
        let is_template = self.eat_here("$");
        let mut parts = Vec::new();
        let quote =
            if self.eat_here("`") { '`' } else { require(self.eat_here("\"")).map(|()| '"')? };
        loop {
            let mut letters = self.rest.chars();
            let mut written = String::new();
            let end = loop {
                match letters.next().ok_or(Stop::Invalid)? {
                    end if end == quote || (is_template && end == '{') => break end,
                    '\\' if is_template && letters.as_str().starts_with('{') => {
                        written.extend(letters.next())
                    }
                    '\\' if quote == '"' => {
                        written.extend(['\\'].into_iter().chain(letters.next()))
                    }
                    letter => written.push(letter),
                }
            };
            self.rest = letters.as_str();
            let text = if quote == '`' {
                written
            } else {
                serde_json::from_str(&format!("\"{written}\"")).or(Err(Stop::Invalid))?
            };
            if !is_template {
                return Ok(node("string", text));
            }
            parts.extend((!text.is_empty()).then(|| node("string", text)));
            if end == quote {
                return Ok(node(
                    "templatestring",
                    json!({"multi_line": quote == '`', "parts": (!parts.is_empty()).then_some(parts)}),
                ));
            }
            let inner = self.wide_term().and_then(|inner| self.expect("}").map(|()| inner))?;
            parts.push(if is_scalar(&inner) { inner } else { expression(inner) });
        }
    }

    /// An array, a set, an object or a comprehension of one, whose opening bracket has been read.
    fn collection(&mut self, end: &str) -> Parsed {
        let is_array = end == "]";
        if self.eat(end) {
            return Ok(node(if is_array { "array" } else { "object" }, json!([])));
        }
        let start = self.rest;
        let wildcards = self.wildcards;
        let first = self.operation(1, true)?;
        let value = (!is_array && self.eat(":")).then(|| self.operation(1, true)).transpose()?;
        let kind = if is_array {
            "array"
        } else if value.is_some() {
            "object"
        } else {
            "set"
        };
        let head = [first].into_iter().chain(value);
        let mut entries: Vec<Vec<_>> =
            match self.attempt(|it| it.expect("|").and_then(|()| it.body(end)))? {
                Some(body) => {
                    let fields = if kind == "object" { &["key", "value"][..] } else { &["term"] };
                    let fields = fields.iter().copied().zip(head).chain([("body", body)]);
                    return Ok(node(&format!("{kind}comprehension"), Value::from_iter(fields)));
                }
                // The bar was a union after all.
                None if self.ahead().starts_with('|') => {
                    self.rest = start;
                    self.wildcards = wildcards;
                    Vec::new()
                }
                None => vec![head.collect()],
            };
        while (entries.is_empty() || self.eat(",")) && !self.ahead().starts_with(end) {
            let mut entry = vec![self.term()?];
            entry.extend(
                (kind == "object")
                    .then(|| self.expect(":").and_then(|()| self.term()))
                    .transpose()?,
            );
            entries.push(entry);
        }
        self.expect(end)?;
        if !is_array {
            // Of two entries with one key, the last counts.
            entries.reverse();
            entries.sort_by_cached_key(|entry| rank(&entry[0]));
            entries.dedup_by_key(|entry| rank(&entry[0]));
        }
        Ok(node(
            kind,
            if kind == "object" {
                Value::from(entries)
            } else {
                entries.into_iter().flatten().collect()
            },
        ))
    }
}
