//! The lists and sets libraries. A set is a list, so comparing two takes the product of their sizes.

use std::cmp::Ordering;

use super::operators::{add_numbers, holds};
use super::{Function, function, overloads, strings};
use crate::context::Context;
use crate::error::{Error, Result, invalid};
use crate::value::Value::{self, *};
use crate::value::{deeper, sort_by_key};

pub const FUNCTIONS: &[Function] = &[
    function(".indexOf", 2..=3, |cx, arguments| index_of(cx, arguments, false)),
    function(".lastIndexOf", 2..=3, |cx, arguments| index_of(cx, arguments, true)),
    function(
        ".min",
        1..=1,
        overloads!(cx; [List(items)] => extreme(cx, items, "min", Ordering::Less)?),
    ),
    function(
        ".max",
        1..=1,
        overloads!(cx; [List(items)] => extreme(cx, items, "max", Ordering::Greater)?),
    ),
    function(
        ".isSorted",
        1..=1,
        overloads!(cx; [List(items)] => {
            charge_traversal(cx, List(items), 0)?;
            let in_order = |so_far, pair: &[Value]| Ok(so_far && pair[0].compare(pair[1])?.is_le());
            Bool(items.windows(2).try_fold(true, in_order)?)
        }),
    ),
    function(
        ".sum",
        1..=1,
        overloads!(cx;
            [List([])] => Int(0),
            [List([first @ (Int(_) | Uint(_) | Double(_) | Duration(_)), rest @ ..])] => {
                cx.charge(1 + rest.len() as u64)?;
                rest.iter().try_fold(*first, |sum, item| add_numbers(sum, *item))?
            },
        ),
    ),
    function(
        ".slice",
        3..=3,
        overloads!(cx; [List(items), Int(start), Int(end)] => {
            let part = slice(items, start, end)?;
            charge_new_list(cx, part.len() as u64).map(|()| List(part))?
        }),
    ),
    function(
        ".flatten",
        1..=2,
        overloads!(cx;
            [List(items)] => flatten(cx, items, 1)?,
            [List(items), Int(levels)] => flatten(cx, items, levels)?,
        ),
    ),
    function(
        ".sort",
        1..=1,
        overloads!(cx;
            [List(items)] => sorted(cx, items.iter().map(|item| (*item, *item)).collect())?,
        ),
    ),
    function(
        ".reverse",
        1..=1,
        overloads!(cx; [List(items)] => {
            charge_new_list(cx, items.len() as u64)?;
            cx.collect(&mut items.iter().rev().copied())?
        }),
    ),
    function(
        ".distinct",
        1..=1,
        overloads!(cx; [List(items)] => {
            charge_new_list(cx, 2 * pairs(items.len(), items.len()))?;
            let mut kept = Vec::new();
            for item in items {
                if !holds(&kept, *item)? {
                    kept.push(*item);
                }
            }
            cx.list(&kept)?
        }),
    ),
    function(
        "lists.range",
        1..=1,
        overloads!(cx; [Int(end)] => {
            charge_new_list(cx, end.max(0) as u64)?;
            cx.collect(&mut (0..end).map(Int))?
        }),
    ),
    function(
        "sets.contains",
        2..=2,
        overloads!(cx costs 1;
            [List(a), List(b)] => Bool(shared(cx, a, b)? == b.len()),
        ),
    ),
    function(
        "sets.intersects",
        2..=2,
        overloads!(cx costs 1;
            [List(a), List(b)] => Bool(shared(cx, a, b)? > 0),
        ),
    ),
    function(
        "sets.equivalent",
        2..=2,
        overloads!(cx costs 1;
            [List(a), List(b)] => Bool((shared(cx, a, b)?, shared(cx, b, a)?) == (b.len(), a.len())),
        ),
    ),
    // It suits a field that holds either one value or a list of them.
    function(
        ".includes",
        2..=2,
        overloads!(cx; [target, wanted] => {
            charge_traversal(cx, target, 0)?;
            Bool(if let List(items) = target { holds(items, wanted)? } else { target.equals(wanted)? })
        }),
    ),
];

