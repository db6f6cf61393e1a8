//! A location, such as `spec.containers[name: *].image`, is a path in which a list's item is chosen
//! by one of its fields.

use serde_json::Value;

const MAX_NODES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Field(String),
    /// The items that have this value under the key, or with None all of them.
    Item {
        key: String,
        value: Option<Value>,
    },
}

pub fn parse(text: &str) -> Result<Vec<Node>, String> {
    let mut rest = text;
    let nodes = nodes(&mut rest).filter(|nodes| nodes.len() <= MAX_NODES && rest.trim().is_empty());
    nodes.ok_or_else(|| {
        format!(
            "{text:?} is no location such as spec.containers[name: *].image; see it from {rest:?}"
        )
    })
}

fn nodes(rest: &mut &str) -> Option<Vec<Node>> {
    let mut nodes = Vec::new();
    loop {
        nodes.push(Node::Field(word(rest)?.as_str()?.to_owned()));
        if eat(rest, '[') {
            let key = word(rest)?.as_str()?.to_owned();
            eat(rest, ':').then_some(())?;
            let value = if eat(rest, '*') { None } else { Some(word(rest)?) };
            nodes.push(eat(rest, ']').then_some(Node::Item { key, value })?);
        }
        if !eat(rest, '.') {
            return Some(nodes);
        }
    }
}

fn eat(rest: &mut &str, sign: char) -> bool {
    rest.trim_start().strip_prefix(sign).map(|after| *rest = after).is_some()
}

/// A name, a quoted text or a whole number.
fn word(rest: &mut &str) -> Option<Value> {
    let text = rest.trim_start();
    let mut characters = text.chars();
    let first = characters.next()?;
    if first != '"' && first != '\'' {
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
        let word;
        (word, *rest) = text.split_at(end.unwrap_or(text.len()));
        return if first.is_ascii_digit() {
            word.parse::<i64>().ok().map(Value::from)
        } else {
            (!word.is_empty()).then(|| word.into())
        };
    }
    let mut quoted = String::new();
    loop {
        match characters.next()? {
            '\\' => quoted.push(characters.next()?),
            end if end == first => break,
            other => quoted.push(other),
        }
    }
    *rest = characters.as_str();
    Some(quoted.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_numbers_and_globs_are_read_and_no_text_panics() {
        let item = |key: &str, value| Node::Item { key: key.into(), value };
        let field = |name: &str| Node::Field(name.into());
        assert_eq!(
            parse(r#"a[name: *] . "b.\"c"['port':80]"#).unwrap(),
            [field("a"), item("name", None), field("b.\"c"), item("port", Some(80.into()))]
        );
        let signs: Vec<_> = "a1.[]:*'\\é ".chars().collect();
        for number in 0..signs.len().pow(5) {
            let text: String =
                (0..5).map(|at| signs[number / signs.len().pow(at) % signs.len()]).collect();
            assert!(parse(&text).is_err() || !text.trim().ends_with(['.', '[', ':']), "{text}");
        }
    }
}
