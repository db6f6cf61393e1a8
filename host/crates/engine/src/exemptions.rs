//! `Exemptions` holds PolicyExceptions by namespace, so that a request meets only its own.
//!
//! They are no part of any policy's version, so a team's edit reloads no policy.

use std::collections::HashMap;
use std::sync::Arc;

use tollgate_api::config::{ConfigError, PolicyException};
use tollgate_api::json;
use tollgate_api::matcher::TeamExemption;
use tollgate_api::review::Request;
use tollgate_objects::{Object, Objects};

/// Every request in a namespace is matched against all of them.
const MAX_IN_A_NAMESPACE: usize = 100;

#[derive(Clone, Default)]
pub struct Exemptions {
    by_namespace: HashMap<String, Vec<Arc<TeamExemption>>>,
    /// The version of the store that the cluster's were read from.
    pub version: u64,
}

impl Exemptions {
    /// A request about the Namespace itself has none, since that is not the team's object.
    pub fn of(&self, request: &Request) -> &[Arc<TeamExemption>] {
        let own = self.by_namespace.get(&request.attributes.namespace);
        own.filter(|_| request.attributes.is_namespaced()).map_or(&[], Vec::as_slice)
    }

    pub fn iter(&self) -> impl Iterator<Item = &TeamExemption> {
        self.by_namespace.values().flatten().map(Arc::as_ref)
    }

    /// The namespaces whose exceptions are not those of `other`. One may come twice.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let all = self.by_namespace.keys().chain(other.by_namespace.keys()).map(String::as_str);
        all.filter(|name| self.by_namespace.get(*name) != other.by_namespace.get(*name))
    }

    pub(crate) fn stored(objects: &Objects) -> Self {
        let mut exemptions = Self { version: objects.version(), ..Self::default() };
        exemptions.extend(Self::read(objects).filter_map(|(_, read)| Some(read.ok()?.into())));
        exemptions
    }

    /// Each PolicyException resource, with its exemption or why it has none.
    pub fn read(
        objects: &Objects,
    ) -> impl Iterator<Item = (&Object, Result<TeamExemption, ConfigError>)> {
        let mut namespace = "";
        let mut count = 0;
        objects.iter(None).map(move |object| {
            let is_same = std::mem::replace(&mut namespace, object.names().0) == namespace;
            count = if is_same { count + 1 } else { 1 };
            if count > MAX_IN_A_NAMESPACE {
                let cause = format!("only a namespace's first {MAX_IN_A_NAMESPACE} count, by name");
                return (object, Err(ConfigError::field("metadata.name", cause)));
            }
            let parsed = PolicyException::parse(&json::tree(object).unwrap_or_default());
            (object, parsed.map(|exception| TeamExemption::new(&exception)))
        })
    }
}

impl Extend<Arc<TeamExemption>> for Exemptions {
    fn extend<I: IntoIterator<Item = Arc<TeamExemption>>>(&mut self, exemptions: I) {
        for exemption in exemptions {
            self.by_namespace.entry(exemption.namespace.clone()).or_default().push(exemption);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::request;

    #[test]
    fn a_request_meets_the_first_valid_exceptions_of_its_own_namespace() {
        let mut objects = Objects::new("policyexceptions".into());
        let mut add = |namespace, name: &str, spec| {
            let exception = json!({
                "apiVersion": "tollgate.dev/v1", "kind": "PolicyException",
                "metadata": {"name": name, "namespace": namespace}, "spec": spec,
            });
            objects.insert(Object::new(namespace, name, &json::bytes(&exception)));
        };
        let valid = || json!({"policies": ["p"], "reason": "it is needed"});
        (0..=MAX_IN_A_NAMESPACE).for_each(|number| add("crowded", &format!("e{number}"), valid()));
        add("shop", "valid", valid());
        add("shop", "invalid", json!({"polices": []}));
        let exemptions = Exemptions::stored(&objects);
        for (kind, namespace, count) in [
            ("Pod", "shop", 1),
            ("Pod", "crowded", MAX_IN_A_NAMESPACE),
            ("Pod", "lab", 0),
            ("Namespace", "shop", 0),
        ] {
            assert_eq!(
                exemptions.of(&request(kind, namespace, json!({}))).len(),
                count,
                "{kind} {namespace}"
            );
        }
    }
}
