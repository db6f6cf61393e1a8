//! Reads text that may be malformed: JSON, and the wider syntax in which OPA dumps a value.

use super::{Text, Value};

/// Go's limit. With a lower one, nesting a text deeply would hide it from a rule.
const MAX_JSON_DEPTH: usize = 10_000;
/// Terms are read by recursion.
const MAX_TERM_DEPTH: usize = 1000;

impl<'a> Value<'a> {
    /// None unless the text is one JSON value of up to 10,000 levels.
    pub fn from_json(json: impl Into<Text<'a>>) -> Option<Self> {
        let json = json.into();
        let mut reader = Reader { text: &json, at: 0 };
        reader.check_json()?;
        reader.is_at_end().then(|| Self::lazy(json))
    }

    /// Reads JSON of up to 1,000 levels that may also have sets, `set()` and keys of any type.
    pub fn from_term(term: impl Into<Text<'a>>) -> Option<Self> {
        let mut reader = Reader { text: &term.into(), at: 0 };
        reader.value(MAX_TERM_DEPTH).filter(|_| reader.is_at_end())
    }
}

struct Reader<'t, 'a> {
    text: &'t Text<'a>,
    at: usize,
}

impl<'a> Reader<'_, 'a> {
    fn is_at_end(&mut self) -> bool {
        self.skip_space();
        self.rest().is_empty()
    }

    /// Passes one JSON value, with no recursion.
    fn check_json(&mut self) -> Option<()> {
        let mut closers = Vec::new();
        loop {
            if closers.last() == Some(&"}") {
                self.scalar()?.as_str()?;
                self.eat(":").then_some(())?;
            }
            match [("[", "]"), ("{", "}")].into_iter().find(|(opener, _)| self.eat(opener)) {
                None => _ = self.scalar()?,
                Some(_) if closers.len() == MAX_JSON_DEPTH => return None,
                Some((_, closer)) if self.eat(closer) => {}
                Some((_, closer)) => {
                    closers.push(closer);
                    continue;
                }
            }
            while closers.pop_if(|closer| self.eat(closer)).is_some() {}
            if closers.is_empty() {
                return Some(());
            }
            self.eat(",").then_some(())?;
        }
    }

    fn rest(&self) -> &[u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn skip(&mut self, wanted: impl Fn(&u8) -> bool) -> usize {
        let length = self.rest().iter().take_while(|byte| wanted(byte)).count();
        self.at += length;
        length
    }

    fn skip_space(&mut self) {
        self.skip(|byte| b" \n\r\t".contains(byte));
    }

    fn eat_here(&mut self, token: &str) -> bool {
        let is_there = self.rest().starts_with(token.as_bytes());
        self.at += if is_there { token.len() } else { 0 };
        is_there
    }

    fn eat(&mut self, token: &str) -> bool {
        self.skip_space();
        self.eat_here(token)
    }

    fn value(&mut self, levels: usize) -> Option<Value<'a>> {
        if self.eat("[") {
            self.array(levels.checked_sub(1)?)
        } else if self.eat_here("{") {
            self.object_or_set(levels.checked_sub(1)?)
        } else if self.eat_here("set()") {
            Some(Value::set([]))
        } else {
            self.scalar()
        }
    }

    fn scalar(&mut self) -> Option<Value<'a>> {
        if self.eat("\"") {
            self.string()
        } else if self.eat_here("null") {
            Some(Value::Null)
        } else if self.eat_here("true") {
            Some(true.into())
        } else if self.eat_here("false") {
            Some(false.into())
        } else {
            self.number()
        }
    }

    fn array(&mut self, levels: usize) -> Option<Value<'a>> {
        let mut items = Vec::new();
        while !self.eat("]") {
            (items.is_empty() || self.eat(",")).then_some(())?;
            items.push(self.value(levels)?);
        }
        Some(Value::array(items))
    }

    fn object_or_set(&mut self, levels: usize) -> Option<Value<'a>> {
        let mut entries = Vec::new();
        let mut members = Vec::new();
        while !self.eat("}") {
            ((entries.is_empty() && members.is_empty()) || self.eat(",")).then_some(())?;
            let key = self.value(levels)?;
            if self.eat(":") {
                entries.push((key, self.value(levels)?));
            } else {
                members.push(key);
            }
        }
        if members.is_empty() {
            return Some(Value::object(entries));
        }
        entries.is_empty().then(|| Value::set(members))
    }

    fn string(&mut self) -> Option<Value<'a>> {
        let start = self.at;
        loop {
            self.skip(|byte| !matches!(byte, b'"' | b'\\' | ..b' '));
            match self.rest() {
                [b'"', ..] => break,
                [b'\\', _, ..] => self.at += 2,
                _ => return None,
            }
        }
        let range = start..self.at;
        self.at += 1;
        if self.text[range.clone()].contains('\\') {
            return unescape(&self.text[range]).map(Value::from);
        }
        Some(Value::String(self.text.part(|text| &text[range])))
    }

    fn number(&mut self) -> Option<Value<'a>> {
        let start = self.at;
        self.eat_here("-");
        if !self.eat_here("0") {
            self.digits()?;
        }
        if self.eat_here(".") {
            self.digits()?;
        }
        if self.eat_here("e") || self.eat_here("E") {
            _ = self.eat_here("+") || self.eat_here("-");
            self.digits()?;
        }
        Some(Value::number(self.text.part(|text| &text[start..self.at])))
    }

    fn digits(&mut self) -> Option<()> {
        (self.skip(u8::is_ascii_digit) > 0).then_some(())
    }
}

/// The text that stands between the quotes of a JSON string. As in Go, half of a surrogate pair
/// becomes U+FFFD.
pub(crate) fn unescape(mut escaped: &str) -> Option<String> {
    let mut text = String::with_capacity(escaped.len());
    while let Some((plain, rest)) = escaped.split_once('\\') {
        text.push_str(plain);
        escaped = rest.get(1..)?;
        text.push(match rest.as_bytes()[0] {
            letter @ (b'"' | b'\\' | b'/') => letter.into(),
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'u' => {
                let mut code = code_unit(escaped)?;
                escaped = &escaped[4..];
                let low = escaped.strip_prefix("\\u").and_then(code_unit);
                if let (0xd800..0xdc00, Some(low @ 0xdc00..0xe000)) = (code, low) {
                    code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
                    escaped = &escaped[6..];
                }
                char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
            }
            _ => return None,
        });
    }
    Some(text + escaped)
}

fn code_unit(text: &str) -> Option<u32> {
    text.get(..4)?.chars().try_fold(0, |code, digit| Some(code * 16 + digit.to_digit(16)?))
}
