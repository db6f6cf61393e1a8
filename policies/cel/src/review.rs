//! The request, as all the policies in one instance read it.

use std::cell::RefCell;

use tollgate_admission::{Arena, Document, Review};
use tollgate_sdk::interpreter::Request;

/// Room for the index of a typical pod, and for the values that policies read of it.
const ARENA_BYTES: usize = 32_000;
/// How many of the latest documents a text is compared with.
const MAX_COMPARED: usize = 16;

thread_local! {
    /// Nothing in it is ever freed, since the instance ends with the request.
    static ARENA: &'static Arena = Box::leak(Box::new(Arena::with_capacity(ARENA_BYTES)));
    static DOCUMENTS: RefCell<Vec<Document<'static>>> = const { RefCell::new(Vec::new()) };
}

pub fn open(request: Request) -> Review<'static> {
    Review {
        envelope: document(Some(request.envelope)),
        object: document(request.object),
        old_object: document(request.old_object),
    }
}

/// Each mutator is sent the request anew. A text that an earlier one had is not read again.
fn document(json: Option<Vec<u8>>) -> Document<'static> {
    let arena = ARENA.with(|arena| *arena);
    let Some(json) = json else { return Document::new(None, arena) };
    DOCUMENTS.with_borrow_mut(|documents| {
        let mut latest = documents.iter().rev().take(MAX_COMPARED);
        if let Some(known) = latest.find(|it| it.has_text(&json)) {
            return *known;
        }
        let new = Document::new(Some(json.leak()), arena);
        documents.push(new);
        new
    })
}
