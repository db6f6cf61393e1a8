//! This module derives from match conditions one that a webhook entry can carry.
//!
//! The API server has fewer variables and functions, checks types, and takes an error for a failed
//! call. So the result is written anew, from the tests on names, users and labels that are sure to
//! mean the same there, each behind a check that its fields are present. Any other part of a
//! condition is taken to hold. It is false only where some condition is false, and cannot fail.

use crate::code::Op;
use crate::syntax::{Expr, Kind, parse};

const MAX_BYTES: usize = 4 << 10;
/// Well within what Kubernetes' parser takes.
const MAX_DEPTH: usize = 12;

/// The strings of the envelope that a review has just as the API server's own conditions do. The
/// versions in `request.resource` and `request.kind` are not, since it may convert the object.
const ALWAYS_PRESENT: [&str; 5] = [
    "request.operation",
    "request.kind.group",
    "request.kind.kind",
    "request.resource.group",
    "request.resource.resource",
];
const SOMETIMES_PRESENT: [&str; 11] = [
    "request.name",
    "request.namespace",
    "request.subResource",
    "request.userInfo.username",
    "request.requestSubResource",
    "request.requestKind.group",
    "request.requestKind.version",
    "request.requestKind.kind",
    "request.requestResource.group",
    "request.requestResource.version",
    "request.requestResource.resource",
];
/// Events are converted between two groups.
const HAS_ITS_OWN_GROUP: &str = r#"request.resource.resource != "events""#;

/// One line of CEL for the API server that holds wherever all the `conditions` may. None if nothing
/// can be said. Unless it `reads_objects`, it tests only `request`.
pub fn precondition<'a>(
    conditions: impl IntoIterator<Item = &'a str>,
    reads_objects: bool,
) -> Option<String> {
    let reader = Reader { reads_objects, variable: None };
    let each =
        conditions.into_iter().filter_map(|source| reader.may_be(true, &parse(source).ok()?, 0));
    let mut size = 0;
    let fitting = each.take_while(|text| {
        size += text.len();
        size <= MAX_BYTES
    });
    joined(fitting.collect(), " && ")
}

#[derive(Clone, Copy)]
struct Reader<'s> {
    reads_objects: bool,
    /// The variable of the enclosing macro, which stands for one of the user's groups.
    variable: Option<&'s str>,
}

/// CEL that gives what the user's expression does, provided that the guards hold.
struct Guarded {
    guards: Vec<String>,
    text: String,
}

struct Path {
    /// The names that lead to it, such as `object.metadata.labels`, with `*` for a map's key.
    shape: String,
    text: String,
    /// Without these the user's expression fails.
    required: Vec<String>,
    /// Without these it gives an empty optional.
    optional: Vec<String>,
    is_optional: bool,
    /// Whether its last step added the last of those checks.
    may_be_absent: bool,
}

impl<'s> Reader<'s> {
    /// CEL that is false only if `expr` surely gives the opposite of `outcome`. None stands for true.
    fn may_be(self, outcome: bool, expr: &Expr<'s>, depth: usize) -> Option<String> {
        let operands =
            |outcome| expr.children.iter().map(move |it| self.may_be(outcome, it, depth + 1));
        match expr.kind {
            _ if depth > MAX_DEPTH => None,
            Kind::Call("!") => operands(!outcome).next()?,
            // One operand decides, whatever errors the others have.
            Kind::Plain(op @ (Op::And | Op::Or)) if (op == Op::And) == outcome => {
                joined(operands(outcome).flatten().collect(), " && ")
            }
            Kind::Plain(Op::And | Op::Or) => {
                joined(operands(outcome).collect::<Option<_>>()?, " || ")
            }
            _ => {
                let Guarded { guards, text } = self.test(expr)?;
                let test = if outcome { text } else { format!("!({text})") };
                let unsure = joined(guards, " && ").map(|all| format!("!({all})"));
                joined(unsure.into_iter().chain([test]).collect(), " || ")
            }
        }
    }

