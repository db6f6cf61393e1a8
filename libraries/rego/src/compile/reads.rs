//! Which parts of `input` and `data` an entrypoint can read, and which strings it uses as patterns.
//!
//! It follows each value that may be part of those through slots, collections, rules and functions.
//! A use that it does not understand needs all that is below the value, so it errs only towards
//! more.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::{Block, Expr, Plan, Step};
use super::resolved::Callee;
use super::tree::{NodeId, ROOT, Role, Tree};
use crate::builtins::BUILTINS;
use crate::syntax::Collection;

/// A value that may come from more places than this is needed whole.
const MAX_PLACES: usize = 32;
/// So is one that is further down, or in more collections, than this.
const MAX_DEPTH: usize = 16;
/// Functions are followed once for each set of arguments, which can be exponentially many.
const MAX_CALLS: usize = 5000;

/// `input` or `data`, and then keys. None is any key or index.
pub type Place = Vec<Option<String>>;

/// What an entrypoint reads.
#[derive(Debug, Default)]
pub struct Reads {
    /// Each place that is reached, and whether all that is below it is needed.
    pub places: BTreeMap<Place, bool>,
    /// The constants that may be the pattern of a `regex.match`.
    pub patterns: BTreeSet<String>,
    /// The places that may be.
    pub pattern_places: BTreeSet<Place>,
}

impl Reads {
    /// All of `input`, and if the program may read it, all of `data`.
    pub fn everything(reads_data: bool) -> Self {
        let roots = ["input"].into_iter().chain(reads_data.then_some("data"));
        Self { places: roots.map(|it| (vec![Some(it.into())], true)).collect(), ..Self::default() }
    }

    /// Takes what is read of `input` from the simplified program, which may read less. What is read
    /// of `data` decides a policy's grants, and so stays as the source has it.
    pub(super) fn narrow_input(&mut self, simplified: Self) {
        let is_input = |place: &Place| place[0].as_deref() == Some("input");
        self.places.retain(|place, _| !is_input(place));
        self.places.extend(simplified.places.into_iter().filter(|(place, _)| is_input(place)));
        self.patterns = simplified.patterns;
        self.pattern_places = simplified.pattern_places;
    }
}

/// What a value may be.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Flow {
    places: BTreeSet<Place>,
    strings: BTreeSet<String>,
    /// What may be in it, if it may be a collection that the program built.
    members: Option<Box<Flow>>,
    /// Whether that may be a set, whose order and size depend on its members as wholes.
    is_set: bool,
    /// Whether it may be anything else.
    is_open: bool,
}

impl Flow {
    fn open() -> Self {
        Self { is_open: true, ..Self::default() }
    }

    fn holding(members: Self, is_set: bool) -> Self {
        Self { members: Some(members.into()), is_set, ..Self::default() }
    }

    fn or(mut self, other: Self) -> Self {
        self.places.extend(other.places);
        self.strings.extend(other.strings);
        self.members = match (self.members, other.members) {
            (Some(a), Some(b)) => Some(a.or(*b).into()),
            (a, b) => a.or(b),
        };
        self.is_set |= other.is_set;
        self.is_open |= other.is_open;
        self
    }

    fn is_too_large(&self, levels: usize) -> bool {
        self.places.len() > MAX_PLACES
            || self.places.iter().any(|place| place.len() > MAX_DEPTH)
            || self.members.as_ref().is_some_and(|it| levels == 0 || it.is_too_large(levels - 1))
    }
}

/// None if the program is too intricate to follow. It must have no `with`.
pub fn of_entrypoint(tree: &Tree, plans: &[Plan], entrypoint: NodeId) -> Option<Reads> {
    let mut tracer = Tracer { tree, plans, reads: Reads::default(), calls: BTreeMap::new() };
    let result = tracer.call(entrypoint, Vec::new());
    tracer.whole(&result);
    (tracer.calls.len() < MAX_CALLS).then_some(tracer.reads)
}

