//! What must hold of our parsers for any input. Built only for `make fuzz`, and no stable API.

use bytes::Bytes;
use serde_json::Value;

use crate::config::{PolicyDocument, PolicyTest};
use crate::harness::Subject;
use crate::json::{self, Reads};
use crate::review::Request;
use crate::rollout::audit_log::{Event, Reading};
use crate::rollout::record::{self, Record};

/// The scan finds the objects that serde_json finds, and an excerpt is JSON.
pub fn review(input: &[u8]) {
    let reads = Reads::new(["/metadata/labels", "/spec/containers/securityContext/privileged"]);
    let Ok(request) = Request::scan(&Bytes::copy_from_slice(input), Some(&reads)) else { return };
    record::review_of(&request);
    let Ok(whole) = serde_json::from_slice::<Value>(input) else { return };
    let tree = |json: Option<Bytes>| json.map_or(Value::Null, |json| json::tree(&json).unwrap());
    assert_eq!(tree(request.object), whole["request"]["object"]);
    assert_eq!(tree(request.old_object), whole["request"]["oldObject"]);
    tree(request.excerpt);
}

pub fn document(input: &[u8]) {
    for document in crate::document::parse(input).into_iter().flatten() {
        let Ok(value) = json::tree::<Value>(&document.json) else { continue };
        PolicyDocument::parse(&value).ok();
        PolicyDocument::salvage(&value);
        PolicyTest::parse(&value).ok();
    }
}

pub fn record(input: &[u8]) {
    let review =
        match (serde_json::from_slice::<Record>(input), serde_json::from_slice::<Event>(input)) {
            (Ok(record), _) => Bytes::copy_from_slice(record.review.get().as_bytes()),
            (_, Ok(event)) => match event.read() {
                Reading::Write(review, _) => review,
                _ => return,
            },
            _ => return,
        };
    if let Ok(subject) = Subject::from_review(review) {
        record::review_of(&subject.request);
    }
}

/// No file of an artifact lies outside it.
pub fn bundle(input: &[u8]) {
    use std::path::Component;

    use crate::watch::Tree;
    for artifact in crate::registry::assemble_unfetched(input).iter() {
        let mut parts = artifact.names().into_iter().flat_map(std::path::Path::components);
        assert!(parts.all(|part| matches!(part, Component::Normal(_))));
    }
}

pub fn term(input: &[u8]) {
    crate::guest::fuzz_rego(input);
}
