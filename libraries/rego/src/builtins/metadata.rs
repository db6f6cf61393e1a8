//! `rego.metadata.chain` and `rego.metadata.rule`. The compiler gives them the annotations.

use super::{Call, Outcome};
use crate::value::Value;

const FIELDS: [&str; 6] =
    ["custom", "description", "entrypoint", "organizations", "schemas", "title"];

/// The first link is the rule's own, even if it has no annotations.
pub fn chain<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let mut chain = Vec::new();
    for link in call.first()?.items()? {
        let [scope, default, path, all] = link.items()? else { return None };
        let all =
            all.items()?.iter().map(|it| it.items()?.first().filter(|it| it.as_object().is_some()));
        let all: Vec<_> = all.collect::<Option<_>>()?;
        let found = all.into_iter().find(|it| it.field("scope").unwrap_or(default) == scope);
        if found.is_some() || chain.is_empty() {
            let annotations = found.map(|it| ("annotations".into(), normal(it, scope)));
            chain.push(Value::object(
                annotations.into_iter().chain([("path".into(), path.clone())]),
            ));
        }
    }
    Some(Value::array(chain))
}

pub fn rule<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let annotations = chain(call)?.items()?.first()?.field("annotations").cloned();
    Some(annotations.unwrap_or_else(|| Value::object([])))
}

/// The fields that OPA knows, with authors and resources in their long forms.
fn normal<'a>(annotations: &Value<'a>, scope: &Value<'a>) -> Value<'a> {
    let field = |name: &'static str| Some((name.into(), annotations.field(name)?.clone()));
    let list = |name: &'static str, long_form: fn(&str) -> Value<'a>| {
        let items = annotations.field(name)?.items()?.iter();
        let items = items.map(|item| item.as_str().map_or_else(|| item.clone(), long_form));
        Some((name.into(), Value::array(items)))
    };
    let resource = |url: &str| Value::object([("ref".into(), url.to_owned().into())]);
    let lists = [list("authors", author), list("related_resources", resource)];
    let fields = FIELDS.map(field).into_iter().chain(lists).flatten();
    Value::object(fields.chain([("scope".into(), scope.clone())]))
}

/// Reads `NAME <EMAIL>`, of which either may be left out.
fn author<'a>(text: &str) -> Value<'a> {
    let both = text.trim().strip_suffix('>').and_then(|rest| rest.rsplit_once('<'));
    let (name, email) = both.unwrap_or((text, ""));
    let parts =
        [("name", name.trim()), ("email", email)].into_iter().filter(|(_, it)| !it.is_empty());
    Value::object(parts.map(|(key, part)| (key.into(), part.to_owned().into())))
}
