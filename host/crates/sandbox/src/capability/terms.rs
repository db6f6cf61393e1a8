//! `Terms` is all that the cache, the flights and the traces need to know of a question.

use std::time::Duration;

/// How long most answers are kept.
pub(super) const BRIEFLY: Duration = Duration::from_secs(5);

pub(super) struct Terms {
    /// Its name in a trace.
    pub capability: &'static str,
    pub is_for_the_api_server: bool,
    /// How long its answer is kept.
    pub lifetime: Duration,
    /// How old an answer may be for a guest that asks for a fresh one.
    pub fresh_for: Duration,
    /// A flight outlives the requests that gave up on it, so it needs a limit of its own.
    pub timeout: Duration,
    /// What the question itself takes up in the cache, if that can be much.
    pub bytes: usize,
}

impl Terms {
    /// The terms of a quick question to the API server.
    pub const fn of(capability: &'static str) -> Self {
        Self {
            capability,
            is_for_the_api_server: true,
            lifetime: BRIEFLY,
            fresh_for: Duration::ZERO,
            timeout: Duration::from_secs(10),
            bytes: 0,
        }
    }

    pub fn never_kept(self) -> Self {
        Self { lifetime: Duration::ZERO, ..self }
    }
}
