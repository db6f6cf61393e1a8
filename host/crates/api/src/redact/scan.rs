//! This module finds the secrets in an object's text.
//!
//! Every denial is logged, and a tree of the whole object would cost more than most policies do.
//! So plain fields are read from the text, and only a place that may hold a secret becomes a tree.

use super::places::{Found, Place, add_line};
use crate::json::{self, Cursor, SyntaxError};

/// What lies deeper is read as a tree. That bounds the recursion, and how often a part is read.
const MAX_LEVELS: usize = 16;

/// Adds what [`Found::take_from`] would of the object's tree. False if the object has no tree.
pub fn scan(root: Place, object: &[u8], found: &mut Found) -> bool {
    if str::from_utf8(object).is_err() {
        return false;
    }
    found.names.reserve(object.len() / 4);
    let mut scan = Scan { object, found, is_whole: true };
    let mut cursor = Cursor::new(object);
    scan.value(root, &mut cursor, MAX_LEVELS).and_then(|()| cursor.end()).is_ok() && scan.is_whole
}

struct Scan<'a> {
    object: &'a [u8],
    found: &'a mut Found,
    /// Whether every part so far could be read.
    is_whole: bool,
}

impl Scan<'_> {
    fn value(
        &mut self,
        place: Place,
        cursor: &mut Cursor,
        levels: usize,
    ) -> Result<(), SyntaxError> {
        match (place, cursor.peek()) {
            (Place::Plain, Some(b'{')) if levels > 0 => self.map(cursor, levels - 1),
            (Place::Plain, Some(b'[')) if levels > 0 => {
                cursor.items(|cursor| self.value(place, cursor, levels - 1))
            }
            _ => cursor.value().map(|text| self.whole(place, text)),
        }
    }

    fn map(&mut self, cursor: &mut Cursor, levels: usize) -> Result<(), SyntaxError> {
        let start = cursor.offset();
        let lengths = [self.found.hidden.len(), self.found.names.len(), self.found.plain.len()];
        let mut may_be_secret = false;
        cursor.members(|key, cursor| {
            let key = key.decoded();
            let key = str::from_utf8(&key).unwrap_or_default();
            add_line(&mut self.found.names, key.as_bytes());
            let is_string = cursor.peek() == Some(b'"');
            if key == "kind" && is_string {
                let text = cursor.value()?;
                may_be_secret |= text == b"\"Secret\"" || text.contains(&b'\\');
                self.whole(Place::Name, text);
                return Ok(());
            }
            self.value(Place::Plain.member(key, is_string), cursor, levels)
        })?;
        // The other members of an embedded Secret are not plain after all.
        if may_be_secret {
            self.found.hidden.truncate(lengths[0]);
            self.found.names.truncate(lengths[1]);
            self.found.plain.truncate(lengths[2]);
            self.tree(Place::Plain, &self.object[start..cursor.offset()]);
        }
        Ok(())
    }

    /// Takes one value with no look at its parts, if it is a scalar that reads as it is written.
    fn whole(&mut self, place: Place, text: &[u8]) {
        const MAX_EXACT_DIGITS: usize = 18;
        let Found { names, plain, .. } = &mut *self.found;
        match (place, text) {
            (Place::FieldSet, _) | (_, b"null" | b"true" | b"false") => {}
            (Place::Plain | Place::Name, [b'"', inside @ .., b'"']) if !inside.contains(&b'\\') => {
                add_line(if place == Place::Name { names } else { plain }, inside);
            }
            (Place::Plain, _)
                if text.len() <= MAX_EXACT_DIGITS && text.iter().all(u8::is_ascii_digit) =>
            {
                add_line(plain, text);
            }
            _ => self.tree(place, text),
        }
    }

    fn tree(&mut self, place: Place, text: &[u8]) {
        match json::tree(text) {
            Ok(mut tree) => self.found.take_from(place, &mut tree),
            Err(_) => self.is_whole = false,
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;

    fn any_value(rng: &mut Rng, depth: u32) -> Value {
        let keys = "kind kind name spec spec a\"b data env value args annotations token metadata \
                    fieldsV1";
        let texts = ["Secret", "Pod", "a=b", "--password=x", "é\n", "", r#"{"env":["a=b"]}"#];
        match rng.u8(..if depth == 0 { 4 } else { 10 }) {
            0 => rng.choice([json!(null), json!(true), json!(7), json!(-7), json!(1e30)]).unwrap(),
            1..4 => rng.choice(texts).into(),
            4 => (0..rng.u8(..3)).map(|_| any_value(rng, depth - 1)).collect(),
            _ => {
                let keys = Vec::from_iter(keys.split(' '));
                let member =
                    |rng: &mut Rng| (*rng.choice(&keys).unwrap(), any_value(rng, depth - 1));
                (0..rng.u8(..5)).map(|_| member(rng)).collect()
            }
        }
    }

    #[test]
    fn the_text_gives_what_its_tree_gives() {
        let mut with_secrets = 0;
        for seed in 0..3000 {
            let rng = &mut Rng::with_seed(seed);
            let inner = any_value(rng, 4);
            let mut tree = (0..rng.usize(..20)).fold(inner, |inner, _| json!({"spec": inner}));
            let text = if rng.bool() { format!("{tree:#}") } else { tree.to_string() };
            let text = if rng.bool() { text.replace("Secret", "Secre\\u0074") } else { text };
            let root = if rng.u8(..8) == 0 { Place::Secret } else { Place::Plain };
            let mut scanned = Found::default();
            assert!(scan(root, text.as_bytes(), &mut scanned), "{text}");
            let mut expected = Found::default();
            expected.take_from(root, &mut tree);
            assert!(scanned.hidden == expected.hidden, "{text}");
            assert_eq!(scanned.names, expected.names, "{text}");
            assert_eq!(scanned.plain, expected.plain, "{text}");
            with_secrets += usize::from(!expected.hidden.is_empty());
        }
        assert!(with_secrets > 300, "{with_secrets}");
    }

    #[test]
    fn a_text_that_has_no_tree_is_refused() {
        for text in [&b"{\"a\":1} x"[..], b"{\"a\":", b"{\"a\":\"\xff\"}", br#"{"a":"\ud800"}"#] {
            assert!(!scan(Place::Plain, text, &mut Found::default()), "{text:?}");
        }
    }
}
