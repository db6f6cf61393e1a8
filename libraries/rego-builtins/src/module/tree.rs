//! Writes a parsed module as OPA's syntax tree.

use serde_json::{Value, json};
use tollgate_rego::syntax::{
    Branch, Collection, Import, Iteration, Kind, Literal, Module, Rule, Statement, Term,
};

use super::nodes::{call, expression, node, path, scalar, set_unless_empty, sorted};

pub fn of(module: &Module) -> Value {
    let package = ["data"].into_iter().chain(module.package.iter().map(String::as_str));
    let mut tree = json!({"package": {"path": path(package)}});
    set_unless_empty(&mut tree, "imports", module.imports.iter().map(import).collect());
    let mut writer = Writer { wildcards: 0 };
    let mut rules = Vec::new();
    for chain in module.rules.chunk_by(|a, b| a.at == b.at) {
        let head = writer.head(&chain[0]);
        rules.extend(chain.iter().map(|rule| writer.rule(rule, head.clone())));
    }
    set_unless_empty(&mut tree, "rules", rules);
    tree
}

fn import(import: &Import) -> Value {
    let mut tree = json!({"path": node("ref", path(import.path.iter().map(String::as_str)))});
    if import.has_alias {
        tree["alias"] = import.name.as_str().into();
    }
    tree
}

/// Writes terms in the order of the source, in which OPA numbers each `_`.
struct Writer {
    wildcards: usize,
}

impl Writer {
    fn head(&mut self, rule: &Rule) -> Value {
        let mut head = json!({});
        let keys = self.terms(&rule.path);
        set_unless_empty(&mut head, "args", self.terms(&rule.parameters));
        let first = &rule.branches[0];
        if rule.adds_member {
            head["key"] = self.term(&first.value);
        } else {
            self.set_value(&mut head, first);
        }
        // OPA also gives a head such as `a[b]` the fields that it had before heads could be longer.
        let has_body = !first.body.is_empty();
        let is_short = keys.len() == 1 && !rule.adds_member && !rule.is_default;
        let is_bare_value = is_short && !has_body && !rule.is_called;
        if is_bare_value || (is_short && !rule.is_called && rule.path[0].scalar().is_none()) {
            head["key"] = keys[0].clone();
        }
        let has_value = first.sign.is_some() || rule.is_called;
        if keys.is_empty() || is_bare_value || (is_short && has_body && has_value) {
            head["name"] = rule.name.as_str().into();
        }
        head["ref"] = [node("var", rule.name.as_str())].into_iter().chain(keys).collect();
        head
    }

    fn set_value(&mut self, head: &mut Value, branch: &Branch) {
        head["value"] = self.term(&branch.value);
        match (branch.sign, head.as_object_mut()) {
            (Some(":="), Some(fields)) => _ = fields.insert("assign".into(), true.into()),
            (Some(_), Some(fields)) => _ = fields.remove("assign"),
            _ => {}
        }
    }

    /// Each `else` is a rule within the one before it.
    fn rule(&mut self, rule: &Rule, mut head: Value) -> Value {
        let mut branches = Vec::new();
        for (index, branch) in rule.branches.iter().enumerate() {
            if index > 0 {
                set_unless_empty(&mut head, "args", self.terms(&rule.parameters));
                self.set_value(&mut head, branch);
            }
            let body = match branch.body.is_empty() {
                true => vec![expression(node("boolean", true))].into(),
                false => self.body(&branch.body),
            };
            branches.push(Value::from_iter([("head", head.clone()), ("body", body)]));
        }
        let nest = |inner, mut outer: Value| {
            outer["else"] = inner;
            outer
        };
        let mut tree = branches.into_iter().rev().reduce(nest).unwrap_or_default();
        if rule.is_default {
            tree["default"] = true.into();
        }
        tree
    }

    fn body(&mut self, body: &[Literal]) -> Value {
        let numbered = |(index, literal): (usize, _)| {
            let mut line = self.literal(literal);
            line["index"] = index.into();
            line
        };
        body.iter().enumerate().map(numbered).collect()
    }