struct Tracer<'t, 'm> {
    tree: &'t Tree<'m>,
    plans: &'t [Plan],
    reads: Reads,
    calls: BTreeMap<(NodeId, Vec<Flow>), Flow>,
}

impl Tracer<'_, '_> {
    /// Notes that all of a value is needed. What is made from it then needs no more following.
    fn whole(&mut self, flow: &Flow) -> Flow {
        self.reads.places.extend(flow.places.iter().map(|place| (place.clone(), true)));
        flow.members.iter().for_each(|members| _ = self.whole(members));
        Flow::open()
    }

    fn at(&mut self, places: BTreeSet<Place>) -> Flow {
        places.iter().for_each(|place| _ = self.reads.places.entry(place.clone()).or_default());
        Flow { places, ..Flow::default() }
    }

    fn call(&mut self, id: NodeId, arguments: Vec<Flow>) -> Flow {
        let key = (id, arguments);
        if let Some(known) = self.calls.get(&key) {
            return known.clone();
        }
        if self.calls.len() >= MAX_CALLS {
            return Flow::open();
        }
        let node = &self.tree.nodes[id];
        let plan = &self.plans[id];
        let mut results = Flow::default();
        for block in plan.blocks() {
            let mut slots = key.1.clone();
            slots.resize(plan.slots, Flow::default());
            results = results.or(self.block(block, &mut slots, false));
        }
        for child in &node.children {
            if !matches!(self.tree.nodes[*child].role, Role::Function(_)) {
                results = results.or(self.call(*child, Vec::new()));
            }
        }
        // Two values are compared to find a conflict, and that needs them whole.
        let result = match node.role {
            Role::Set => Flow::holding(results, true),
            Role::Value | Role::Function(_) => {
                if plan.may_conflict() {
                    self.whole(&results);
                }
                results
            }
            Role::Object | Role::Package => self.whole(&results),
        };
        self.calls.insert(key, result.clone());
        result
    }

    /// Gives what the block yields. With `is_ordered`, the order and number of its results count.
    fn block(&mut self, block: &Block, slots: &mut [Flow], is_ordered: bool) -> Flow {
        for step in block {
            match step {
                Step::Test(value) => _ = self.flow(value, slots),
                Step::Equal(a, b) => _ = [a, b].map(|it| self.used(it, slots)),
                Step::Let(slot, value) => slots[*slot] = self.flow(value, slots),
                Step::Shape(value, ..) => {
                    let flow = self.flow(value, slots);
                    self.whole(&Flow { members: None, ..flow });
                }
                Step::Scan(collection, slot) => self.scan(collection, *slot, slots, is_ordered),
                Step::Every(collection, slot, block) => {
                    self.scan(collection, *slot, slots, false);
                    self.block(block, slots, false);
                }
                Step::Not(block) => _ = self.block(block, slots, false),
                Step::With(_) | Step::EndWith => {}
                Step::Yield(results) => return self.any_of(results, slots),
            }
        }
        Flow::default()
    }

    fn scan(&mut self, collection: &Expr, slot: usize, slots: &mut [Flow], is_ordered: bool) {
        let collection = self.flow(collection, slots);
        let members = collection.members.as_deref().filter(|_| collection.is_set);
        let members = members.cloned().unwrap_or_default();
        if is_ordered {
            self.whole(&members);
        }
        slots[slot] = members.or(Flow::open());
        slots[slot + 1] = self.below(&collection, &[None]);
    }

    fn below(&mut self, collection: &Flow, keys: &[Option<String>]) -> Flow {
        let longer = |place: &Place| -> Vec<Place> {
            keys.iter().map(|key| [&place[..], std::slice::from_ref(key)].concat()).collect()
        };
        let found = self.at(collection.places.iter().flat_map(longer).collect());
        let members = collection.members.as_deref().cloned().unwrap_or_default();
        Flow { is_open: collection.is_open, ..found }.or(members)
    }

