//! Parses a module: its package, its imports and its rules.

use super::cursor::{FUTURE_KEYWORDS, Parser, Result, word};
use super::{Body, Branch, Collection, Import, Kind, Module, Rule, Statement, Term, Version};
use crate::builtins::Builtin;
use crate::error::{Position, Problem};

/// Parses the module whose first byte is at `start`.
pub(crate) fn parse(text: &str, start: Position, version: Version) -> Result<Module> {
    Parser::new(text, start, version).module()
}

/// Why a text gives no module.
pub enum Unparsed {
    Invalid,
    /// It may be valid, but nests over [`super::MAX_DEPTH`] levels.
    TooDeep,
}

/// Parses a module that is not to be compiled. Its positions are offsets in the text.
pub fn parse_alone(text: &str, version: Version) -> std::result::Result<Module, Unparsed> {
    let mut parser = Parser::new(text, 0, version);
    let module = parser.module();
    module.map_err(|_| if parser.has_given_up() { Unparsed::TooDeep } else { Unparsed::Invalid })
}

/// The parts of a text such as `a.b["c"]`.
pub(crate) fn parse_name(text: &str) -> Option<Vec<String>> {
    let mut parser = Parser::new(text, 0, Version::V1);
    parser.dotted_name().ok().filter(|_| parser.ahead().is_empty())
}

/// A rule's head, as it was written.
#[derive(Clone)]
struct Head {
    at: Position,
    name: String,
    path: Vec<Term>,
    parameters: Option<Vec<Term>>,
    sign: Option<&'static str>,
    value: Option<Term>,
    has_contains: bool,
}

fn truth(at: Position) -> Term {
    Term { at, kind: Kind::Scalar(true.into()) }
}

