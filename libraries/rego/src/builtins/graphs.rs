//! `walk`, and the builtins that follow the edges of a graph.

use std::collections::BTreeSet;

use super::{Call, Outcome};
use crate::value::{Object, Value};

/// Every `[path, value]`, as one array. The compiler turns a call into a loop over it.
pub fn walk<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let mut pairs = Vec::new();
    visit(&call[0], &mut Vec::new(), &mut pairs);
    Some(Value::array(pairs))
}

fn visit<'a>(value: &Value<'a>, path: &mut Vec<Value<'a>>, pairs: &mut Vec<Value<'a>>) {
    pairs.push(Value::array([Value::array(path.clone()), value.clone()]));
    let mut descend = |key: Value<'a>, member: &Value<'a>| {
        path.push(key);
        visit(member, path, pairs);
        path.pop();
    };
    match value {
        Value::Array(it) => it.items().iter().enumerate().for_each(|(i, v)| descend(i.into(), v)),
        Value::Object(it) => it.entries().iter().for_each(|(k, v)| descend(k.clone(), v)),
        Value::Set(it) => it.items().iter().for_each(|item| descend(item.clone(), item)),
        _ => {}
    }
}

/// None if the graph lacks the vertex.
fn neighbours<'v, 'a>(graph: &'v Object<'a>, vertex: &Value<'a>) -> Option<&'v [Value<'a>]> {
    Some(graph.get(vertex)?.items().unwrap_or_default())
}

#[allow(clippy::mutable_key_type, reason = "parsing a value does not change its order")]
pub fn reachable<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let graph = call[0].as_object()?;
    let mut waiting: Vec<_> = call[1].items()?.iter().collect();
    let mut reached = BTreeSet::new();
    while let Some(vertex) = waiting.pop() {
        if let Some(next) = neighbours(graph, vertex)
            && reached.insert(vertex.clone())
        {
            waiting.extend(next);
        }
    }
    Some(Value::set(reached))
}

pub fn reachable_paths<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let graph = call[0].as_object()?;
    let mut paths = Vec::new();
    for start in call[1].items()? {
        let mut path = vec![start.clone()];
        match neighbours(graph, start) {
            None => {}
            Some([]) => paths.push(Value::array(path)),
            Some(next) => next.iter().for_each(|it| extend(graph, it, &mut path, &mut paths)),
        }
    }
    Some(Value::set(paths))
}

/// Adds each path that goes on from `path` through `vertex`, until it would repeat one.
fn extend<'a>(
    graph: &Object<'a>,
    vertex: &Value<'a>,
    path: &mut Vec<Value<'a>>,
    paths: &mut Vec<Value<'a>>,
) {
    let Some(next) = neighbours(graph, vertex) else {
        return paths.push(Value::array(path.clone()));
    };
    path.push(vertex.clone());
    if next.is_empty() || next.iter().any(|it| path.contains(it)) {
        paths.push(Value::array(path.clone()));
    }
    for neighbour in next {
        if !path.contains(neighbour) {
            extend(graph, neighbour, path, paths);
        }
    }
    path.pop();
}
