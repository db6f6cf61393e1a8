//! The entry point for the fuzzer. It panics only on a fault of this crate.

use crate::{Escaping, Json, Node, index, quote, unescape};

/// Every node of an indexed text can be read, and its own text is JSON with as many tokens.
pub fn document(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    unescape(&text);
    let Ok(tokens) = index(&text, 64) else { return };
    assert_eq!(count(Node::root(&text, &tokens)), tokens.len());
}

fn count(node: Node) -> usize {
    let within = match node.read() {
        Json::Array(items) => items.map(count).sum(),
        Json::Object(members) => members.map(|(_, value)| 1 + count(value)).sum(),
        Json::String(text) => {
            let mut quoted = String::new();
            quote(&text, Escaping::Go, &mut quoted);
            assert_eq!(unescape(&quoted[1..quoted.len() - 1]).as_deref(), Some(&*text));
            0
        }
        Json::Null | Json::Bool(_) | Json::Number(_) => 0,
    };
    assert_eq!(index(node.json(), 64).map(|tokens| tokens.len()), Ok(1 + within));
    1 + within
}
