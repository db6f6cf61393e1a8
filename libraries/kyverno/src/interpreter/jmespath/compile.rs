//! This module writes an expression's tree as code.

use tollgate_cel::Value;

use super::parser::Tree;
use crate::interpreter::code::{Op, Writer};

pub fn write(writer: &mut Writer, tree: Tree) {
    let mut parent = |op, children: &[&Tree]| {
        writer.node(op, |writer| children.iter().for_each(|child| write(writer, **child)))
    };
    match tree {
        Tree::Flatten(items) => parent(Op::Flatten, &[items]),
        Tree::Values(map) => parent(Op::Values, &[map]),
        Tree::Filter(items, condition) => parent(Op::Filter, &[items, condition]),
        Tree::Project(items, each) => parent(Op::Project, &[items, each]),
        Tree::Binary(sign, left, right) => parent(binary(sign), &[left, right]),
        Tree::Not(inner) => parent(Op::Not, &[inner]),
        Tree::Reference(inner) => parent(Op::Reference, &[inner]),
        Tree::Current => writer.mark(Op::Current),
        Tree::Literal(value) => writer.constant(value),
        Tree::Field(name) => writer.named(Op::Field, name),
        Tree::Index(index) => writer.number(Op::Index, index),
        Tree::Slice(parts) => writer.node(Op::Slice, |writer| {
            parts.iter().for_each(|part| writer.constant(part.map_or(Value::Null, Value::Int)))
        }),
        Tree::Then(..) => writer.node(Op::Then, |writer| write_steps(writer, tree)),
        Tree::List(items) => writer.node(Op::SelectList, |writer| write_all(writer, items)),
        Tree::Map(keys, values) => writer.node(Op::SelectMap, |writer| {
            for (key, value) in keys.iter().zip(values) {
                writer.text(key);
                write(writer, *value);
            }
        }),
        Tree::Call(name, arguments) => writer.node(Op::Call, |writer| {
            writer.text(name);
            write_all(writer, arguments);
        }),
    }
}

fn write_all(writer: &mut Writer, trees: &[Tree]) {
    trees.iter().for_each(|tree| write(writer, *tree));
}

/// A path such as `a.b.c` becomes one row, which is followed in a loop.
fn write_steps(writer: &mut Writer, tree: Tree) {
    let Tree::Then(first, second) = tree else { return write(writer, tree) };
    write_steps(writer, *first);
    write_steps(writer, *second);
}

fn binary(sign: &str) -> Op {
    match sign {
        "|" => Op::Pipe,
        "||" => Op::Or,
        "&&" => Op::And,
        "==" => Op::Equal,
        "!=" => Op::NotEqual,
        "<" => Op::Less,
        "<=" => Op::LessOrEqual,
        ">" => Op::Greater,
        ">=" => Op::GreaterOrEqual,
        _ => Op::Corrupt,
    }
}
