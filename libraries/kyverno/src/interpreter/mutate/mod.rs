//! A mutation by `patchStrategicMerge`, `patchesJson6902` or `foreach`.

mod difference;
mod lists;
mod merge;
mod operations;
mod overlay;
mod script;

pub use difference::patch;
pub use script::written_paths;
use tollgate_cel::{Arena, Value};
use tollgate_kubernetes::{Kind, Kinds};

use self::lists::Lists;
use super::code::{Node, Op, Writer, corrupt};
use super::error::Result;
use super::json::{self, Json};
use super::scope::{Scope, write_query};
use super::status::Status;
use super::{conditions, context, variables};
use crate::document::{Change, MutateEach, Mutation, Order, Refusal};

/// `kinds` gives those that the rule is known to be for. It is called only if a merge has a list.
pub fn write(
    writer: &mut Writer,
    mutation: &Mutation,
    model: &dyn Kinds,
    kinds: &dyn Fn() -> Vec<Kind>,
    arena: &Arena,
) {
    writer.node(Op::Mutate, |writer| {
        let mut merges = Vec::new();
        write_change(writer, mutation.change(), &mut merges, arena);
        lists::write(writer, &merges, model, kinds);
    });
}

/// Each `patchStrategicMerge` is added to `merges`.
fn write_change<'a>(
    writer: &mut Writer,
    change: Result<Change<'a>, Refusal>,
    merges: &mut Vec<Value<'a>>,
    arena: &'a Arena,
) {
    match writer.unless_failed(change) {
        Some(Change::Merge(patch)) => {
            merges.extend(json::open(Some(patch), arena));
            writer.node(Op::Merge, |writer| variables::write_json(writer, Some(patch), arena));
        }
        Some(Change::Operations(text)) => script::write(writer, text, arena),
        Some(Change::Each(loops)) => writer.node(Op::Each, |writer| {
            loops.iter().for_each(|each| write_loop(writer, each, merges, arena))
        }),
        None => {}
    }
}

fn write_loop<'a>(
    writer: &mut Writer,
    each: &'a MutateEach,
    merges: &mut Vec<Value<'a>>,
    arena: &'a Arena,
) {
    // A merge moves its item to the front, so going backwards keeps a list's order.
    let is_merge = each.patch_strategic_merge.is_some();
    let goes_backwards = each.order.map_or(is_merge, |order| order == Order::Descending);
    writer.node(Op::Group, |writer| {
        writer.text(&each.list);
        write_query(writer, &each.list, arena);
        writer.flag(Some(goes_backwards));
        context::write(writer, &each.context, arena);
        conditions::write(writer, &each.preconditions, arena);
        write_change(writer, each.change(), merges, arena);
    });
}

pub fn run<'a>(scope: Scope<'a>, mutation: Node<'a>) -> Result<Status<'a>> {
    let [change, known] = mutation.parts();
    let lists = Lists { known, model: scope.cluster.host.kinds() };
    let after = Mutator { lists, nesting: 0 }.apply(scope, change, scope.object)?;
    Ok(if difference::is_same(scope.object, after) { Status::Skip } else { Status::Changed(after) })
}

#[derive(Clone, Copy)]
struct Mutator<'a> {
    lists: Lists<'a>,
    /// How many loops it is within.
    nesting: usize,
}

impl<'a> Mutator<'a> {
    fn apply(
        self,
        mut scope: Scope<'a>,
        change: Node<'a>,
        mut object: Value<'a>,
    ) -> Result<Value<'a>> {
        let arena = scope.arena();
        match change.op {
            Op::Merge => {
                let patch =
                    variables::fill_beside(scope, change.children().take_one(), scope.object)?;
                let overlay = overlay::resolve(patch, object, arena)?;
                Ok(overlay.map_or(object, |it| merge::apply(object, it, self.lists, arena)))
            }
            Op::Operations => operations::apply(object, script::fill(scope, change)?, arena),
            Op::Each => {
                for each in change.children() {
                    object = self.apply_each(scope, each, object)?;
                    scope = scope.with_object(object);
                }
                Ok(object)
            }
            _ => Err(corrupt()),
        }
    }

    fn apply_each(
        self,
        scope: Scope<'a>,
        each: Node<'a>,
        mut object: Value<'a>,
    ) -> Result<Value<'a>> {
        let [written, list, goes_backwards, entries, preconditions, change] = each.parts();
        let elements = scope.elements(list);
        let elements =
            elements.map_err(|error| error.during(format_args!("the list {}", written.text())))?;
        let mutator = Self { nesting: self.nesting + 1, ..self };
        for turn in 0..elements.len() {
            let index =
                if goes_backwards.op == Op::True { elements.len() - 1 - turn } else { turn };
            if elements[index].is_null() {
                continue;
            }
            let inner = scope.at_element(elements[index], index, self.nesting);
            let inner = context::enter(inner, entries);
            if conditions::hold(inner, preconditions)? {
                object = mutator.apply(inner, change, object)?;
            }
        }
        Ok(object)
    }
}
