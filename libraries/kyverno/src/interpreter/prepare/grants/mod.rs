//! `Grants` gathers what a policy's rules reach outside the request: look-ups, access checks,
//! registries, keys and services. It goes by parsed expressions, so that no word in a message or a
//! string grants anything.

mod cel;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tollgate_kubernetes::Kinds;
use tollgate_kubernetes::image::grants_for;

use crate::document::{
    ApiCall, GlobalEntry, GlobalSource, ImageValidation, Json, Method, Rule, SECRET_SCHEME,
    Settings, Source, Verification, has_whole_host, resource_key,
};
use crate::interpreter::api_path::ApiPath;
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::image_policy::glob;
use crate::interpreter::plan::group_of;
use crate::interpreter::template::variables;
use crate::interpreter::{global, jmespath};

const REVIEWS: &str = "subjectaccessreviews";
/// Stands for each variable in a `urlPath`.
const VARIABLE: &str = "{…}";
/// The API server sends these to no webhook, so the model matches no rule to them.
const NEVER_SENT: [&str; 6] = [
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
];

pub struct Grants<'a> {
    model: &'a dyn Kinds,
    settings: &'a Settings,
    /// The kind of each resource that is read, by its [`resource_key`].
    pub kinds: BTreeMap<String, String>,
    /// Each an API version and a kind.
    pub lookups: Vec<(String, String)>,
    /// The GlobalContextEntries that the rules name.
    pub globals: Vec<(String, Json)>,
    /// The names of those that the rules name and the settings lack.
    pub absent_globals: BTreeSet<String>,
    authorizer: bool,
    registries: BTreeSet<String>,
    pull_secrets: bool,
    /// Each as `NAMESPACE/NAME`.
    key_secrets: BTreeSet<String>,
    urls: BTreeSet<String>,
}

impl<'a> Grants<'a> {
    pub fn new(model: &'a dyn Kinds, settings: &'a Settings) -> Self {
        Self {
            model,
            settings,
            kinds: settings.kinds.clone(),
            lookups: Vec::new(),
            globals: Vec::new(),
            absent_globals: BTreeSet::new(),
            authorizer: false,
            registries: BTreeSet::new(),
            pull_secrets: false,
            key_secrets: BTreeSet::new(),
            urls: BTreeSet::new(),
        }
    }

    /// As `spec.capabilities` has them.
    pub fn capabilities(&self) -> serde_json::Value {
        let mut all = json!({"authorizer": self.authorizer, "registries": self.registries});
        for (name, granted) in [("keySecrets", &self.key_secrets), ("urls", &self.urls)] {
            if !granted.is_empty() {
                all[name] = json!(granted);
            }
        }
        if self.pull_secrets {
            all["pullSecrets"] = true.into();
        }
        all
    }

    /// Whether the rules reach anything at all.
    pub fn reach_out(&self) -> bool {
        let sets = [&self.registries, &self.urls, &self.absent_globals];
        self.authorizer || !self.lookups.is_empty() || sets.iter().any(|set| !set.is_empty())
    }

    /// `pins` is whether the Policy is the mutator that pins images.
    pub fn rule(&mut self, rule: &Rule, pins: bool) -> Result<()> {
        for entry in rule.entries() {
            let granted = match entry.source()? {
                Source::Variable(_) => Ok(()),
                Source::ConfigMap(source) => self
                    .check_place(&with_stand_ins(&source.namespace))
                    .and_then(|()| self.look_up("v1", "configmaps")),
                Source::ApiCall(call) => self.api_call(call),
                Source::Global(source) if variables(&source.name).next().is_some() => {
                    Err(invalid("a globalReference must name its entry literally"))
                }
                Source::Global(source) => {
                    let (name, projection) = global::split(&source.name);
                    self.global(name, Some(projection))
                }
                Source::ImageRegistry(source) => {
                    self.registry_of(&source.reference);
                    Ok(())
                }
            };
            granted.map_err(|error| error.during(format_args!("context entry {}", entry.name)))?;
        }
        for wanted in rule.verifications() {
            if if pins { wanted.pins() } else { wanted.has_signers() } {
                self.verification(wanted)?;
            }
        }
        Ok(())
    }

