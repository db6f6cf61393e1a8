//! `Reads` gathers what a policy's JMESPath and patterns read, and checks each expression on the way.

use std::collections::BTreeSet;

use tollgate_cel::{Arena, Value};
use tollgate_kubernetes::{pointer, wildcard};

use super::sites::Site;
use crate::document::{Match, autogen};
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::extract::CONTAINER_LISTS;
use crate::interpreter::jmespath::{self, Tree};
use crate::interpreter::json::{self, Json};
use crate::interpreter::pattern::anchor;
use crate::interpreter::template::{masked, variables};

/// What every rule reads, to match.
const ALWAYS_READ: [&str; 4] = [
    "/metadata/name",
    "/metadata/generateName",
    "/metadata/namespace",
    "/metadata/ownerReferences/controller",
];

pub struct Reads {
    /// JSON Pointers into the object. The empty one stands for all of it.
    pub pointers: BTreeSet<String>,
    /// Whether they read the request's Namespace.
    pub namespace: bool,
    /// Whether they read the roles that the user is bound to.
    pub roles: bool,
    /// The regular expressions that they write out for `regex_match`.
    pub patterns: BTreeSet<String>,
}

impl Reads {
    pub fn new() -> Self {
        let mut reads = Self {
            pointers: BTreeSet::new(),
            namespace: false,
            roles: false,
            patterns: BTreeSet::new(),
        };
        ALWAYS_READ.iter().for_each(|pointer| reads.pointer(pointer));
        reads
    }

    pub fn pointer(&mut self, pointer: &str) {
        self.pointers.insert(pointer.into());
    }

    pub fn block(&mut self, block: &Match) {
        for filter in block.filters() {
            if filter.resources.annotations.is_some() {
                self.pointer("/metadata/annotations");
            }
            if filter.resources.selector.is_some() {
                self.pointer("/metadata/labels");
            }
            self.namespace |= filter.resources.namespace_selector.is_some();
            self.roles |= !filter.roles.is_empty() || !filter.cluster_roles.is_empty();
        }
    }

    pub fn images(&mut self) {
        let templates = autogen::FAMILIES.iter().map(|family| family.template);
        for template in templates.chain([&[][..]]) {
            for list in CONTAINER_LISTS {
                self.path(&[template, &["spec", list, "name"]].concat());
                self.path(&[template, &["spec", list, "image"]].concat());
            }
        }
    }

    pub fn site(&mut self, site: &Site) -> Result<()> {
        let arena = &Arena::new();
        match site {
            Site::Query(query) => self.expression(query),
            Site::Text(text) => self.text(text),
            Site::Message(text) => {
                // Kyverno gives up on a message whose variables fail, and still denies.
                self.text(text).ok();
                Ok(())
            }
            Site::Value(value) => self.value(json::open(Some(value), arena)?),
            Site::Pattern(pattern) => {
                let pattern = json::open(Some(pattern), arena)?;
                self.pattern(pattern, "")?;
                self.value(pattern)
            }
        }
    }

    fn path(&mut self, keys: &[&str]) {
        let pointer: String = keys.iter().map(|key| format!("/{}", pointer::escape(key))).collect();
        self.pointers.insert(pointer);
    }

    fn pattern(&mut self, pattern: Value, at: &str) -> Result<()> {
        let has_reference = |text: &str| {
            text.match_indices("$(")
                .any(|(at, _)| !text[..at].ends_with('\\') && text[at..].contains('/'))
        };
        if has_reference(pattern.text()) {
            return Err(invalid("Tollgate has no `$(…)` references; write a `{{ variable }}`"));
        }
        // A pointer cannot say which keys these stand for.
        let is_open = |(key, _): (&str, _)| {
            key.contains('{') || wildcard::has_any(key) || key.parse::<usize>().is_ok()
        };
        let is_leaf = pattern.members().next().is_none() && pattern.items().is_empty();
        if is_leaf || pattern.members().any(is_open) {
            self.pointer(at);
        }
        pattern.items().iter().try_for_each(|item| self.pattern(*item, at))?;
        pattern.members().try_for_each(|(key, inner)| {
            self.pattern(inner, &format!("{at}/{}", pointer::escape(anchor::split(key).1)))
        })
    }

    fn value(&mut self, value: Value) -> Result<()> {
        self.text(value.text())?;
        for (key, member) in value.members() {
            self.text(key)?;
            self.value(member)?;
        }
        value.items().iter().try_for_each(|item| self.value(*item))
    }

    fn text(&mut self, text: &str) -> Result<()> {
        variables(text).try_for_each(|variable| self.expression(variable.expression))
    }

    fn expression(&mut self, expression: &str) -> Result<()> {
        if expression.contains("regex_match") {
            self.patterns.extend(written_patterns(expression));
        }
        if variables(expression).next().is_some() {
            self.text(expression)?;
            return self.unfinished(expression);
        }
        let arena = Arena::new();
        let node = jmespath::parse(expression, &arena).map_err(|error| error.during(expression))?;
        let reads = jmespath::reads(node);
        reads.functions.iter().try_for_each(|name| check_function(name, expression))?;
        for path in &reads.paths {
            match path[..] {
                [] | ["request"] => self.pointer(""),
                ["request", "object" | "oldObject", ref keys @ ..] => self.path(keys),
                ["request", "roles" | "clusterRoles", ..] => self.roles = true,
                ["images", ..] => self.images(),
                _ => {}
            }
        }
        Ok(())
    }

    /// An expression with variables of its own has no tree until they are filled in. So it may read
    /// anything of the object, and its tokens must tell the rest.
    fn unfinished(&mut self, expression: &str) -> Result<()> {
        self.pointer("");
        let masked = masked(expression);
        let lexemes = jmespath::lexemes(&masked).map_err(|error| error.during(expression))?;
        for pair in lexemes.windows(2) {
            let [first, second] = [&pair[0], &pair[1]];
            let is_name = first.text.starts_with(|letter: char| letter.is_ascii_alphabetic());
            let is_written_out = expression[first.at..].starts_with(first.text);
            if second.text == "(" && is_name && is_written_out {
                check_function(first.text, expression)?;
            }
        }
        self.roles |= lexemes.windows(3).any(|run| {
            matches!([0, 1, 2].map(|at| run[at].text), ["request", ".", "roles" | "clusterRoles"])
        });
        Ok(())
    }
}

/// Each first argument of `regex_match` that is a string with no variable in it.
fn written_patterns(expression: &str) -> Vec<String> {
    let arena = &Arena::new();
    let masked = masked(expression);
    let mut patterns = Vec::new();
    for run in jmespath::lexemes(&masked).unwrap_or_default().windows(3) {
        let literal = &run[2];
        if [run[0].text, run[1].text] == ["regex_match", "("]
            && expression[literal.at..].starts_with(literal.text)
            && let Ok(Tree::Literal(Value::String(pattern))) = jmespath::parse(literal.text, arena)
        {
            patterns.push(pattern.to_owned());
        }
    }
    patterns
}

fn check_function(name: &str, expression: &str) -> Result<()> {
    if jmespath::is_known(name) {
        return Ok(());
    }
    Err(invalid(format!("{expression}: Tollgate has no function {name}")))
}
