//! The builtins on Go's regular expressions.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tollgate_go::regex::{self, Cache, Pattern, Regex};
use tollgate_json::same_text;

use super::{Call, Outcome};
use crate::error::Error;
use crate::value::{Text, Value};

/// The regular expressions of one evaluation.
#[derive(Default)]
pub struct Patterns<'a> {
    /// The patterns that were known at load, each with the tables that match it.
    tables: Vec<(&'a str, &'a [u8])>,
    cache: Cache,
    /// The last one compiled with its groups, as a loop tends to use one again.
    capturing: RefCell<Option<(String, Rc<Regex>)>>,
    met_a_large_one: Cell<bool>,
}

impl<'a> Patterns<'a> {
    pub fn new(tables: Vec<(&'a str, &'a [u8])>) -> Self {
        Self { tables, ..Self::default() }
    }

    /// Fails if a pattern was too large. Leaving it undefined might allow what OPA denies.
    pub fn check(&self) -> Result<(), Error> {
        if self.met_a_large_one.get() { Err(Error::LargePattern) } else { Ok(()) }
    }

    fn defined<T>(&self, result: Result<T, regex::Error>) -> Option<T> {
        if result.as_ref().is_err_and(regex::Error::is_too_large) {
            self.met_a_large_one.set(true);
        }
        result.ok()
    }

    fn capturing(&self, source: &str) -> Option<Rc<Regex>> {
        let mut last = self.capturing.borrow_mut();
        if last.as_ref().is_none_or(|(own, _)| own != source) {
            *last = Some((source.into(), self.defined(Regex::new(source))?.into()));
        }
        last.as_ref().map(|(_, regex)| regex.clone())
    }
}

pub fn matches<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let source = call.str(0)?;
    let Patterns { tables, cache, .. } = call.patterns;
    let tables = tables.iter().find(|(own, _)| same_text(own, source)).map(|(_, tables)| *tables);
    call.patterns.defined(Pattern { source, tables, cache }.is_match(call.str(1)?)).map(Value::Bool)
}

pub fn is_valid<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    Some(call.str(0).and_then(|source| call.patterns.capturing(source)).is_some().into())
}

fn copied<'a>(text: &str) -> Value<'a> {
    Value::String(Text::copy(text))
}

pub fn split<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let regex = call.patterns.capturing(call.str(0)?)?;
    Some(Value::array(regex.split(call.str(1)?).into_iter().map(copied)))
}

/// A negative number means all.
fn limit(value: &Value) -> Option<usize> {
    Some(value.as_i64()?.try_into().unwrap_or(usize::MAX))
}

pub fn find<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.str(1)?;
    let found = call.patterns.capturing(call.str(0)?)?.find_all(text, limit(&call[2])?);
    Some(Value::array(found.into_iter().map(|range| copied(&text[range]))))
}

pub fn find_groups<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let text = call.str(1)?;
    let found = call.patterns.capturing(call.str(0)?)?.captures_all(text, limit(&call[2])?);
    Some(Value::array(found.into_iter().map(|groups| {
        Value::array(groups.into_iter().map(|range| copied(&text[range.unwrap_or_default()])))
    })))
}

pub fn replace<'a>(call: &Call<'_, 'a>) -> Outcome<'a> {
    let regex = call.patterns.capturing(call.str(1)?)?;
    Some(regex.replace_all(call.str(0)?, call.str(2)?, false).into())
}
