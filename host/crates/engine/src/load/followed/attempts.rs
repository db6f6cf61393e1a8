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
/// If a policy cannot load with them all, the tenants that have more than this lose theirs first.
const USUAL_EXCEPTION_BYTES: usize = 16 << 10;

/// One resource, ready to be loaded.
pub(super) struct Translated {
    pub document: Arc<Document>,
    /// A digest of the resource and its template, as they are now.
    pub seen: Digest,
    pub last_good: Option<Good>,
    pub newest: Attempt,
    /// In order of preference.
    pub earlier: Vec<Attempt>,
    /// Those of the attempts that have tenants' exceptions. The exceptions may each be sound, and
    /// yet together be more than a policy can load.
    pub with_exceptions: Vec<Attempt>,
}

#[derive(Clone)]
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

/// Makes attempts with one set of [`Inputs`].
struct Attempter<'a> {
    translator: FollowedTranslator<'a>,
    sources: &'a HashMap<Digest, usize>,
}

impl Translating<'_> {
    pub fn all(&self) -> Vec<Translated> {
        let mut known = self.known();
        self.refuse_exceptions_past_bounds(&mut known);
        self.refuse_broken(&mut known, Known::is_new_configuration);
        self.refuse_broken(&mut known, Known::is_new_policy);
        let is_reconfigured =
            known.iter().any(|it| it.is_new_configuration() || it.document.is_deleted);
        let newest = Inputs::of(&known, false);
        let as_before = is_reconfigured.then(|| Inputs::of(&known, true));
        let mut newest = self.attempter(&newest);
        let mut as_before = as_before.as_ref().map(|inputs| self.attempter(inputs));
        known.iter().map(|it| it.translated(&known, &mut newest, as_before.as_mut())).collect()
    }

    fn attempter<'a>(&'a self, inputs: &'a Inputs) -> Attempter<'a> {
        let follow = &self.documents.follow;
        let translator =
            FollowedTranslator::new(self.engine, &inputs.all, follow, (self.options)());
        Attempter { translator, sources: &inputs.sources }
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

    /// Keeps a broken edit out of the other resources' translations. A policy can be part of those
    /// too, as one of Gatekeeper's mutators is of an expansion.
    fn refuse_broken(&self, known: &mut [Known], is_new: fn(&Known) -> bool) {
        if !known.iter().any(is_new) {
            return;
        }
        let inputs = Inputs::of(known, false);
        let mut translator = self.attempter(&inputs).translator;
        for each in known.iter_mut().filter(|it| is_new(it)) {
            let translation = translator.translate(&each.document.text.input());
            each.refusal = translation.err().map(|why| why.to_string());
        }
    }
}

impl Known {
    /// `as_before` has the last good configuration, if that differs from the newest.
    fn translated(
        &self,
        all: &[Self],
        attempter: &mut Attempter,
        as_before: Option<&mut Attempter>,
    ) -> Translated {
        let newest = self.newest_attempt(attempter);
        let mut earlier = Vec::new();
        if self.document.resource.role == Role::Policy {
            for documents in self.alternatives(&newest.documents, all) {
                // Most resources are their own last good version.
                earlier.push(match documents.has_the_texts_of(&newest.documents) {
                    true => Attempt { documents, ..newest.clone() },
                    false => attempter.attempt(documents),
                });
            }
            if let Some((as_before, good)) = as_before.zip(self.last_good.clone()) {
                earlier.push(Attempt { is_configured_as_before: true, ..as_before.attempt(good) });
            }
        }
        let others = earlier.iter().filter(|it| it.documents != newest.documents);
        let has_exceptions =
            |it: &&Attempt| it.translation.as_ref().is_ok_and(Translation::has_tenants_exceptions);
        let with_exceptions =
            [&newest].into_iter().chain(others).filter(has_exceptions).cloned().collect();
        Translated {
            document: self.document.clone(),
            seen: self.seen,
            last_good: self.last_good.clone(),
            newest,
            earlier,
            with_exceptions,
        }
    }

    fn newest_attempt(&self, attempter: &mut Attempter) -> Attempt {
        let documents = Good {
            resource: self.document.text.clone(),
            template: self.template.clone(),
            pins: BTreeMap::new(),
        };
        let had_a_template = self.last_good.as_ref().is_some_and(|it| it.template.is_some());
        let why = match &self.refusal {
            _ if had_a_template && self.template.is_none() => "its template has been deleted",
            Some(why) => why,
            None => return attempter.attempt(documents),
        };
        Attempt { documents, is_configured_as_before: false, translation: Err(why.to_owned()) }
    }

    /// Whether it is configuration that differs from a version that worked.
    fn is_new_configuration(&self) -> bool {
        self.document.resource.role == Role::Configuration
            && self.refusal.is_none()
            && self.last_good.as_ref().is_some_and(|good| good.resource != self.document.text)
    }

    /// Whether it is a policy that is not known to work as it is now.
    fn is_new_policy(&self) -> bool {
        self.document.resource.role == Role::Policy
            && self.last_good.as_ref().is_none_or(|good| good.resource != self.document.text)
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
        for each in known.iter().filter(|it| is_configured_as_before || !it.document.is_deleted) {
            let newest = Some(&each.document.text).filter(|_| each.refusal.is_none());
            let earlier = each.last_good.as_ref().map(|it| &it.resource);
            let text = match each.document.resource.role {
                Role::Configuration if is_configured_as_before => earlier.or(newest),
                Role::Configuration | Role::Policy => newest.or(earlier),
                Role::Exception | Role::Template => newest,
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
}

impl Attempter<'_> {
    fn attempt(&mut self, documents: Good) -> Attempt {
        let source = documents.template.as_ref().and_then(|it| self.sources.get(&it.digest));
        let input = Input { source: source.copied().unwrap_or(0), ..documents.resource.input() };
        let translation = self.translator.translate(&input).map_err(|why| why.to_string());
        Attempt { documents, is_configured_as_before: false, translation }
    }
}

impl Attempt {
    /// The same without the largest tenants' exceptions, and then without any tenant's.
    pub fn with_fewer_exceptions(&self) -> Vec<Self> {
        let Ok(whole) = &self.translation else { return Vec::new() };
        let usual = whole.without_tenants_exceptions_over(USUAL_EXCEPTION_BYTES);
        let none = usual.as_ref().unwrap_or(whole).without_tenants_exceptions_over(0);
        let attempt = |translation| Self {
            documents: self.documents.clone(),
            is_configured_as_before: self.is_configured_as_before,
            translation: Ok(translation),
        };
        usual.into_iter().chain(none).map(attempt).collect()
    }
}
