//! The functions that every Go template has. `and` and `or` are in `render`, since they are lazy.

use std::cmp::Ordering;

use tollgate_go::printf::sprintf;
use tollgate_go::url::query_escape;

use super::item::Item::{self, Bool, Int, Text};
use crate::error::Stop;

pub const NAMES: [&str; 19] = [
    "and", "or", "not", "len", "index", "slice", "print", "printf", "println", "html", "js",
    "urlquery", "call", "eq", "ne", "lt", "le", "gt", "ge",
];

pub fn call<'a>(name: &str, arguments: &[Item<'a>]) -> Result<Item<'a>, Stop> {
    let text = match (name, arguments) {
        ("printf", [Text(format), rest @ ..]) => {
            sprintf(format, &rest.iter().map(Item::operand).collect::<Vec<_>>())
        }
        ("print", _) => printed(arguments),
        ("println", _) => {
            arguments.iter().map(Item::to_string).collect::<Vec<_>>().join(" ") + "\n"
        }
        ("urlquery", _) => query_escape(&printed(arguments)),
        ("html", _) => printed(arguments).chars().map(for_html).collect(),
        ("js", _) => printed(arguments).chars().map(for_script).collect(),
        _ => return plain(name, arguments).ok_or(Stop::Invalid),
    };
    Ok(Text(text.into()))
}

fn plain<'a>(name: &str, arguments: &[Item<'a>]) -> Option<Item<'a>> {
    Some(match (name, arguments) {
        ("not", [it]) => Bool(!it.is_true()),
        ("len", [it]) => Int(it.length()?.try_into().ok()?),
        ("index", [all, keys @ ..]) if !all.is_nil() => keys.iter().try_fold(all.clone(), index)?,
        ("slice", [all, ends @ ..]) => slice(all, ends)?,
        ("eq", [first, others @ ..]) if !others.is_empty() => Bool(
            others
                .iter()
                .map(|it| equal(first, it))
                .find(|it| *it != Some(false))
                .unwrap_or(Some(false))?,
        ),
        ("ne", [a, b]) => Bool(!equal(a, b)?),
        ("lt", [a, b]) => Bool(order(a, b)?.is_lt()),
        ("le", [a, b]) => Bool(order(a, b)?.is_le()),
        ("gt", [a, b]) => Bool(order(a, b)?.is_gt()),
        ("ge", [a, b]) => Bool(order(a, b)?.is_ge()),
        _ => return None,
    })
}

/// With a space between two items of which neither is text.
fn printed(items: &[Item]) -> String {
    let is_spaced = |at: usize| at > 0 && items[at - 1].text().or(items[at].text()).is_none();
    items
        .iter()
        .enumerate()
        .map(|(at, it)| format!("{}{it}", if is_spaced(at) { " " } else { "" }))
        .collect()
}

fn for_html(letter: char) -> String {
    match letter {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '"' | '\'' => format!("&#{};", u32::from(letter)),
        '\0' => char::REPLACEMENT_CHARACTER.into(),
        _ => letter.into(),
    }
}

fn for_script(letter: char) -> String {
    match letter {
        '\\' | '"' | '\'' => format!("\\{letter}"),
        _ if "<>&=".contains(letter)
            || letter.is_control()
            || (letter.is_whitespace() && letter != ' ') =>
        {
            format!("\\u{:04X}", u32::from(letter))
        }
        _ => letter.into(),
    }
}

fn position(item: &Item) -> Option<usize> {
    if let Int(it) = *item { it.try_into().ok() } else { None }
}

fn index<'a>(all: Item<'a>, key: &Item) -> Option<Item<'a>> {
    match (&all, key) {
        (Item::Map(members), Text(key)) => Some(members.get(&**key).map_or(Item::Nil, Item::from)),
        (Item::List(items), _) => items.get(position(key)?).map(Item::from),
        _ => all.text()?.as_bytes().get(position(key)?).map(|byte| Int((*byte).into())),
    }
}

fn slice<'a>(all: &Item<'a>, ends: &[Item]) -> Option<Item<'a>> {
    let range = match ends {
        [] => 0..all.length()?,
        [start] => position(start)?..all.length()?,
        [start, end] => position(start)?..position(end)?,
        _ => return None,
    };
    match all {
        Item::List(items) => items.get(range).map(Item::List),
        _ => all
            .text()?
            .as_bytes()
            .get(range)
            .map(|bytes| Text(String::from_utf8_lossy(bytes).into())),
    }
}

fn equal(a: &Item, b: &Item) -> Option<bool> {
    match (a, b) {
        _ if a.is_nil() || b.is_nil() => Some(a.is_nil() && b.is_nil()),
        (Bool(a), Bool(b)) => Some(a == b),
        _ => order(a, b).map(Ordering::is_eq),
    }
}

fn order(a: &Item, b: &Item) -> Option<Ordering> {
    match (a, b) {
        (Int(a), Int(b)) => Some(a.cmp(b)),
        (Item::Float(a), Item::Float(b)) => a.partial_cmp(b),
        _ => Some(a.text()?.cmp(b.text()?)),
    }
}
