//! Runs the steps of a block.

use super::{Machine, Outcome, Stop};
use crate::code::{ABSENT, Address, Register, step};
use crate::value::Value;

/// A set under construction is rid of repeats each time that it has doubled from this size.
const FIRST_TIDYING: usize = 1024;

/// Takes what a block yields.
pub enum Sink<'a> {
    /// Only whether it yields matters.
    Nothing,
    /// Every result, in order.
    All(Vec<Value<'a>>),
    /// The members of a set, and the length at which to drop repeats.
    Members(Vec<Value<'a>>, usize),
    /// One value. A different one is a conflict.
    One { value: Option<Value<'a>>, has_yielded: bool, wants_more: bool, conflict: Address },
}

impl<'a> Sink<'a> {
    pub fn members() -> Self {
        Self::Members(Vec::new(), FIRST_TIDYING)
    }

    pub fn one() -> Self {
        Self::One { value: None, has_yielded: false, wants_more: false, conflict: ABSENT }
    }

    pub fn into_values(self) -> Vec<Value<'a>> {
        match self {
            Self::All(values) | Self::Members(values, _) => values,
            Self::Nothing | Self::One { .. } => Vec::new(),
        }
    }

    #[inline(always)]
    pub fn into_value(self) -> Option<Value<'a>> {
        if let Self::One { value, .. } = self { value } else { None }
    }
}

/// True once the sink wants no more results. Its only error is a conflict.
pub type Done = Result<bool, Stop>;

