//! The calls whose arguments are not simply evaluated first: the macros, `or` and `orValue`.

use super::lower::{Local, Lowered, Lowering};
use super::reads::{Origins, Reads};
use crate::code::Op;
use crate::syntax::{Expr, Kind, Located, Problem};

/// Each form's name, how many variables it binds, and how many expressions follow them.
pub const FORMS: [(&str, usize, usize, Op); 22] = [
    ("or", 0, 1, Op::OptionalOr),
    ("orValue", 0, 1, Op::OptionalOrValue),
    ("optMap", 1, 1, Op::OptionalMap),
    ("optFlatMap", 1, 1, Op::OptionalFlatMap),
    ("all", 1, 1, Op::All),
    ("all", 2, 1, Op::All),
    ("exists", 1, 1, Op::Exists),
    ("exists", 2, 1, Op::Exists),
    ("exists_one", 1, 1, Op::ExistsOne),
    ("exists_one", 2, 1, Op::ExistsOne),
    ("existsOne", 1, 1, Op::ExistsOne),
    ("existsOne", 2, 1, Op::ExistsOne),
    ("filter", 1, 1, Op::Filter),
    ("map", 1, 1, Op::TransformList),
    ("map", 1, 2, Op::TransformList),
    ("sortBy", 1, 1, Op::SortBy),
    ("transformList", 2, 1, Op::TransformList),
    ("transformList", 2, 2, Op::TransformList),
    ("transformMap", 2, 1, Op::TransformMap),
    ("transformMap", 2, 2, Op::TransformMap),
    ("transformMapEntry", 2, 1, Op::TransformMapEntry),
    ("transformMapEntry", 2, 2, Op::TransformMapEntry),
];

/// How many variables a form binds and what it does, by its name and its number of arguments.
pub fn form(name: &str, given: usize) -> Option<(usize, Op)> {
    let found = FORMS.iter().find(|form| form.0 == name && form.1 + form.2 == given);
    found.map(|form| (form.1, form.3))
}

impl Lowering<'_> {
    /// Writes the call if `name` is one of these forms.
    pub fn expand(&mut self, expr: &Expr, name: &str) -> Option<Located<Lowered>> {
        FORMS.iter().find(|form| form.0 == name)?;
        let given = expr.children.len() - 1;
        Some(match form(name, given) {
            None => Problem::Arguments(format!("`{name}` does not take {given}")).at(expr.at),
            Some((0, op)) => self.all(&expr.children).map(|sides| Lowered {
                origins: self.any_of(&sides),
                ..self.node(op, [0, 0], &sides)
            }),
            Some((variables, op)) => self.binding(expr, op, variables),
        })
    }

    /// `cel.bind(x, a, b)` is `optional.of(a).optMap(x, b).value()`.
    pub fn bind(&mut self, expr: &Expr, arguments: &[Expr]) -> Located<Lowered> {
        let value = self.all(&arguments[1..2])?;
        let range = self.apply(expr, "optional.of", &[], value)?;
        self.declare(&arguments[..1], &range.origins)?;
        let body = self.all(&arguments[2..])?;
        let mapped = self.close(Op::OptionalMap, 1, false, range, body);
        self.apply(expr, ".value", &[], vec![mapped])
    }

    fn binding(&mut self, expr: &Expr, op: Op, count: usize) -> Located<Lowered> {
        let mut range = self.lower(&expr.children[0])?;
        let loops = !matches!(op, Op::OptionalMap | Op::OptionalFlatMap);
        if loops && (count == 2 || !Reads::are_lists(&range.origins)) {
            range.origins = self.program.reads.whole(&range.origins);
        }
        let (names, bodies) = expr.children[1..].split_at(count);
        self.declare(names, &range.origins)?;
        let bodies = self.all(bodies)?;
        Ok(self.close(op, count, loops, range, bodies))
    }

    fn declare(&mut self, names: &[Expr], origins: &Origins) -> Located<()> {
        for (index, variable) in names.iter().enumerate() {
            let Kind::Name(name) = variable.kind else {
                return Problem::Arguments("a macro's variable must be a plain name".into())
                    .at(variable.at);
            };
            if index > 0 && names[0].kind == variable.kind {
                return Problem::Arguments(format!("`{name}` is bound twice")).at(variable.at);
            }
            self.locals.push(Local { name: name.into(), origins: origins.clone(), used: false });
        }
        Ok(())
    }

    fn close(
        &mut self,
        op: Op,
        count: usize,
        loops: bool,
        range: Lowered,
        mut children: Vec<Lowered>,
    ) -> Lowered {
        if !self.locals.drain(self.locals.len() - count..).any(|local| local.used) {
            self.program.reads.whole(&range.origins);
        }
        self.consume(&children);
        let must_be_list = loops && !self.program.reads.are_whole(&range.origins);
        let keeps_items = matches!(op, Op::Filter | Op::SortBy);
        let origins = if keeps_items { range.origins.clone() } else { Origins::new() };
        // A filter is written before the body, and stored after it.
        children.push(range);
        children.reverse();
        Lowered { origins, ..self.node(op, [count as u32, must_be_list.into()], &children) }
    }
}
