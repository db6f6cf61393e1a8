//! The places in a rule that hold JMESPath. Autogen and the needs both go by this one list.

use crate::document::{
    Conditions, ContextEntry, Json, MutateEach, Rule, ValidateEach, Validation, Verification,
};

pub enum Site<'r> {
    /// A bare expression, which may itself hold `{{ variables }}`.
    Query(&'r mut String),
    /// A text with variables.
    Text(&'r mut String),
    /// The same, where a variable that fails is no error.
    Message(&'r mut String),
    /// A value with variables in its strings and keys.
    Value(&'r mut Json),
    /// The same, for a pattern that the object is held to.
    Pattern(&'r mut Json),
}

/// Those of the rule itself, and not of its exceptions.
pub fn of_rule(rule: &mut Rule) -> Vec<Site<'_>> {
    let mut sites = Sites(Vec::new());
    sites.context(&mut rule.context);
    sites.conditions(&mut rule.preconditions);
    for extractor in rule.image_extractors.values_mut().flatten() {
        sites.query(&mut extractor.jmes_path);
    }
    if let Some(validation) = &mut rule.validate {
        sites.validation(validation);
    }
    if let Some(mutation) = &mut rule.mutate {
        sites.value(&mut mutation.patch_strategic_merge);
        sites.texts(&mut mutation.patches_json6902);
        mutation.foreach.iter_mut().flatten().for_each(|each| sites.mutate_each(each));
    }
    rule.verify_images.iter_mut().flatten().for_each(|wanted| sites.verification(wanted));
    sites.0
}

pub fn of_conditions(conditions: &mut Conditions) -> Vec<Site<'_>> {
    let mut sites = Sites(Vec::new());
    sites.conditions(conditions);
    sites.0
}

struct Sites<'r>(Vec<Site<'r>>);

impl<'r> Sites<'r> {
    /// An empty one counts as absent.
    fn query(&mut self, query: &'r mut String) {
        if !query.is_empty() {
            self.0.push(Site::Query(query));
        }
    }

    fn texts(&mut self, texts: impl IntoIterator<Item = &'r mut String>) {
        texts.into_iter().for_each(|text| self.0.push(Site::Text(text)));
    }

    fn value(&mut self, value: &'r mut Option<Json>) {
        if let Some(value) = value {
            self.0.push(Site::Value(value));
        }
    }

    fn patterns(&mut self, one: &'r mut Option<Json>, any: &'r mut Option<Vec<Json>>) {
        for pattern in one.iter_mut().chain(any.iter_mut().flatten()) {
            self.0.push(Site::Pattern(pattern));
        }
    }

    fn conditions(&mut self, conditions: &'r mut Conditions) {
        for condition in conditions.any.iter_mut().flatten().chain(&mut conditions.all) {
            self.value(&mut condition.key);
            self.value(&mut condition.value);
            self.0.push(Site::Message(&mut condition.message));
        }
    }

    fn context(&mut self, entries: &'r mut [ContextEntry]) {
        for entry in entries {
            if let Some(variable) = &mut entry.variable {
                self.value(&mut variable.value);
                self.value(&mut variable.default);
                self.query(&mut variable.jmes_path);
            }
            if let Some(config_map) = &mut entry.config_map {
                self.texts([&mut config_map.name, &mut config_map.namespace]);
            }
            if let Some(call) = &mut entry.api_call {
                self.0.push(Site::Text(&mut call.url_path));
                self.query(&mut call.jmes_path);
                call.data.iter_mut().for_each(|datum| self.0.push(Site::Value(&mut datum.value)));
                if let Some(service) = &mut call.service {
                    self.texts([&mut service.url, &mut service.ca_bundle]);
                    let values = service.headers.iter_mut().map(|header| &mut header.value);
                    self.0.extend(values.map(Site::Value));
                }
            }
            if let Some(reference) = &mut entry.global_reference {
                self.query(&mut reference.jmes_path);
            }
            if let Some(registry) = &mut entry.image_registry {
                self.0.push(Site::Text(&mut registry.reference));
                self.query(&mut registry.jmes_path);
            }
        }
    }

    fn validation(&mut self, validation: &'r mut Validation) {
        self.0.push(Site::Message(&mut validation.message));
        self.patterns(&mut validation.pattern, &mut validation.any_pattern);
        validation.deny.iter_mut().for_each(|deny| self.conditions(&mut deny.conditions));
        validation.foreach.iter_mut().flatten().for_each(|each| self.validate_each(each));
    }

    fn validate_each(&mut self, each: &'r mut ValidateEach) {
        self.0.push(Site::Query(&mut each.list));
        self.context(&mut each.context);
        self.conditions(&mut each.preconditions);
        self.patterns(&mut each.pattern, &mut each.any_pattern);
        each.deny.iter_mut().for_each(|deny| self.conditions(&mut deny.conditions));
        each.foreach.iter_mut().flatten().for_each(|inner| self.validate_each(inner));
    }

    fn mutate_each(&mut self, each: &'r mut MutateEach) {
        self.0.push(Site::Query(&mut each.list));
        self.context(&mut each.context);
        self.conditions(&mut each.preconditions);
        self.value(&mut each.patch_strategic_merge);
        self.texts(&mut each.patches_json6902);
        each.foreach.iter_mut().flatten().for_each(|inner| self.mutate_each(inner));
    }

    fn verification(&mut self, wanted: &'r mut Verification) {
        let mut texts = vec![&mut wanted.repository];
        texts.extend(wanted.image_references.iter_mut().chain(&mut wanted.skip_image_references));
        texts.extend(&mut wanted.image);
        texts.extend(wanted.annotations.values_mut());
        wanted.attestors.iter_mut().for_each(|set| texts.append(&mut set.texts()));
        for attestation in &mut wanted.attestations {
            texts.extend(&mut attestation.r#type);
            texts.extend(&mut attestation.predicate_type);
            attestation.attestors.iter_mut().for_each(|set| texts.append(&mut set.texts()));
            attestation.conditions.iter_mut().for_each(|each| self.conditions(each));
        }
        self.texts(texts);
    }
}
