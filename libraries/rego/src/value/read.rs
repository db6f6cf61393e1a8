//! Reads the syntax in which OPA dumps a value, which is wider than JSON.

use tollgate_json::unescape;

use super::{Text, Value};

/// Terms are read by recursion.
const MAX_TERM_DEPTH: usize = 1000;

impl<'a> Value<'a> {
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
