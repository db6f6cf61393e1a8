//! Calls of functions and operators, and the checks of their literal arguments.
//!
//! A bad literal is refused even where it might never be evaluated. Kubernetes does that for
//! patterns, formats, durations and timestamps; here it holds for quantities and the like too.

use tollgate_go::regex;

use super::ANY_NUMBER;
use super::lower::{Lowered, Lowering};
use super::reads::Origins;
use crate::Arena;
use crate::code::Op;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::host::JsonInputs;
use crate::library::{self, Function};
use crate::scalar::Format;
use crate::syntax::{Expr, Kind, Located, Problem};
use crate::value::Value;

/// The functions that read a text into a value of their type.
const READERS: [&str; 7] = ["duration", "timestamp", "quantity", "ip", "cidr", "url", "semver"];

impl Lowering<'_> {
    pub fn global(&mut self, expr: &Expr, name: &str) -> Located<Lowered> {
        match (name, &expr.children[..]) {
            ("has", [argument @ Expr { kind: Kind::Select(field), .. }]) => {
                self.select(argument, Op::Has, field)
            }
            ("has", _) => {
                Problem::Arguments("`has` takes a field, as in `has(a.b)`".into()).at(expr.at)
            }
            (_, arguments) => self.call(expr, name, arguments),
        }
    }

    pub fn method(&mut self, expr: &Expr, name: &str) -> Located<Lowered> {
        if let Some(namespace) = self.namespace(&expr.children[0]) {
            let qualified = format!("{namespace}.{name}");
            let arguments = &expr.children[1..];
            if namespace == "format" && arguments.is_empty() && Format::named(name).is_some() {
                let name = self.text(Op::String, name.as_bytes());
                return self.apply(expr, "@format", &[], vec![name]);
            }
            if self.is_extension(&qualified, arguments.len()) {
                return self.call(expr, &qualified, arguments);
            }
            if library::named(&qualified).is_some() && (namespace != "lookup" || self.scope.lookups)
            {
                self.program.looks_up |= namespace == "lookup";
                return self.call(expr, &qualified, arguments);
            }
        }
        self.expand(expr, name)
            .unwrap_or_else(|| self.call(expr, &format!(".{name}"), &expr.children))
    }

    fn is_extension(&self, name: &str, count: usize) -> bool {
        let takes = |wanted| wanted == count || (wanted == ANY_NUMBER && count > 0);
        self.scope.extensions.iter().any(|(own, wanted)| *own == name && takes(*wanted))
    }

    fn call(&mut self, expr: &Expr, name: &str, arguments: &[Expr]) -> Located<Lowered> {
        if self.is_extension(name, arguments.len()) {
            if name == "cel.bind" {
                return self.bind(expr, arguments);
            }
            let mut lowered = self.all(arguments)?;
            if self.scope.extensions.contains(&(name, ANY_NUMBER)) {
                self.consume(&lowered);
                lowered = vec![self.node(Op::List, [0, 0], &lowered)];
            }
            lowered.insert(0, self.text(Op::String, name.as_bytes()));
            return self.apply(expr, "@extension", &[], lowered);
        }
        // Checked first, so that `math.abs(x)` is an unknown function and not an unknown variable.
        function(expr, name, arguments.len())?;
        let lowered = self.all(arguments)?;
        self.apply(expr, name, arguments, lowered)
    }

    /// Writes a call. `written` are its arguments in the source, if it has any there.
    pub fn apply(
        &mut self,
        expr: &Expr,
        name: &str,
        written: &[Expr],
        arguments: Vec<Lowered>,
    ) -> Located<Lowered> {
        let priced_as = match (name, written.get(1).map(|right| &right.kind)) {
            ("in", Some(Kind::Plain(Op::List))) if arguments[1].constant => "@inLiteral",
            ("in", Some(Kind::Select(_) | Kind::Plain(Op::Index))) => "@inUntyped",
            _ => name,
        };
        let (number, function) = function(expr, priced_as, arguments.len())?;
        let tables = check_literals(name, function, written)?;
        let tables = tables.map_or(0, |tables| self.program.writer.data(&tables));
        let is_null = |argument: &Expr| argument.kind == Kind::Scalar(Op::Null, 0);
        let origins = match name {
            "+" | "dyn" | "optional.of" | ".value" | ".first" | ".last" => self.any_of(&arguments),
            ".hasValue" => Origins::new(),
            "==" | "!=" if written.iter().any(is_null) => Origins::new(),
            _ => self.consume(&arguments),
        };
        let call = Lowered { origins, ..self.node(Op::Call, [number, tables], &arguments) };
        let constant = READERS.contains(&name) && arguments.iter().all(|it| it.constant);
        Ok(if constant { self.remember(&call) } else { call })
    }
}

fn function(expr: &Expr, name: &str, count: usize) -> Located<(u32, &'static Function)> {
    let bare = name.trim_start_matches('.');
    let is_method = bare.len() < name.len();
    let Some((number, function)) = library::named(name) else {
        let problem =
            match library::named(&if is_method { bare.into() } else { format!(".{bare}") }) {
                None => Problem::UnknownFunction(bare.into()),
                Some(_) if is_method => {
                    Problem::Arguments(format!("write `{bare}(x)`, not `x.{bare}()`"))
                }
                Some(_) => Problem::Arguments(format!("write `x.{bare}()`, not `{bare}(x)`")),
            };
        return problem.at(expr.at);
    };
    if !function.arity.contains(&count) {
        let [least, most] =
            [function.arity.start(), function.arity.end()].map(|it| it - usize::from(is_method));
        let wanted = if least == most { least.to_string() } else { format!("{least} or {most}") };
        let given = count - usize::from(is_method);
        return Problem::Arguments(format!("`{bare}` takes {wanted}, not {given}")).at(expr.at);
    }
    Ok((number, function))
}

/// Gives the tables of the call's pattern, if it has a literal one that is small enough.
fn check_literals(name: &str, function: &Function, arguments: &[Expr]) -> Located<Option<Vec<u8>>> {
    let (at, checked) = match (name, arguments) {
        (
            "matches" | ".matches" | ".find" | ".findAll",
            [_, Expr { at, kind: Kind::String(pattern), .. }, ..],
        ) => (at, regex::tables(pattern, name.starts_with(".find")).map_err(Error::invalid)),
        (".format", [Expr { at, kind: Kind::String(format), .. }, values]) => {
            let count = (values.kind == Kind::Plain(Op::List)).then_some(values.children.len());
            (at, library::check_format(format, count).map(|()| None))
        }
        (_, [Expr { at, kind: Kind::String(text), .. }]) if READERS.contains(&name) => {
            (at, try_reading(function, text).map(|()| None))
        }
        _ => return Ok(None),
    };
    checked.or_else(|error| Problem::Literal(error.to_string()).at(*at))
}

fn try_reading(function: &Function, text: &str) -> Result<()> {
    let arena = Arena::new();
    let host = JsonInputs(&[]);
    (function.run)(&Context::new(&arena, &host), &[Value::String(text)]).map(drop)
}
