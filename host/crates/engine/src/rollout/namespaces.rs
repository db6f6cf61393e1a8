//! `PastNamespaces` learns Namespaces from the requests that wrote them, so that a replay can give
//! each later request its `namespaceObject` as it then was.

use std::collections::HashMap;

use bytes::Bytes;
use tollgate_api::json;
use tollgate_sandbox::lookup::stored_namespace;

use super::replay::Past;

#[derive(Default)]
pub struct PastNamespaces(HashMap<String, Bytes>);

impl PastNamespaces {
    /// Takes each request in order, before it is replayed.
    pub fn visit(&mut self, past: &mut Past) {
        let request = &mut past.subject.request;
        if request.attributes.is_core("namespaces") && past.answer.allowed && !request.is_dry_run()
        {
            let written = request.object.as_ref().and_then(|object| json::tree(object).ok());
            let stored = written.map(|object| json::bytes(&stored_namespace(object)).into());
            self.0.extend(stored.map(|json| (request.attributes.name.clone(), json)));
        }
        request.namespace_object = self.0.get(&request.attributes.namespace).cloned();
    }
}
