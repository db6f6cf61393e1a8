//! Entry points for `make fuzz`. Each asserts only that nothing panics, unless it says more.

use tollgate_cel::Value;

use super::template::{Piece, masked, pieces, variables};

const DOCUMENT: &[u8] = br#"{"a": [{"b": 1}, {"b": "1Gi"}, [2.5, null]], "c": {"d": "2024-02-29T00:00:00Z"}, "e": "1h"}"#;

/// Takes the input as JMESPath, as a text with variables, a pattern's leaf, a kind and a URL.
pub fn expression(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    crate::search(text, DOCUMENT, 0).ok();
    super::pattern::scalar::fits(Value::String("2Gi"), Value::String(text));
    crate::document::KindSelector::parse(text);
    super::api_path::ApiPath::parse(text).ok();
    assert_eq!(masked(text).len(), text.len());
    for variable in variables(text) {
        assert!(text[variable.expression_at..].starts_with(variable.expression));
    }
    // Text with no variable comes back whole.
    let plain: Option<String> =
        pieces(text).map(|it| if let Piece::Text(text) = it { Some(text) } else { None }).collect();
    assert!(plain.is_none_or(|plain| plain == text.replace("\\{{", "{{") || text.contains("{{{")));
}
