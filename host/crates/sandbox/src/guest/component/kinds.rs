//! This module is the host's side of the `kinds` interface, through which a guest reads the API
//! model. Every user of a cluster may read its discovery and OpenAPI, so it needs no grant.

use tollgate_api::config::Rule;
use tollgate_api::json;
use tollgate_api::kinds::split;
use tollgate_kinds::Kinds;

use super::imports::{Host, kinds};

/// More than any object that the API server takes, or any policy's rules.
const MAX_ARGUMENT_BYTES: usize = 8 << 20;

impl kinds::Host for Host {
    async fn matched(&mut self, rules: Vec<u8>) -> Option<Vec<u8>> {
        const MAX_RULES_BYTES: usize = 256 << 10;
        self.abi.has_asked = true;
        if rules.len() > MAX_RULES_BYTES {
            return None;
        }
        let rules: Vec<Rule> = json::tree(&rules).ok()?;
        let groups: Vec<_> = rules.iter().flat_map(|rule| rule.api_groups.clone()).collect();
        // A newer cluster has fields that the built-in table lacks, which would be false findings.
        let describing = self.waiting(self.abi.models.describe(&groups));
        if !describing.await {
            return None;
        }
        Some(json::bytes(&self.abi.models.current().matched(&rules)?))
    }

    async fn kind(&mut self, api_version: String, kind: String) -> Option<Vec<u8>> {
        self.abi.has_asked = true;
        let groups = [split(&api_version).0.to_owned()];
        let describing = self.waiting(self.abi.models.describe(&groups));
        describing.await;
        Some(json::bytes(&self.abi.models.current().kind(&api_version, &kind)?))
    }

    fn schema(&mut self, name: String) -> Option<Vec<u8>> {
        self.abi.has_asked = true;
        self.abi.models.current().schema_json(&name).map(Vec::from)
    }

    fn with_defaults(&mut self, object: Vec<u8>) -> Result<Vec<u8>, String> {
        self.abi.has_asked = true;
        if object.len() > MAX_ARGUMENT_BYTES {
            return Err("the object is over 8 MiB".into());
        }
        crate::sized_work(object.len(), || self.abi.models.current().with_defaults(&object))
    }

    fn minor_version(&mut self) -> Option<u32> {
        self.abi.has_asked = true;
        self.abi.models.current().minor_version()
    }
}