fn pairs(a: usize, b: usize) -> u64 {
    a as u64 * b as u64
}

fn charge_new_list(cx: &Context, work: u64) -> Result<()> {
    cx.charge(work + 11)
}

fn charge_traversal(cx: &Context, value: Value, depth: usize) -> Result<()> {
    let below = |value| charge_traversal(cx, value, deeper(depth)?);
    match value {
        String(text) => cx.charge(text.len() as u64 / 10),
        Bytes(bytes) => cx.charge(bytes.len() as u64 / 10),
        List(items) => items.iter().try_for_each(|item| below(*item)),
        Map(map) => map.entries().iter().try_for_each(|entry| below(entry.0).and(below(entry.1))),
        _ => cx.charge(1),
    }
}

fn index_of<'a>(cx: &Context<'a>, arguments: &[Value<'a>], last: bool) -> Result<Value<'a>> {
    arguments.first().map_or(Ok(()), |searched| charge_traversal(cx, *searched, 0))?;
    match *arguments {
        [String(text), String(part)] => strings::index_of(text, part, None, last).map(Int),
        [String(text), String(part), Int(from)] => {
            strings::index_of(text, part, Some(from), last).map(Int)
        }
        [List(items), wanted] => {
            for step in 0..items.len() {
                let index = if last { items.len() - 1 - step } else { step };
                if items[index].equals(wanted)? {
                    return Ok(Int(index as i64));
                }
            }
            Ok(Int(-1))
        }
        _ => Err(Error::overload()),
    }
}

fn extreme<'a>(
    cx: &Context,
    items: &'a [Value<'a>],
    name: &str,
    side: Ordering,
) -> Result<Value<'a>> {
    charge_traversal(cx, List(items), 0)?;
    let first = *items.first().ok_or_else(|| invalid!("{name} called on empty list"))?;
    items
        .iter()
        .try_fold(first, |best, &item| Ok(if item.compare(best)? == side { item } else { best }))
}

fn slice<'a>(items: &'a [Value<'a>], start: i64, end: i64) -> Result<&'a [Value<'a>]> {
    let why = match () {
        () if start < 0 || end < 0 => "negative indexes not supported".into(),
        () if start > end => "start index must be less than or equal to end index".into(),
        () if end > items.len() as i64 => format!("list is length {}", items.len()),
        () => return Ok(&items[start as usize..end as usize]),
    };
    Err(invalid!("cannot slice({start}, {end}), {why}"))
}

fn flatten<'a>(cx: &Context<'a>, items: &'a [Value<'a>], levels: i64) -> Result<Value<'a>> {
    let levels = u64::try_from(levels).map_err(|_| invalid!("level must be non-negative"))?;
    charge_new_list(cx, levels.saturating_mul(items.len() as u64).min(u32::MAX.into()))?;
    let mut flat = Vec::new();
    let mut open = vec![items.iter()];
    while let Some(innermost) = open.last_mut() {
        // Lists can share their parts, so even a step that adds nothing has to count.
        cx.reserve(1)?;
        match innermost.next() {
            None => drop(open.pop()),
            Some(List(inner)) if open.len() as u64 <= levels => open.push(inner.iter()),
            Some(item) => flat.push(*item),
        }
        cx.check_room(size_of_val(&*flat))?;
    }
    cx.list(&flat)
}

/// The second of each pair, in the order of the first.
pub fn sorted<'a>(cx: &Context<'a>, mut keyed: Vec<(Value<'a>, Value<'a>)>) -> Result<Value<'a>> {
    charge_new_list(cx, 2 * pairs(keyed.len(), keyed.len()))?;
    sort_by_key(&mut keyed)?;
    cx.collect(&mut keyed.iter().map(|pair| pair.1))
}

/// How many of `wanted` are among `items`.
fn shared(cx: &Context, items: &[Value], wanted: &[Value]) -> Result<usize> {
    cx.charge(pairs(items.len(), wanted.len()))?;
    wanted.iter().try_fold(0, |count, item| Ok(count + usize::from(holds(items, *item)?)))
}
