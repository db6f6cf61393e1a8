//! Seeded inputs for the fuzzer's entry points, which hold the assertions, and for arithmetic.

use fastrand::Rng;
use tollgate_cel::{Arena, Value, fuzz};

use crate::{compile, evaluate, pick};

/// Feeds an entry point with texts made of the pieces, which are separated by spaces.
fn feed(entry: fn(&[u8]), rounds: usize, pieces: &str, end: &str) {
    let random = &mut Rng::with_seed(16);
    let pieces = pieces.split(' ').collect::<Vec<_>>();
    for _ in 0..rounds {
        let text: String = (0..random.u8(1..9)).map(|_| pick(random, &pieces)).collect();
        entry((text + end).as_bytes());
    }
}

#[test]
fn any_text_compiles_or_is_refused_with_a_caret() {
    let pieces = r#"object .spec . ? : ( ) [ ] { } , 1 0x 1e u - ! ' ''' " \ b r é .all(x, x Object // && in"#;
    feed(fuzz::expression, 20_000, pieces, "");
}

#[test]
fn tables_match_as_the_slower_engine_does() {
    let pieces = r"a b é . * + ? | ( ) (?i) (?m) ^ $ \b \d \W [^a] [a- ] {2} {1, \Q \E \x";
    feed(fuzz::pattern, 2000, pieces, "\nab é1\nBaa");
}

#[test]
fn scalars_and_json_survive_any_text() {
    let pieces = "1 0 9223372036854775807 . - + e Ki m h / : :: % é 10.0.0.1 https:// [ ] ? 2024-02-29T23:59:59 Z 01:00";
    feed(fuzz::scalar, 20_000, pieces, "");
    feed(fuzz::json, 20_000, r#"{ } [ ] , "a": "é" " \ \ud83d \ude00 1 - . e true null"#, "");
}

#[test]
fn large_maps_read_lazily_as_they_do_at_once() {
    fn document(random: &mut Rng, levels: usize) -> String {
        let length = random.usize(..if levels == 1 { 70 } else { 6 });
        let mut parts = Vec::new();
        let is_map = random.u8(..4) > 0;
        for _ in 0..length {
            let value = match random.u8(..4) {
                0 => r#""a\né""#.into(),
                1 => random.i8(..).to_string(),
                _ if levels == 1 => "null".into(),
                _ => document(random, levels - 1),
            };
            parts.push(if is_map { format!(r#""k{}":{value}"#, random.u8(..)) } else { value });
        }
        if is_map { format!("{{{}}}", parts.join(",")) } else { format!("[{}]", parts.join(",")) }
    }
    let random = &mut Rng::with_seed(28);
    for _ in 0..200 {
        let json = document(random, 4);
        let arena = Arena::new();
        let lazy = Value::from_json_lazily(json.as_bytes(), &arena).unwrap();
        let expected: serde_json::Value = serde_json::from_str(&json).unwrap();
        for (key, member) in expected.as_object().into_iter().flatten() {
            let found = lazy.field(key).unwrap().to_json().unwrap();
            assert_eq!(serde_json::from_str::<serde_json::Value>(&found).unwrap(), *member);
        }
        fuzz::json(json.as_bytes());
    }
}

#[test]
fn json_nests_only_so_deep() {
    let read = |levels| {
        Value::from_json(("[".repeat(levels) + &"]".repeat(levels)).as_bytes(), &Arena::new())
            .is_ok()
    };
    assert_eq!([512, 513, 100_000].map(read), [true, false, false]);
}

#[test]
fn every_function_takes_any_arguments() {
    let values: Vec<_> =
        "0 -1 2 9223372036854775807 -9223372036854775808 1u 1e308 0.0/0.0 '' 'é©a' \
        '%s%.3f'+'' b'\\xff' null true [] [2,1] ['a',''] [[1],0.0/0.0] {'a':1} optional.none() \
        duration('-2562047h') timestamp('9999-12-31T23:59:59Z') quantity('1e2000000000') \
        quantity('-1n') ip('::') cidr('::/0') url('/') semver('1.0.0') format.uri()"
            .split(' ')
            .collect();
    let random = &mut Rng::with_seed(16);
    for (name, arity) in fuzz::functions() {
        for _ in 0..300 {
            let given: Vec<_> =
                (0..random.usize(arity.clone())).map(|_| pick(random, &values)).collect();
            let source = match &given[..] {
                [receiver, rest @ ..] if name.starts_with('.') => {
                    format!("({receiver}){name}({})", rest.join(","))
                }
                [a, b] if name.len() <= 2 => format!("({a}) {name} ({b})"),
                _ => format!("{name}({})", given.join(",")),
            };
            fuzz::expression(source.as_bytes());
        }
    }
}

#[test]
fn a_damaged_program_does_not_panic() {
    let source =
        "object.spec.containers.map(c, {c.name: [c.name.findAll('a*'), c.?x.orValue(1 + 2)]})";
    let sound = compile(source).unwrap().bytes;
    let random = &mut Rng::with_seed(16);
    for _ in 0..10_000 {
        let mut bytes = sound.clone();
        for _ in 0..random.u8(1..4) {
            bytes[random.usize(..sound.len())] = random.u8(..);
        }
        fuzz::program(&bytes);
    }
}

#[test]
fn quantities_add_and_compare_as_integers_do() {
    let random = &mut Rng::with_seed(16);
    for _ in 0..500 {
        let [a, b] = [(); 2].map(|()| i128::from(random.i64(..) >> random.u8(..64)));
        let sum = a * 1000 + b * 1024;
        let order = (a * 1000).cmp(&(b * 1024)) as i8;
        let a = format!("quantity('{a}')");
        let b = format!("quantity('{}m')", b * 1024);
        let source = format!("{a}.add({b}) == quantity('{sum}m') && {a}.compareTo({b}) == {order}");
        assert_eq!(evaluate(&source).as_deref(), Ok("true"), "{source}");
    }
}
