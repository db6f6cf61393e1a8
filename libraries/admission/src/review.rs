//! A request that is read once, and then judged by any number of policies.
//!
//! It holds only what follows from the request's own bytes, so no policy can change what another
//! sees. All that a policy builds goes into a scratch arena, which is emptied after it.

use std::cell::{OnceCell, RefCell};

use tollgate_cel::{Arena, Result, Value};

use crate::host::Request;

/// Room for what a typical policy builds, so that the arena asks for memory once.
const SCRATCH_BYTES: usize = 4000;

/// The three documents of a request.
#[derive(Clone, Copy)]
pub struct Review<'a> {
    /// The AdmissionRequest without its two objects.
    pub envelope: Document<'a>,
    /// Null on DELETE.
    pub object: Document<'a>,
    /// Null on CREATE and CONNECT.
    pub old_object: Document<'a>,
}

impl<'a> Review<'a> {
    /// Reads nothing yet. The values will be kept in `arena`.
    pub fn new(request: Request<'a>, arena: &'a Arena) -> Self {
        Self {
            envelope: Document::new(Some(request.envelope), arena),
            object: Document::new(request.object, arena),
            old_object: Document::new(request.old_object, arena),
        }
    }
}

/// A JSON text, which is read when its value is first asked for. Its copies share that value.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    json: Option<&'a [u8]>,
    reader: &'a dyn Read,
}

impl<'a> Document<'a> {
    /// With no text, its value is null.
    pub fn new(json: Option<&'a [u8]>, arena: &'a Arena) -> Self {
        let reader = Reader { json: json.unwrap_or(b"null"), arena, value: OnceCell::new() };
        Self { json, reader: arena.alloc(reader) }
    }

    /// Its text.
    pub fn json(self) -> Option<&'a [u8]> {
        self.json
    }

    /// Whether its text is this one.
    pub fn has_text(self, json: &[u8]) -> bool {
        self.json.is_some_and(|own| tollgate_json::same_bytes(own, json))
    }

    /// Fails if the text is not JSON, or nests too deeply.
    pub fn value(self) -> Result<Value<'a>> {
        if self.json.is_none() { Ok(Value::Null) } else { self.reader.value() }
    }
}

/// Hides the reader's cell, so that a document can be lent to a policy that it outlives.
trait Read {
    fn value(&self) -> Result<Value<'_>>;
}

struct Reader<'a> {
    json: &'a [u8],
    arena: &'a Arena,
    value: OnceCell<Value<'a>>,
}

impl Read for Reader<'_> {
    fn value(&self) -> Result<Value<'_>> {
        if let Some(value) = self.value.get() {
            return Ok(*value);
        }
        let value = Value::from_json_lazily(self.json, self.arena)?;
        Ok(*self.value.get_or_init(|| value))
    }
}

/// Lends `work` an empty arena. It is used again afterwards, so that the policies in one instance
/// touch the same few pages.
pub fn with_scratch<T>(work: impl FnOnce(&Arena) -> T) -> T {
    thread_local! {
        static IDLE: RefCell<Vec<Arena>> = const { RefCell::new(Vec::new()) };
    }
    let idle = IDLE.with_borrow_mut(Vec::pop);
    let mut arena = idle.unwrap_or_else(|| Arena::with_capacity(SCRATCH_BYTES));
    let result = work(&arena);
    arena.reset();
    IDLE.with_borrow_mut(|idle| idle.push(arena));
    result
}
