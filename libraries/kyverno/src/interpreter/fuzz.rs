//! Entry points for `make fuzz`. Each asserts only that nothing panics, unless it says more.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tollgate_cel::{Arena, Value};
use tollgate_kubernetes::NoKinds;

use super::prepare::{Usage, prepare};
use super::template::{Piece, masked, pieces, variables};

const DOCUMENT: &[u8] = br#"{"a": [{"b": 1}, {"b": "1Gi"}, [2.5, null]], "c": {"d": "2024-02-29T00:00:00Z"}, "e": "1h"}"#;

/// Takes the input as a certificate, as JMESPath, as a text with variables, a pattern's leaf, a kind,
/// a glob, a URL, CEL and an archive of signed manifests.
pub fn expression(input: &[u8]) {
    for label in ["CERTIFICATE", "CERTIFICATE REQUEST"] {
        let pem = format!("-----BEGIN {label}-----{}-----END ", BASE64_STANDARD.encode(input));
        super::x509::decode(&pem, &Arena::new()).ok();
    }
    super::manifests::read_archive(input);
    let Ok(text) = str::from_utf8(input) else { return };
    crate::search(text, DOCUMENT, 0).ok();
    super::pattern::scalar::fits(Value::String("2Gi"), Value::String(text));
    crate::document::KindSelector::parse(text);
    super::image_policy::glob::matches(text, "a.example/b:1").ok();
    super::image_policy::glob::widened(text);
    super::api_path::ApiPath::parse(text).ok();
    assert_eq!(masked(text).len(), text.len());
    for variable in variables(text) {
        assert!(text[variable.expression_at..].starts_with(variable.expression));
    }
    prepare_in_a_rule(text);
    // Text with no variable comes back whole.
    let plain: Option<String> =
        pieces(text).map(|it| if let Piece::Text(text) = it { Some(text) } else { None }).collect();
    assert!(plain.is_none_or(|plain| plain == text.replace("\\{{", "{{") || text.contains("{{{")));
}

/// Prepares the text as settings, and as a message and as CEL in a rule that autogen copies.
fn prepare_in_a_rule(text: &str) {
    let usage = Usage { mutates: false, ignores_errors: false, webhook_rules: &json!([]) };
    prepare(text.as_bytes(), usage, &NoKinds).ok();
    for validate in [
        json!({"message": text, "deny": {}}),
        json!({"cel": {"expressions": [{"expression": text}]}}),
    ] {
        let rule = json!({"match": {"resources": {"kinds": ["Pod"]}}, "validate": validate});
        let settings = json!({"rules": [rule], "autogen": ["Job"]});
        prepare(settings.to_string().as_bytes(), usage, &NoKinds).ok();
    }
}
