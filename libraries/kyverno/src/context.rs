//! The entries of a `context`, each of which gives one variable.

use tollgate_cel::Value;

use crate::error::{Result, forgiven, invalid};
use crate::image;
use crate::json::{self, Json};
use crate::scope::Scope;
use crate::variables::{fill, fill_text};

/// The scope with the entries of `holder`'s context. In a test, its values stand for the look-ups.
pub fn enter<'a>(scope: Scope<'a>, holder: Value<'a>) -> Scope<'a> {
    let entries = holder
        .at("context")
        .items()
        .iter()
        .filter(|entry| scope.test.is_null() || entry.field("variable").is_some());
    entries.fold(scope, |scope, entry| scope.deferring(entry.at("name").text(), *entry, load))
}

fn load<'a>(scope: Scope<'a>, entry: Value<'a>) -> Result<Value<'a>> {
    let text = |source: Value<'a>, field| fill_text(scope, source.at(field));
    let narrowed = |source, found| match text(source, "jmesPath")? {
        "" => Ok(found),
        path => scope.search(path, found),
    };
    if let Some(source) = entry.field("configMap") {
        let namespace =
            Some(text(source, "namespace")?).filter(|it| !it.is_empty()).unwrap_or("default");
        let found = scope.cluster.get("v1", "configmaps", namespace, text(source, "name")?)?;
        Ok(json::map(["data", "metadata"].map(|field| (field, found.at(field))), scope.arena()))
    } else if let Some(source) = entry.field("imageRegistry") {
        narrowed(
            source,
            json::from_tree(&image::fetch(text(source, "reference")?)?, scope.arena())?,
        )
    } else if let Some(source) = entry.field("apiCall") {
        let found = match source.at("method").text() {
            "POST" => {
                let spec =
                    source.at("data").items().iter().find(|it| it.at("key").text() == "spec");
                scope.cluster.review(fill(scope, spec.map_or(Value::Null, |it| it.at("value")))?)
            }
            _ => scope.cluster.at(text(source, "urlPath")?),
        };
        narrowed(source, or_default(found, source.at("default"))?)
    } else {
        let source = entry.at("variable");
        let default = fill(scope, source.at("default"))?;
        let found = match (source.at("value"), text(source, "jmesPath")?) {
            (Value::Null, "") => Ok(default),
            (Value::Null, path) => {
                scope.query(path).map(|found| if found.is_null() { default } else { found })
            }
            (value, _) => narrowed(source, fill(scope, value)?),
        };
        Some(or_default(found, default)?)
            .filter(|it| !it.is_null())
            .ok_or_else(|| invalid("it is null, and has no default"))
    }
}

fn or_default<'a>(found: Result<Value<'a>>, default: Value<'a>) -> Result<Value<'a>> {
    if default.is_null() { found } else { Ok(forgiven(found)?.unwrap_or(default)) }
}
