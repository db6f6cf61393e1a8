//! This module translates one engine's resources. Each gets a list of attempts: the resource as it
//! is, and then what may stand for it if that does not load.
//!
//! A policy can break by its own edit, by its template's, or by one of the engine's configuration.
//! So each of those may be taken in its last good version. Exceptions are always the newest.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_foreign::follow::{FollowedTranslator, Translation};
use tollgate_foreign::{Input, Options};

use super::documents::{Document, Documents};
use super::record::{Good, Records, Text};
use super::{Followable, Role};

/// Each exception is part of the policies that it names, so a tenant's must stay small.
const MAX_EXCEPTIONS_IN_A_NAMESPACE: usize = 100;
const MAX_EXCEPTION_BYTES_IN_A_NAMESPACE: usize = 256 << 10;

/// One resource, ready to be loaded.
pub(super) struct Translated {
    pub document: Arc<Document>,
    /// A digest of the resource and its template, as they are now.
    pub seen: Digest,
    pub last_good: Option<Good>,
    pub newest: Attempt,
    /// In order of preference.
    pub earlier: Vec<Attempt>,
}

pub(super) struct Attempt {
    pub documents: Good,
    /// Whether it was made with the last good configuration, and not the newest.
    pub is_configured_as_before: bool,
    pub translation: Result<Translation, String>,
}

pub(super) struct Translating<'a> {
    pub engine: &'static dyn Followable,
    pub documents: &'a Documents,
    /// This replica's own records.
    pub remembered: &'a Records,
    pub options: &'a dyn Fn() -> Options,
}

/// What is known of a resource before it is translated.
struct Known {
    document: Arc<Document>,
    template: Option<Text>,
    seen: Digest,
    last_good: Option<Good>,
    /// Why it is refused whatever else is there. It is then no part of any other's translation.
    refusal: Option<String>,
}

/// The documents that a translation draws on.
struct Inputs {
    all: Vec<Input>,
    /// Each earlier template is in a source of its own, where only its attempts look first.
    sources: HashMap<Digest, usize>,
}

impl Translating<'_> {
    pub fn all(&self) -> Vec<Translated> {
        let mut known = self.known();
        self.refuse_exceptions_past_bounds(&mut known);
        self.refuse_broken_configuration(&mut known);
        let is_reconfigured = known.iter().any(Known::is_new_configuration);
        let newest = Inputs::of(&known, false);
        let as_before = is_reconfigured.then(|| Inputs::of(&known, true));
        let mut translator = self.translator(&newest);
        let mut translator_as_before = as_before.as_ref().map(|it| (self.translator(it), it));

        let mut all = Vec::new();
        for each in &known {
            let documents = Good {
                resource: each.document.text.clone(),
                template: each.template.clone(),
                pins: BTreeMap::new(),
            };
            let mut earlier = Vec::new();
            if each.document.resource.role == Role::Policy {
                for documents in each.alternatives(&documents, &known) {
                    earlier.push(newest.attempt(&mut translator, documents));
                }
                if let Some(((translator, inputs), good)) =
                    translator_as_before.as_mut().zip(each.last_good.clone())
                {
                    let attempt = inputs.attempt(translator, good);
                    earlier.push(Attempt { is_configured_as_before: true, ..attempt });
                }
            }
            let had_a_template = each.last_good.as_ref().is_some_and(|it| it.template.is_some());
            let lacks_its_template = had_a_template && each.template.is_none();
            let refusal = each
                .refusal
                .clone()
                .or_else(|| lacks_its_template.then(|| "its template has been deleted".to_owned()));
            let attempt = match refusal {
                Some(why) => {
                    Attempt { documents, is_configured_as_before: false, translation: Err(why) }
                }
                None => newest.attempt(&mut translator, documents),
            };
            all.push(Translated {
                document: each.document.clone(),
                seen: each.seen,
                last_good: each.last_good.clone(),
                newest: attempt,
                earlier,
            });
        }
        all
    }

    fn translator<'a>(&'a self, inputs: &'a Inputs) -> FollowedTranslator<'a> {
        FollowedTranslator::new(self.engine, &inputs.all, &self.documents.follow, (self.options)())
    }

    fn known(&self) -> Vec<Known> {
        let documents = self.documents.of(self.engine);
        let mut templates = HashMap::new();
        for template in documents.iter().filter(|it| it.resource.role == Role::Template) {
            let kind = self.engine.defined_kind(&template.text.input()).map(str::to_owned);
            templates.extend(kind.map(|kind| (kind, template.text.clone())));
        }
        let known = |document: Arc<Document>| {
            let is_a_policy = document.resource.role == Role::Policy;
            let template = templates.get(&document.key.kind).filter(|_| is_a_policy).cloned();
            let digests = (document.text.digest, template.as_ref().map(|it| it.digest));
            let seen = Digest::of(json::bytes(&digests));
            let last_good = self.last_good(&document, seen);
            Known { document, template, seen, last_good, refusal: None }
        };
        documents.into_iter().map(known).collect()
    }

    /// The leader's record decides once it is about this very version, so that all replicas agree.
    fn last_good(&self, document: &Document, seen: Digest) -> Option<Good> {
        let [stored, remembered] = [&self.documents.stored, self.remembered]
            .map(|records| records.get(&document.key).filter(|it| it.uid == document.resource.uid));
        if let Some(current) = stored.filter(|it| it.seen == seen) {
            return current.good.clone();
        }
        [remembered, stored].into_iter().flatten().find_map(|record| record.good.clone())
    }

    fn refuse_exceptions_past_bounds(&self, known: &mut [Known]) {
        let trusted = (self.options)().trusted_exceptions;
        let mut used = HashMap::<String, (usize, usize)>::new();
        for each in known.iter_mut().filter(|it| it.document.resource.role == Role::Exception) {
            let namespace = &each.document.key.namespace;
            if trusted.iter().any(|it| it == "*" || it == namespace) {
                continue;
            }
            let (count, bytes) = used.entry(namespace.clone()).or_default();
            let size = json::bytes(&each.document.text.value["spec"]).len();
            if *count == MAX_EXCEPTIONS_IN_A_NAMESPACE
                || *bytes + size > MAX_EXCEPTION_BYTES_IN_A_NAMESPACE
            {
                each.refusal = Some(format!(
                    "a namespace may have {MAX_EXCEPTIONS_IN_A_NAMESPACE} exceptions and {} KiB of \
                     them, unless --trusted-exceptions names it",
                    MAX_EXCEPTION_BYTES_IN_A_NAMESPACE >> 10
                ));
            } else {
                *count += 1;
                *bytes += size;
            }
        }
    }

    fn refuse_broken_configuration(&self, known: &mut [Known]) {
        if !known.iter().any(Known::is_new_configuration) {
            return;
        }
        let inputs = Inputs::of(known, false);
        let mut translator = self.translator(&inputs);
        for each in known.iter_mut().filter(|it| it.is_new_configuration()) {
            let translation = translator.translate(&each.document.text.input());
            each.refusal = translation.err().map(|why| why.to_string());
        }
    }
}

