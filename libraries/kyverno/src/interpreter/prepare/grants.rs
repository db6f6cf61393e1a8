//! `Grants` gathers what a policy's rules reach outside the request: look-ups, access checks and
//! registries. It goes by parsed expressions, so that no word in a message or a string grants anything.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tollgate_admission::Prepared;
use tollgate_cel::{Mention, mentions};
use tollgate_kubernetes::Kinds;
use tollgate_kubernetes::image::grants_for;

use crate::document::{ApiCall, Cel, Method, Rule, Source, resource_key};
use crate::interpreter::api_path::ApiPath;
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::plan::group_of;
use crate::interpreter::template::variables;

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
    /// That of a namespaced policy.
    namespace: Option<&'a str>,
    /// The kind of each resource that is read, by its [`resource_key`].
    pub kinds: BTreeMap<String, String>,
    /// Each an API version and a kind.
    pub lookups: Vec<(String, String)>,
    pub authorizer: bool,
    pub registries: BTreeSet<String>,
}

impl<'a> Grants<'a> {
    pub fn new(
        model: &'a dyn Kinds,
        namespace: Option<&'a str>,
        kinds: BTreeMap<String, String>,
    ) -> Self {
        let registries = BTreeSet::new();
        Self { model, namespace, kinds, lookups: Vec::new(), authorizer: false, registries }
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
                Source::ImageRegistry(source) => {
                    self.registry_of(&source.reference);
                    Ok(())
                }
            };
            granted.map_err(|error| error.during(format_args!("context entry {}", entry.name)))?;
        }
        for wanted in rule.verifications() {
            let asks_registry = if pins { wanted.pins() } else { wanted.has_signers() };
            let repository = Some(&wanted.repository).filter(|it| !it.is_empty());
            for pattern in wanted.patterns().chain(repository).filter(|_| asks_registry) {
                self.registry_of(pattern);
            }
        }
        Ok(())
    }

    pub fn cel(&mut self, cel: &mut Cel, prepared: &Prepared) -> Result<()> {
        self.authorizer |= prepared.uses_authorizer;
        if let Some((api_version, kind)) = &prepared.param_kind {
            self.add_lookup(api_version, kind);
        }
        for mention in cel.expressions().into_iter().flat_map(|it| mentions(it)) {
            let Mention::Call { name, arguments } = mention else { continue };
            match (name.as_str(), &arguments[..]) {
                ("resource.Get" | "resource.List", [Some(version), Some(plural), place, ..]) => {
                    self.check_place(place.as_deref().unwrap_or_default())?;
                    self.look_up(version, plural)?;
                }
                ("resource.Get" | "resource.List", _) => {
                    return Err(invalid(format!("{name} must name its resource literally")));
                }
                ("resource.Post", [_, Some(plural), _]) if plural == REVIEWS => {
                    self.authorizer = true;
                }
                ("resource.Post", _) => return Err(posts_something_else()),
                ("image.GetMetadata", [image]) => self.registry_of(image.as_deref().unwrap_or("*")),
                _ => {}
            }
        }
        Ok(())
    }

    pub fn add_lookup(&mut self, api_version: &str, kind: &str) {
        let lookup = (api_version.to_owned(), kind.to_owned());
        if !self.lookups.contains(&lookup) {
            self.lookups.push(lookup);
        }
    }

    fn api_call(&mut self, call: &ApiCall) -> Result<()> {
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
        match self.namespace {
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
