//! Entry points for a fuzzer, one for each parser in this crate. Each panics only on a bug.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tollgate_go::duration;
use tollgate_go::regex::{self, Cache, Pattern};
use tollgate_go::url::Url;
use tollgate_kubernetes::{Kind, Kinds, Schema, Type as Json};

use crate::scalar::{Cidr, Format, Quantity, Semver, Timestamp};
use crate::{
    Arena, Checker, Compiler, JsonInputs, POLICY_BUDGET, Program, Scope, Session, Type, Value,
    Wanted, library,
};

const OBJECT: &[u8] =
    br#"{"spec": {"containers": [{"name": "a", "ports": [80, 1.5]}], "on": null}}"#;

/// The name and number of arguments of every function. A method's name starts with a dot.
pub fn functions() -> Vec<(&'static str, RangeInclusive<usize>)> {
    library::signatures().collect()
}

/// Checks, compiles and evaluates an expression, which may read `object`.
pub fn expression(input: &[u8]) {
    check(&String::from_utf8_lossy(input));
    let scope = Scope { inputs: &["object"], mutations: true, ..Scope::default() };
    let mut compiler = Compiler::default();
    match compiler.expression(&String::from_utf8_lossy(input), scope) {
        Ok(_) => {
            let error = run(&compiler.finish().bytes).err();
            assert!(error.is_none_or(|error| error.kind() != crate::ErrorKind::Corrupt));
        }
        Err(error) => assert!(error.to_string().ends_with('^')),
    }
}

/// Checks a text in every role, whether it compiles or not.
fn check(source: &str) {
    let object = Type::schema(Some("Object"));
    let mut checker = Checker::new(&Recursive);
    checker.declare("object", object.clone());
    checker.narrow_to(vec!["Pod".into()]);
    checker.variable(String::new(), "a", source);
    for wanted in [Wanted::Bool, Wanted::Configuration(&object), Wanted::Patch(&object)] {
        checker.expression(String::new(), source, wanted);
    }
    assert!(checker.finish().iter().all(|finding| finding.message.ends_with('^')));
}

/// A model whose one schema has the fields of `OBJECT`, and holds itself.
struct Recursive;

impl Kinds for Recursive {
    fn schema(&self, name: &str) -> Option<Arc<Schema>> {
        let of = |kind| Schema { kind: Some(kind), ..Schema::default() };
        let list = |item| Schema { items: Some(Box::new(item)), ..of(Json::Array) };
        let itself = Schema { reference: Some(name.into()), ..Schema::default() };
        let properties = [
            ("spec".into(), itself.clone()),
            ("containers".into(), list(itself)),
            ("name".into(), of(Json::String)),
            ("ports".into(), list(of(Json::Number))),
            ("on".into(), of(Json::Boolean)),
        ];
        Some(Arc::new(Schema { properties: properties.into(), ..of(Json::Object) }))
    }

    fn matched(&self, _: &serde_json::Value) -> Option<Vec<Kind>> {
        None
    }

    fn kind(&self, _: &str, _: &str) -> Option<Kind> {
        None
    }

    fn with_defaults(&self, object: &[u8]) -> Result<Vec<u8>, String> {
        Ok(object.to_vec())
    }

    fn minor_version(&self) -> Option<u32> {
        None
    }
}

/// Evaluates any bytes as a program.
pub fn program(input: &[u8]) {
    _ = run(input);
}

fn run(bytes: &[u8]) -> crate::Result<String> {
    let arena = Arena::new();
    let host = JsonInputs(&[("object", OBJECT)]);
    Session::new(Program::new(bytes)?, &host, &arena, POLICY_BUDGET).evaluate(0)?.to_json()
}

/// JSON that is read can be written, and reads back the same. Reading it lazily changes nothing.
pub fn json(input: &[u8]) {
    let arena = Arena::new();
    assert_eq!(
        Value::from_json_lazily(input, &arena).and_then(Value::to_json),
        Value::from_json(input, &arena).and_then(Value::to_json)
    );
    if let Ok(value) = Value::from_json(input, &arena)
        && let Ok(text) = value.to_json()
    {
        assert_eq!(
            Value::from_json(text.as_bytes(), &arena).and_then(|it| it.equals(value)),
            Ok(true)
        );
    }
}

/// The first line is a pattern and the rest a text. The tables and the slower engine agree.
pub fn pattern(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (source, text) = input.split_once('\n').unwrap_or((&input, ""));
    let Ok(Some(tables)) = regex::tables(source, true) else { return };
    let cache = Cache::default();
    let [fast, slow] =
        [Some(&*tables), None].map(|tables| Pattern { source, tables, cache: &cache });
    assert_eq!(fast.is_match(text), slow.is_match(text), "{source} in {text:?}");
    for (from, _) in text.char_indices().take(8) {
        assert_eq!(
            fast.find(text, from),
            slow.find(text, from),
            "{source} in {text:?} from {from}"
        );
    }
}

/// Reads a text as each kind of scalar, and checks what must hold for those that it is.
pub fn scalar(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    let arena = &Arena::new();
    if let Ok(quantity) = Quantity::parse(text, arena) {
        assert!(quantity.plus(&quantity.negated(), arena).map_or(true, |zero| zero.sign() == 0));
        assert!(
            quantity
                .as_integer()
                .is_none_or(|it| Quantity::from_int(it, arena).compare(&quantity).is_eq())
        );
    }
    if let Some(time) = Timestamp::parse(text) {
        let again = Timestamp::parse(&time.to_string());
        assert!(again.is_none_or(|again| again.unix_nanos() == time.unix_nanos()));
    }
    if let Ok(range) = Cidr::parse(text) {
        assert_eq!(Cidr::parse(&range.to_string()), Ok(range));
    }
    if let Ok(url) = Url::parse(text) {
        assert!(url.escaped_path().is_ascii() && url.query_pairs().count() <= text.len());
    }
    _ = (
        duration::parse(text),
        Semver::parse(text, true, arena),
        library::check_format(text, None),
    );
    for name in ["dns1123SubdomainPrefix", "qualifiedName", "uuid", "byte", "date"] {
        _ = Format::named(name).map(|format| format.faults(text));
    }
}