impl Known {
    /// Whether it is configuration that differs from a version that worked.
    fn is_new_configuration(&self) -> bool {
        self.document.resource.role == Role::Configuration
            && self.refusal.is_none()
            && self.last_good.as_ref().is_some_and(|good| good.resource != self.document.text)
    }

    /// The other pairs of this resource and its template. The last is the last good version itself.
    fn alternatives(&self, newest: &Good, all: &[Self]) -> Vec<Good> {
        // A new Constraint of a template that has since broken runs what its siblings run.
        let siblings = all.iter().filter(|it| it.document.key.kind == self.document.key.kind);
        let templates =
            std::iter::once(self).chain(siblings.take_while(|_| self.template.is_some()));
        let template = templates.into_iter().find_map(|it| it.last_good.as_ref()?.template.clone());
        let mut pairs = vec![Good { template, ..newest.clone() }];
        if let Some(good) = self.last_good.as_ref().filter(|_| newest.template.is_some()) {
            pairs.push(Good { template: newest.template.clone(), ..good.clone() });
        }
        pairs.retain(|pair| pair != newest && Some(pair) != self.last_good.as_ref());
        pairs.retain(|pair| pair.template.is_some());
        pairs.extend(self.last_good.clone());
        pairs
    }
}

impl Inputs {
    fn of(known: &[Known], is_configured_as_before: bool) -> Self {
        let mut inputs = Self { all: Vec::new(), sources: HashMap::new() };
        for each in known {
            let is_configuration = each.document.resource.role == Role::Configuration;
            let earlier =
                each.last_good.as_ref().filter(|_| is_configuration).map(|it| &it.resource);
            let text = match each.refusal {
                Some(_) => earlier,
                None => earlier.filter(|_| is_configured_as_before).or(Some(&each.document.text)),
            };
            inputs.all.extend(text.map(Text::input));
        }
        for each in known {
            let earlier = each.last_good.as_ref().and_then(|it| it.template.as_ref());
            let Some(earlier) = earlier.filter(|it| each.template.as_ref() != Some(*it)) else {
                continue;
            };
            let source = inputs.sources.len() + 1;
            if *inputs.sources.entry(earlier.digest).or_insert(source) == source {
                inputs.all.push(Input { source, ..earlier.input() });
            }
        }
        inputs
    }

    fn attempt(&self, translator: &mut FollowedTranslator, documents: Good) -> Attempt {
        let source = documents.template.as_ref().and_then(|it| self.sources.get(&it.digest));
        let input = Input { source: source.copied().unwrap_or(0), ..documents.resource.input() };
        let translation = translator.translate(&input).map_err(|why| why.to_string());
        Attempt { documents, is_configured_as_before: false, translation }
    }
}
