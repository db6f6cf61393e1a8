//! `FollowedTranslator` turns one engine's resources into the policies that a replica serves.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use tollgate_api::config::{PolicyDocument, Selector};
use tollgate_api::digest::Digest;
use tollgate_api::json;

use super::{Configuration, Follow, Followable, Stage};
use crate::{Input, Options, Part, Reason, Translated, Translator, unsupported};

/// It leaves room for a suffix within the 253 bytes of a Policy's name.
const MAX_NAME_BYTES: usize = 180;

pub struct FollowedTranslator<'a> {
    engine: &'static dyn Followable,
    stage: Stage,
    follow: &'a Follow,
    translator: Translator<'a>,
    configuration: Box<dyn Configuration>,
}

/// What one resource becomes.
#[derive(Clone, Default)]
pub struct Translation {
    pub policies: Vec<FollowedPolicy>,
    /// What it asks for that is not admission, and so is left to the engine.
    pub left: Vec<String>,
}

#[derive(Clone)]
pub struct FollowedPolicy {
    /// As it is to be served.
    pub document: PolicyDocument,
    /// As a file would have given it.
    pub translated: Translated,
}

impl<'a> FollowedTranslator<'a> {
    /// `resources` are all of the engine's.
    pub fn new(
        engine: &'static dyn Followable,
        resources: &'a [Input],
        follow: &'a Follow,
        options: Options,
    ) -> Self {
        Self {
            engine,
            stage: follow.stage(engine.name()).unwrap_or(Stage::Observe),
            follow,
            translator: Translator::new(resources, options),
            configuration: engine.configuration(resources, follow),
        }
    }

    /// The result does not depend on which resources were translated before.
    pub fn translate(&mut self, resource: &Input) -> Result<Translation, Reason> {
        if self.engine.setup(self.follow).iter().any(|it| it.is(resource)) {
            return self.engine.check_setup(resource).map(|()| Translation::default());
        }
        self.translator.forget_names();
        let (translated, left) = match self.translator.translate(resource) {
            Ok(Part::Policies(all)) => (all, Vec::new()),
            Ok(Part::Partly(all, Reason::NotAdmission(left))) => (all, left),
            Err(Reason::NotAdmission(left)) => (Vec::new(), left),
            Ok(Part::Partly(_, refused)) | Err(refused) => return Err(refused),
            Ok(Part::Unbound | Part::Used | Part::Unrelated) => (Vec::new(), Vec::new()),
        };
        let mut policies = Vec::new();
        for (position, translated) in translated.into_iter().enumerate() {
            let document = self.document(resource, &translated, position == 0)?;
            policies.push(FollowedPolicy { document, translated });
        }
        Ok(Translation { policies, left })
    }

    fn document(
        &self,
        resource: &Input,
        translated: &Translated,
        is_first: bool,
    ) -> Result<PolicyDocument, Reason> {
        let mut document = PolicyDocument::named(&translated.name, &translated.spec)?;
        let module = &document.spec.module;
        if !module.starts_with("std:") && !module.starts_with("oci://") {
            return unsupported("a resource cannot name a file; push the module to a registry");
        }
        let is_member = document.spec.member.is_some();
        if !resource.namespace().is_empty() {
            document = confined(document, resource.namespace())?;
        }
        document.name = name_of(resource);
        if is_member {
            document.spec.path = None;
            document.spec.path = Some(document.path());
            document.spec.member = translated.spec["member"].as_str().map(str::to_owned);
        }
        if !is_first {
            // No resource's name has an underscore, so this takes no other resource's name.
            let suffix = translated.name.strip_prefix(resource.name()).unwrap_or(&translated.name);
            document.name += &format!("_{}", suffix.trim_start_matches(['-', '.']));
        }
        self.configuration.apply(&mut document.spec);
        document.spec.mode = self.stage.mode(document.spec.phase, document.spec.mode);
        Ok(document)
    }
}

impl Translation {
    pub fn has_tenants_exceptions(&self) -> bool {
        self.policies.iter().flat_map(FollowedPolicy::tenants_exceptions).next().is_some()
    }

    /// Leaves out all the exceptions of each tenant that has more than `bytes` of them for one
    /// policy. None if no tenant has.
    pub fn without_tenants_exceptions_over(&self, bytes: usize) -> Option<Self> {
        let mut sizes = HashMap::<_, usize>::new();
        for (position, policy) in self.policies.iter().enumerate() {
            for (tenant, exception) in policy.tenants_exceptions() {
                *sizes.entry((tenant, position)).or_default() += json::bytes(exception).len();
            }
        }
        sizes.retain(|_, size| *size > bytes);
        let large: HashSet<_> = sizes.into_keys().map(|(tenant, _)| tenant).collect();
        if large.is_empty() {
            return None;
        }
        let mut without = self.clone();
        for policy in &mut without.policies {
            let list = policy.document.spec.settings.get_mut("exceptions");
            if let Some(list) = list.and_then(Value::as_array_mut) {
                list.retain(|exception| tenant_of(exception).is_none_or(|it| !large.contains(it)));
            }
        }
        Some(without)
    }
}

impl FollowedPolicy {
    /// Each with its tenant.
    fn tenants_exceptions(&self) -> impl Iterator<Item = (&str, &Value)> {
        let all = self.document.spec.settings["exceptions"].as_array().into_iter().flatten();
        all.filter_map(|exception| Some((tenant_of(exception)?, exception)))
    }
}

/// The namespace to which `std:kyverno` confines an exception that it takes as optional.
fn tenant_of(exception: &Value) -> Option<&str> {
    exception["namespace"].as_str().filter(|_| exception["optional"] == true)
}

/// Holds a tenant's policy to all that a NamespacedPolicy is held to.
fn confined(mut document: PolicyDocument, namespace: &str) -> Result<PolicyDocument, Reason> {
    // The translation chose these, and the tenant did not. A team's own bounds take their place.
    document.spec.limits = Default::default();
    document.spec.member = None;
    document.spec.path = None;
    Ok(PolicyDocument::stored(&format!("{namespace}/policy"), &json!(document.spec))?)
}

/// `KIND.NAME`, after the namespace of a tenant's resource.
fn name_of(resource: &Input) -> String {
    let mut name = format!("{}.{}", resource.kind().to_lowercase(), resource.name());
    if name.len() > MAX_NAME_BYTES {
        let digest = Digest::of(&name).short();
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES - digest.len()));
        name += &digest;
    }
    match resource.namespace() {
        "" => name,
        namespace => format!("{namespace}/{name}"),
    }
}

/// Makes `selector` match only what `other` matches too.
pub(super) fn narrow(selector: &mut Selector, other: &Selector) {
    let labels = other.match_labels.iter().filter_map(|(key, value)| {
        serde_json::from_value(json!({"key": key, "operator": "In", "values": [value]})).ok()
    });
    for requirement in labels.chain(other.match_expressions.iter().cloned()) {
        if !selector.match_expressions.contains(&requirement) {
            selector.match_expressions.push(requirement);
        }
    }
}
