//! `Needs` gathers what a policy's rules read and ask for, and checks each expression on the way.

use std::collections::BTreeSet;

use tollgate_cel::{Arena, Value};

use crate::error::{Result, invalid};
use crate::json::Json;
use crate::pattern::anchor;
use crate::template::{Piece, pieces};
use crate::{jmespath, wildcard};

const TEMPLATES: [&str; 3] = ["", "/spec/template", "/spec/jobTemplate/spec/template"];

#[derive(Default)]
pub struct Needs {
    /// JSON Pointers into the object. The empty one stands for all of it.
    pub reads: BTreeSet<String>,
    pub namespace: bool,
    pub roles: bool,
}

impl Needs {
    /// Notes one field of the settings, which is in a part of that name.
    pub fn field(&mut self, part: &str, field: &str, value: Value) -> Result<()> {
        match (part, field) {
            ("rule", "cel") | ("exception", "matchConditions") => return Ok(()),
            (_, "list") => return self.expression(value.text()),
            (_, "jmesPath") => return self.expression(value.text()),
            // Kyverno gives up on a message whose variables fail, and still denies.
            (_, "message") => return self.variables(value).or(Ok(())),
            (_, "roles" | "clusterRoles") => self.roles = true,
            ("resources", "annotations") => self.read("/metadata/annotations"),
            ("selector" | "requirement", _) => self.read("/metadata/labels"),
            ("podSecurity", _) => {
                ["/spec", "/metadata/annotations"].iter().for_each(|it| self.read(it))
            }
            ("images", _) => self.images(),
            ("rule", "imageExtractors") => self.read(""),
            (_, "pattern" | "anyPattern") => self.pattern(value, "")?,
            _ => {}
        }
        self.variables(value)
    }

    pub fn read(&mut self, pointer: &str) {
        self.reads.insert(pointer.into());
    }

    fn images(&mut self) {
        for (template, list) in TEMPLATES.iter().flat_map(|it| {
            ["containers", "initContainers", "ephemeralContainers"].map(|list| (it, list))
        }) {
            self.reads
                .extend(["name", "image"].map(|field| format!("{template}/spec/{list}/{field}")));
        }
    }

    fn pattern(&mut self, pattern: Value, pointer: &str) -> Result<()> {
        let has_reference = |text: &str| {
            text.match_indices("$(")
                .any(|(at, _)| !text[..at].ends_with('\\') && text[at..].contains('/'))
        };
        if has_reference(pattern.text()) {
            return Err(invalid("Tollgate has no `$(…)` references; write a `{{ variable }}`"));
        }
        let is_open = |(key, _): (&str, _)| {
            key.contains('{') || wildcard::has_any(key) || key.parse::<usize>().is_ok()
        };
        if pattern.members().any(is_open)
            || (pattern.members().next().is_none() && pattern.items().is_empty())
        {
            self.read(pointer);
        }
        pattern.items().iter().try_for_each(|item| self.pattern(*item, pointer))?;
        pattern.members().try_for_each(|(key, inner)| {
            self.pattern(inner, &format!("{pointer}/{}", escaped(anchor::split(key).1)))
        })
    }

    fn variables(&mut self, value: Value) -> Result<()> {
        for piece in value.members().map(|(key, _)| key).chain([value.text()]).flat_map(pieces) {
            if let Piece::Variable(expression) = piece {
                self.expression(expression)?;
            }
        }
        value
            .members()
            .map(|(_, member)| member)
            .chain(value.items().iter().copied())
            .try_for_each(|it| self.variables(it))
    }

    fn expression(&mut self, expression: &str) -> Result<()> {
        // What it will be is not known until its own variables are filled in.
        if pieces(expression).any(|piece| matches!(piece, Piece::Variable(_))) {
            self.read("");
            self.roles |=
                expression.contains("request.roles") || expression.contains("request.clusterRoles");
            return self.variables(Value::String(expression));
        }
        let arena = Arena::new();
        let reads = jmespath::reads(
            jmespath::parse(expression, &arena).map_err(|error| error.during(expression))?,
        );
        if let Some(name) = reads.functions.iter().find(|name| !jmespath::is_known(name)) {
            return Err(invalid(format!("{expression}: Tollgate has no function {name}")));
        }
        for path in &reads.paths {
            match path[..] {
                [] | ["request"] => self.read(""),
                ["request", "object" | "oldObject", ref keys @ ..] => self
                    .read(&keys.iter().map(|key| format!("/{}", escaped(key))).collect::<String>()),
                ["request", "roles" | "clusterRoles", ..] => self.roles = true,
                ["images", ..] => self.images(),
                _ => {}
            }
        }
        Ok(())
    }
}

fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
