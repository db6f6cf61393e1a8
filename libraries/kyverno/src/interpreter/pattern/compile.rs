//! This module writes a pattern as code.
//!
//! A map's members are put in the order in which Kyverno meets them, so that a request can stop at
//! the first that decides.

use tollgate_cel::Value::{self, List};
use tollgate_cel::{Arena, Map};
use tollgate_kubernetes::wildcard;

use super::anchor::{self, Anchor};
use crate::interpreter::code::{Op, Writer};
use crate::interpreter::json::Json;

/// The last two keys on the way to a place in the pattern.
type Place<'a> = [&'a str; 2];

pub fn write(writer: &mut Writer, pattern: Value, arena: &Arena) {
    write_at(writer, ["", ""], pattern, arena);
}

fn write_at(writer: &mut Writer, place: Place, pattern: Value, arena: &Arena) {
    match pattern {
        Value::Map(map) => writer.node(Op::MapPattern, |it| write_members(it, place, map, arena)),
        List([each @ Value::Map(_), ..]) => writer.node(Op::EachItem, |it| write(it, *each, arena)),
        List(patterns @ [List(_), ..]) => write_all(writer, Op::ItemByItem, patterns, arena),
        List([leaf, ..]) => writer.node(Op::List, |writer| writer.constant(*leaf)),
        List([]) => writer.mark(Op::Never),
        leaf => writer.constant(leaf),
    }
}

fn write_all(writer: &mut Writer, op: Op, patterns: &[Value], arena: &Arena) {
    writer.node(op, |writer| patterns.iter().for_each(|pattern| write(writer, *pattern, arena)));
}

fn write_members(writer: &mut Writer, place: Place, map: Map, arena: &Arena) {
    let sorted = Map::sorted(arena.alloc_slice_copy(map.entries())).entries();
    let members = sorted.iter().map(|(key, inner)| {
        let (anchor, name) = anchor::split(key.text());
        Member { anchor, name, pattern: *inner }
    });
    let write = |writer: &mut Writer, member: Member| member.write(writer, place, arena);
    writer.node(Op::Group, |writer| {
        members.clone().filter(Member::is_anchored).for_each(|member| write(writer, member))
    });
    let plain = members.filter(|member| !member.is_anchored());
    plain.clone().rev().filter(Member::is_early).for_each(|member| write(writer, member));
    plain.filter(|member| !member.is_early()).for_each(|member| write(writer, member));
}

#[derive(Clone, Copy)]
struct Member<'a> {
    anchor: Anchor,
    name: &'a str,
    pattern: Value<'a>,
}

impl Member<'_> {
    /// Whether Kyverno checks it with the anchors of its map, before any other member.
    fn is_anchored(&self) -> bool {
        self.anchor < Anchor::Global
    }

    /// Whether Kyverno moves it to the front of the other members.
    fn is_early(&self) -> bool {
        self.anchor == Anchor::Global || has_anchors(self.pattern)
    }

    #[inline(never)]
    fn write(self, writer: &mut Writer, place: Place, arena: &Arena) {
        let op = match self.anchor {
            Anchor::Condition => Op::ConditionMember,
            Anchor::IfPresent => Op::IfPresentMember,
            Anchor::Forbidden => Op::ForbiddenMember,
            Anchor::Some => Op::SomeMember,
            Anchor::Global => Op::GlobalMember,
            Anchor::IfAbsent | Anchor::None => Op::PlainMember,
        };
        let takes_wildcards = matches!(place, ["metadata", "labels" | "annotations"]);
        let is_glob = takes_wildcards && wildcard::has_any(self.name);
        writer.node(op, |writer| {
            writer.named(if is_glob { Op::Glob } else { Op::Text }, self.name);
            match (self.anchor, self.pattern) {
                (Anchor::Some, List(patterns)) => write_all(writer, Op::Group, patterns, arena),
                (Anchor::Some | Anchor::Forbidden, _) => writer.mark(Op::Never),
                (Anchor::None, Value::String("*")) => writer.mark(Op::NotNull),
                (_, pattern) => write_at(writer, [place[1], self.name], pattern, arena),
            }
        });
    }
}

fn has_anchors(pattern: Value) -> bool {
    pattern
        .members()
        .any(|(key, inner)| anchor::split(key).0 <= Anchor::Global || has_anchors(inner))
        || pattern.items().iter().any(|item| has_anchors(*item))
}
