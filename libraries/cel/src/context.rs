//! What every function may draw on: the arena, the host, and the meters of cost and memory.
//!
//! The arena frees nothing until the request ends, which makes allocation a pointer bump. Some of
//! Kubernetes' prices do not grow with the size of a result, so memory has a limit of its own.

use std::cell::Cell;

use tollgate_go::regex::Cache;

use crate::Arena;
use crate::error::{Error, ErrorKind, Result};
use crate::host::Host;
use crate::value::{Map, Value};

/// What one expression or variable may cost.
pub const EXPRESSION_COST_LIMIT: u64 = 1_000_000;
/// The budget for a policy's validations and messages, its audit annotations, or one mutation.
pub const POLICY_BUDGET: u64 = 10_000_000;
/// The budget for a policy's match conditions.
pub const MATCH_CONDITIONS_BUDGET: u64 = 2_500_000;

/// How many bytes of strings, lists and maps one session may build.
const MAX_BUILT_BYTES: usize = 32 << 20;

pub struct Context<'a> {
    pub arena: &'a Arena,
    pub host: &'a dyn Host<'a>,
    pub patterns: Cache,
    /// The tables of the literal pattern in the call under way, if it has any.
    pub tables: Cell<Option<&'a [u8]>>,
    /// What the expression or variable under evaluation has cost so far.
    pub cost: Cell<u64>,
    built: Cell<usize>,
}

impl<'a> Context<'a> {
    pub fn new(arena: &'a Arena, host: &'a dyn Host<'a>) -> Self {
        Self {
            arena,
            host,
            patterns: Cache::default(),
            tables: Cell::new(None),
            cost: Cell::new(0),
            built: Cell::new(0),
        }
    }

    #[inline]
    pub fn charge(&self, cost: u64) -> Result<()> {
        self.cost.set(self.cost.get().saturating_add(cost));
        if self.cost.get() > EXPRESSION_COST_LIMIT { Err(over_the_limit()) } else { Ok(()) }
    }

    /// Charges for passing over this many characters.
    pub fn charge_scan(&self, length: usize) -> Result<()> {
        self.charge(length.div_ceil(10) as u64)
    }

    /// Fails unless `bytes` more could be built.
    pub fn check_room(&self, bytes: usize) -> Result<()> {
        if bytes > MAX_BUILT_BYTES - self.built.get() {
            return Err(Error::too_large("the expressions built more than 32 MiB of values"));
        }
        Ok(())
    }

    pub fn reserve(&self, bytes: usize) -> Result<()> {
        self.check_room(bytes).map(|()| self.built.set(self.built.get() + bytes))
    }

    pub fn string(&self, text: &str) -> Result<Value<'a>> {
        self.reserve(text.len())?;
        Ok(Value::String(self.arena.alloc_str(text)))
    }

    pub fn list(&self, items: &[Value<'a>]) -> Result<Value<'a>> {
        self.reserve(size_of_val(items))?;
        Ok(Value::List(self.arena.alloc_slice_copy(items)))
    }

    /// Collects a list, and stops early if it grows too large.
    pub fn collect(&self, items: &mut dyn Iterator<Item = Value<'a>>) -> Result<Value<'a>> {
        let mut list = Vec::new();
        for item in items {
            list.push(item);
            self.check_room(size_of_val(&*list))?;
        }
        self.list(&list)
    }

    pub fn map(&self, entries: &[(Value<'a>, Value<'a>)]) -> Result<Map<'a>> {
        self.reserve(size_of_val(entries))?;
        Map::new(entries, self.arena)
    }

    pub fn optional(&self, value: Option<Value<'a>>) -> Value<'a> {
        Value::Optional(value.map(|value| &*self.arena.alloc(value)))
    }
}

#[cold]
fn over_the_limit() -> Error {
    let message = format_args!("operation cancelled: actual cost limit exceeded");
    Error::new(ErrorKind::CostLimit, message)
}
