//! The walk that writes a node for each node of the tree, in one pass, children first.

use super::reads::Origins;
use super::{Scope, Shared};
use crate::code::{MAX_DEPTH, Op};
use crate::syntax::{Expr, Kind, Located, Problem, TOO_DEEP};

/// The tables of patterns can be far larger than their source.
const MAX_PROGRAM_BYTES: usize = 16 << 20;
const PATCH_FIELDS: [&str; 4] = ["op", "path", "from", "value"];

/// A node that has been written, and what is known of its value.
#[derive(Clone, Default)]
pub struct Lowered {
    pub node: u32,
    /// How deep evaluating it recurses, through the variables that it reads too.
    pub height: usize,
    pub constant: bool,
    pub origins: Origins,
}

/// A variable that a macro binds.
pub struct Local {
    pub name: String,
    pub origins: Origins,
    pub used: bool,
}

pub struct Lowering<'c> {
    pub(super) program: &'c mut Shared,
    pub scope: Scope<'c>,
    pub locals: Vec<Local>,
}

impl Lowering<'_> {
    pub fn lower(&mut self, expr: &Expr) -> Located<Lowered> {
        let lowered = match &expr.kind {
            Kind::Scalar(op, bits) => Ok(leaf(self.program.writer.number(*op, *bits))),
            Kind::String(text) => Ok(self.text(Op::String, text.as_bytes())),
            Kind::Bytes(bytes) => Ok(self.text(Op::Bytes, bytes)),
            Kind::Name(name) | Kind::RootedName(name) => self.name(expr, name),
            Kind::Select(field) => self.select(expr, Op::Select, field),
            Kind::OptionalSelect(field) => self.select(expr, Op::OptionalSelect, field),
            Kind::Call(name) => self.global(expr, name),
            Kind::Method(name) => self.method(expr, name),
            Kind::Object(name) => self.object(expr, name),
            Kind::Plain(op) => self.all(&expr.children).map(|it| self.plain(expr, *op, &it)),
        }?;
        if self.program.writer.size() > MAX_PROGRAM_BYTES {
            return Problem::TooLarge("the program exceeds 16 MiB").at(expr.at);
        }
        if lowered.height > MAX_DEPTH { TOO_DEEP.at(expr.at) } else { Ok(lowered) }
    }

    pub fn all(&mut self, exprs: &[Expr]) -> Located<Vec<Lowered>> {
        let mut lowered = Vec::new();
        for expr in exprs {
            lowered.push(self.lower(expr)?);
        }
        Ok(lowered)
    }

    pub fn text(&mut self, op: Op, text: &[u8]) -> Lowered {
        leaf(self.program.writer.text(op, text, &[]))
    }

    /// Writes a node. The caller says what becomes of its children's origins.
    pub fn node(&mut self, op: Op, operands: [u32; 2], children: &[Lowered]) -> Lowered {
        let nodes: Vec<_> = children.iter().map(|child| child.node).collect();
        let height = 1 + children.iter().map(|child| child.height).max().unwrap_or(0);
        Lowered {
            node: self.program.writer.node(op, operands, &nodes),
            height,
            ..Lowered::default()
        }
    }

    pub fn named_node(&mut self, op: Op, name: &str, children: &[Lowered]) -> Lowered {
        let at = self.program.writer.data(name.as_bytes());
        self.node(op, [at, name.len() as u32], children)
    }

    /// Notes that these values are needed whole.
    pub fn consume(&mut self, values: &[Lowered]) -> Origins {
        values.iter().for_each(|value| _ = self.program.reads.whole(&value.origins));
        Origins::new()
    }

    /// The origins of a value that is any of these, or is made of their items.
    pub fn any_of(&mut self, values: &[Lowered]) -> Origins {
        values.iter().fold(Origins::new(), |all, it| self.program.reads.either(&all, &it.origins))
    }

    /// Has a value that depends on nothing worked out only once.
    pub fn remember(&mut self, value: &Lowered) -> Lowered {
        let node = self.program.writer.remembered(Op::Constant, &[value.node]);
        Lowered { height: value.height + 1, ..leaf(node) }
    }

    fn plain(&mut self, expr: &Expr, op: Op, children: &[Lowered]) -> Lowered {
        let origins = match (op, expr.children.get(1).map(|key| &key.kind)) {
            (Op::Conditional, _) => self.any_of(&children[1..]),
            (Op::Index | Op::OptionalIndex, Some(Kind::String(key))) => {
                self.program.reads.field(&children[0].origins, key)
            }
            (Op::Index | Op::OptionalIndex, Some(Kind::Scalar(..))) => children[0].origins.clone(),
            _ => self.consume(children),
        };
        let lowered = Lowered { origins, ..self.node(op, [0, 0], children) };
        let constant = matches!(op, Op::List | Op::Map) && children.iter().all(|it| it.constant);
        if constant { self.remember(&lowered) } else { lowered }
    }

    fn object(&mut self, expr: &Expr, name: &str) -> Located<Lowered> {
        let known = name == "JSONPatch" || name.split('.').next() == Some("Object");
        if !(known && self.scope.mutations) {
            return Problem::UnknownType(name.into()).at(expr.at);
        }
        for field in expr.children.iter().step_by(2) {
            if let Kind::String(key) = &field.kind
                && name == "JSONPatch"
                && !PATCH_FIELDS.contains(&key.as_str())
            {
                return Problem::Literal(format!("JSONPatch has no field `{key}`")).at(field.at);
            }
        }
        let members = self.all(&expr.children)?;
        self.consume(&members);
        Ok(self.named_node(Op::Object, name, &members))
    }
}

pub fn leaf(node: u32) -> Lowered {
    Lowered { node, height: 1, constant: true, origins: Origins::new() }
}
