//! This module reads a `patchesJson6902`, which is YAML in a string that may have variables.
//!
//! Kyverno fills in the variables and then parses the text, so a value can change what the YAML
//! means. Parsing is slow, so it is done once when the rule is prepared, with a mark for each
//! variable. A request puts its values in place of the marks if they are too plain to change the
//! meaning, and parses the filled text if not.

use tollgate_cel::{Arena, Value};

use crate::interpreter::code::{Node, Op, Writer};
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::jmespath::yaml;
use crate::interpreter::json::{self, Json};
use crate::interpreter::scope::Scope;
use crate::interpreter::template::{Piece, pieces};
use crate::interpreter::variables;

/// A mark is this, the number of a piece of the text, and this again. It is no part of any escape
/// or number, and reads the same in every kind of scalar.
const MARK: &str = "zqTollgateMarkqz";

/// Writes the text's template, and then its parsed form if it has one.
pub fn write(writer: &mut Writer, text: &str, arena: &Arena) {
    writer.node(Op::Operations, |writer| {
        variables::write_text(writer, text, arena);
        let Some(marked) = Marked::of(text, arena) else { return };
        marked.write(writer, marked.value);
    });
}

/// The list of operations, with the values of its variables.
pub fn fill<'a>(scope: Scope<'a>, script: Node<'a>) -> Result<Value<'a>> {
    let arena = scope.arena();
    let [template, parsed] = script.parts();
    let is_parsed = parsed.op != Op::Corrupt;
    let text = match template.op {
        Op::Text if is_parsed => return parsed.constant(arena),
        Op::Splice if is_parsed => {
            let pieces = template.list_of(arena, &mut |piece| {
                Ok(json::string(&json::printed(variables::fill(scope, piece)?)?, arena))
            })?;
            if let Ok(operations) = instance(parsed, pieces, arena) {
                return Ok(operations);
            }
            arena.alloc_str(&String::from_iter(pieces.iter().map(|piece| piece.text())))
        }
        _ => variables::fill_text(scope, template)?,
    };
    json::from_tree(&yaml(text)?, arena)
}

/// Each `path` and `from`, up to the first step that has a variable. None if that cannot be told.
pub fn written_paths<'a>(text: &str, arena: &'a Arena) -> Option<Vec<&'a str>> {
    let Value::List(operations) = Marked::of(text, arena)?.value else { return None };
    let paths = operations.iter().flat_map(|it| [Some(it.at("path")), it.field("from")]).flatten();
    let known_part = |path: &'a str| match path.split_once(MARK) {
        Some((before, _)) => before.rsplit_once('/').map_or("", |(steps, _)| steps),
        None => path,
    };
    paths.map(|path| path.as_text().map(known_part)).collect()
}

/// The parsed form with these pieces in its holes. It fails if one of them is not plain.
fn instance<'a>(node: Node<'a>, pieces: &[Value<'a>], arena: &'a Arena) -> Result<Value<'a>> {
    let not_plain = || invalid("");
    match node.op {
        Op::List => node.list_of(arena, &mut |it| instance(it, pieces, arena)).map(Value::List),
        Op::Map => node.map_of(arena, &mut |it| instance(it, pieces, arena)),
        // A hole that stands alone was between quotes, so it is a string whatever it looks like.
        Op::Hole => {
            let piece = pieces.get(node.number() as usize).copied();
            piece.filter(|piece| is_plain(piece.text())).ok_or_else(not_plain)
        }
        // Any other may have been bare. No number, boolean, date or null has a slash.
        Op::Splice => {
            let mut text = String::new();
            for part in node.children() {
                text += instance(part, pieces, arena)?.text();
            }
            text.contains('/').then(|| json::string(&text, arena)).ok_or_else(not_plain)
        }
        _ => node.constant(arena),
    }
}

/// Whether YAML takes this as it is, anywhere within a scalar of any style.
fn is_plain(text: &str) -> bool {
    let is_word = |byte: Option<u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric());
    is_word(text.bytes().next())
        && is_word(text.bytes().next_back())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@".contains(&byte))
}

/// A script that was parsed with marks.
struct Marked<'a> {
    text: String,
    value: Value<'a>,
}

impl<'a> Marked<'a> {
    /// None unless the text parses, and each mark ends up once in a string that is no key.
    fn of(written: &str, arena: &'a Arena) -> Option<Self> {
        let mut text = String::new();
        let mut numbers = Vec::new();
        for (number, piece) in pieces(written).enumerate() {
            match piece {
                Piece::Text(plain) => text += &variables::unescaped(plain),
                Piece::Variable(_) => {
                    text += &mark(number);
                    numbers.push(number.to_string());
                }
            }
        }
        let value = json::from_tree(&yaml(&text).ok()?, arena).ok()?;
        let mut found = Vec::new();
        gather_marks(value, &mut found)?;
        let are_all_found = found.len() == numbers.len()
            && numbers.iter().all(|number| found.contains(&number.as_str()));
        // A tag such as `!!int` makes a scalar's type depend on its text.
        let may_mislead = written.contains(MARK) || (text.contains('!') && !numbers.is_empty());
        (are_all_found && !may_mislead).then_some(Self { text, value })
    }

    fn write(&self, writer: &mut Writer, value: Value) {
        match value {
            Value::List(items) => {
                writer.node(Op::List, |it| items.iter().for_each(|item| self.write(it, *item)))
            }
            Value::Map(_) => writer.node(Op::Map, |writer| {
                for (key, member) in value.members() {
                    writer.text(key);
                    self.write(writer, member);
                }
            }),
            Value::String(text) if text.contains(MARK) => self.write_holes(writer, text),
            other => writer.constant(other),
        }
    }

    fn write_holes(&self, writer: &mut Writer, text: &str) {
        let parts = Vec::from_iter(text.split(MARK));
        let is_quoted = |quote| self.text.contains(&format!("{quote}{text}{quote}"));
        match parts[..] {
            ["", number, ""] if is_quoted('"') || is_quoted('\'') => writer.named(Op::Hole, number),
            _ => writer.node(Op::Splice, |writer| {
                for (place, part) in parts.iter().enumerate() {
                    writer.named(if place % 2 == 1 { Op::Hole } else { Op::Text }, part);
                }
            }),
        }
    }
}

fn mark(number: usize) -> String {
    format!("{MARK}{number}{MARK}")
}

/// Adds the number in each mark. None if a key has one.
fn gather_marks<'a>(value: Value<'a>, numbers: &mut Vec<&'a str>) -> Option<()> {
    numbers.extend(value.text().split(MARK).skip(1).step_by(2));
    value.items().iter().try_for_each(|item| gather_marks(*item, numbers))?;
    value.members().try_for_each(|(key, member)| {
        if key.contains(MARK) { None } else { gather_marks(member, numbers) }
    })
}
