//! What an expression mentions, and where, for an embedder that derives grants from it or rewrites it.

use crate::compile::form;
use crate::syntax::{self, Expr, Kind};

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
    /// A call of a function within a namespace, such as `resource.Get(…)`.
    Call {
        /// With its namespace.
        name: String,
        /// For each argument, its text if it is a string literal.
        arguments: Vec<Option<String>>,
    },
    /// The type of an object that is being built, such as `Object.spec` in `Object.spec{…}`.
    Type {
        /// As it is written.
        name: String,
        /// Where it begins.
        at: usize,
    },
}

/// Nothing if the source does not parse. Compiling it says why.
pub fn mentions(source: &str) -> Vec<Mention> {
    let Ok(expr) = syntax::parse(source) else { return Vec::new() };
    let mut walk = Walk { bound: Vec::new(), found: Vec::new() };
    walk.visit(&expr);
    walk.found
}

struct Walk<'s> {
    bound: Vec<&'s str>,
    found: Vec<Mention>,
}

impl<'s> Walk<'s> {
    fn visit(&mut self, expr: &Expr<'s>) {
        match &expr.kind {
            Kind::Select(_) if let Some(dotted) = self.free_path(expr) => {
                let mut first = expr;
                while let Kind::Select(_) = first.children[0].kind {
                    first = &first.children[0];
                }
                let names = dotted.split('.').map(String::from).collect();
                return self.found.push(Mention::Path { names, field_at: first.at });
            }
            Kind::Method(method) => return self.method(method, &expr.children),
            Kind::Object(name) => {
                self.found.push(Mention::Type { name: name.clone(), at: expr.at });
            }
            _ => {}
        }
        expr.children.iter().for_each(|child| self.visit(child));
    }

    fn method(&mut self, method: &str, children: &[Expr<'s>]) {
        let Some((receiver, arguments)) = children.split_first() else { return };
        self.visit(receiver);
        let name = self.free_path(receiver).map(|namespace| format!("{namespace}.{method}"));
        let (variables, bodies) = match (name.as_deref(), form(method, arguments.len())) {
            (Some("cel.bind"), _) if arguments.len() == 3 => {
                self.visit(&arguments[1]);
                (&arguments[..1], &arguments[2..])
            }
            (_, Some((count, _))) => arguments.split_at(count),
            _ => arguments.split_at(0),
        };
        if let Some(name) = name {
            let literal = |argument: &Expr| match &argument.kind {
                Kind::String(text) => Some(text.clone()),
                _ => None,
            };
            let arguments = arguments.iter().map(literal).collect();
            self.found.push(Mention::Call { name, arguments });
        }
        let outer = self.bound.len();
        for variable in variables {
            if let Kind::Name(name) = variable.kind {
                self.bound.push(name);
            }
        }
        bodies.iter().for_each(|body| self.visit(body));
        self.bound.truncate(outer);
    }

    fn free_path(&self, expr: &Expr) -> Option<String> {
        let is_bound = matches!(expr.head().kind, Kind::Name(name) if self.bound.contains(&name));
        if is_bound { None } else { expr.dotted() }
    }
}
