//! The index against `serde_json`, on generated texts and on damaged copies of them.

use fastrand::Rng;
use serde_json::Value;
use tollgate_json::{Error, Escaping, Json, Node, index, order_text, quote, same_text, unescape};

fn built(node: Node) -> Value {
    match node.read() {
        Json::Null => Value::Null,
        Json::Bool(value) => value.into(),
        Json::Number(text) => serde_json::from_str(text).unwrap(),
        Json::String(text) => text.into(),
        Json::Array(items) => {
            assert_eq!(items.len(), items.clone().count());
            items.map(built).collect()
        }
        Json::Object(members) => {
            assert_eq!(members.len(), members.clone().count());
            members.map(|(key, value)| (key, built(value))).collect()
        }
    }
}

fn text(rng: &mut Rng) -> String {
    let rare = ['"', '\\', '/', '\n', '\x01', '\x08', 'é', '😀', '<', '\u{2028}', ']', '}', ','];
    let longest = if rng.bool() { 4 } else { 40 };
    let length = rng.usize(..longest);
    let mut character =
        || if rng.u8(..8) == 0 { rng.choice(rare).unwrap() } else { rng.char('a'..='b') };
    (0..length).map(|_| character()).collect()
}

fn value(rng: &mut Rng, levels: usize) -> Value {
    match rng.u8(..if levels == 0 { 5 } else { 9 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i64(-1000..1000).into(),
        3 => (rng.f64() * 10f64.powi(rng.i32(-30..30))).into(),
        4 => text(rng).into(),
        5 | 6 => (0..rng.u8(..4)).map(|_| value(rng, levels - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (text(rng), value(rng, levels - 1))).collect(),
    }
}

#[test]
fn reads_what_serde_json_wrote() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let value = value(&mut rng, 4);
        for json in [value.to_string(), format!(" {value:#}\r\n")] {
            let tokens = index(&json, 4).unwrap();
            assert_eq!(built(Node::root(&json, &tokens)), value, "{json}");
            tollgate_json::fuzz::document(json.as_bytes());
        }
    }
}

#[test]
fn refuses_what_serde_json_refuses() {
    let mut rng = Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..20_000 {
        let mut characters: Vec<_> = value(&mut rng, 3).to_string().chars().collect();
        let at = rng.usize(..characters.len());
        let other = rng.choice("{}[],:\"\\u0-+.eE1 \n\0tn".as_bytes()).copied().unwrap().into();
        match rng.u8(..4) {
            0 => characters[at] = other,
            1 => characters.insert(at, other),
            2 => _ = characters.remove(at),
            _ => characters.truncate(at),
        }
        let json = String::from_iter(characters);
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok();
        assert_eq!(index(&json, 64).is_ok(), is_json, "{json}");
        tollgate_json::fuzz::document(json.as_bytes());
        refused += usize::from(!is_json);
    }
    assert!((5000..19_000).contains(&refused), "{refused}");
}

#[test]
fn says_where_a_text_stops_being_json() {
    let cases = [("", 0), ("[1,]", 3), ("{\"a\" 1}", 5), ("[1}", 2), ("\"a\\x\"", 2), ("1 2", 2)];
    for (json, offset) in cases {
        assert_eq!(index(json, 8).unwrap_err(), Error::Malformed(offset), "{json}");
    }
}

#[test]
fn nesting_is_limited_and_needs_no_stack() {
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert_eq!(index(&nested(100_000), 100_000).unwrap().len(), 100_000);
    assert_eq!(index(&nested(4), 3).unwrap_err(), Error::TooDeep(3));
}

#[test]
fn a_field_is_the_last_of_its_name_however_it_is_spelt() {
    let json = r#"{"a": 1, "b": {"a": 2}, "\u0061": [3], "c": "a"}"#;
    let tokens = index(json, 8).unwrap();
    let root = Node::root(json, &tokens);
    let found = root.field("a").unwrap();
    assert_eq!(found.json(), "[3]");
    assert_eq!(root.at(found.position()).json(), "[3]");
    assert!(root.field("d").is_none());
    assert!(found.field("a").is_none());
}

#[test]
fn half_of_a_surrogate_pair_is_replaced() {
    assert_eq!(unescape(r"\ud83d\ude00 \ud83d \ude00").unwrap(), "😀 \u{fffd} \u{fffd}");
    for malformed in ["\\", "\\é", "\\u12", "\\u+123", "\\u00é0"] {
        assert_eq!(unescape(malformed), None, "{malformed}");
    }
}

#[test]
fn quotes_as_serde_json_or_as_go() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..2000 {
        let text = text(&mut rng);
        let quoted = |escaping| {
            let mut out = String::new();
            quote(&text, escaping, &mut out);
            out
        };
        let required = Value::from(&*text).to_string();
        assert_eq!(quoted(Escaping::Required), required);
        let as_go = required.replace('<', "\\u003c").replace('\u{2028}', "\\u2028");
        assert_eq!(quoted(Escaping::Go), as_go);
    }
}

#[test]
fn compares_as_the_standard_library_does() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..20_000 {
        let a = text(&mut rng);
        let mut b: Vec<_> = a.chars().collect();
        let at = rng.usize(..=b.len());
        match rng.u8(..3) {
            0 => b.truncate(at),
            1 if at < b.len() => b[at] = rng.choice(['a', 'b', 'é']).unwrap(),
            _ => {}
        }
        let b = String::from_iter(b);
        assert_eq!(same_text(&a, &b), a == b, "{a:?} {b:?}");
        assert_eq!(order_text(&a, &b), a.cmp(&b), "{a:?} {b:?}");
        assert_eq!(order_text(&b, &a), b.cmp(&a), "{a:?} {b:?}");
    }
}
