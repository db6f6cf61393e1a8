//! A `Scope` is the request, and the variables that an expression can see at one place in a rule.
//!
//! Each variable is worked out when an expression first names it.

use std::cell::Cell;

use tollgate_cel::{Arena, Value};

use crate::cluster::Cluster;
use crate::error::{Result, invalid};
use crate::image;
use crate::jmespath::{self, Evaluator, Path};
use crate::json::{self, Json};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub cluster: &'a Cluster<'a>,
    pub envelope: Value<'a>,
    pub object: Value<'a>,
    pub old_object: Value<'a>,
    pub operation: &'a str,
    pub rule: Value<'a>,
    /// What one of Kyverno's tests gives in place of the cluster. It is null for a real request.
    pub test: Value<'a>,
    pub bindings: Option<&'a Binding<'a>>,
}

pub type Load = for<'a> fn(Scope<'a>, Value<'a>) -> Result<Value<'a>>;

pub struct Binding<'a> {
    name: &'a str,
    source: Value<'a>,
    load: Load,
    loaded: Cell<Option<Value<'a>>>,
    outer: Scope<'a>,
}

impl<'a> Scope<'a> {
    pub fn arena(self) -> &'a Arena {
        self.cluster.arena
    }

    /// The object, or the one that is being deleted.
    pub fn resource(self) -> Value<'a> {
        if self.object.is_null() { self.old_object } else { self.object }
    }

    pub fn with(self, name: &'a str, value: Value<'a>) -> Self {
        self.deferring(name, value, |_, value| Ok(value))
    }

    pub fn deferring(self, name: &'a str, source: Value<'a>, load: Load) -> Self {
        let binding = Binding { name, source, load, loaded: Cell::new(None), outer: self };
        Self { bindings: Some(self.arena().alloc(binding)), ..self }
    }

    /// Evaluates JMESPath on the variables.
    pub fn query(self, expression: &'a str) -> Result<Value<'a>> {
        let node = jmespath::parse(expression, self.arena())?;
        let paths = jmespath::reads(node).paths;
        let mut variables = Vec::new();
        for name in paths.iter().map(|path| path.first().copied().unwrap_or("request")) {
            if variables.iter().all(|(known, _)| *known != name) {
                variables.extend(self.variable(name, &paths)?.map(|value| (name, value)));
            }
        }
        Evaluator { arena: self.arena(), now: &|| self.cluster.host.now() }
            .eval(node, json::map(variables, self.arena()))
    }

    /// Evaluates JMESPath on one value.
    pub fn search(self, expression: &'a str, value: Value<'a>) -> Result<Value<'a>> {
        let node = jmespath::parse(expression, self.arena())?;
        Evaluator { arena: self.arena(), now: &|| self.cluster.host.now() }.eval(node, value)
    }

    /// `field` is `roles` or `clusterRoles`.
    pub fn roles(self, field: &str) -> Result<Value<'a>> {
        let kind = if field == "roles" { "Role" } else { "ClusterRole" };
        if self.test.is_null() {
            self.cluster.roles(self.envelope.at("userInfo"), kind)
        } else {
            Ok(self.test.at(field))
        }
    }

    fn variable(self, name: &str, paths: &[Path]) -> Result<Option<Value<'a>>> {
        let mut bindings = std::iter::successors(self.bindings, |binding| binding.outer.bindings);
        if let Some(binding) = bindings.find(|binding| binding.name == name) {
            if binding.loaded.get().is_none() {
                let loaded = (binding.load)(binding.outer, binding.source);
                binding.loaded.set(Some(
                    loaded.map_err(|error| error.during(format_args!("context entry {name}")))?,
                ));
            }
            return Ok(binding.loaded.get());
        }
        let user = self.envelope.at("userInfo").at("username").text();
        let account = || {
            user.strip_prefix("system:serviceaccount:")
                .and_then(|it| it.split_once(':'))
                .unwrap_or_default()
        };
        let own = match name {
            "request" => Some(self.request(paths)?),
            "serviceAccountNamespace" => Some(Value::String(account().0)),
            "serviceAccountName" => Some(Value::String(account().1)),
            "images" => {
                let sites =
                    image::sites(self.resource(), self.rule.at("imageExtractors"), self.arena());
                (!sites.is_empty()).then(|| image::variable(&sites, self.arena())).transpose()?
            }
            _ => None,
        };
        let rule = self
            .rule
            .at("name")
            .text()
            .trim_start_matches("autogen-cronjob-")
            .trim_start_matches("autogen-");
        let given = [self.test.at("values"), self.test.at("rules").at(rule)]
            .into_iter()
            .filter_map(|values| values.field(name));
        Ok(own.into_iter().chain(given).reduce(|base, over| json::merged(base, over, self.arena())))
    }

    /// Only the fields that are read, since the roles take look-ups.
    fn request(self, paths: &[Path]) -> Result<Value<'a>> {
        let is_named = |field: &str| paths.iter().any(|path| path.starts_with(&["request", field]));
        let is_whole = paths.iter().any(|path| matches!(path[..], [] | ["request"]));
        let own = [
            ("object", self.object),
            ("oldObject", self.old_object),
            ("operation", Value::String(self.operation)),
        ];
        let mut fields: Vec<_> = self
            .envelope
            .members()
            .chain(own)
            .filter(|(field, _)| is_whole || is_named(field))
            .collect();
        for field in ["roles", "clusterRoles"].into_iter().filter(|field| is_named(field)) {
            fields.push((field, self.roles(field)?));
        }
        Ok(json::map(fields, self.arena()))
    }

    /// The scope of one turn of a `foreach`, which lies within `nesting` others.
    pub fn at_element(self, element: Value<'a>, index: usize, nesting: usize) -> Self {
        let (index, numbered) = (Value::Int(index as i64), |name| {
            &*self.arena().alloc_str(&format!("{name}{nesting}"))
        });
        self.with("element", element)
            .with(numbered("element"), element)
            .with("elementIndex", index)
            .with(numbered("elementIndex"), index)
    }

    /// What a `foreach` goes through. A value that is no list counts as one item.
    pub fn elements(self, each: Value<'a>) -> Result<&'a [Value<'a>]> {
        Ok(
            match self.query(each.at("list").as_text().ok_or_else(|| invalid("it has no list"))?)? {
                Value::List(items) => items,
                one => self.arena().alloc([one]),
            },
        )
    }
}
