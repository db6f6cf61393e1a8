//! The keys of a JSON Pointer, in which `~` is written `~0` and `/` is written `~1`.

/// A key as a pointer writes it.
pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The key that one segment of a pointer stands for.
pub fn unescape(segment: &str) -> String {
    segment.replace("~1", "/").replace("~0", "~")
}

/// The keys of a pointer, in order. Text that does not begin with `/` has none.
pub fn keys(pointer: &str) -> impl Iterator<Item = String> {
    let segments = pointer.strip_prefix('/').into_iter().flat_map(|rest| rest.split('/'));
    segments.map(unescape)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_comes_back_from_its_pointer() {
        for key in ["", "a", "a/b", "~", "~1", "~01", "/~/"] {
            let pointer = format!("/first/{}", escape(key));
            assert_eq!(keys(&pointer).collect::<Vec<_>>(), ["first", key]);
        }
        assert_eq!(keys("no/slash").count(), 0);
    }
}
