//! What one rule says of a request, unless it errs.

pub enum Status {
    /// The rule has nothing to say, as a pattern has of a DELETE.
    Silent,
    Skip,
    Pass,
    Fail(String),
    /// The object as a mutation leaves it, which differs from how it was.
    Changed(serde_json::Value),
}

impl Status {
    pub fn of_change(before: &serde_json::Value, after: serde_json::Value) -> Self {
        if *before == after { Self::Skip } else { Self::Changed(after) }
    }
}