    fn test(self, expr: &Expr<'s>) -> Option<Guarded> {
        match (&expr.kind, &expr.children[..]) {
            (Kind::Call(operator @ ("==" | "!=")), [left, right]) => {
                let (value, other) =
                    if literal(left).is_some() { (right, left) } else { (left, right) };
                let other = literal(other)?;
                Some(self.string(value)?.map(|value| format!("{value} {operator} {other}")))
            }
            (Kind::Call("in"), [value, list]) if list.kind == Kind::Plain(Op::List) => {
                let items = list.children.iter().map(literal).collect::<Option<Vec<_>>>()?;
                Some(self.string(value)?.map(|value| format!("{value} in [{}]", items.join(", "))))
            }
            (Kind::Call("in"), [item, holder]) => {
                let item = literal(item)?;
                let holder = self.path(holder).filter(|it| it.is_groups() || it.is_map())?;
                Some(holder.value()?.map(|holder| format!("{item} in {holder}")))
            }
            (Kind::Method(name @ ("startsWith" | "endsWith" | "contains")), [value, part]) => {
                let part = literal(part)?;
                Some(self.string(value)?.map(|value| format!("{value}.{name}({part})")))
            }
            (Kind::Method(name @ ("exists" | "all")), [groups, variable, body]) => {
                let Kind::Name(variable) = variable.kind else { return None };
                let body = Self { variable: Some(variable), ..self }.test(body);
                let body =
                    body.filter(|body| body.guards.is_empty() && self.variable.is_none())?.text;
                let groups = self.path(groups).filter(Path::is_groups)?.value()?;
                Some(groups.map(|groups| format!("{groups}.{name}(it, {body})")))
            }
            (Kind::Call("has"), [field]) if matches!(field.kind, Kind::Select(_)) => {
                let mut path = self.path(field).filter(|it| it.may_be_absent && !it.is_optional)?;
                let text = path.required.pop()?;
                Some(Guarded { guards: path.required, text })
            }
            (Kind::Method("hasValue"), [field]) => {
                let path = self.path(field)?;
                Some(Guarded { guards: path.required, text: joined(path.optional, " && ")? })
            }
            _ => None,
        }
    }

    fn string(self, expr: &Expr<'s>) -> Option<Guarded> {
        match (&expr.kind, &expr.children[..]) {
            (Kind::Name(name), _) if self.variable == Some(*name) => {
                Some(Guarded { guards: Vec::new(), text: "it".into() })
            }
            (Kind::Method("orValue"), [field, default]) => {
                let default = literal(default)?;
                let path = self.path(field).filter(|it| it.is_string() && it.is_optional)?;
                let text = match joined(path.optional, " && ") {
                    Some(is_present) => format!("({is_present} ? {} : {default})", path.text),
                    None => path.text,
                };
                Some(Guarded { guards: path.required, text })
            }
            _ => self.path(expr).filter(Path::is_string)?.value(),
        }
    }

    fn path(self, expr: &Expr<'s>) -> Option<Path> {
        let (name, is_optional) = match (&expr.kind, &expr.children[..]) {
            (Kind::Name(name), _) => return self.root(name),
            (Kind::Select(name), _) => (*name, false),
            (Kind::OptionalSelect(name), _) => (*name, true),
            (
                Kind::Plain(op @ (Op::Index | Op::OptionalIndex)),
                [_, Expr { kind: Kind::String(key), .. }],
            ) => (key.as_str(), *op == Op::OptionalIndex),
            _ => return None,
        };
        self.path(&expr.children[0])?.step(name, is_optional)
    }

    fn root(self, name: &str) -> Option<Path> {
        let (shape, required) = match name {
            _ if self.variable == Some(name) => return None,
            "request" => ("request", Vec::new()),
            "object" | "oldObject" if self.reads_objects => {
                ("object", vec![format!("{name} != null")])
            }
            _ => return None,
        };
        Some(Path {
            shape: shape.into(),
            text: name.into(),
            required,
            optional: Vec::new(),
            is_optional: false,
            may_be_absent: false,
        })
    }
}

