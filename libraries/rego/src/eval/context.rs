//! What `with` can replace, and the results that are remembered while that stays the same.

use crate::value::Value;

/// How many results of functions are remembered. A new one pushes out the one in its place.
const REMEMBERED_CALLS: usize = 32;
/// Comparing a longer string could cost more than the call.
const MAX_REMEMBERED_BYTES: usize = 128;
/// Only the end of a string is hashed, which is where images and names tend to differ.
const HASHED_BYTES: usize = 8;

/// What a `with` puts in a function's place.
#[derive(Clone)]
pub enum Mock<'a> {
    Result(Value<'a>),
    Callee(usize),
}

struct Remembered<'a> {
    callee: usize,
    arguments: Vec<Value<'a>>,
    result: Option<Value<'a>>,
}

#[derive(Default)]
pub struct Context<'a> {
    pub input: Option<Value<'a>>,
    /// Each path below `data` that is replaced, and its value. Later ones win.
    pub replaced_data: Vec<(Vec<Value<'a>>, Value<'a>)>,
    /// Each callee that is replaced. Later ones win.
    pub mocks: Vec<(usize, Mock<'a>)>,
    /// By node, once it has been evaluated: its value, or None if it is undefined.
    rules: Vec<Option<Option<Value<'a>>>>,
    calls: Vec<Option<Remembered<'a>>>,
}

impl<'a> Context<'a> {
    pub fn new(input: Option<Value<'a>>) -> Self {
        Self { input, ..Self::default() }
    }

    /// The same replacements, with nothing remembered.
    pub fn inherit(&self) -> Self {
        let replaced_data = self.replaced_data.clone();
        Self { replaced_data, mocks: self.mocks.clone(), ..Self::new(self.input.clone()) }
    }

    pub fn rule(&self, id: usize) -> Option<&Option<Value<'a>>> {
        self.rules.get(id)?.as_ref()
    }

    pub fn remember_rule(&mut self, id: usize, value: Option<Value<'a>>) {
        if self.rules.len() <= id {
            self.rules.resize_with(id + 1, || None);
        }
        self.rules[id] = Some(value);
    }

    /// Where a call's result would be remembered. Only calls on short strings, integers and parts of
    /// the request are, such as those that turn a quantity into a number. An object that was looked
    /// up must not be kept.
    #[inline]
    pub fn place_of_call(callee: usize, arguments: &[Value]) -> Option<usize> {
        let mix = |hash: u32, part: u32| (hash ^ part).wrapping_mul(0x9e37_79b1);
        let seed = mix(0, callee as u32);
        let hash = arguments.iter().try_fold(seed, |hash, argument| match argument {
            Value::Int(number) => Some(mix(hash, *number as u32)),
            Value::String(text) if text.len() <= MAX_REMEMBERED_BYTES => {
                Some(text.bytes().rev().take(HASHED_BYTES).map(u32::from).fold(hash, mix))
            }
            _ => Some(mix(hash, argument.place_in_request()?.0 as u32)),
        })?;
        Some((hash >> 24) as usize % REMEMBERED_CALLS)
    }

    #[inline]
    pub fn call(
        &self,
        place: usize,
        callee: usize,
        arguments: &[Value<'a>],
    ) -> Option<&Option<Value<'a>>> {
        // Comparing two parts of the request in full could cost more than the call.
        let is_same = |(a, b): (&Value<'a>, &Value<'a>)| match a.place_in_request() {
            None => a == b,
            place => place == b.place_in_request(),
        };
        let call = self.calls.get(place)?.as_ref().filter(|call| call.callee == callee)?;
        call.arguments.iter().zip(arguments).all(is_same).then_some(&call.result)
    }

    pub fn remember_call(
        &mut self,
        place: usize,
        callee: usize,
        arguments: &[Value<'a>],
        result: Option<Value<'a>>,
    ) {
        if self.calls.is_empty() {
            self.calls.resize_with(REMEMBERED_CALLS, || None);
        }
        self.calls[place] = Some(Remembered { callee, arguments: arguments.into(), result });
    }
}

/// A copy of a document with `value` at `path`. What is in the way and no object becomes one.
pub fn replaced<'a>(
    document: Option<&Value<'a>>,
    path: &[Value<'a>],
    value: &Value<'a>,
) -> Value<'a> {
    let Some((key, rest)) = path.split_first() else { return value.clone() };
    match document {
        Some(Value::Object(object)) => {
            Value::Object(object.with(key, Some(replaced(object.get(key), rest, value))))
        }
        _ => Value::object([(key.clone(), replaced(None, rest, value))]),
    }
}
