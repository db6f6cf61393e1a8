//! The paths that a program says it reads.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{compile, pick, run};

#[test]
fn names_the_paths_that_are_read() {
    for (source, wanted) in [
        ("object != null", Some("")),
        ("size(object) > 1", None),
        ("has(object.a.b) && object.a.b.c == 1", Some("/a/b/c")),
        ("object.a['x/y'] == object.b[0].c", Some("/a/x~1y /b/c")),
        ("object.a[object.b].c", Some("/a /b")),
        ("object.labels.all(k, has(k.x))", Some("/labels")),
        ("object.containers.all(c, true)", Some("/containers")),
        ("object.containers.all(i, c, c.name == '')", Some("/containers")),
        (
            "(object.containers + object.?initContainers.orValue([])).filter(c, c.a).map(c, c.b)",
            Some("/containers/a /containers/b /initContainers/a /initContainers/b"),
        ),
    ] {
        let reads = compile(source).unwrap().reads("object").map(|all| all.join(" "));
        assert_eq!(reads.as_deref(), wanted, "{source}");
    }
    assert!(!compile("[1].all(object, object > 0)").unwrap().uses("object"));
}

#[test]
fn a_map_that_may_have_been_cut_is_not_looped_over() {
    let object = r#"{"ports": {"http": 80}}"#;
    let narrowed = compile("object.ports.all(p, has(p.name)) || true").unwrap();
    assert!(run(&narrowed, object).unwrap_err().contains("has a map there"));
    assert_eq!(run(&compile("object.ports.all(p, p == 'http')").unwrap(), object).unwrap(), "true");
}

const KEYS: [&str; 3] = ["a", "b", "env"];

fn object(random: &mut Rng, depth: usize) -> Value {
    if depth == 0 || random.u8(..8) == 0 {
        return random.u8(..2).into();
    }
    let mut fields = json!({});
    for key in KEYS {
        match (random.u8(..8), key) {
            (0, _) => {}
            (_, "env") => {
                fields[key] = (0..random.u8(..3)).map(|_| object(random, depth - 1)).collect()
            }
            _ => fields[key] = object(random, depth - 1),
        }
    }
    fields
}

fn expression(random: &mut Rng, depth: usize, bound: bool) -> String {
    if depth == 0 {
        return if bound && random.bool() { "x" } else { "object" }.into();
    }
    let shapes = "$.#;$.#;$.#;$.?#.orValue($);$['#'];has($.#);$.env[0];size($);$ == $;$ != null;[$];\
                  ($.env + $.env);(has($.#) ? $ : $);$.env.map(x, @);$.env.filter(x, has(@.#));\
                  $.map(x, @);$.env.exists(x, @ == 1);$.?#.optMap(x, @).orValue(0);'#' in $;\
                  $.env.first().value();$.transformList(k, x, @);$.?#.hasValue()";
    let shape = pick(random, &shapes.split(';').collect::<Vec<_>>());
    let fill = |letter| match letter {
        '#' => pick(random, &KEYS).into(),
        '$' | '@' => {
            let depth = random.usize(depth / 2..depth);
            format!("({})", expression(random, depth, bound || letter == '@'))
        }
        _ => letter.to_string(),
    };
    shape.chars().map(fill).collect()
}

fn cut(value: &Value, path: &str, pointers: &[String]) -> Value {
    match value {
        _ if pointers.iter().any(|it| it == path) => value.clone(),
        Value::Array(items) => items.iter().map(|item| cut(item, path, pointers)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key, value, format!("{path}/{key}")))
            .filter(|(.., path)| pointers.iter().any(|it| it.starts_with(path)))
            .map(|(key, value, path)| (key, cut(value, &path, pointers)))
            .collect(),
        _ => value.clone(),
    }
}

#[test]
fn an_object_cut_to_those_paths_gives_the_same_result() {
    let random = &mut Rng::with_seed(16);
    let mut telling = 0;
    for _ in 0..5000 {
        let source = expression(random, 3, false);
        let whole = object(random, 4);
        let program = compile(&source).unwrap();
        let Some(pointers) = program.reads("object") else { continue };
        let part = cut(&whole, "", &pointers);
        let wanted = run(&program, &whole.to_string());
        assert_eq!(
            run(&program, &part.to_string()),
            wanted,
            "{source} reads {pointers:?} of {whole}"
        );
        telling += usize::from(part != whole && wanted.is_ok());
    }
    assert!(telling > 300, "only {telling} cases had a value and were cut");
}
