//! Reads the METADATA comments that `rego.metadata.rule` and `rego.metadata.chain` tell of.
//!
//! As in Gatekeeper and `opa eval`, they are read only if the program calls one of the two. Then
//! every one of them must be well formed, and each call becomes a constant.

use serde_json::{Map, Value as Json, json};
use tollgate_go::url::Url;
use tollgate_yaml::Duplicates;

use super::Result;
use super::tree::Node;
use crate::error::{Position, Problem};
use crate::syntax::{self, Comment, Module, Rule};
use crate::value::Value;

/// What is wrong with one comment.
type Checked<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Rule,
    Document,
    Package,
    Subpackages,
}

const SCOPES: [(&str, Scope); 4] = [
    ("rule", Scope::Rule),
    ("document", Scope::Document),
    ("package", Scope::Package),
    ("subpackages", Scope::Subpackages),
];

struct Annotation {
    scope: Scope,
    /// The position of the rule or package that follows it.
    subject: Position,
    /// The path of that below `data`.
    path: Vec<Value<'static>>,
    fields: Json,
}

/// All those of a program, in the order of the source.
pub struct Annotations(Vec<Annotation>);

impl Annotations {
    pub fn read(modules: &[Module]) -> Result<Self> {
        let mut all: Vec<Annotation> = Vec::new();
        for module in modules {
            for (at, yaml) in blocks(&module.comments) {
                let wrong = |why: &str| Problem::new(at, format!("this METADATA comment {why}"));
                let annotation = annotation(module, at, &yaml).map_err(|why| wrong(&why))?;
                let repeats =
                    |it: &Annotation| it.scope == annotation.scope && it.path == annotation.path;
                if annotation.scope != Scope::Rule && all.iter().any(repeats) {
                    return Err(wrong("has the same scope and subject as an earlier one"));
                }
                all.push(annotation);
            }
        }
        Ok(Self(all))
    }

    /// The nearest comes first.
    fn of_rule(&self, rule: &Rule) -> impl Iterator<Item = &Annotation> {
        self.0.iter().rev().filter(|it| it.scope == Scope::Rule && it.subject == rule.at)
    }

    /// What the builtin of this name gives within a rule.
    pub fn value(&self, builtin: &str, node: &Node, module: &Module, rule: &Rule) -> Json {
        match builtin {
            "rego.metadata.chain" => self.chain(node, module, rule),
            _ => self.of_rule(rule).next().map_or_else(|| json!({}), |it| it.fields.clone()),
        }
    }

    /// The first link is the rule's own, even if it has no comment.
    fn chain(&self, node: &Node, module: &Module, rule: &Rule) -> Json {
        let path = |keys: &[Value]| -> Json {
            keys.iter().map(|key| key.to_json().parse().unwrap_or(Json::Null)).collect()
        };
        let link = |it: &Annotation| json!({"path": path(&it.path), "annotations": it.fields});
        let mut chain: Vec<_> = self.of_rule(rule).map(link).collect();
        if chain.is_empty() {
            chain.push(json!({"path": path(&node.path)}));
        }
        let package = &node.path[..module.package.len()];
        let above = (1..=package.len()).rev().map(|end| (Scope::Subpackages, &package[..end]));
        let own = [(Scope::Document, &node.path[..]), (Scope::Package, package)];
        for (scope, path) in own.into_iter().chain(above) {
            chain.extend(self.0.iter().find(|it| it.scope == scope && it.path == path).map(link));
        }
        chain.into()
    }
}

/// The position and the YAML of each METADATA comment.
fn blocks(comments: &[Comment]) -> Vec<(Position, String)> {
    let mut blocks: Vec<(Position, String)> = Vec::new();
    // Where the open block's next line would start.
    let mut next_line = None;
    for Comment { at, text, starts_line } in comments {
        if *starts_line && text.trim_start().starts_with("METADATA") {
            blocks.push((*at, String::new()));
        } else if let Some((_, yaml)) = blocks.last_mut().filter(|_| next_line == Some(*at)) {
            yaml.extend([text.strip_prefix(' ').unwrap_or(text), "\n"]);
        } else {
            continue;
        }
        next_line = Some(at + "#".len() + text.len() + "\n".len());
    }
    blocks
}

