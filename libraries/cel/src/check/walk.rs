//! The walk that gives each node of an expression its type.

use std::rc::Rc;

use super::Checker;
use super::types::{Literal, Member, Shape, Type};
use crate::code::Op;
use crate::compile::TYPES;
use crate::syntax::{Expr, Kind};

/// What lies deeper in an expression is `dyn`, and is not checked.
const MAX_DEPTH: usize = 100;
/// No declared name has more parts, and few paths do.
const MAX_NAME_PARTS: usize = 12;
/// Stands for a segment of a JSON Pointer that is computed.
pub const COMPUTED: char = '\0';

/// A value, with the sides of a `?:` or an `orValue` kept apart.
pub(super) struct Operand<'e> {
    /// The byte at which each is written, and its type.
    pub sides: Vec<(usize, Type)>,
    /// What an `orValue` falls back on.
    default: Option<&'e Expr<'e>>,
}

impl Operand<'_> {
    pub fn whole(&self) -> Type {
        Type::of(self.sides.iter().flat_map(|(_, side)| side.shapes.iter().cloned()))
    }

    /// The type that counts in a comparison. In `a.?b.orValue('') == 'true'` the default is plainly
    /// not what is sought, so the field itself must be able to equal it.
    pub fn compared_with(&self, other: &Expr) -> Type {
        let is_literal = |expr: &Expr| matches!(expr.kind, Kind::String(_) | Kind::Scalar(..));
        match self.default {
            Some(default)
                if is_literal(default) && is_literal(other) && default.kind != other.kind =>
            {
                self.sides[0].1.clone()
            }
            _ => self.whole(),
        }
    }
}

