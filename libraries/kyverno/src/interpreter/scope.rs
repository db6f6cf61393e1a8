//! A `Scope` is the request, and the variables that an expression can see at one place in a rule.
//!
//! Each variable is worked out when an expression first names it.

use std::cell::Cell;

use tollgate_cel::{Arena, Value};

use super::cluster::{Cluster, RoleKind, service_account};
use super::error::Result;
use super::extract;
use super::jmespath::{self, Path};
use super::json::{self, Json};
use crate::document::{ContextEntry, Rule, autogen};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub cluster: &'a Cluster<'a>,
    pub envelope: Value<'a>,
    pub object: Value<'a>,
    pub old_object: Value<'a>,
    pub operation: &'a str,
    pub rule: &'a Rule,
    /// What one of Kyverno's tests gives in place of the cluster. It is null for a real request.
    pub test: Value<'a>,
    pub bindings: Option<&'a Binding<'a>>,
}

pub type Load = for<'a> fn(Scope<'a>, &'a ContextEntry) -> Result<Value<'a>>;

pub struct Binding<'a> {
    name: &'a str,
    state: Cell<State<'a>>,
    outer: Scope<'a>,
}

#[derive(Clone, Copy)]
enum State<'a> {
    Deferred(&'a ContextEntry, Load),
    Known(Value<'a>),
}

impl<'a> Binding<'a> {
    fn value(&self) -> Result<Value<'a>> {
        let value = match self.state.get() {
            State::Known(value) => value,
            State::Deferred(entry, load) => load(self.outer, entry)
                .map_err(|error| error.during(format_args!("context entry {}", self.name)))?,
        };
        self.state.set(State::Known(value));
        Ok(value)
    }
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
        self.bind(name, State::Known(value))
    }

    /// `load` runs when an expression first names the entry.
    pub fn deferring(self, entry: &'a ContextEntry, load: Load) -> Self {
        self.bind(&entry.name, State::Deferred(entry, load))
    }

    fn bind(self, name: &'a str, state: State<'a>) -> Self {
        let binding = Binding { name, state: Cell::new(state), outer: self };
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
        self.cluster.eval(node, json::map(variables, self.arena()))
    }

    /// Evaluates JMESPath on one value.
    pub fn search(self, expression: &'a str, value: Value<'a>) -> Result<Value<'a>> {
        self.cluster.search(expression, value)
    }

    pub fn roles(self, kind: RoleKind) -> Result<Value<'a>> {
        if self.test.is_null() {
            self.cluster.roles(self.envelope.at("userInfo"), kind)
        } else {
            Ok(self.test.at(kind.field()))
        }
    }

    fn variable(self, name: &str, paths: &[Path]) -> Result<Option<Value<'a>>> {
        let mut bindings = std::iter::successors(self.bindings, |binding| binding.outer.bindings);
        if let Some(binding) = bindings.find(|binding| binding.name == name) {
            return binding.value().map(Some);
        }
        let user = self.envelope.at("userInfo").at("username").text();
        let account = || service_account(user).unwrap_or_default();
        let own = match name {
            "request" => Some(self.request(paths)?),
            "serviceAccountNamespace" => Some(Value::String(account().0)),
            "serviceAccountName" => Some(Value::String(account().1)),
            "images" => {
                let sites = extract::sites(*self.cluster, self.rule, self.resource())?;
                (!sites.is_empty()).then(|| extract::variable(&sites, self.arena())).transpose()?
            }
            _ => None,
        };
        let of_rule = self.test.at("rules").at(autogen::original_name(&self.rule.name));
        let given = [self.test.at("values"), of_rule].into_iter();
        let given = given.filter_map(|values| values.field(name));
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
        for kind in [RoleKind::Role, RoleKind::ClusterRole] {
            if is_named(kind.field()) {
                fields.push((kind.field(), self.roles(kind)?));
            }
        }
        Ok(json::map(fields, self.arena()))
    }

    /// The scope of one turn of a `foreach`, which lies within `nesting` others.
    pub fn at_element(self, element: Value<'a>, index: usize, nesting: usize) -> Self {
        let index = Value::Int(index as i64);
        let numbered = |name| &*self.arena().alloc_str(&format!("{name}{nesting}"));
        self.with("element", element)
            .with(numbered("element"), element)
            .with("elementIndex", index)
            .with(numbered("elementIndex"), index)
    }

    /// What a `foreach` goes through. A value that is no list counts as one item.
    pub fn elements(self, list: &'a str) -> Result<&'a [Value<'a>]> {
        Ok(match self.query(list)? {
            Value::List(items) => items,
            one => self.arena().alloc([one]),
        })
    }
}
