//! A `Term` is a Rego value: JSON with sets, and with keys of any type.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use serde_json::Value;
use tollgate_api::json::Cursor;
use tollgate_api::review::Fault;

/// Bounds the parser's recursion, which runs on the guest's stack.
const MAX_DEPTH: usize = 128;

/// The variants are in the order in which OPA sorts them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Array(Vec<Term>),
    Object(BTreeMap<Term, Term>),
    Set(BTreeSet<Term>),
}

/// A number kept as written, which is how OPA prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number(pub String);

impl Number {
    pub fn float(&self) -> f64 {
        self.0.parse().unwrap_or(f64::NAN)
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        self.float().total_cmp(&other.float()).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Term {
    /// Reads what `opa_value_dump` writes.
    pub fn parse(mut text: &[u8]) -> Result<Self, Fault> {
        let term = parse(&mut text, MAX_DEPTH).filter(|_| text.is_empty());
        term.ok_or_else(|| {
            Fault::Error(format!("it gave a builtin no value of up to {MAX_DEPTH} levels"))
        })
    }

    pub fn integer(value: impl Into<i128>) -> Self {
        Self::Number(Number(value.into().to_string()))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        if let Self::Number(number) = self { number.0.parse().ok() } else { None }
    }

    /// The object with one more field. JSON cannot carry a number of hundreds of digits there.
    pub fn with(mut self, key: &str, value: Self) -> Self {
        if let Self::Object(members) = &mut self {
            members.insert(Self::String(key.into()), value);
        }
        self
    }

    pub fn field(&self, key: &str) -> Option<&Self> {
        if let Self::Object(members) = self { members.get(&Self::String(key.into())) } else { None }
    }

    /// The items of an array or a set.
    pub fn items(&self) -> Option<Vec<&Self>> {
        match self {
            Self::Array(items) => Some(items.iter().collect()),
            Self::Set(items) => Some(items.iter().collect()),
            _ => None,
        }
    }

    /// One string, or an array or set of them.
    pub fn strings(&self) -> Option<Vec<&str>> {
        self.items().unwrap_or_else(|| vec![self]).into_iter().map(Self::as_str).collect()
    }

    /// Sets become arrays, and keys strings.
    pub fn json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Number(number) => number.0.parse().unwrap_or_default(),
            Self::String(text) => text.as_str().into(),
            Self::Array(items) => items.iter().map(Self::json).collect(),
            Self::Set(items) => items.iter().map(Self::json).collect(),
            Self::Object(members) => {
                let key = |key: &Self| key.as_str().map_or_else(|| key.source(), str::to_owned);
                members.iter().map(|(name, value)| (key(name), value.json())).collect()
            }
        }
    }

    /// The term in the syntax that `opa_value_parse` reads.
    pub fn source(&self) -> String {
        fmt::from_fn(|f| self.write(f, |text| Value::from(text).to_string())).to_string()
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, quote: fn(&str) -> String) -> fmt::Result {
        let (brackets, entries): (_, Vec<_>) = match self {
            Self::Null => return f.write_str("null"),
            Self::Bool(value) => return write!(f, "{value}"),
            Self::Number(number) => return f.write_str(&number.0),
            Self::String(text) => return f.write_str(&quote(text)),
            Self::Set(items) if items.is_empty() => return f.write_str("set()"),
            Self::Set(items) => (['{', '}'], items.iter().map(|item| (item, None)).collect()),
            Self::Array(items) => (['[', ']'], items.iter().map(|item| (item, None)).collect()),
            Self::Object(map) => (['{', '}'], map.iter().map(|(k, v)| (k, Some(v))).collect()),
        };
        f.write_char(brackets[0])?;
        for (index, (item, value)) in entries.into_iter().enumerate() {
            if index > 0 {
                f.write_str(", ")?;
            }
            item.write(f, quote)?;
            if let Some(value) = value {
                f.write_str(": ")?;
                value.write(f, quote)?;
            }
        }
        f.write_char(brackets[1])
    }
}

/// Prints the term as OPA does.
impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, go_quoted)
    }
}

impl From<Value> for Term {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(value),
            Value::Number(number) => Self::Number(Number(number.to_string())),
            Value::String(text) => Self::String(text),
            Value::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Value::Object(members) => Self::Object(
                members.into_iter().map(|(k, v)| (Self::String(k), v.into())).collect(),
            ),
        }
    }
}

/// A string as Go's `%q` writes it.
pub fn go_quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        let named = "\"\\\x07\x08\x0c\n\r\t\x0b".find(c).map(|at| &"\"\\abfnrtv"[at..=at]);
        match named {
            Some(name) => out.extend(["\\", name]),
            None if c.is_ascii_control() => out += &format!("\\x{:02x}", u32::from(c)),
            None if c.is_control() || (c.is_whitespace() && c != ' ') => {
                out += &format!("\\u{:04x}", u32::from(c));
            }
            None => out.push(c),
        }
    }
    out + "\""
}

fn eat(text: &mut &[u8], token: &str) -> bool {
    let rest = text.trim_ascii_start().strip_prefix(token.as_bytes());
    rest.map(|rest| *text = rest).is_some()
}

fn parse(text: &mut &[u8], levels: usize) -> Option<Term> {
    let levels = levels.checked_sub(1)?;
    if eat(text, "set()") {
        return Some(Term::Set(BTreeSet::new()));
    }
    let Some((_, closing)) = [("[", "]"), ("{", "}")].into_iter().find(|(o, _)| eat(text, o))
    else {
        return scalar(text);
    };
    let (mut items, mut members) = (Vec::new(), BTreeMap::new());
    while !eat(text, closing) {
        let item = parse(text, levels)?;
        if eat(text, ":") {
            members.insert(item, parse(text, levels)?);
        } else {
            items.push(item);
        }
        eat(text, ",");
    }
    Some(match closing {
        "]" => Term::Array(items),
        _ if items.is_empty() => Term::Object(members),
        _ => Term::Set(items.into_iter().collect()),
    })
}

fn scalar(text: &mut &[u8]) -> Option<Term> {
    let mut cursor = Cursor::new(text);
    let json = cursor.value().ok()?;
    *text = &text[cursor.offset()..];
    match json.first()? {
        b'-' | b'0'..=b'9' => Some(Term::Number(Number(str::from_utf8(json).ok()?.to_owned()))),
        _ => serde_json::from_slice::<Value>(json).ok().map(Term::from),
    }
}