impl Checker<'_> {
    pub(super) fn infer(&mut self, expr: &Expr) -> Type {
        self.operand(expr).whole()
    }

    /// Infers a value of which every side must be able to be what is wanted.
    pub(super) fn expect(&mut self, expr: &Expr, wanted: &str, role: &str) -> Type {
        let operand = self.operand(expr);
        let fits = operand.sides.iter().all(|(at, side)| {
            let may_be_guarded = operand.sides.len() > 1 && side.is_only("null");
            may_be_guarded || self.require(*at, side, wanted, role)
        });
        if fits { operand.whole() } else { Type::any() }
    }

    pub(super) fn operand<'e>(&mut self, expr: &'e Expr<'e>) -> Operand<'e> {
        let mut operand = Operand { sides: Vec::new(), default: None };
        if self.depth == MAX_DEPTH || !self.spend(1) {
            operand.sides.push((expr.at, Type::any()));
            return operand;
        }
        self.depth += 1;
        match (&expr.kind, &expr.children[..]) {
            (Kind::Plain(Op::Conditional), [condition, then, otherwise]) => {
                self.expect(condition, "bool", "the condition");
                let was_excused = self.is_excused;
                let settled = self.settled_by_kind(condition);
                self.is_excused = was_excused || settled == Some(false);
                operand.sides = self.operand(then).sides;
                self.is_excused = was_excused || settled == Some(true);
                operand.sides.extend(self.operand(otherwise).sides);
                self.is_excused = was_excused;
            }
            (Kind::Method("orValue"), [optional, default]) => {
                let value = self.infer(optional);
                // The evaluator lets any value through, so after a test the call is only idle.
                if !self.can_be(&value, "optional") {
                    let field = if let Kind::Select(it) = optional.kind { Some(it) } else { None };
                    let why = "is no optional, so the default never applies; select it with `.?`";
                    self.report_unless_tested(expr.at, format!("{value} {why}"), field);
                }
                operand.sides.push((expr.at, self.unwrapped(&value)));
                operand.sides.extend(self.operand(default).sides);
                operand.default = Some(default);
            }
            _ => operand.sides.push((expr.at, self.node(expr))),
        }
        self.depth -= 1;
        operand
    }

    fn node(&mut self, expr: &Expr) -> Type {
        match &expr.kind {
            Kind::Scalar(Op::Null, _) => Type::named("null"),
            Kind::Scalar(Op::Int, _) => Type::named("int"),
            Kind::Scalar(Op::Uint, _) => Type::named("uint"),
            Kind::Scalar(Op::Double, _) => Type::named("double"),
            Kind::Scalar(..) => Type::named("bool"),
            Kind::String(_) => Type::named("string"),
            Kind::Bytes(_) => Type::named("bytes"),
            Kind::Name(_) | Kind::RootedName(_) => self.name(expr).unwrap_or_else(Type::any),
            Kind::Select(field) => {
                self.name(expr).unwrap_or_else(|| self.select(expr, field, false))
            }
            Kind::OptionalSelect(field) => self.optional_field(expr, field),
            Kind::Call(name) => self.global(expr, name),
            Kind::Method(name) => self.method(expr, name),
            Kind::Object(name) => {
                let members = self.members(expr).2;
                let literal = Literal { name: name.clone(), place: self.place(expr.at), members };
                Shape::Literal(Rc::new(literal)).into()
            }
            Kind::Plain(Op::Map) => {
                let (keys, values, members) = self.members(expr);
                Shape::Map(keys, values, members).into()
            }
            Kind::Plain(Op::List) => {
                let items: Vec<_> = expr.children.iter().map(|item| self.infer(item)).collect();
                Type::list(Type::either(&items))
            }
            Kind::Plain(Op::IfPresent) => {
                let optional = self.expect(&expr.children[0], "optional", "a member marked `?`");
                self.unwrapped(&optional)
            }
            Kind::Plain(Op::Index) => self.index(expr, false),
            Kind::Plain(Op::OptionalIndex) => self.index(expr, true),
            Kind::Plain(op) => self.logic(expr, if *op == Op::And { "&&" } else { "||" }),
        }
    }

    fn optional_field(&mut self, expr: &Expr, field: &str) -> Type {
        let name = self.global_name(&expr.children[0]).map(|outer| format!("{outer}.{field}"));
        match name.and_then(|name| self.names.get(&name)) {
            Some(variable) => Type::optional(variable.clone()),
            None => self.select(expr, field, true),
        }
    }

    fn logic(&mut self, expr: &Expr, symbol: &str) -> Type {
        let role = format!("each side of `{symbol}`");
        let was_excused = self.is_excused;
        for side in &expr.children {
            self.expect(side, "bool", &role);
            self.is_excused |= self.settled_by_kind(side) == Some(symbol == "||");
        }
        self.is_excused = was_excused;
        Type::named("bool")
    }

    /// The keys and values of a map or an object, and the members whose keys are written out.
    fn members(&mut self, expr: &Expr) -> (Type, Type, Rc<[Member]>) {
        let mut keys = Vec::new();
        let mut values = Vec::new();
        let mut members = Vec::new();
        for [key, written] in expr.children.as_chunks().0 {
            keys.push(self.infer(key));
            let value = self.infer(written);
            values.push(value.clone());
            if let Kind::String(name) = &key.kind {
                let place = self.place(key.at);
                members.push(Member { key: name.clone(), place, value, text: spelt(written) });
            }
        }
        (Type::either(&keys), Type::either(&values), members.into())
    }

    /// The type of a name, which may hold dots. A macro's variable hides all else.
    fn name(&mut self, expr: &Expr) -> Option<Type> {
        let name = short_path(expr)?;
        // An expression that asks for a value's type is ready for more than the schema allows.
        if self.probed.contains(&name) {
            return Some(Type::any());
        }
        if let Some(local) = self.local(expr.head()) {
            return expr.children.is_empty().then(|| local.clone());
        }
        let is_type = || TYPES.split(' ').any(|known| known == name);
        self.names.get(&name).cloned().or_else(|| is_type().then(|| Type::named("type")))
    }

    /// The text of a chain of names that does not start at a macro's variable.
    pub(super) fn global_name(&self, expr: &Expr) -> Option<String> {
        short_path(expr).filter(|_| self.local(expr.head()).is_none())
    }

    fn local(&self, expr: &Expr) -> Option<&Type> {
        let found = self.locals.iter().rfind(|(name, _)| expr.kind == Kind::Name(name));
        found.map(|(_, value)| value)
    }
}

pub(super) fn short_path(expr: &Expr) -> Option<String> {
    let mut chain = std::iter::successors(Some(expr), |it| it.children.first());
    if chain.nth(MAX_NAME_PARTS).is_none() { expr.dotted() } else { None }
}

/// The text of a string, as far as the source spells it out. A path is often built around an index
/// or an escaped key, and each of those is one segment.
fn spelt(expr: &Expr) -> Option<String> {
    match (&expr.kind, &expr.children[..]) {
        (Kind::String(text), _) => Some(text.clone()),
        (Kind::Call("+"), [left, right]) => Some(spelt(left)? + &spelt(right)?),
        (Kind::Call("string") | Kind::Method("escapeKey"), _) => Some(COMPUTED.into()),
        _ => None,
    }
}
