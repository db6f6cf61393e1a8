//! Calls of functions and operators.

use super::Checker;
use super::compare::hint;
use super::overloads::{self, Overload};
use super::types::Type;
use super::walk::Operand;
use crate::code::Op;
use crate::library;
use crate::scalar::Format;
use crate::syntax::{Expr, Kind};

impl Checker<'_> {
    pub(super) fn global(&mut self, expr: &Expr, name: &str) -> Type {
        match (name, &expr.children[..]) {
            ("has", [field]) => {
                self.infer(field);
                if let Kind::Select(name) = field.kind {
                    self.tested.insert(name.into());
                }
                Type::named("bool")
            }
            ("type", [value]) => {
                self.infer(value);
                self.probed.extend(value.dotted());
                Type::named("type")
            }
            (_, arguments) => self.call(expr, name, arguments),
        }
    }

    pub(super) fn method(&mut self, expr: &Expr, name: &str) -> Type {
        if let Some(namespace) = self.global_name(&expr.children[0]) {
            let qualified = format!("{namespace}.{name}");
            match &expr.children[1..] {
                [] if namespace == "format" && Format::named(name).is_some() => {
                    return Type::named("format");
                }
                [variable, value, body] if qualified == "cel.bind" => {
                    return self.bind(variable, value, body);
                }
                arguments if library::named(&qualified).is_some() => {
                    return self.call(expr, &qualified, arguments);
                }
                arguments if self.extensions.contains(&qualified.as_str()) => {
                    arguments.iter().for_each(|argument| _ = self.infer(argument));
                    return Type::any();
                }
                _ => {}
            }
        }
        self.expand(expr, name)
            .unwrap_or_else(|| self.call(expr, &format!(".{name}"), &expr.children))
    }

    fn call(&mut self, expr: &Expr, name: &str, written: &[Expr]) -> Type {
        if let (".format", [Expr { kind: Kind::String(format), .. }, list]) = (name, written)
            && self.check_format(format, list)
        {
            return Type::named("string");
        }
        let operands: Vec<_> = written.iter().map(|argument| self.operand(argument)).collect();
        let overloads = overloads::of(name, written.len());
        if overloads.is_empty() {
            return Type::any();
        }
        let arguments: Vec<_> = operands.iter().map(Operand::whole).collect();
        let Some(result) = self.apply(expr.at, name, &overloads, &arguments) else {
            return Type::any();
        };
        // Each side of a `?:` or an `orValue` is meant to be used, so each must fit by itself.
        for (index, operand) in operands.iter().enumerate().filter(|(_, it)| it.sides.len() > 1) {
            // A side that is null is often ruled out by an earlier test.
            let counts = |side: &Type| name == "!" || !side.is_only("null");
            for (at, side) in operand.sides.iter().filter(|(_, side)| counts(side)) {
                let mut arguments = arguments.clone();
                arguments[index] = side.clone();
                self.apply(*at, name, &overloads, &arguments);
            }
        }
        self.check_comparison(expr.at, name, written, &operands);
        result
    }

    /// The result of the overloads that fit. Gives a finding if none does.
    fn apply(
        &mut self,
        at: usize,
        name: &str,
        overloads: &[Overload],
        arguments: &[Type],
    ) -> Option<Type> {
        let mut results = Vec::new();
        for overload in overloads {
            let mut pairs = arguments.iter().zip(&overload.parameters);
            if pairs.all(|(argument, parameter)| self.can_be(argument, parameter)) {
                results.push(self.result(overload.result, arguments));
            }
        }
        if !results.is_empty() {
            return Some(Type::either(&results));
        }
        let arguments: Vec<_> = arguments.iter().map(|it| self.resolve(it)).collect();
        let given: Vec<_> = arguments.iter().map(Type::to_string).collect();
        let hint = match (hint(&arguments), overloads) {
            ("", [only]) if name != "in" => {
                format!("; it takes ({})", only.parameters.join(", ").replace('|', " or "))
            }
            (hint, _) => hint.into(),
        };
        let name = if name == "@negate" { "-" } else { name.trim_start_matches('.') };
        self.report(at, format!("`{name}` cannot be applied to ({}){hint}", given.join(", ")));
        None
    }

    /// Reads the result of an overload, in the notation of the table.
    fn result(&mut self, result: &'static str, arguments: &[Type]) -> Type {
        match result.strip_suffix(')').and_then(|it| it.split_once('(')).unwrap_or((result, "")) {
            ("list", item) => Type::list(self.result(item, arguments)),
            ("optional", value) => Type::optional(self.result(value, arguments)),
            ("same", _) => arguments[0].clone(),
            ("item", _) => self.items(&arguments[0]),
            ("items", _) => {
                let items: Vec<_> = arguments.iter().map(|list| self.items(list)).collect();
                Type::either(&items)
            }
            ("held", _) if arguments[0].can_be("list") => {
                let items = self.items(&arguments[0]);
                self.unwrapped(&items)
            }
            ("held", _) => self.unwrapped(&arguments[0]),
            ("flat", _) => self.flattened(&arguments[0], arguments.len() == 1),
            _ => Type::named(result),
        }
    }

    /// With a depth that is given, the items may come from any level.
    fn flattened(&mut self, list: &Type, is_one_level: bool) -> Type {
        let items = self.items(list);
        let items = self.resolve(&items);
        if !items.can_be("list") {
            return items;
        }
        if is_one_level && items.is_only("list") { self.items(&items) } else { Type::any() }
    }

    /// The functions that compare values take any types, and quietly say no to those that differ.
    fn check_comparison(&mut self, at: usize, name: &str, written: &[Expr], operands: &[Operand]) {
        let [left, right] = operands else { return };
        let mut a = left.compared_with(&written[1]);
        let mut b = right.compared_with(&written[0]);
        match name {
            "==" | "!=" => {}
            "in" => {
                if let Kind::String(key) = &written[0].kind
                    && self.resolve(&right.whole()).is_only("map")
                {
                    self.require_field(&right.whole(), key, &self.place(written[0].at));
                    return;
                }
                b = self.elements(&right.whole());
                // Each item of a list that is written out is meant to be found.
                if written[1].kind == Kind::Plain(Op::List) && is_constant(&written[1]) {
                    for item in b.shapes.iter() {
                        self.require_comparable(at, &a, &item.clone().into());
                    }
                    return;
                }
            }
            ".indexOf" | ".lastIndexOf" if left.whole().is_only("list") => a = self.items(&a),
            ".includes" if left.whole().is_only("list") => a = self.items(&left.whole()),
            ".includes" if !left.whole().can_be("list") => {}
            _ if name.starts_with("sets.") => {
                a = self.items(&left.whole());
                b = self.items(&right.whole());
            }
            _ => return,
        }
        self.require_comparable(at, &a, &b);
    }

    /// Checks each value against its clause, if the list is written out. Says whether it was.
    fn check_format(&mut self, format: &str, list: &Expr) -> bool {
        let is_plain = |item: &Expr| item.kind != Kind::Plain(Op::IfPresent);
        if list.kind != Kind::Plain(Op::List) || !list.children.iter().all(is_plain) {
            return false;
        }
        let mut clauses = library::clauses(format).into_iter();
        for item in &list.children {
            let value = self.infer(item);
            if let Some(letter) = clauses.next() {
                let role = format!("the value for `%{letter}`");
                self.require(item.at, &value, overloads::of_clause(letter), &role);
            }
        }
        true
    }
}

fn is_constant(expr: &Expr) -> bool {
    let is_literal =
        matches!(expr.kind, Kind::Scalar(..) | Kind::String(_) | Kind::Plain(Op::List | Op::Map));
    is_literal && expr.children.iter().all(is_constant)
}
