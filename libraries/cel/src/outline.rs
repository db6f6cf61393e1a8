//! What an expression mentions, and where, for an embedder that derives grants from it or rewrites it.

use crate::code::Op;
use crate::compile::form;
use crate::syntax::{self, Expr, Kind};

/// A longer text counts as known only this far, since variables can double one again and again.
const MAX_KNOWN_BYTES: usize = 4096;

/// Offsets are in bytes from the start of the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mention {
    /// A chain of plain selections from a name that no macro has bound, such as `object.spec.os`.
    Path {
        /// The name and then each field.
        names: Vec<String>,
        /// Where the first field is.
        field_at: usize,
    },
    /// A call of a function, such as `resource.Get(…)`.
    Call {
        /// With its namespace. That of a method starts with a dot.
        name: String,
        /// A method's receiver comes first.
        arguments: Vec<Known>,
    },
    /// The type of an object that is being built, such as `Object.spec` in `Object.spec{…}`.
    Type {
        /// As it is written.
        name: String,
        /// Where it begins.
        at: usize,
    },
}

/// What the source alone tells of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Known {
    /// It is this string.
    Text(String),
    /// It is a string that begins so.
    Start(String),
    /// It is what this function gives.
    Result {
        /// As in a [`Mention::Call`].
        name: String,
        /// For each argument, its text if that is known.
        arguments: Vec<Option<String>>,
    },
    /// It could be anything.
    Nothing,
}

impl Known {
    /// The string, if all of it is known.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// As much of the string's beginning as is known.
    pub fn start(&self) -> &str {
        if let Self::Text(start) | Self::Start(start) = self { start } else { "" }
    }

    fn followed_by(&self, rest: &Self) -> Self {
        match (self, rest) {
            (Self::Text(first), _) if first.len() > MAX_KNOWN_BYTES => Self::Start(first.clone()),
            (Self::Text(first), Self::Text(rest)) => Self::Text(format!("{first}{rest}")),
            (Self::Text(first), _) => Self::Start(format!("{first}{}", rest.start())),
            (Self::Start(_), _) => self.clone(),
            _ => Self::Nothing,
        }
    }

    fn either(&self, other: &Self) -> Self {
        if self == other {
            return self.clone();
        }
        let pairs = self.start().chars().zip(other.start().chars());
        Self::Start(pairs.take_while(|(a, b)| a == b).map(|(shared, _)| shared).collect())
    }
}

/// Reads the expressions of one policy, whose variables they share.
#[derive(Default)]
pub struct Outline {
    variables: Vec<(String, Known)>,
}

impl Outline {
    /// Makes what is known of this variable count in the expressions that follow.
    pub fn declare(&mut self, name: &str, source: &str) {
        let value = self.walk(source).1;
        self.variables.push((format!("variables.{name}"), value));
    }

    /// Nothing if the source does not parse. Compiling it says why.
    pub fn mentions(&self, source: &str) -> Vec<Mention> {
        self.walk(source).0
    }

    fn walk(&self, source: &str) -> (Vec<Mention>, Known) {
        let Ok(expr) = syntax::parse(source) else { return (Vec::new(), Known::Nothing) };
        let mut walk = Walk { variables: &self.variables, bound: Vec::new(), found: Vec::new() };
        let value = walk.visit(&expr);
        (walk.found, value)
    }
}

/// [`Outline::mentions`], where no variable is known.
pub fn mentions(source: &str) -> Vec<Mention> {
    Outline::default().mentions(source)
}

struct Walk<'s> {
    variables: &'s [(String, Known)],
    bound: Vec<(&'s str, Known)>,
    found: Vec<Mention>,
}

impl<'s> Walk<'s> {
    fn visit(&mut self, expr: &Expr<'s>) -> Known {
        match &expr.kind {
            Kind::String(text) => return Known::Text(text.clone()),
            Kind::Name(name) => return self.local(name).cloned().unwrap_or(Known::Nothing),
            Kind::Select(_) if let Some(dotted) = self.free_path(expr) => {
                return self.path(expr, &dotted);
            }
            Kind::Method(method) => return self.method(method, &expr.children),
            Kind::Object(name) => {
                self.found.push(Mention::Type { name: name.clone(), at: expr.at });
            }
            _ => {}
        }
        let parts = self.visit_all(&expr.children);
        match (&expr.kind, &parts[..]) {
            (Kind::Call("+"), [first, rest]) => first.followed_by(rest),
            (Kind::Call(name), _) if name.starts_with(char::is_alphabetic) => {
                self.call((*name).into(), parts)
            }
            (Kind::Plain(Op::Conditional), [_, then, otherwise]) => then.either(otherwise),
            _ => Known::Nothing,
        }
    }

    fn visit_all(&mut self, exprs: &[Expr<'s>]) -> Vec<Known> {
        exprs.iter().map(|expr| self.visit(expr)).collect()
    }

    fn path(&mut self, expr: &Expr, dotted: &str) -> Known {
        let mut first = expr;
        while let Kind::Select(_) = first.children[0].kind {
            first = &first.children[0];
        }
        let names = dotted.split('.').map(String::from).collect();
        self.found.push(Mention::Path { names, field_at: first.at });
        let variable = self.variables.iter().find(|(name, _)| name == dotted);
        variable.map_or(Known::Nothing, |(_, value)| value.clone())
    }

    fn method(&mut self, method: &str, children: &[Expr<'s>]) -> Known {
        let Some((receiver, arguments)) = children.split_first() else { return Known::Nothing };
        let received = self.visit(receiver);
        let namespace = self.free_path(receiver).filter(|path| !path.starts_with("variables."));
        if let (Some("cel"), "bind", [variable, value, _]) =
            (namespace.as_deref(), method, arguments)
        {
            let value = self.visit(value);
            return self.within(std::slice::from_ref(variable), value, &arguments[2..]);
        }
        if let Some((count, _)) = form(method, arguments.len()) {
            self.within(&arguments[..count], Known::Nothing, &arguments[count..]);
            return Known::Nothing;
        }
        let mut arguments = self.visit_all(arguments);
        if let ("format", Some(format)) = (method, received.text()) {
            return Known::Start(format.split('%').next().unwrap_or_default().into());
        }
        if namespace.is_none() {
            arguments.insert(0, received);
        }
        self.call(format!("{}.{method}", namespace.unwrap_or_default()), arguments)
    }

    /// Visits the bodies while each of the variables has this value. Gives the last body's value.
    fn within(&mut self, variables: &[Expr<'s>], value: Known, bodies: &[Expr<'s>]) -> Known {
        let outer = self.bound.len();
        for variable in variables {
            if let Kind::Name(name) = variable.kind {
                self.bound.push((name, value.clone()));
            }
        }
        let last = self.visit_all(bodies).pop();
        self.bound.truncate(outer);
        last.unwrap_or(Known::Nothing)
    }

    fn call(&mut self, name: String, arguments: Vec<Known>) -> Known {
        let texts = arguments.iter().map(|it| it.text().map(String::from)).collect();
        self.found.push(Mention::Call { name: name.clone(), arguments });
        Known::Result { name, arguments: texts }
    }

    fn local(&self, name: &str) -> Option<&Known> {
        self.bound.iter().rfind(|(own, _)| *own == name).map(|(_, value)| value)
    }

    fn free_path(&self, expr: &Expr) -> Option<String> {
        let is_bound = matches!(expr.head().kind, Kind::Name(name) if self.local(name).is_some());
        if is_bound { None } else { expr.dotted() }
    }
}