impl Parser<'_> {
    fn module(&mut self) -> Result<Module> {
        let at = self.position();
        if !self.eat_keyword("package") {
            return Err(self.expected("`package`"));
        }
        let package = self.dotted_name()?;
        let mut imports = Vec::new();
        let mut rules = Vec::new();
        while !self.ahead().is_empty() {
            let at = self.position();
            if self.eat_keyword("import") {
                imports.push(self.import(at)?);
            } else {
                rules.extend(self.nested(Parser::rules)?);
            }
        }
        // This takes the comments after the last token.
        self.advance(0);
        let comments = std::mem::take(&mut self.comments);
        Ok(Module { at, package, comments, imports, rules, version: self.version })
    }

    fn eat_sign(&mut self) -> Option<&'static str> {
        [":=", "="].into_iter().find(|sign| self.eat(sign))
    }

    fn dotted_name(&mut self) -> Result<Vec<String>> {
        let at = self.position();
        let first = word(self.ahead());
        if first.is_empty() {
            return Err(self.expected("a name"));
        }
        self.advance(first.len());
        let term = self.nested(|it| it.suffixes(Term { at, kind: Kind::Name(first.into()) }))?;
        term.dotted_name()
            .ok_or_else(|| Problem::new(at, "each part of this name must be a string"))
    }

    fn import(&mut self, at: Position) -> Result<Import> {
        let path = self.dotted_name()?;
        let alias = if self.eat_keyword("as") { Some(self.name("a name")?) } else { None };
        let parts: Vec<_> = path.iter().map(String::as_str).collect();
        let future = |name: &str| FUTURE_KEYWORDS.into_iter().find(|it| *it == name);
        match parts[..] {
            ["data" | "input", ..] => {}
            ["future" | "rego", ..] if alias.is_some() => {
                return Err(Problem::new(at, "this import takes no `as`"));
            }
            ["future", "keywords"] => self.future_keywords = FUTURE_KEYWORDS.into(),
            ["future", "keywords", "not"] => {
                self.future_keywords = FUTURE_KEYWORDS.into();
                self.negates_bodies = true;
            }
            ["future", "keywords", "every"] => self.future_keywords.extend(["every", "in"]),
            ["future", "keywords", name] if future(name).is_some() => {
                self.future_keywords.extend(future(name));
            }
            ["rego", "v1"] => {
                self.future_keywords = FUTURE_KEYWORDS.into();
                self.version = Version::V1;
            }
            _ => {
                let known = "a path below `data` or `input`, `future.keywords` or `rego.v1`";
                return Err(Problem::new(at, format!("an import must be {known}")));
            }
        }
        let has_alias = alias.is_some();
        let name = alias.unwrap_or_else(|| path[path.len() - 1].clone());
        Ok(Import { at, path, name, has_alias })
    }

    fn sees_value_or_body(&self) -> bool {
        self.keyword() == Some("if") || [":=", "=", "{"].iter().any(|it| self.sees(it))
    }

    fn head(&mut self) -> Result<Head> {
        let at = self.position();
        let name = self.name("a rule")?;
        // Only here may a space stand before the first bracket.
        if self.sees("(") || self.sees("[") {
            self.advance(0);
        }
        let term = self.suffixes(Term { at, kind: Kind::Name(name.clone()) })?;
        let key = |key: &String| Term { at, kind: Kind::Scalar(key.clone().into()) };
        let (path, parameters) = match term.kind {
            Kind::Name(_) => (Vec::new(), None),
            Kind::Ref(head, keys) if matches!(head.kind, Kind::Name(_)) => (keys, None),
            Kind::Call(names, _)
                if Builtin::find(&names.join(".")).is_some() && !self.sees_value_or_body() =>
            {
                return Err(Problem::new(at, "a call of a builtin cannot stand outside a rule"));
            }
            Kind::Call(names, parameters) => {
                (names[1..].iter().map(key).collect(), Some(parameters))
            }
            _ => return Err(Problem::new(at, "this cannot be the head of a rule")),
        };
        let has_contains = parameters.is_none() && self.eat_keyword("contains");
        let sign = if has_contains { None } else { self.eat_sign() };
        let has_value = has_contains || sign.is_some();
        let value = if has_value { Some(self.expression()?) } else { None };
        Ok(Head { at, name, path, parameters, sign, value, has_contains })
    }

    /// One rule, and one more for each body that is chained to it.
    fn rules(&mut self) -> Result<Vec<Rule>> {
        let is_default = self.eat_keyword("default");
        let mut head = self.head()?;
        let has_if = !is_default && self.eat_keyword("if");
        let has_body = has_if || (!is_default && self.sees("{"));
        let is_v0_set =
            !has_if && head.value.is_none() && head.parameters.is_none() && head.path.len() == 1;
        // A function or a default with no value is true.
        let is_bare = !has_body && head.value.is_none() && head.parameters.is_none() && !is_default;
        let refusal = match self.version {
            _ if (is_bare && head.path.is_empty()) || (is_default && is_v0_set) => {
                return Err(self.expected("a value or a body"));
            }
            Version::V1 if is_v0_set => "Rego v1 needs `contains` in a rule that makes a set",
            Version::V1 if has_body && !has_if => "Rego v1 needs `if` before a rule's body",
            Version::V1 if is_bare => "this rule needs a value or a body",
            _ => "",
        };
        if !refusal.is_empty() {
            return Err(Problem::new(
                head.at,
                format!("{refusal}; for Rego v0, set `version: v0`"),
            ));
        }
        if is_v0_set {
            head.value = head.path.pop();
            head.has_contains = true;
        }
        let body = if has_body { self.rule_body(has_if)? } else { Vec::new() };
        let mut rules = vec![Rule { is_default, ..rule(head.clone(), body) }];
        while rules[0].branches.iter().all(|it| !it.body.is_empty())
            && self.keyword() == Some("else")
        {
            // Without `if`, Rego v0 takes `a.b` for one key of the object `a`.
            let is_v0_key = !has_if && head.parameters.is_none() && head.path.len() == 1;
            let has_variable = head.path.iter().any(|key| key.scalar().is_none());
            if head.has_contains || is_v0_key || has_variable {
                let message = "`else` needs a rule with one value and no variable in its name";
                return Err(Problem::new(self.position(), message));
            }
            rules[0].branches.push(self.else_branch()?);
        }
        while has_body && rules[0].branches.len() == 1 && self.eat("{") {
            rules.push(rule(head.clone(), self.body("}")?));
        }
        Ok(rules)
    }

    /// After `if`, one literal needs no braces. Braces that could be a set's are a body's.
    fn rule_body(&mut self, has_if: bool) -> Result<Body> {
        let braced = |parser: &mut Self| parser.expect("{").and_then(|()| parser.body("}"));
        if !has_if {
            return braced(self);
        }
        let alone = |parser: &mut Self| {
            let literal = parser.literal()?;
            match &literal.statement {
                Statement::Term(Term { kind: Kind::Collection(Collection::Set, _), at }) => {
                    Err(Problem::new(*at, "expected a body, but found a set"))
                }
                _ => Ok(vec![literal]),
            }
        };
        self.either(alone, braced)
    }

    fn else_branch(&mut self) -> Result<Branch> {
        let at = self.position();
        self.eat_keyword("else");
        let sign = self.eat_sign();
        let has_value = sign.is_some();
        let value = if has_value { self.expression()? } else { truth(at) };
        let has_if = self.eat_keyword("if");
        let body = if self.eat("{") {
            self.body("}")?
        } else if has_if {
            vec![self.literal()?]
        } else if has_value {
            Vec::new()
        } else {
            return Err(self.expected("a value or a body"));
        };
        Ok(Branch { sign, value, body })
    }
}

fn rule(head: Head, body: Body) -> Rule {
    let value = head.value.unwrap_or_else(|| truth(head.at));
    Rule {
        at: head.at,
        is_default: false,
        name: head.name,
        path: head.path,
        is_called: head.parameters.is_some(),
        parameters: head.parameters.unwrap_or_default(),
        adds_member: head.has_contains,
        branches: vec![Branch { sign: head.sign, value, body }],
    }
}
