//! Gatekeeper's resources, and what its webhook configurations keep from its policies.

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::{Exception, MatchCondition, Phase, PolicySpec, Selector};
use tollgate_api::json::{self, or_default};

use super::policies::narrow;
use super::{Configuration, Follow, Followable, Role, Setup, Stage};
use crate::{Input, Reason};

const IGNORE_LABEL: &str = "admission.gatekeeper.sh/ignore";
const VALIDATING: &str = "validation.gatekeeper.sh";
const MUTATING: &str = "mutation.gatekeeper.sh";
const LABEL_CHECK: &str = "check-ignore-label.gatekeeper.sh";

pub struct Gatekeeper;

/// The part of one of Gatekeeper's webhooks that keeps requests from it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    #[serde(deserialize_with = "or_default")]
    namespace_selector: Selector,
    #[serde(deserialize_with = "or_default")]
    object_selector: Selector,
    #[serde(deserialize_with = "or_default")]
    match_conditions: Vec<MatchCondition>,
}

struct Webhooks {
    validating: Webhook,
    mutating: Webhook,
    /// Gatekeeper judges none of its own requests. Once it is gone, nobody else inherits that.
    own_requests: Option<Exception>,
}

impl Followable for Gatekeeper {
    fn name(&self) -> &'static str {
        "gatekeeper"
    }

    fn role(&self, group: &str, _kind: &str) -> Option<Role> {
        match group.strip_suffix(".gatekeeper.sh")? {
            "constraints" | "mutations" => Some(Role::Policy),
            "templates" => Some(Role::Template),
            "config" | "syncset" | "expansion" | "externaldata" => Some(Role::Configuration),
            _ => None,
        }
    }

    fn setup(&self, _follow: &Follow) -> Vec<Setup> {
        let configuration = |kind, name: &str| Setup {
            api_version: "admissionregistration.k8s.io/v1",
            kind,
            namespace: String::new(),
            name: format!("gatekeeper-{name}-webhook-configuration"),
        };
        vec![
            configuration("ValidatingWebhookConfiguration", "validating"),
            configuration("MutatingWebhookConfiguration", "mutating"),
        ]
    }

    /// A Config is namespaced, and one in a tenant's namespace must not exempt anything.
    fn heeds(&self, resource: &Input, follow: &Follow) -> bool {
        match resource.group() {
            "config.gatekeeper.sh" => {
                resource.namespace() == follow.gatekeeper_namespace && resource.name() == "config"
            }
            _ => true,
        }
    }

    fn defined_kind<'a>(&self, template: &'a Input) -> Option<&'a str> {
        template.text("/spec/crd/spec/names/kind")
    }

    fn configuration(&self, resources: &[Input], follow: &Follow) -> Box<dyn Configuration> {
        let namespace = &follow.gatekeeper_namespace;
        let read = |name| {
            let written = resources.iter().find_map(|it| webhook(it, name));
            written.and_then(|it| json::typed(it).ok()).unwrap_or_else(|| Webhook::usual(namespace))
        };
        let own_requests = json!({
            "users": [format!("system:serviceaccount:{namespace}:gatekeeper-admin")],
            "reason": "Gatekeeper does not judge its own requests",
        });
        let is_gone = follow.stage(self.name()) == Some(Stage::Replace);
        Box::new(Webhooks {
            validating: read(VALIDATING),
            mutating: read(MUTATING),
            own_requests: json::typed(&own_requests).ok().filter(|_| !is_gone),
        })
    }

    fn check_setup(&self, object: &Input) -> Result<(), Reason> {
        for written in [VALIDATING, MUTATING].into_iter().filter_map(|name| webhook(object, name)) {
            json::typed::<Webhook>(written)?;
        }
        Ok(())
    }

    /// Whoever can give a namespace the ignore label can skip every policy there. While Gatekeeper
    /// checks that itself it knows best, since its own flags say which namespaces may.
    fn guard(&self, live: &[&Input], follow: &Follow) -> Option<(&'static str, PolicySpec)> {
        let stage = follow.stage(self.name())?;
        let is_checked = live.iter().any(|it| webhook(it, LABEL_CHECK).is_some());
        if is_checked && stage != Stage::Replace {
            return None;
        }
        let exempt = follow.gatekeeper_exempt_namespaces.iter();
        let exempt = exempt.chain([&follow.gatekeeper_namespace]);
        let patterns = exempt.map(|glob| regex::escape(glob).replace(r"\*", ".*"));
        let pattern = json!(format!("^({})$", Vec::from_iter(patterns).join("|")));
        let is_labelled = |object| {
            format!("has({object}.metadata.labels) && '{IGNORE_LABEL}' in {object}.metadata.labels")
        };
        // A namespace that has the label already was let by Gatekeeper, and must stay writable.
        let expression = format!(
            "!({}) || (oldObject != null && {}) || object.metadata.name.matches({pattern})",
            is_labelled("object"),
            is_labelled("oldObject"),
        );
        let message = format!(
            "only an exempt namespace can have the label {IGNORE_LABEL}; \
             --gatekeeper-exempt-namespaces names them"
        );
        let spec = json!({
            "module": "std:cel",
            "mode": stage.mode(Phase::Validate, Default::default()),
            "audit": false,
            "rules": [{
                "apiGroups": [""],
                "resources": ["namespaces", "namespaces/status", "namespaces/finalize"],
                "operations": ["CREATE", "UPDATE"],
            }],
            "objectSelector": {"matchExpressions": [{"key": IGNORE_LABEL, "operator": "Exists"}]},
            "settings": {"validations": [{"expression": expression, "message": message}]},
        });
        Some(("gatekeeper.ignore-label", json::typed(&spec).expect("the spec is well formed")))
    }
}

fn webhook<'a>(configuration: &'a Input, name: &str) -> Option<&'a Value> {
    let is_built_in = configuration.group() == "admissionregistration.k8s.io";
    configuration.items("/webhooks").iter().find(|it| is_built_in && it["name"] == name)
}

impl Webhook {
    /// As Gatekeeper's own manifests have it.
    fn usual(namespace: &str) -> Self {
        let selector = json!({"matchExpressions": [
            {"key": IGNORE_LABEL, "operator": "DoesNotExist"},
            {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]},
        ]});
        let namespace_selector = json::typed(&selector).expect("the selector is well formed");
        Self { namespace_selector, ..Self::default() }
    }
}

impl Configuration for Webhooks {
    fn apply(&self, spec: &mut PolicySpec) {
        let webhook = if spec.phase == Phase::Mutate { &self.mutating } else { &self.validating };
        narrow(&mut spec.namespace_selector, &webhook.namespace_selector);
        narrow(&mut spec.object_selector, &webhook.object_selector);
        spec.match_conditions.extend(webhook.match_conditions.iter().map(|it| MatchCondition {
            name: format!("webhook-{}", it.name),
            expression: it.expression.clone(),
        }));
        spec.exceptions.extend(self.own_requests.clone());
    }
}