    fn verification(&mut self, wanted: &Verification) -> Result<()> {
        let repository = Some(&wanted.repository).filter(|it| !it.is_empty());
        wanted.patterns().chain(repository).for_each(|pattern| self.registry_of(pattern));
        self.pull_secrets |= self.settings.namespace.is_none();
        let of_attestations = wanted.attestations.iter().flat_map(|it| &it.attestors);
        let mut all = wanted.attestors.iter().chain(of_attestations).flat_map(|set| set.keys());
        all.try_for_each(|keys| self.key(&keys.public_keys))
    }

    /// Grants the registries of the images that it is for, and what its attestors need.
    pub fn image_validation(&mut self, policy: &ImageValidation, pins: bool) -> Result<()> {
        self.registries_of(policy);
        self.pull_secrets |= self.settings.namespace.is_none();
        for attestor in policy.attestors.iter().filter(|_| !pins).map(|it| &it.cosign) {
            if !attestor.source.repository.is_empty() {
                self.registry_of(&attestor.source.repository);
            }
            attestor.key.iter().try_for_each(|key| self.key(key.written()))?;
        }
        Ok(())
    }

    fn registries_of(&mut self, policy: &ImageValidation) {
        if policy.match_image_references.is_empty() {
            self.registry_of("*");
        }
        for each in &policy.match_image_references {
            let glob = if each.glob.is_empty() { "*" } else { &each.glob };
            self.registries.extend(glob::widened(glob).iter().flat_map(|it| grants_for(it)));
        }
    }

    /// Grants the Secret that a key names, if it names one.
    fn key(&mut self, key: &str) -> Result<()> {
        let Some(secret) = key.trim().strip_prefix(SECRET_SCHEME) else { return Ok(()) };
        let secret = with_stand_ins(secret);
        let Some((namespace, name)) = secret.split_once('/') else {
            return Err(invalid(format!("{key} must be {SECRET_SCHEME}NAMESPACE/NAME")));
        };
        if self.settings.namespace.is_some() {
            return Err(invalid("a namespaced policy cannot read a key from a Secret"));
        }
        self.key_secrets.insert(format!("{namespace}/{name}").replace(VARIABLE, "*"));
        Ok(())
    }

    /// `projection` is None if the request decides it.
    fn global(&mut self, name: &str, projection: Option<&str>) -> Result<()> {
        if self.settings.namespace.is_some() {
            return Err(invalid("a namespaced policy cannot read the global context"));
        }
        let Some(spec) = self.settings.global_context.get(name) else {
            self.absent_globals.insert(name.into());
            return Ok(());
        };
        let granted = self.global_entry(spec, projection);
        granted.map_err(|error| error.during(format_args!("GlobalContextEntry {name}")))?;
        if !self.globals.iter().any(|(own, _)| own == name) {
            self.globals.push((name.into(), spec.clone()));
        }
        Ok(())
    }

    fn global_entry(&mut self, spec: &Json, projection: Option<&str>) -> Result<()> {
        let entry = GlobalEntry::read(&spec.tree())?;
        for each in &entry.projections {
            jmespath::parse(&each.jmes_path, &Default::default())
                .map_err(|error| error.during(format_args!("projection {}", each.name)))?;
        }
        if let Some(name) = projection.filter(|name| !name.is_empty())
            && !entry.projections.iter().any(|it| it.name == name)
        {
            return Err(invalid(format!("it has no projection {name}")));
        }
        match entry.source()? {
            GlobalSource::Resource(it) => self.look_up(&it.api_version(), &it.resource),
            GlobalSource::Call(call) => match &call.service {
                Some(service) => self.url(&service.url, true),
                None if call.method == Method::Post => Err(invalid("it posts to the API server")),
                None => {
                    let path = ApiPath::parse(&call.url_path).map_err(invalid)?;
                    self.look_up(&path.api_version, path.resource)
                }
            },
        }
    }

