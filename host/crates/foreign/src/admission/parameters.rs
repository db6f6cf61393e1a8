//! This module finds the objects among the sources that a binding's `paramRef` could name. They
//! count together with the cluster's, unless the reference names one object and that is among them.

use serde_json::{Value, json};
use tollgate_api::config::Selector;
use tollgate_api::json;
use tollgate_api::review::Labels;
use tollgate_kinds::Model;

use crate::{Dependence, Input, Reason, unsupported};

pub struct Parameters<'a> {
    pub inputs: &'a [Input],
    pub model: &'a Model,
    pub default_namespace: &'a str,
}

impl Parameters<'_> {
    /// Adds the reference and the objects to the settings, which have the `paramKind`.
    pub fn add(
        &self,
        binding: &Input,
        reference: Value,
        settings: &mut Value,
    ) -> Result<Dependence, Reason> {
        let param_kind = settings["paramKind"].clone();
        let api_version = param_kind["apiVersion"].as_str().unwrap_or_default();
        let kind = param_kind["kind"].as_str().unwrap_or_default();
        let resource = self.model.resource(api_version, kind);
        let is_namespaced = (!resource.is_guess).then_some(resource.namespaced);
        if let Some(is_namespaced) = is_namespaced {
            settings["paramKind"]["scope"] =
                if is_namespaced { "Namespaced" } else { "Cluster" }.into();
        }
        let of_kind =
            self.inputs.iter().filter(|it| it.api_version() == api_version && it.kind() == kind);
        let found: Vec<_> =
            of_kind.filter(|it| self.could_name(&reference, it, is_namespaced)).collect();
        let own: Vec<_> = found.iter().filter(|it| it.source == binding.source).collect();
        // Of one object in two sources, the copy beside the binding counts.
        let counts = |object: &&&Input| {
            let is_same = |it: &Input| {
                it.name() == object.name() && self.namespace(it) == self.namespace(object)
            };
            object.source == binding.source || !own.iter().any(|it| is_same(it))
        };
        let objects = found.iter().filter(counts).map(|it| self.stored(it, is_namespaced));
        let objects = objects.collect::<Result<Vec<_>, _>>()?;
        let is_by_name = reference["selector"].is_null();
        // With no namespace of its own, a reference names another object in each request's.
        let is_one_object = |object: &&Input| {
            reference["namespace"].as_str().is_some_and(|namespace| !namespace.is_empty())
                || !is_namespaced.unwrap_or(object.text("/metadata/namespace").is_some())
        };
        let may_be_more = !is_by_name || !found.iter().any(is_one_object);
        if may_be_more && !found.is_empty() {
            settings["withClusterParams"] = true.into();
        }
        let is_complete = is_by_name && !own.is_empty();
        settings["paramObjects"] = json!(Some(objects).filter(|all| !all.is_empty()));
        settings["paramRef"] = reference;
        Ok(if is_complete { Dependence::ItsSource } else { Dependence::AnySource })
    }

    fn could_name(&self, reference: &Value, object: &Input, is_namespaced: Option<bool>) -> bool {
        let wanted = |field: &str| reference[field].as_str().filter(|it| !it.is_empty());
        // `std:cel` refuses a selector that is malformed.
        let selector: Selector = json::typed(&reference["selector"]).unwrap_or_default();
        wanted("name").is_none_or(|name| name == object.name())
            && wanted("namespace")
                .is_none_or(|it| it == self.namespace(object) || is_namespaced == Some(false))
            && selector.matches(&Labels::of(&json::bytes(&object.value)).unwrap_or_default())
    }

    fn namespace<'b>(&'b self, object: &'b Input) -> &'b str {
        let own = object.text("/metadata/namespace").filter(|namespace| !namespace.is_empty());
        own.unwrap_or(self.default_namespace)
    }

    /// The object as the API server would store it, with its defaults.
    fn stored(&self, input: &Input, is_namespaced: Option<bool>) -> Result<Value, Reason> {
        let mut object = (self.model.as_sent(input.value.clone()))
            .or_else(|error| unsupported(format!("its parameter {}: {error}", input.title())))?;
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            match is_namespaced {
                Some(true) => metadata.insert("namespace".into(), self.namespace(input).into()),
                Some(false) => metadata.shift_remove("namespace"),
                None => None,
            };
        }
        Ok(object)
    }
}
