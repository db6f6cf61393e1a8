//! How each list of an object merges, which the API model says.
//!
//! Fetching and parsing a schema takes many times as long as a merge. So the lists that a rule
//! writes out are looked up when it is prepared, and a request asks only about any other.

use tollgate_cel::Value;
use tollgate_kubernetes::{self as kubernetes, Kind, Kinds, Place};

use crate::interpreter::code::{Node, Op, Writer};
use crate::interpreter::json::Json;
use crate::interpreter::pattern::anchor;

/// One step on the way to a list.
#[derive(Clone, Copy, PartialEq)]
pub enum Step<'a> {
    Key(&'a str),
    Item,
}

/// A list of the objects of one kind.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub path: &'a [Step<'a>],
}

#[derive(Clone, Copy)]
pub struct Lists<'a> {
    /// What [`write`] wrote.
    pub known: Node<'a>,
    pub model: &'a dyn Kinds,
}

impl Lists<'_> {
    /// The fields that identify an item of the list. A list of scalars has none, and one that is
    /// replaced whole gives None.
    pub fn keys(self, address: Address) -> Option<Vec<String>> {
        for list in self.known.children() {
            let [api_version, kind, path, keys] = list.parts();
            if kind.text() == address.kind
                && api_version.text() == address.api_version
                && path.children().map(read_step).eq(address.path.iter().copied())
            {
                let names = keys.children().map(|key| key.text().to_owned());
                return (keys.op == Op::List).then(|| names.collect());
            }
        }
        ask(self.model, address).flatten()
    }
}

fn read_step(node: Node<'_>) -> Step<'_> {
    if node.op == Op::Text { Step::Key(node.text()) } else { Step::Item }
}

/// Writes the keys of each list in `patches`, for each of the kinds that `kinds` gives.
pub fn write(
    writer: &mut Writer,
    patches: &[Value],
    model: &dyn Kinds,
    kinds: &dyn Fn() -> Vec<Kind>,
) {
    let mut paths = Vec::new();
    patches.iter().for_each(|patch| gather(*patch, &mut Vec::new(), &mut paths));
    let kinds = if paths.is_empty() { Vec::new() } else { kinds() };
    writer.node(Op::Group, |writer| {
        for Kind { api_version, kind, .. } in &kinds {
            for path in &paths {
                write_list(writer, model, Address { api_version, kind, path });
            }
        }
    });
}

fn write_list(writer: &mut Writer, model: &dyn Kinds, address: Address) {
    // What the model does not know now, it may know by the time of a request.
    let Some(keys) = ask(model, address) else { return };
    writer.node(Op::Group, |writer| {
        writer.text(address.api_version);
        writer.text(address.kind);
        writer.node(Op::Group, |writer| {
            for step in address.path {
                match step {
                    Step::Key(key) => writer.text(key),
                    Step::Item => writer.mark(Op::Null),
                }
            }
        });
        match keys {
            Some(keys) => writer.node(Op::List, |it| keys.iter().for_each(|key| it.text(key))),
            None => writer.mark(Op::Null),
        }
    });
}

/// Adds the path of each list in a patch. `path` leads to the patch itself.
fn gather<'a>(patch: Value<'a>, path: &mut Vec<Step<'a>>, paths: &mut Vec<Vec<Step<'a>>>) {
    if matches!(patch, Value::List(_)) && !paths.contains(path) {
        paths.push(path.clone());
    }
    let members = patch.members().map(|(key, inner)| (Step::Key(anchor::split(key).1), inner));
    for (step, inner) in members.chain(patch.items().iter().map(|item| (Step::Item, *item))) {
        path.push(step);
        gather(inner, path, paths);
        path.pop();
    }
}

/// What [`Lists::keys`] gives, unless the model does not have this list in a built-in kind.
fn ask(model: &dyn Kinds, address: Address) -> Option<Option<Vec<String>>> {
    // kustomize also knows versions that are no longer served, whose lists merge as in v1.
    let root = Place::root(model, address.api_version, address.kind).or_else(|| {
        let (group, _) = address.api_version.split_once('/')?;
        Place::root(model, &format!("{group}/v1"), address.kind)
    });
    let path = address.path.iter().map(|step| match step {
        Step::Key(key) => kubernetes::Step::Key((*key).into()),
        Step::Item => kubernetes::Step::Index(0),
    });
    // It has no schema for a custom kind, not even for its metadata.
    let root = root.filter(Place::is_built_in)?;
    root.at(&Vec::from_iter(path), |list| (!list.is_unknown()).then(|| merge_keys(list)))
}

fn merge_keys(list: &Place) -> Option<Vec<String>> {
    let schema = list.schema();
    schema.patch_strategy.as_ref()?.split(',').find(|strategy| *strategy == "merge")?;
    Some(match &schema.list_map_keys[..] {
        [] => schema.patch_merge_key.iter().cloned().collect(),
        keys => keys.to_vec(),
    })
}