impl<'a> Machine<'_, 'a> {
    /// Runs the steps from `at` on, once for each way in which they hold.
    #[inline(never)]
    pub(super) fn run(&mut self, mut at: Address, sink: &mut Sink<'a>) -> Done {
        loop {
            let [kind, a, b, c] = self.code.record(at);
            at += step::LENGTH;
            let holds = 'condition: {
                let outcome = match kind {
                    step::TEST => break 'condition self.read(a).holds(),
                    step::EQUAL => break 'condition (self.read(a) == self.read(b)) == (c == 1),
                    step::TEST_FIELDS => {
                        break 'condition self.fields(a, b).is_some_and(Value::holds) == (c == 1);
                    }
                    step::SHAPE => break 'condition length_as(b, self.read(a)) == Some(c),
                    step::EXISTS => break 'condition self.read(a).exists(),
                    step::NOT => break 'condition !self.holds(a)?,
                    step::EVERY => break 'condition self.every(a, b, c)?,
                    step::ONCE => match self.are_defined[self.place(a)] {
                        Some(is_defined) => break 'condition is_defined,
                        None => break 'condition self.once(a, b, c)?,
                    },

                    step::SCAN => return self.scan(a, b, c == 1, |it| it.run(at, sink)),
                    step::WITH => return self.with(a, at, sink),
                    step::END_WITH => return self.after_with(at, sink),
                    step::YIELD => return self.yield_to(a, b, sink),

                    step::FIELDS => match self.fields(b, c) {
                        Some(value) => Ok(value.copy()),
                        None => return Ok(false),
                    },
                    step::CALL => self.call(b, c),
                    step::INLINED => self.single_value(b),
                    _ => self.other(kind, b, c),
                };
                match outcome {
                    Ok(value) => self.store(self.place(a), value),
                    Err(Stop::Undefined) => return Ok(false),
                    Err(Stop::Conflict) => return Err(Stop::Conflict),
                }
                true
            };
            if !holds {
                return Ok(false);
            }
        }
    }

    #[inline(never)]
    fn other(&mut self, kind: usize, b: usize, c: usize) -> Outcome<'a> {
        match kind {
            step::INDEX => self.read(b).step(self.read(c)).ok_or(Stop::Undefined),
            step::RULE => self.node_value(b),
            step::INPUT => self.context.input.clone().ok_or(Stop::Undefined),
            step::BASE_DATA => Ok(self.data.clone()),
            step::DOCUMENT => self.document(b),
            step::COMPREHENSION => self.comprehension(b, c),
            _ => Ok(self.collection(kind, b)),
        }
    }

    /// What a list of names leads to. It would fetch all of a remote object on the way.
    #[inline(never)]
    fn fields(&self, start: Register, names: Address) -> Option<&Value<'a>> {
        let mut value = self.read(start);
        for [offset, length] in self.code.records(names) {
            let name = self.code.string(offset, length);
            value = match value {
                Value::Object(object) => object.field_inlined(name)?,
                _ => member_of_set(value, name)?,
            };
        }
        Some(value)
    }

    #[inline(always)]
    fn holds(&mut self, block: Address) -> Done {
        // The sink owns nothing, and dropping it would be a call.
        self.run(block, &mut std::mem::ManuallyDrop::new(Sink::Nothing))
    }

    #[inline(never)]
    fn every(&mut self, domain: Register, key: Register, block: Address) -> Done {
        Ok(self.read(domain).is_collection()
            && !self.scan(domain, key, true, |it| Ok(!it.holds(block)?))?)
    }

    /// Gives a global its value, and says whether there is one.
    #[inline(never)]
    fn once(&mut self, global: Register, block: Address, size: usize) -> Done {
        let mut sink = Sink::one();
        let is_defined = self.in_frame(size, |it| it.run(block, &mut sink))?;
        let place = self.place(global);
        self.are_defined[place] = Some(is_defined);
        self.store(place, sink.into_value().unwrap_or_default());
        Ok(is_defined)
    }

    /// Puts each key in the register and its value in the next, until `visit` gives true.
    #[inline(never)]
    fn scan(
        &mut self,
        collection: Register,
        key: Register,
        needs_keys: bool,
        mut visit: impl FnMut(&mut Self) -> Done,
    ) -> Done {
        let collection = self.read(collection).copy();
        let place = self.place(key);
        // Nearly all loops are over arrays and sets, and ignore the keys.
        if !needs_keys && let Some(items) = collection.items() {
            for item in items {
                tollgate_stack::step();
                self.store(place + 1, item.copy());
                if visit(self)? {
                    return Ok(true);
                }
            }
            return Ok(false);
        }
        self.scan_entries(&collection, place, &mut visit)
    }

    #[inline(never)]
    fn scan_entries(
        &mut self,
        collection: &Value<'a>,
        place: usize,
        visit: &mut dyn FnMut(&mut Self) -> Done,
    ) -> Done {
        let mut remote = collection.as_object().and_then(|it| it.remote()).map(|it| it.members());
        for index in 0.. {
            let entry = match &mut remote {
                Some(members) => members.next(),
                None => collection.member(index),
            };
            let Some((key, value)) = entry else { break };
            tollgate_stack::step();
            self.store(place, key);
            self.store(place + 1, value);
            if visit(self)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn yield_to(&mut self, first: Register, all: Address, sink: &mut Sink<'a>) -> Done {
        match sink {
            Sink::Nothing => Ok(true),
            Sink::One { value, has_yielded, wants_more, conflict } => {
                match value {
                    None => *value = Some(self.read(first).copy()),
                    Some(old) if *old != *self.read(first) => {
                        return Err(self.conflict(*conflict));
                    }
                    Some(_) => {}
                }
                *has_yielded = true;
                Ok(!*wants_more)
            }
            _ => {
                self.collect(all, sink);
                Ok(false)
            }
        }
    }

    #[inline(never)]
    fn collect(&self, results: Address, sink: &mut Sink<'a>) {
        let (Sink::All(values) | Sink::Members(values, _)) = sink else { return };
        values.extend(self.code.list(results).map(|result| self.read(result).copy()));
        if let Sink::Members(members, limit) = sink
            && members.len() >= *limit
        {
            members.sort();
            members.dedup();
            *limit = FIRST_TIDYING.max(members.len() * 2);
        }
    }
}

#[inline(never)]
fn member_of_set<'v, 'a>(value: &'v Value<'a>, name: &'a str) -> Option<&'v Value<'a>> {
    if let Value::Set(set) = value { set.get(&name.into()) } else { None }
}

fn length_as(kind: usize, value: &Value) -> Option<usize> {
    match (kind, value) {
        (step::ARRAY, Value::Array(array)) => Some(array.items().len()),
        (step::OBJECT, Value::Object(object)) => Some(object.entries().len()),
        _ => None,
    }
}