    /// Grants a URL, or all that begin with `start` unless that is the whole of it.
    fn url(&mut self, start: &str, is_whole: bool) -> Result<()> {
        if self.settings.namespace.is_some() {
            return Err(invalid("a namespaced policy cannot call a service"));
        } else if !is_whole && !has_whole_host(start) {
            return Err(invalid(
                "a service's URL must be written out as far as the / after its host",
            ));
        }
        self.urls.insert(if is_whole { start.into() } else { format!("{start}*") });
        Ok(())
    }

    pub fn add_lookup(&mut self, api_version: &str, kind: &str) {
        let lookup = (api_version.to_owned(), kind.to_owned());
        if !self.lookups.contains(&lookup) {
            self.lookups.push(lookup);
        }
    }

    fn api_call(&mut self, call: &ApiCall) -> Result<()> {
        if let Some(service) = &call.service {
            let url = with_stand_ins(&service.url);
            let start = url.split(VARIABLE).next().unwrap_or_default();
            return self.url(start, start == url);
        }
        let url = with_stand_ins(&call.url_path);
        let path = ApiPath::parse(&url).map_err(invalid)?;
        if call.method == Method::Get {
            self.check_place(path.namespace)?;
            return self.look_up(&path.api_version, path.resource);
        } else if path.resource != REVIEWS {
            return Err(posts_something_else());
        }
        self.authorizer = true;
        Ok(())
    }

    /// The host keeps a namespaced policy's look-ups in its namespace. This only says so sooner.
    fn check_place(&self, namespace: &str) -> Result<()> {
        let is_literal = !namespace.is_empty() && !namespace.contains(VARIABLE);
        match self.settings.namespace.as_deref() {
            Some(own) if is_literal && namespace != own => Err(invalid(format!(
                "it reads the namespace {namespace}, and a policy in {own} can read only its own"
            ))),
            _ => Ok(()),
        }
    }

    fn look_up(&mut self, api_version: &str, plural: &str) -> Result<()> {
        let key = resource_key(group_of(api_version), plural);
        let kind = self.kinds.get(&key).cloned().or_else(|| self.kind_of(api_version, plural));
        let kind = kind.filter(|_| !api_version.contains(VARIABLE)).ok_or_else(|| {
            invalid(format!(
                "it reads {plural} of {api_version}, whose kind is not known; name the resource \
                 literally, and put its CRD among the files"
            ))
        })?;
        self.add_lookup(api_version, &kind);
        self.kinds.insert(key, kind);
        Ok(())
    }

    fn kind_of(&self, api_version: &str, plural: &str) -> Option<String> {
        let plural = plural.to_lowercase();
        let rule = json!({"apiGroups": [group_of(api_version)], "resources": [plural], "operations": ["*"]});
        let sent = self.model.matched(&json!([rule])).into_iter().flatten();
        let never_sent = NEVER_SENT.iter().filter_map(|kind| self.model.kind(api_version, kind));
        sent.chain(never_sent).find(|kind| kind.plural == plural).map(|found| found.kind)
    }

    /// A variable may stand for any text, as a `*` does.
    fn registry_of(&mut self, pattern: &str) {
        self.registries.extend(grants_for(&with_stand_ins(pattern).replace(VARIABLE, "*")));
    }
}

fn posts_something_else() -> crate::Error {
    invalid("it posts something other than a SubjectAccessReview")
}

/// A variable may hold a slash or a question mark of its own, so each is replaced by [`VARIABLE`].
fn with_stand_ins(text: &str) -> String {
    let mut plain = String::new();
    let mut end = 0;
    for variable in variables(text) {
        plain.extend([&text[end..variable.span.start], VARIABLE]);
        end = variable.span.end;
    }
    plain + &text[end..]
}
