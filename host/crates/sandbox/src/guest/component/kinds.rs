//! This module is the host's side of the `kinds` interface, through which a guest reads the API
//! model. Every user of a cluster may read its discovery and OpenAPI, so it needs no grant.

use tollgate_api::config::Rule;
use tollgate_api::json;
use tollgate_api::kinds::split;
use tollgate_kinds::Kinds;

use super::imports::{Host, kinds};

/// More than any object that the API server takes, or any policy's rules.
const MAX_ARGUMENT_BYTES: usize = 8 << 20;
/// Matching compares each combination of a group, a version and a resource with the whole model.
const MAX_COMBINATIONS: usize = 512;
/// A resource and its subresource are each a DNS label.
const MAX_RESOURCE_BYTES: usize = 127;
/// Matching one combination takes about as long as copying and parsing this much.
const BYTES_PER_COMBINATION: usize = 4 << 10;

/// None if the rules are more than the host will match, since no limit of the guest's can stop that.
fn combinations(rules: &[Rule]) -> Option<usize> {
    let of_rule = |rule: &Rule| {
        let lists = [&rule.api_groups, &rule.api_versions, &rule.resources];
        lists.iter().fold(1_usize, |product, list| product.saturating_mul(list.len().max(1)))
    };
    let total = rules.iter().map(of_rule).fold(0, usize::saturating_add);
    let mut resources = rules.iter().flat_map(|rule| &rule.resources);
    (total <= MAX_COMBINATIONS && resources.all(|it| it.len() <= MAX_RESOURCE_BYTES))
        .then_some(total)
}

impl kinds::Host for Host {
    async fn matched(&mut self, rules: Vec<u8>) -> Option<Vec<u8>> {
        const MAX_RULES_BYTES: usize = 256 << 10;
        self.abi.has_asked = true;
        if rules.len() > MAX_RULES_BYTES {
            return None;
        }
        let rules: Vec<Rule> = json::tree(&rules).ok()?;
        let size = combinations(&rules)? * BYTES_PER_COMBINATION;
        let groups: Vec<_> = rules.iter().flat_map(|rule| rule.api_groups.clone()).collect();
        // A newer cluster has fields that the built-in table lacks, which would be false findings.
        let describing = self.waiting(self.abi.models.describe(&groups));
        if !describing.await {
            return None;
        }
        let model = self.abi.models.current();
        Some(json::bytes(&crate::sized_work(size, || model.matched(&rules))?))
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rules_whose_product_is_large_are_not_matched() {
        let count = |groups: usize, resource: &str, resources: usize| {
            let rule = json!({
                "operations": ["CREATE"], "apiVersions": ["v1"],
                "apiGroups": vec![""; groups], "resources": vec![resource; resources],
            });
            combinations(&[serde_json::from_value(rule).unwrap()])
        };
        assert_eq!(count(16, "pods", 32), Some(512));
        assert_eq!(count(16, "pods", 33), None);
        assert_eq!(count(1, &"p".repeat(128), 1), None);
    }
}
