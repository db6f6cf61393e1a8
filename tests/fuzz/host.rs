//! What must hold of our parsers for any input. Built only for `make fuzz`, and no stable API.

use bytes::Bytes;
use serde_json::Value;
use tollgate_api::config::{PolicyDocument, PolicyTest};
use tollgate_api::http::{Url, UrlPattern};
use tollgate_api::json::{self, Reads};
use tollgate_api::review::Request;
use tollgate_engine::harness::Subject;
use tollgate_engine::rollout::audit_log::{AuditLine, Event};
use tollgate_engine::rollout::record::{self, Record};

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
    for document in tollgate_api::document::parse(input).into_iter().flatten() {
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
            (_, Ok(event)) => match event.read(&mut Default::default()) {
                AuditLine::Writes(reviews, _) if !reviews.is_empty() => reviews[0].json.clone(),
                AuditLine::Bodiless(review, _) => review,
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

    use tollgate_files::Tree;
    for artifact in tollgate_oci::assemble_unfetched(input).iter() {
        let mut parts = artifact.names().into_iter().flat_map(std::path::Path::components);
        assert!(parts.all(|part| matches!(part, Component::Normal(_))));
    }
}

/// A URL is read the same way a second time, and a grant of it covers it.
pub fn url(input: &[u8]) {
    let Ok(url) = String::from_utf8_lossy(input).parse::<Url>() else { return };
    assert_eq!(url.as_str().parse(), Ok(url.clone()));
    if let Ok(grant) = url.as_str().parse::<UrlPattern>() {
        assert!(grant.covers(&url));
    }
}

pub fn term(input: &[u8]) {
    tollgate_rego_builtins::fuzz::call(input);
}

/// A splice gives what patching a tree does. The input is an object, a newline and a patch.
pub fn patch(input: &[u8]) {
    let mut lines = input.split(|byte| *byte == b'\n');
    let (Some(object), Some(patch)) = (lines.next(), lines.next()) else { return };
    let (Ok(mut tree), Ok(patch)) =
        (serde_json::from_slice::<Value>(object), serde_json::from_slice::<Vec<_>>(patch))
    else {
        return;
    };
    if let Ok(spliced) = json::patch::apply(&Bytes::copy_from_slice(object), &patch, None) {
        json_patch::patch(&mut tree, &patch).unwrap();
        assert_eq!(json::tree::<Value>(&spliced).unwrap(), tree);
    }
}
