//! This module decides which of Tollgate's capabilities a policy of Kubewarden's gets.

use tollgate_api::config::Capabilities;

use crate::{Reason, unsupported};

/// The host capabilities that a policy may use, each a name or `PREFIX/*`.
pub struct Granted(Vec<String>);

impl Granted {
    /// `named` is the policy's `hostCapabilities`. `ceiling` is None for a cluster-wide policy, and
    /// for a tenant's is what its PolicyServer grants to namespaced policies.
    pub fn new(
        named: Option<&[String]>,
        ceiling: Option<&[String]>,
        has_capability: fn(&str) -> bool,
    ) -> Result<Self, Reason> {
        let granted = Self(named.or(ceiling).map_or(vec!["*".into()], Vec::from));
        if let Some(name) = granted.0.iter().find(|name| !has_capability(name)) {
            return unsupported(format!("Tollgate lacks the host capability {name}"));
        }
        let is_too_much = |name: &&String| {
            Self(vec![String::clone(name)]).capabilities() != Capabilities::default()
                && ceiling.is_some_and(|all| !all.iter().any(|pattern| covers(pattern, name)))
        };
        match granted.0.iter().find(is_too_much) {
            Some(name) => unsupported(format!(
                "spec.hostCapabilities: a namespaced policy gets {name} only if the \
                 namespacedPoliciesCapabilities of its PolicyServer have it"
            )),
            None => Ok(granted),
        }
    }

    /// A policy that may use everything gets only what its module is seen to call.
    pub fn capabilities(&self) -> Capabilities {
        if self.0.iter().any(|pattern| pattern == "*") {
            return Capabilities { detected: true, ..Capabilities::default() };
        }
        Capabilities {
            authorizer: self.has_any("kubernetes/can_i"),
            dns: self.has_any("net/"),
            registries: if self.has_any("oci/") { vec!["*".into()] } else { Vec::new() },
            ..Capabilities::default()
        }
    }

    pub fn has_lookups(&self) -> bool {
        self.has_any("kubernetes/get") || self.has_any("kubernetes/list")
    }

    fn has_any(&self, prefix: &str) -> bool {
        self.0.iter().any(|pattern| pattern.starts_with(prefix) || covers(pattern, prefix))
    }
}

fn covers(pattern: &str, name: &str) -> bool {
    pattern == name || pattern.strip_suffix('*').is_some_and(|prefix| name.starts_with(prefix))
}
