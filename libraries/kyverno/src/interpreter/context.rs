//! This module loads the entries of a `context`, each of which gives one variable.

use tollgate_cel::{Arena, Value};

use super::code::{Node, Op, Writer, corrupt};
use super::error::{Result, forgiven, invalid};
use super::json::{self, Json};
use super::scope::{Scope, write_query};
use super::variables::{fill, fill_text, without_variables, write_json, write_text};
use super::{global, image, service};
use crate::document::{self, ApiCall, ContextEntry, Method, Source, map_of};

pub fn write(writer: &mut Writer, entries: &[ContextEntry], arena: &Arena) {
    writer.node(Op::Group, |writer| entries.iter().for_each(|it| write_entry(writer, it, arena)));
}

fn write_entry(writer: &mut Writer, entry: &ContextEntry, arena: &Arena) {
    let Some(source) = writer.unless_failed(entry.source()) else { return };
    let op = match source {
        Source::ConfigMap(_) => Op::ConfigMapEntry,
        Source::ImageRegistry(_) => Op::ImageRegistryEntry,
        Source::Global(_) => Op::GlobalEntry,
        Source::ApiCall(call) if call.service.is_some() => Op::ServiceEntry,
        Source::ApiCall(call) if call.method == Method::Post => Op::PostEntry,
        Source::ApiCall(_) => Op::GetEntry,
        Source::Variable(_) => Op::VariableEntry,
    };
    writer.node(op, |writer| {
        writer.text(&entry.name);
        match source {
            Source::ConfigMap(source) => {
                write_text(writer, &source.namespace, arena);
                write_text(writer, &source.name, arena);
            }
            Source::ImageRegistry(source) => {
                write_text(writer, &source.reference, arena);
                write_path(writer, &source.jmes_path, arena);
            }
            Source::Global(source) => {
                writer.text(&source.name);
                write_path(writer, &source.jmes_path, arena);
            }
            Source::ApiCall(call) => {
                write_question(writer, call, arena);
                write_path(writer, &call.jmes_path, arena);
                let default = writer.unless_failed(json::open(call.default.as_ref(), arena));
                writer.constant(default.unwrap_or(Value::Null));
            }
            Source::Variable(source) => {
                // An empty group tells a value that is absent from one that is null.
                match &source.value {
                    Some(value) => write_json(writer, Some(value), arena),
                    None => writer.mark(Op::Group),
                }
                write_path(writer, &source.jmes_path, arena);
                write_json(writer, source.default.as_ref(), arena);
            }
        }
    });
}

/// Writes a service with any `body`, the path of a GET, or the spec of a SubjectAccessReview.
fn write_question(writer: &mut Writer, call: &ApiCall, arena: &Arena) {
    if let Some(service) = &call.service {
        let mut question = service.tree();
        if call.method == Method::Post {
            question["body"] = map_of(&call.data);
        }
        return write_json(writer, Some(&document::Json::new(&question)), arena);
    }
    let spec = call.data.iter().find(|datum| datum.key == "spec");
    match call.method {
        Method::Get => write_text(writer, &call.url_path, arena),
        Method::Post => write_json(writer, spec.map(|datum| &datum.value), arena),
    }
}

/// Writes a `jmesPath` as a query, or as a template if it is empty or has variables.
fn write_path(writer: &mut Writer, path: &str, arena: &Arena) {
    match without_variables(path) {
        Some(expression) if !expression.is_empty() => write_query(writer, &expression, arena),
        _ => write_text(writer, path, arena),
    }
}

/// The scope with these entries, none of which is loaded yet.
pub fn enter<'a>(scope: Scope<'a>, entries: Node<'a>) -> Scope<'a> {
    let name = |entry: Node<'a>| entry.children().take_one().text();
    entries.children().fold(scope, |scope, entry| scope.deferring(name(entry), entry, load))
}

fn load<'a>(scope: Scope<'a>, entry: Node<'a>) -> Result<Value<'a>> {
    let narrowed = |path, found| match query_of(scope, path)? {
        Some(query) => scope.search(query, found),
        None => Ok(found),
    };
    match entry.op {
        Op::ConfigMapEntry => {
            let [_, namespace, name] = entry.parts();
            let namespace = match fill_text(scope, namespace)? {
                "" => scope.cluster.header.namespace.as_deref().unwrap_or("default"),
                named => named,
            };
            let found =
                scope.cluster.get("v1", "configmaps", namespace, fill_text(scope, name)?)?;
            Ok(json::map(["data", "metadata"].map(|field| (field, found.at(field))), scope.arena()))
        }
        Op::ImageRegistryEntry => {
            let [_, reference, path] = entry.parts();
            let found = image::fetch(fill_text(scope, reference)?)?;
            narrowed(path, json::from_tree(&found, scope.arena())?)
        }
        Op::GlobalEntry => {
            let [_, reference, path] = entry.parts();
            let (name, projection) = global::split(reference.text());
            let found = global::get(scope, name, projection)?;
            let absent = || invalid(format!("there is no GlobalContextEntry {name}"));
            narrowed(path, found.ok_or_else(absent)?.value)
        }
        Op::GetEntry | Op::PostEntry | Op::ServiceEntry => {
            let [_, question, path, default] = entry.parts();
            let cluster = *scope.cluster;
            let answer = match entry.op {
                Op::GetEntry => fill_text(scope, question).and_then(|path| cluster.read(path)),
                Op::PostEntry => fill(scope, question).and_then(|spec| cluster.review(spec)),
                _ => fill(scope, question)
                    .and_then(|it| service::call(cluster, it, it.field("body"))),
            };
            // The default stands for what the `jmesPath` would have given.
            match answer {
                Ok(answer) => narrowed(path, answer),
                failed => or_default(failed, default.constant(scope.arena())?),
            }
        }
        Op::VariableEntry => {
            let [_, value, path, default] = entry.parts();
            let default = fill(scope, default)?;
            let found = match (value.op, query_of(scope, path)?) {
                (Op::Group, None) => Ok(default),
                (Op::Group, Some(query)) => {
                    scope.query(query).map(|found| if found.is_null() { default } else { found })
                }
                (_, None) => Ok(fill(scope, value)?),
                (_, Some(query)) => scope.search(query, fill(scope, value)?),
            };
            Some(or_default(found, default)?)
                .filter(|it| !it.is_null())
                .ok_or_else(|| invalid("it is null, and has no default"))
        }
        _ => Err(corrupt()),
    }
}

/// None for a `jmesPath` that is empty.
fn query_of<'a>(scope: Scope<'a>, path: Node<'a>) -> Result<Option<Node<'a>>> {
    if matches!(path.op, Op::Query | Op::Unparsed) {
        return Ok(Some(path));
    }
    let expression = Some(fill_text(scope, path)?).filter(|it| !it.is_empty());
    expression.map(|expression| scope.compiled(expression)).transpose()
}

fn or_default<'a>(found: Result<Value<'a>>, default: Value<'a>) -> Result<Value<'a>> {
    if default.is_null() { found } else { Ok(forgiven(found)?.unwrap_or(default)) }
}
