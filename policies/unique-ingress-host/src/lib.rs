//! Denies an Ingress whose host another Ingress already has.

use tollgate_sdk::lookup;
use tollgate_sdk::prelude::*;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Settings {
    allow_same_namespace: bool,
}

#[derive(Deserialize)]
struct Ingress {
    metadata: Metadata,
    spec: Option<Spec>,
}

#[derive(Deserialize)]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct Spec {
    rules: Option<Vec<Rule>>,
}

#[derive(Deserialize)]
struct Rule {
    host: Option<String>,
}

impl Ingress {
    /// Each with the index of its rule.
    fn hosts(&self) -> impl Iterator<Item = (usize, &str)> {
        let rules = self.spec.iter().flat_map(|spec| spec.rules.iter().flatten());
        rules.enumerate().filter_map(|(index, rule)| {
            Some((index, rule.host.as_deref().filter(|host| !host.is_empty())?))
        })
    }

    fn has(&self, host: &str) -> bool {
        self.hosts().any(|(_, own)| own.eq_ignore_ascii_case(host))
    }
}

#[policy(
    validate,
    rule(groups = ["networking.k8s.io"], versions = ["v1"], resources = ["ingresses"], operations = [CREATE, UPDATE]),
    reads = ["/spec/rules/host"],
    settings_schema = "settings.schema.json"
)]
fn unique_ingress_host(request: &Request, settings: &Settings) -> Result<Verdict> {
    let Some(ingress) = request.object::<Ingress>()? else { return Ok(allow()) };
    // Only new hosts count, so that an Ingress in an old conflict can still be edited.
    let old = request.old_object::<Ingress>()?;
    let added: Vec<_> = ingress
        .hosts()
        .filter(|(_, host)| !old.as_ref().is_some_and(|old| old.has(host)))
        .collect();
    if added.is_empty() {
        return Ok(allow());
    }
    let namespace = request.namespace()?;
    let mut violations = Vec::new();
    for (index, host) in added {
        // The API server stores hosts only in lower case.
        let stored = host.to_ascii_lowercase();
        let others = lookup::find("networking.k8s.io/v1", "Ingress", "/spec/rules/host", &stored)?;
        for Ingress { metadata: other, .. } in others {
            let other_namespace = other.namespace.as_deref().unwrap_or_default();
            if other_namespace == namespace
                && (settings.allow_same_namespace || other.name == ingress.metadata.name)
            {
                continue;
            }
            let name = other.name.as_deref().unwrap_or_default();
            violations.push(format!("host {host:?} belongs to Ingress {other_namespace}/{name}: spec.rules[{index}].host must be a host that no other Ingress has"));
        }
    }
    Ok(Verdict::from_violations(violations))
}

#[cfg(test)]
mod tests {
    use tollgate_sdk::testing;

    use super::*;

    fn ingress(namespace: &str, name: &str) -> Value {
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"rules": [{"host": "shop.example.com"}]},
        })
    }

    #[test]
    fn a_namespace_may_share_a_host_only_by_the_setting() {
        testing::set_context([ingress("shop", "web")]);
        let allowed = |namespace, allow_same_namespace| {
            let request = Request::create(ingress(namespace, "api"));
            unique_ingress_host(&request, &Settings { allow_same_namespace }).unwrap().allowed
        };
        assert_eq!(
            [allowed("shop", false), allowed("shop", true), allowed("other", true)],
            [false, true, false]
        );
    }
}