    fn literal(&mut self, literal: &Literal) -> Value {
        let mut line = self.statement(&literal.statement);
        let replacement = |(target, value): &(Term, Term)| {
            Value::from_iter([("target", self.term(target)), ("value", self.term(value))])
        };
        set_unless_empty(&mut line, "with", literal.with.iter().map(replacement).collect());
        line
    }

    fn statement(&mut self, statement: &Statement) -> Value {
        expression(match statement {
            Statement::Term(term) => self.term(term),
            Statement::Assign(a, b) => call(["assign"], self.terms([a, b])),
            Statement::Unify(a, b) => call(["eq"], self.terms([a, b])),
            Statement::Not(negated) => {
                let mut line = self.statement(negated);
                line["negated"] = true.into();
                return line;
            }
            Statement::NotBody { body, is_braced } => {
                let mut not = json!({"type": "not", "explicit_body": is_braced});
                not["body"] = self.body(body);
                not
            }
            Statement::Some(names) => json!({"symbols": self.terms(names)}),
            Statement::SomeIn(iteration) => {
                let name = if iteration.key.is_some() { "member_3" } else { "member_2" };
                let operands = self.terms(iteration.patterns().chain([&iteration.domain]));
                Value::from_iter([("symbols", vec![call(["internal", name], operands)])])
            }
            Statement::Every(Iteration { key, value, domain }, body) => Value::from_iter([
                ("key", key.as_ref().map(|key| self.term(key)).unwrap_or_default()),
                ("value", self.term(value)),
                ("domain", self.term(domain)),
                ("body", self.body(body)),
            ]),
        })
    }

    fn terms<'t>(&mut self, terms: impl IntoIterator<Item = &'t Term>) -> Vec<Value> {
        terms.into_iter().map(|term| self.term(term)).collect()
    }

    fn term(&mut self, term: &Term) -> Value {
        match &term.kind {
            Kind::Scalar(value) => scalar(value),
            Kind::Name(name) if name == "input" || name == "data" => node("ref", path([&**name])),
            Kind::Name(name) => self.variable(name),
            Kind::Ref(head, keys) => {
                let head = match &head.kind {
                    Kind::Name(name) => self.variable(name),
                    _ => self.term(head),
                };
                node("ref", Value::from_iter([head].into_iter().chain(self.terms(keys))))
            }
            Kind::Collection(Collection::Array, items) => node("array", self.terms(items)),
            Kind::Collection(Collection::Set, items) => {
                node("set", sorted(self.terms(items), |item| item))
            }
            Kind::Collection(Collection::Object, terms) => {
                let entries = terms.chunks(2).map(|entry| self.terms(entry).into()).collect();
                node("object", sorted(entries, |entry| &entry[0]))
            }
            Kind::Comprehension(collection, head, body) => {
                let (kind, fields) = match collection {
                    Collection::Array => ("arraycomprehension", &["term"][..]),
                    Collection::Set => ("setcomprehension", &["term"][..]),
                    Collection::Object => ("objectcomprehension", &["key", "value"][..]),
                };
                let head = fields.iter().copied().zip(self.terms(head));
                node(kind, Value::from_iter(head.chain([("body", self.body(body))])))
            }
            Kind::Call(name, arguments) => {
                call(name.iter().map(String::as_str), self.terms(arguments))
            }
            Kind::Operator(name, operands) => call(name.split('.'), self.terms(operands)),
            Kind::Template { parts, is_raw } => self.template(parts, *is_raw),
        }
    }

    fn variable(&mut self, name: &str) -> Value {
        if name != "_" {
            return node("var", name);
        }
        self.wildcards += 1;
        node("var", format!("${}", self.wildcards - 1))
    }

    /// Text and expressions take turns in `parts`.
    fn template(&mut self, parts: &[Literal], is_raw: bool) -> Value {
        let mut written = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let Statement::Term(term) = &part.statement else { continue };
            match term.scalar() {
                Some(text) if index % 2 == 0 && text.as_str() == Some("") => {}
                Some(value) => written.push(scalar(value)),
                None => written.push(self.literal(part)),
            }
        }
        let parts = if written.is_empty() { Value::Null } else { written.into() };
        node("templatestring", Value::from_iter([("multi_line", is_raw.into()), ("parts", parts)]))
    }
}
