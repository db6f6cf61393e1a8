//! Entry points for `make fuzz`. Each asserts only that nothing panics, unless it says more.

use tollgate_cel::Value;

use crate::template::{Piece, pieces};

const DOCUMENT: &[u8] = br#"{"a": [{"b": 1}, {"b": "1Gi"}, [2.5, null]], "c": {"d": "2024-02-29T00:00:00Z"}, "e": "1h"}"#;

/// Takes the input as JMESPath, as a text with variables, and as a pattern's leaf.
pub fn expression(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    crate::search(text, DOCUMENT, 0).ok();
    crate::pattern::scalar::fits(Value::String("2Gi"), Value::String(text));
    assert!(crate::wildcard::matches(text, text));
    // Text with no variable comes back whole.
    let plain: Option<String> =
        pieces(text).map(|it| if let Piece::Text(text) = it { Some(text) } else { None }).collect();
    assert!(plain.is_none_or(|plain| plain == text.replace("\\{{", "{{") || text.contains("{{{")));
}