    fn index(&mut self, collection: &Flow, key: &Flow) -> Flow {
        self.whole(key);
        if let Some(members) = collection.members.as_ref().filter(|_| collection.is_set) {
            self.whole(members);
        }
        let is_known = !key.is_open && key.places.is_empty() && key.members.is_none();
        match is_known && key.strings.len() <= MAX_PLACES {
            true => {
                self.below(collection, &key.strings.iter().cloned().map(Some).collect::<Vec<_>>())
            }
            false => self.below(collection, &[None]),
        }
    }

    fn any_of(&mut self, exprs: &[Expr], slots: &mut [Flow]) -> Flow {
        exprs.iter().fold(Flow::default(), |all, expr| all.or(self.flow(expr, slots)))
    }

    fn used(&mut self, expr: &Expr, slots: &mut [Flow]) -> Flow {
        let flow = self.flow(expr, slots);
        self.whole(&flow)
    }

    fn flow(&mut self, expr: &Expr, slots: &mut [Flow]) -> Flow {
        let flow = match expr {
            Expr::Scalar(value) => match value.as_str() {
                Some(text) => Flow { strings: [text.into()].into(), ..Flow::default() },
                None => Flow::open(),
            },
            Expr::Slot(slot) => slots[*slot].clone(),
            Expr::Input => self.at([vec![Some("input".into())]].into()),
            Expr::BaseData => self.at([vec![Some("data".into())]].into()),
            Expr::Rule(id) => self.call(*id, Vec::new()),
            Expr::Document(keys) => {
                let keys: Vec<_> = keys.iter().map(|key| key.as_ref()?.scalar()).collect();
                let mut rules = Vec::new();
                self.tree.reached(ROOT, &keys, &mut rules);
                rules.into_iter().for_each(|id| _ = self.used(&Expr::Rule(id), slots));
                self.flow(&Expr::BaseData, slots).or(Flow::open())
            }
            Expr::Path(head, keys) => {
                let mut flow = self.flow(head, slots);
                for key in keys {
                    let key = self.flow(key, slots);
                    let found = self.index(&flow, &key);
                    flow = self.bounded(found);
                }
                flow
            }
            Expr::Collection(Collection::Object, terms) => {
                let mut values = Flow::default();
                for entry in terms.chunks(2) {
                    self.used(&entry[0], slots);
                    values = values.or(self.flow(&entry[1], slots));
                }
                Flow::holding(values, false)
            }
            Expr::Collection(collection, items) => {
                Flow::holding(self.any_of(items, slots), *collection == Collection::Set)
            }
            Expr::Comprehension(collection, block, _) => {
                let results = self.block(block, slots, *collection == Collection::Array);
                match collection {
                    Collection::Object => self.whole(&results),
                    _ => Flow::holding(results, *collection == Collection::Set),
                }
            }
            Expr::Call(callee, arguments, _) => {
                let arguments = arguments.iter().map(|it| self.flow(it, slots)).collect();
                match callee {
                    Callee::Function(id) => self.call(*id, arguments),
                    Callee::Builtin(index) => self.builtin(BUILTINS[*index].name, &arguments),
                }
            }
        };
        self.bounded(flow)
    }

    fn bounded(&mut self, flow: Flow) -> Flow {
        if flow.is_too_large(MAX_DEPTH) { self.whole(&flow) } else { flow }
    }

    fn builtin(&mut self, name: &str, arguments: &[Flow]) -> Flow {
        match (name, arguments) {
            // A key that is an array is a path, and the key from a place may be one.
            ("object.get", [object, key, default])
                if !key.is_open && key.places.is_empty() && key.members.is_none() =>
            {
                return self.index(object, key).or(default.clone());
            }
            ("array.concat", [a, b]) => {
                return Flow::holding(self.below(a, &[None]).or(self.below(b, &[None])), false);
            }
            ("regex.match" | "re_match", [pattern, _]) => {
                self.reads.patterns.extend(pattern.strings.iter().cloned());
                self.reads.pattern_places.extend(pattern.places.iter().cloned());
            }
            _ if name.starts_with("is_") => return Flow::open(),
            _ => {}
        }
        arguments.iter().for_each(|argument| _ = self.whole(argument));
        Flow::open()
    }
}
