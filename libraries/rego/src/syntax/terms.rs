//! Parses terms: scalars, references, calls, operators, collections and comprehensions.

use super::cursor::{Parser, Result, word};
use super::{Collection, Kind, Literal, Statement, Term};

use crate::error::Problem;
use crate::value::decimal::Decimal;
use crate::value::{Value, unescape};

/// Each operator with its builtin and how tightly it binds.
const OPERATORS: [(&str, &str, u8); 13] = [
    ("==", "equal", 1),
    ("!=", "neq", 1),
    ("<=", "lte", 1),
    (">=", "gte", 1),
    ("<", "lt", 1),
    (">", "gt", 1),
    ("|", "or", 2),
    ("&", "and", 3),
    ("+", "plus", 4),
    ("-", "minus", 4),
    ("*", "mul", 5),
    ("/", "div", 5),
    ("%", "rem", 5),
];
/// The largest decimal exponent of a number in the source, as in OPA.
const MAX_POINT: i64 = 30_103;
pub const MEMBER: &str = "internal.member_2";
pub const ENTRY: &str = "internal.member_3";

fn operator(name: &'static str, operands: Vec<Term>) -> Term {
    Term { at: operands[0].at, kind: Kind::Operator(name, operands) }
}

impl Parser<'_> {
    /// A term with its operators, which may be `key, value in collection`.
    pub fn expression(&mut self) -> Result<Term> {
        let first = self.term()?;
        let first = self.operators(first, 1)?;
        let offset = self.offset;
        if self.eat(",") {
            if let Ok(value) = self.relation()
                && self.eat_keyword("in")
            {
                let collection = self.relation()?;
                return self.memberships(operator(ENTRY, vec![first, value, collection]));
            }
            self.offset = offset;
        }
        self.memberships(first)
    }

    /// A term with its operators, in a list where a comma ends it.
    fn item(&mut self) -> Result<Term> {
        let first = self.term()?;
        self.item_from(first)
    }

    fn item_from(&mut self, first: Term) -> Result<Term> {
        let left = self.operators(first, 1)?;
        self.memberships(left)
    }

    fn relation(&mut self) -> Result<Term> {
        let first = self.term()?;
        self.operators(first, 1)
    }

    fn memberships(&mut self, mut left: Term) -> Result<Term> {
        self.nested(|parser| {
            while parser.eat_keyword("in") {
                parser.deepen()?;
                left = operator(MEMBER, vec![left, parser.relation()?]);
            }
            Ok(left)
        })
    }

    /// Takes the operators after `left` that bind at least as tightly as `weakest`.
    fn operators(&mut self, mut left: Term, weakest: u8) -> Result<Term> {
        self.nested(|parser| {
            while let Some(&(symbol, name, strength)) = parser.next_operator()
                && strength >= weakest
            {
                parser.deepen()?;
                parser.advance(symbol.len());
                let right = parser.term()?;
                left = operator(name, vec![left, parser.operators(right, strength + 1)?]);
            }
            Ok(left)
        })
    }

    fn next_operator(&self) -> Option<&'static (&'static str, &'static str, u8)> {
        let ahead = self.ahead();
        OPERATORS.iter().find(|(symbol, ..)| ahead.starts_with(symbol))
    }

    /// A term with the keys and arguments that follow it, but with no operator.
    pub fn term(&mut self) -> Result<Term> {
        self.nested(|parser| {
            let at = parser.position();
            if parser.sees("-") && !word(parser.ahead()[1..].trim_start()).is_empty() {
                parser.advance(1);
                let zero = Term { at, kind: Kind::Scalar(Value::Int(0)) };
                return Ok(operator("minus", vec![zero, parser.term()?]));
            }
            let kind = parser.primary()?;
            parser.suffixes(Term { at, kind })
        })
    }

    fn primary(&mut self) -> Result<Kind> {
        let scalars = [("null", Value::Null), ("true", true.into()), ("false", false.into())];
        if let Some((_, value)) = scalars.into_iter().find(|(name, _)| self.eat_keyword(name)) {
            return Ok(Kind::Scalar(value));
        }
        match self.ahead().as_bytes() {
            [b'-' | b'.' | b'0'..=b'9', ..] => self.number(),
            [quote @ (b'"' | b'`'), ..] => {
                self.advance(1);
                Ok(Kind::Scalar(self.text_until(*quote, false)?.into()))
            }
            [b'$', quote @ (b'"' | b'`'), ..] => self.template(*quote),
            _ if self.eat("[") => self.array(),
            _ if self.eat("{") => self.object_or_set(),
            _ if self.eat("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                Ok(inner.kind)
            }
            // It is a keyword only in a rule's head.
            _ if self.eat_keyword("contains") => Ok(Kind::Name("contains".into())),
            _ => self.name("a term").map(Kind::Name),
        }
    }

    /// `.key`, `[key]` and `(arguments)`, with no space before them.
    pub fn suffixes(&mut self, mut term: Term) -> Result<Term> {
        while let Some(next @ (b'.' | b'[' | b'(')) = self.adjacent().bytes().next() {
            if matches!(term.kind, Kind::Scalar(_) | Kind::Template { .. }) {
                return Err(self.expected("an operator after a scalar"));
            }
            let at = term.at;
            self.advance(1);
            let kind = if next == b'(' {
                let name = term.dotted_name();
                let name = name.ok_or_else(|| Problem::new(at, "only a name can be called"))?;
                let arguments = self.list(Vec::new(), ")")?;
                self.deepen()?;
                match name == ["set"] && arguments.is_empty() {
                    true => Kind::Collection(Collection::Set, arguments),
                    false => Kind::Call(name, arguments),
                }
            } else {
                let key =
                    if next == b'.' { self.key_after_dot()? } else { self.key_in_brackets()? };
                match term.kind {
                    Kind::Ref(head, mut keys) => {
                        keys.push(key);
                        Kind::Ref(head, keys)
                    }
                    _ => Kind::Ref(term.into(), vec![key]),
                }
            };
            term = Term { at, kind };
        }
        Ok(term)
    }

    fn key_after_dot(&mut self) -> Result<Term> {
        let at = self.position();
        let name = word(self.adjacent());
        if name.is_empty() {
            return Err(self.expected("a name right after the dot"));
        }
        self.advance(name.len());
        Ok(Term { at, kind: Kind::Scalar(name.to_owned().into()) })
    }

    fn key_in_brackets(&mut self) -> Result<Term> {
        let key = self.expression()?;
        self.expect("]")?;
        Ok(key)
    }

    fn number(&mut self) -> Result<Kind> {
        let at = self.position();
        let sign = if self.eat("-") { "-" } else { "" };
        let ahead = self.ahead();
        let mut previous = b' ';
        let goes_on = |byte: &u8| {
            let is_sign = matches!((previous, byte), (b'e' | b'E', b'+' | b'-'));
            previous = *byte;
            is_sign || byte.is_ascii_alphanumeric() || b"._".contains(byte)
        };
        let digits = &ahead[..ahead.bytes().take_while(goes_on).count()];
        let is_valid = !matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
            && word(digits).is_empty()
            && digits.parse::<f64>().is_ok();
        if !is_valid {
            return Err(Problem::new(at, "this is no number"));
        }
        if Decimal::parse(digits).point.abs() > MAX_POINT {
            return Err(Problem::new(at, "this number's exponent is too large"));
        }
        self.advance(digits.len());
        Ok(Kind::Scalar(Value::number(format!("{sign}{digits}").into())))
    }

    /// Reads a string up to and with its closing quote, or in a template its next `{`.
    fn text_until(&mut self, quote: u8, is_template: bool) -> Result<String> {
        let at = self.position() - (self.adjacent().len() - self.ahead().len()) - 1;
        let is_raw = quote == b'`';
        let mut text = Vec::new();
        let mut rest = self.adjacent().as_bytes();
        loop {
            let length = match rest {
                [b'\\', b'{', ..] if is_template => {
                    rest = &rest[1..];
                    1
                }
                [b'\\', _, ..] if !is_raw => 2,
                [b'{', ..] if is_template => break,
                [next, ..] if *next == quote => break,
                [next, ..] if is_raw || *next != b'\n' => 1,
                _ => return Err(Problem::new(at, "this string does not end")),
            };
            text.extend(&rest[..length]);
            rest = &rest[length..];
        }
        self.offset += self.adjacent().len() - rest.len() + 1;
        let text = String::from_utf8_lossy(&text);
        let text = if is_raw { Some(text.into()) } else { unescape(&text) };
        text.ok_or_else(|| Problem::new(at, "this string has an escape that JSON lacks"))
    }

    fn template(&mut self, quote: u8) -> Result<Kind> {
        self.advance(2);
        let mut parts = Vec::new();
        loop {
            let at = self.position();
            let before = self.adjacent();
            let kind = Kind::Scalar(self.text_until(quote, true)?.into());
            parts.push(Literal { at, statement: Statement::Term(Term { at, kind }), with: vec![] });
            if !before[..before.len() - self.adjacent().len()].ends_with('{') {
                return Ok(Kind::Template { parts, is_raw: quote == b'`' });
            }
            let part = self.literal()?;
            if !matches!(part.statement, Statement::Term(_)) {
                return Err(Problem::new(part.at, "a template string can hold only a value"));
            }
            parts.push(part);
            self.expect("}")?;
        }
    }

    /// The rest of a list whose first `items` have been read.
    fn list(&mut self, mut items: Vec<Term>, close: &str) -> Result<Vec<Term>> {
        while !self.ends_list(items.is_empty(), close)? {
            items.push(self.item()?);
        }
        Ok(items)
    }

    /// Passes what comes between two items, or else the end of the list.
    fn ends_list(&mut self, is_at_start: bool, close: &str) -> Result<bool> {
        if !is_at_start && !self.eat(",") && !self.sees(close) {
            return Err(self.expected(&format!("`,` or `{close}`")));
        }
        Ok(self.eat(close))
    }

    /// `[a | b]` is a comprehension, but `[a | b, c]` and `[, a | b]` start with a union.
    fn comprehension_or(
        &mut self,
        (collection, close): (Collection, &str),
        head: Vec<Term>,
        otherwise: impl FnOnce(&mut Self, Vec<Term>) -> Result<Kind>,
    ) -> Result<Kind> {
        if !self.sees("|") {
            return otherwise(self, head);
        }
        let copy = head.clone();
        let comprehension = |parser: &mut Self| {
            parser.advance(1);
            Ok(Kind::Comprehension(collection, copy, parser.body(close)?))
        };
        self.either(comprehension, |parser| otherwise(parser, head))
    }

    fn array(&mut self) -> Result<Kind> {
        if self.eat(",") || self.sees("]") {
            return Ok(Kind::Collection(Collection::Array, self.list(Vec::new(), "]")?));
        }
        let head = vec![self.term()?];
        self.comprehension_or((Collection::Array, "]"), head, |parser, mut head| {
            let first = parser.item_from(head.remove(0))?;
            Ok(Kind::Collection(Collection::Array, parser.list(vec![first], "]")?))
        })
    }

    fn object_or_set(&mut self) -> Result<Kind> {
        if self.eat("}") {
            return Ok(Kind::Collection(Collection::Object, Vec::new()));
        }
        let head = vec![if self.eat(",") { self.item()? } else { self.term()? }];
        self.comprehension_or((Collection::Set, "}"), head, |parser, mut head| {
            let first = parser.item_from(head.remove(0))?;
            if !parser.eat(":") {
                return Ok(Kind::Collection(Collection::Set, parser.list(vec![first], "}")?));
            }
            let head = vec![first, parser.term()?];
            parser.comprehension_or((Collection::Object, "}"), head, Self::object)
        })
    }

    /// The rest of an object, given its first key and the start of that key's value.
    fn object(&mut self, mut terms: Vec<Term>) -> Result<Kind> {
        let value = self.item_from(terms.remove(1))?;
        terms.push(value);
        while !self.ends_list(false, "}")? {
            terms.push(self.item()?);
            self.expect(":")?;
            terms.push(self.item()?);
        }
        Ok(Kind::Collection(Collection::Object, terms))
    }
}
