//! Entry points for the fuzzer. Each panics only on a fault of this crate.

use crate::{Modules, Source, Value, Version};

/// Parses and compiles a module in both versions. It is not evaluated, since only the sandbox
/// bounds what a rule may do.
pub fn module(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let sources = [Source { name: "source".into(), text: &text }];
    for version in [Version::V0, Version::V1] {
        if let Err(error) =
            Modules::parse(&sources, version).and_then(|modules| modules.compile(&[]))
        {
            assert!(error.to_string().ends_with('^'), "{error}");
        }
    }
}

/// The readers agree, and a value is read back as it was written.
pub fn value(input: &[u8]) {
    tollgate_json::fuzz::document(input);
    let text = String::from_utf8_lossy(input);
    if let Some(value) = Value::from_term(&*text) {
        assert!(Value::from_json(&*text).is_none_or(|json| json == value));
        assert!(Value::from_json(text.to_string()).is_none_or(|json| json == value));
        assert!(Value::from_json(value.to_json()).is_some());
        assert_eq!(Value::from_term(value.to_term()), Some(value));
    }
}
