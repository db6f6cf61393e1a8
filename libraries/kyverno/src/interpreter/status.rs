//! What one rule says of a request, unless it errs.

use tollgate_cel::Value;

pub enum Status<'a> {
    /// The rule has nothing to say, as a pattern has of a DELETE.
    Silent,
    Skip,
    Pass,
    Fail(String),
    /// The object as a mutation leaves it, which differs from how it was.
    Changed(Value<'a>),
}
