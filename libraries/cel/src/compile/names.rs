//! Names and selections. A macro's variable hides all else, and then the longest name wins.

use tollgate_kubernetes::nearest;

use super::lower::{Lowered, Lowering, leaf};
use super::macros::FORMS;
use crate::code::Op;
use crate::library;
use crate::syntax::{Expr, Kind, Located, Problem};

pub const TYPES: &str = "bool bytes double int list map null_type optional_type string type uint \
                     google.protobuf.Duration google.protobuf.Timestamp net.IP net.CIDR";
/// No declared name has more parts, so a longer chain need not be spelt out.
const MAX_NAME_PARTS: usize = 8;

impl Lowering<'_> {
    pub fn name(&mut self, expr: &Expr, name: &str) -> Located<Lowered> {
        let Some(index) = self.local(expr) else {
            return self
                .declared(name)
                .map_or_else(|| Problem::UnknownVariable(name.into()).at(expr.at), Ok);
        };
        self.locals[index].used = true;
        let origins = self.locals[index].origins.clone();
        Ok(Lowered { origins, ..self.node(Op::Local, [index as u32, 0], &[]) })
    }

    /// `op` is `Select`, `OptionalSelect` or `Has`.
    pub fn select(&mut self, expr: &Expr, op: Op, field: &str) -> Located<Lowered> {
        if let Some(resolved) = self.qualified(expr, op, field) {
            return resolved;
        }
        let operand = self.lower(&expr.children[0])?;
        let mut origins = self.program.reads.field(&operand.origins, field);
        if op == Op::Has {
            origins.clear();
        }
        Ok(Lowered { origins, ..self.named_node(op, field, &[operand]) })
    }

    /// The text of a chain of names that does not start at a macro's variable.
    pub fn namespace(&self, expr: &Expr) -> Option<String> {
        let short = std::iter::successors(Some(expr), |it| it.children.first())
            .nth(MAX_NAME_PARTS)
            .is_none();
        if short && self.local(expr.head()).is_none() { expr.dotted() } else { None }
    }

    /// The name in scope that an unknown one is nearest to. Call it where the walk failed.
    pub fn suggestion(&self, problem: &Problem) -> Option<String> {
        let mut known: Vec<&str> = Vec::new();
        let unknown = match problem {
            Problem::UnknownVariable(name) => {
                if let Some(variable) = name.strip_prefix("variables.") {
                    let variables = self.program.variables.keys().map(String::as_str);
                    return nearest(variable, variables).map(|near| format!("variables.{near}"));
                }
                known.extend(self.scope.inputs);
                known.extend(self.scope.variables.then_some("variables"));
                known.extend(self.locals.iter().map(|local| local.name.as_str()));
                name
            }
            Problem::UnknownFunction(name) => {
                let functions = library::signatures().map(|(name, _)| name);
                known.extend(functions.filter(|name| name.len() > 2 && !name.starts_with('@')));
                known.extend(FORMS.iter().map(|form| form.0));
                known.extend(self.scope.extensions.iter().map(|(name, _)| name));
                name
            }
            _ => return None,
        };
        // The caret is under the last part of a name such as `sets.contains`.
        let last_parts = known.iter().filter_map(|name| name.rsplit('.').next());
        nearest(unknown, last_parts).filter(|near| near != unknown).map(String::from)
    }

    fn local(&self, expr: &Expr) -> Option<usize> {
        self.locals.iter().rposition(|local| expr.kind == Kind::Name(&local.name))
    }

    /// Resolves a selection that is really one name, such as `variables.x`.
    fn qualified(&mut self, expr: &Expr, op: Op, field: &str) -> Option<Located<Lowered>> {
        let namespace = self.namespace(&expr.children[0])?;
        let name = format!("{namespace}.{field}");
        if namespace != "variables" || !self.scope.variables {
            return if op == Op::Select { self.declared(&name).map(Ok) } else { None };
        }
        let Some(variable) = self.program.variables.get(field).cloned() else {
            return Some(Problem::UnknownVariable(name).at(expr.at));
        };
        Some(match op {
            Op::Select => Ok(variable),
            _ => {
                self.apply(expr, "optional.of", &[], vec![variable]).and_then(|present| match op {
                    Op::Has => self.apply(expr, ".hasValue", &[], vec![present]),
                    _ => Ok(present),
                })
            }
        })
    }

    fn declared(&mut self, name: &str) -> Option<Lowered> {
        if self.scope.nulls.contains(&name) {
            return Some(leaf(self.program.writer.number(Op::Null, 0)));
        }
        if !self.scope.inputs.contains(&name) {
            let is_type = TYPES.split(' ').any(|known| known == name);
            return is_type.then(|| self.text(Op::Type, name.as_bytes()));
        }
        let writer = &mut self.program.writer;
        let node = *self.program.inputs.entry(name.into()).or_insert_with(|| {
            let label = writer.text(Op::String, name.as_bytes(), &[]);
            writer.remembered(Op::Input, &[label])
        });
        Some(Lowered { node, height: 1, constant: false, origins: self.program.reads.input(name) })
    }
}
