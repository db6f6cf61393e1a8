//! An anchor is a mark around a pattern's key, such as `=(hostPath)`.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anchor {
    /// `(key)`: unless it matches, the nearest list item is passed over.
    Condition,
    /// `=(key)`: it is checked only if present.
    IfPresent,
    /// `X(key)`
    Forbidden,
    /// `^(key)`: one item of the list must match.
    Some,
    /// `<(key)`: unless it matches, the whole rule is passed over.
    Global,
    /// `+(key)`: in a patch, it is added only if absent.
    IfAbsent,
    None,
}

/// The anchor, and the key within it.
pub fn split(key: &str) -> (Anchor, &str) {
    if key.as_bytes().last().is_some_and(u8::is_ascii_alphanumeric) {
        return (Anchor::None, key);
    }
    let marked = key.trim().strip_suffix(')').and_then(|rest| rest.split_once('('));
    let Some((mark, name)) = marked.filter(|(_, name)| !name.is_empty()) else {
        return (Anchor::None, key);
    };
    match mark {
        "" => (Anchor::Condition, name),
        "=" => (Anchor::IfPresent, name),
        "X" => (Anchor::Forbidden, name),
        "^" => (Anchor::Some, name),
        "<" => (Anchor::Global, name),
        "+" => (Anchor::IfAbsent, name),
        _ => (Anchor::None, key),
    }
}