impl Path {
    /// None if the field is not one that the API server is known to have.
    fn step(mut self, name: &str, is_optional: bool) -> Option<Self> {
        let check = if self.is_map() {
            let key = quoted(name)?;
            let check = format!("{key} in {}", self.text);
            self.text = format!("{}[{key}]", self.text);
            self.shape += ".*";
            check
        } else {
            self.text = format!("{}.{name}", self.text);
            self.shape = format!("{}.{name}", self.shape);
            let is_known =
                self.is_string() || self.is_map() || self.is_groups() || self.is_parent();
            (is_known && !name.contains('.')).then(|| format!("has({})", self.text))?
        };
        self.is_optional |= is_optional;
        self.may_be_absent =
            !ALWAYS_PRESENT.iter().any(|it| *it == self.shape || self.leads_to(it));
        if self.may_be_absent {
            let checks = if self.is_optional { &mut self.optional } else { &mut self.required };
            checks.push(check);
        } else if name == "group" {
            self.required.push(HAS_ITS_OWN_GROUP.into());
        }
        Some(self)
    }

    fn value(self) -> Option<Guarded> {
        (!self.is_optional).then_some(Guarded { guards: self.required, text: self.text })
    }

    fn is_string(&self) -> bool {
        let of_object = self.shape.strip_prefix("object.metadata.");
        matches!(
            of_object,
            Some("name" | "namespace" | "generateName" | "labels.*" | "annotations.*")
        ) || ALWAYS_PRESENT.iter().chain(&SOMETIMES_PRESENT).any(|it| *it == self.shape)
    }

    fn is_map(&self) -> bool {
        matches!(&*self.shape, "object.metadata.labels" | "object.metadata.annotations")
    }

    fn is_groups(&self) -> bool {
        self.shape == "request.userInfo.groups"
    }

    fn is_parent(&self) -> bool {
        self.shape == "object.metadata"
            || ALWAYS_PRESENT.iter().chain(&SOMETIMES_PRESENT).any(|it| self.leads_to(it))
    }

    fn leads_to(&self, field: &str) -> bool {
        field.strip_prefix(&self.shape).is_some_and(|rest| rest.starts_with('.'))
    }
}

impl Guarded {
    fn map(self, wrap: impl FnOnce(String) -> String) -> Self {
        Self { guards: self.guards, text: wrap(self.text) }
    }
}

fn literal(expr: &Expr) -> Option<String> {
    let Kind::String(text) = &expr.kind else { return None };
    quoted(text)
}

/// None for a text that would need an escape.
fn quoted(text: &str) -> Option<String> {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && byte != b'"' && byte != b'\\';
    text.bytes().all(is_plain).then(|| format!("\"{text}\""))
}

fn joined(mut terms: Vec<String>, operator: &str) -> Option<String> {
    if terms.len() > 1 { Some(format!("({})", terms.join(operator))) } else { terms.pop() }
}

#[cfg(test)]
mod tests {
    use super::precondition;

    #[test]
    fn what_the_api_server_may_read_otherwise_is_taken_to_hold() {
        for unsure in [
            "pod.spec.hostNetwork",
            "request.resource.version == 'v1'",
            "request.members.a == 'b'",
            "request.operation == 'CREATE' || object.spec.replicas > 1",
            "!(request.operation == 'CREATE' && object.spec.replicas > 1)",
            "request.name == 'a\\nb'",
            "request['userInfo.username'] == 'a'",
        ] {
            assert_eq!(precondition([unsure], true), None, "{unsure}");
        }
        let mixed = [
            "request.operation == 'CREATE' && object.spec.replicas > 1",
            "has(object.metadata.name)",
        ];
        assert_eq!(precondition(mixed, false).unwrap(), r#"request.operation == "CREATE""#);
    }

    #[test]
    fn a_test_that_could_fail_holds_where_it_would() {
        let derived = precondition(["request.namespace != 'shop'"], false).unwrap();
        assert_eq!(derived, r#"(!(has(request.namespace)) || request.namespace != "shop")"#);
    }
}
