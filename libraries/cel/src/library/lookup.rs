//! `lookup.get`, `lookup.list` and `lookup.find`, and the embedder's own functions. Kubernetes has none of them.
//!
//! Answers are not remembered, so an expression that needs one twice should use a variable. An
//! empty namespace is the same as none.

use super::{Function, function, overloads};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::value::Value::{self, *};

pub const FUNCTIONS: &[Function] = &[
    function("@extension", 1..=5, |cx, arguments| match arguments {
        [String(name), rest @ ..] => {
            cx.charge(100).and_then(|()| cx.host.call(name, rest, cx.arena))
        }
        _ => Err(Error::corrupt()),
    }),
    function(
        "lookup.get",
        3..=4,
        overloads!(cx costs 100;
            [String(version), String(kind), String(name)] => get(cx, version, kind, "", name)?,
            [String(version), String(kind), String(namespace), String(name)] => {
                get(cx, version, kind, namespace, name)?
            },
        ),
    ),
    function(
        "lookup.list",
        2..=3,
        overloads!(cx costs 100;
            [String(version), String(kind)] => list(cx, version, kind, "")?,
            [String(version), String(kind), String(namespace)] => list(cx, version, kind, namespace)?,
        ),
    ),
    function(
        "lookup.find",
        4..=4,
        overloads!(cx costs 100;
            [String(version), String(kind), String(pointer), String(value)] => {
                let found = cx.host.lookups()?.find(version, kind, pointer, value);
                read_all(cx, found.map_err(Error::host)?)?
            },
        ),
    ),
];

fn get<'a>(
    cx: &Context<'a>,
    version: &str,
    kind: &str,
    namespace: &str,
    name: &str,
) -> Result<Value<'a>> {
    let namespace = Some(namespace).filter(|it| !it.is_empty());
    let found = cx.host.lookups()?.get(version, kind, namespace, name).map_err(Error::host)?;
    found.map_or(Ok(Null), |json| read(cx, &json))
}

fn list<'a>(cx: &Context<'a>, version: &str, kind: &str, namespace: &str) -> Result<Value<'a>> {
    let namespace = Some(namespace).filter(|it| !it.is_empty());
    read_all(cx, cx.host.lookups()?.list(version, kind, namespace).map_err(Error::host)?)
}

fn read_all<'a>(cx: &Context<'a>, found: Vec<Vec<u8>>) -> Result<Value<'a>> {
    cx.list(&found.into_iter().map(|json| read(cx, &json)).collect::<Result<Vec<_>>>()?)
}

fn read<'a>(cx: &Context<'a>, json: &[u8]) -> Result<Value<'a>> {
    cx.reserve(json.len())?;
    Value::from_json(cx.arena.alloc_slice_copy(json), cx.arena)
}