fn annotation(module: &Module, at: Position, yaml: &str) -> Checked<Annotation> {
    let written = read_map(yaml)?;
    let mut fields = fields(&written)?;
    let is_entrypoint = fields.contains_key("entrypoint");

    let rule = module.rules.iter().find(|rule| rule.at > at).filter(|_| at > module.at);
    let subject = rule.map_or(module.at, |rule| rule.at);
    if subject < at || module.imports.iter().any(|import| (at..subject).contains(&import.at)) {
        return Err("must stand above a rule or the package".into());
    }
    let implied = match rule {
        Some(_) if is_entrypoint => "document",
        Some(_) => "rule",
        None => "package",
    };
    let name = fields.entry("scope").or_insert(implied.into());
    let known = SCOPES.iter().find(|(own, _)| name == own);
    let &(name, scope) =
        known.ok_or("needs the scope `rule`, `document`, `package` or `subpackages`")?;
    if matches!(scope, Scope::Rule | Scope::Document) != rule.is_some() {
        let found = if rule.is_some() { "a rule" } else { "the package" };
        return Err(format!("has the scope `{name}`, but stands above {found}"));
    }
    if is_entrypoint && matches!(scope, Scope::Rule | Scope::Subpackages) {
        return Err("needs the scope `document` or `package` for `entrypoint`".into());
    }
    let names = module.package.iter().chain(rule.map(|rule| &rule.name));
    let keys = rule.iter().flat_map(|rule| &rule.path).map_while(|key| key.scalar().cloned());
    let path = names.map(|name| name.clone().into()).chain(keys).collect();
    Ok(Annotation { scope, subject, path, fields: fields.into() })
}

fn read_map(yaml: &str) -> Checked<Map<String, Json>> {
    if yaml.trim().is_empty() {
        return Err("is empty".into());
    }
    let mut first = Json::Null;
    tollgate_yaml::read(yaml, Duplicates::Refused, |document| {
        first = document.value;
        None
    })
    .map_err(|error| format!("is no map in YAML: {error}"))?;
    match first {
        Json::Object(map) => Ok(map),
        Json::Null => Ok(Map::new()),
        _ => Err("is no map in YAML".into()),
    }
}

/// The fields that OPA keeps, in their long forms, and without those that are empty.
fn fields(written: &Map<String, Json>) -> Checked<Map<String, Json>> {
    let mut fields = Map::new();
    for (key, value) in written.iter().filter(|(_, value)| !value.is_null()) {
        let list = |item: fn(&Json) -> Option<Json>| {
            value.as_array()?.iter().map(item).collect::<Option<Json>>()
        };
        let (field, wanted) = match key.as_str() {
            "scope" | "title" | "description" => (text(value), "a string"),
            "entrypoint" => (value.as_bool().map(Json::from), "true or false"),
            "custom" | "labels" | "compile" => (value.is_object().then(|| value.clone()), "a map"),
            "organizations" => (list(text), "a list of strings"),
            "authors" => (list(author), "a list of names, or of maps with `name` or `email`"),
            "related_resources" => (list(resource), "a list of URLs, or of maps with `ref`"),
            "schemas" => (list(schema), "a list of maps from a path to a schema"),
            _ => continue,
        };
        let field = field.ok_or_else(|| format!("needs {wanted} as `{key}`"))?;
        if key != "compile" && ![json!(""), json!(false), json!([]), json!({})].contains(&field) {
            fields.insert(key.clone(), field);
        }
    }
    Ok(fields)
}

/// Any scalar will do for a string.
fn text(value: &Json) -> Option<Json> {
    match value {
        Json::Array(_) | Json::Object(_) => None,
        Json::Null => Some("".into()),
        Json::String(_) => Some(value.clone()),
        _ => Some(value.to_string().into()),
    }
}

/// The parts that are not empty, if there is one.
fn present(parts: [(&str, Option<&str>); 2]) -> Option<Json> {
    let parts = parts.into_iter().map(|(key, part)| (key, part.unwrap_or_default().trim()));
    let parts: Vec<_> = parts.filter(|(_, part)| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.into_iter().collect())
}

/// The short form is `NAME <EMAIL>`, of which either may be left out.
fn author(value: &Json) -> Option<Json> {
    let Some(text) = value.as_str() else {
        return present([("name", value["name"].as_str()), ("email", value["email"].as_str())]);
    };
    let mut words: Vec<_> = text.split_whitespace().collect();
    let email = words.last()?.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    words.truncate(words.len() - usize::from(email.is_some()));
    present([("name", Some(&words.join(" "))), ("email", email)]).or(Some(json!({})))
}

fn resource(value: &Json) -> Option<Json> {
    let url = value.as_str().or(value["ref"].as_str().map(str::trim))?;
    Url::parse(url).ok().filter(|_| !url.is_empty())?;
    present([("ref", Some(url)), ("description", value["description"].as_str())])
}

fn schema(value: &Json) -> Option<Json> {
    let (path, schema) = value.as_object()?.iter().next()?;
    let is_reference =
        |names: &Vec<String>| names.len() > 1 || ["input", "data"].contains(&&**path);
    let path = syntax::parse_name(path).filter(is_reference)?;
    if schema.is_object() {
        return Some(json!({"path": path, "definition": schema}));
    }
    let name = syntax::parse_name(schema.as_str()?).filter(|names| names[0] == "schema")?;
    Some(json!({"path": path, "schema": name}))
}
