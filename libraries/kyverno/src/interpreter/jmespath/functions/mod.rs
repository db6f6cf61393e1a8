//! The functions of JMESPath, and those that Kyverno adds.

mod arithmetic;
mod data;
mod random;
mod standard;
mod text;
mod time;

use std::borrow::Cow;

pub use data::yaml;
use tollgate_cel::{Arena, Value};

use crate::interpreter::error::{Result, invalid};
use crate::interpreter::json::{self, Json};
use crate::interpreter::plan::{Row, Tables};

#[derive(Clone, Copy)]
pub struct Call<'a, 'c> {
    pub arguments: &'c [Value<'a>],
    pub arena: &'a Arena,
    pub ambient: Ambient<'c>,
}

/// What a few functions read besides their arguments.
#[derive(Clone, Copy)]
pub struct Ambient<'h> {
    /// The seconds since 1970.
    pub now: &'h dyn Fn() -> i64,
    pub random: &'h dyn Fn() -> u64,
    /// Those of the regular expressions that were built when the policy was prepared.
    pub tables: Tables<'h>,
}

impl Ambient<'_> {
    /// For a call that reads none of them.
    pub const NONE: Self = Self { now: &|| 0, random: &|| 0, tables: Tables(Row(&[])) };
}

type Run = for<'a, 'c> fn(Call<'a, 'c>) -> Result<Value<'a>>;

/// Stands for any number of arguments but none.
const SOME: usize = usize::MAX;

/// How many arguments the function takes, and its code.
fn named(name: &str) -> Option<(usize, Run)> {
    [standard::named, text::named, arithmetic::named, data::named, time::named]
        .iter()
        .find_map(|family| family(name))
}

pub fn is_known(name: &str) -> bool {
    named(name).is_some()
}

pub fn run<'a>(name: &str, call: Call<'a, '_>) -> Result<Value<'a>> {
    let (arity, run) = named(name).ok_or_else(|| invalid(format!("unknown function {name}")))?;
    let given = call.arguments.len();
    if given != arity && (arity != SOME || given == 0) {
        return Err(invalid(format!("{name} does not take {given} arguments")));
    }
    run(call).map_err(|error| error.during(name))
}

impl<'a> Call<'a, '_> {
    fn wrong<T>(self, at: usize, wanted: &str) -> Result<T> {
        Err(invalid(format!(
            "argument {} must be {wanted}, and is {}",
            at + 1,
            standard::type_name(self.arguments[at])
        )))
    }

    fn text(self, at: usize) -> Result<&'a str> {
        self.arguments[at].as_text().map_or_else(|| self.wrong(at, "a string"), Ok)
    }

    fn text_or_number(self, at: usize) -> Result<Cow<'a, str>> {
        let text = json::scalar_text(self.arguments[at])
            .filter(|_| !matches!(self.arguments[at], Value::Bool(_)));
        text.map_or_else(|| self.wrong(at, "a string or a number"), Ok)
    }

    fn number(self, at: usize) -> Result<f64> {
        self.arguments[at].as_number().map_or_else(|| self.wrong(at, "a number"), Ok)
    }

    fn items(self, at: usize) -> Result<&'a [Value<'a>]> {
        if let Value::List(items) = self.arguments[at] {
            Ok(items)
        } else {
            self.wrong(at, "an array")
        }
    }

    fn object(self, at: usize) -> Result<Value<'a>> {
        self.arguments[at]
            .as_map()
            .map_or_else(|| self.wrong(at, "an object"), |_| Ok(self.arguments[at]))
    }

    fn string(self, text: impl AsRef<str>) -> Result<Value<'a>> {
        Ok(json::string(text.as_ref(), self.arena))
    }

    fn list(self, items: impl IntoIterator<Item = Value<'a>>) -> Result<Value<'a>> {
        Ok(json::list(items, self.arena))
    }
}
