//! This module builds the AdmissionReview that the API server would send for a manifest.

use std::collections::HashMap;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::{API_VERSION, PolicyException};
use tollgate_api::digest::Digest;
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::kinds;
use tollgate_api::matcher::TeamExemption;
use tollgate_api::review::Labels;
use tollgate_api::review::{Operation, Request, ReviewError};
use tollgate_kinds::{Model, Resource};
use tollgate_sandbox::lookup::stored_namespace;

use crate::exemptions::Exemptions;

/// What the API server would know, learnt from the Namespaces, CRDs and PolicyExceptions among
/// the manifests.
#[derive(Default)]
pub struct Cluster {
    namespaces: HashMap<String, Labels>,
    /// The same Namespaces, as the API server would store them.
    manifests: HashMap<String, Bytes>,
    pub kinds: Model,
    pub(super) exemptions: Exemptions,
}

/// The parts of a request that a manifest does not give.
#[derive(Clone)]
pub struct Circumstances {
    pub operation: Operation,
    /// The namespace of objects that name none.
    pub namespace: String,
    pub user_info: Value,
    pub sub_resource: Option<String>,
    /// The request's `resource`, where the kind does not tell it.
    pub resource: Option<Value>,
}

/// A request to judge offline.
#[derive(Clone)]
pub struct Subject {
    pub request: Request,
    /// The name to display: the object's name, or else its `generateName`.
    pub name: String,
    /// Whether the manifest named no namespace, and was given the request's.
    has_implied_namespace: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Names {
    name: Option<String>,
    generate_name: Option<String>,
    namespace: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SubjectError {
    #[error(transparent)]
    Review(#[from] ReviewError),
    #[error(
        "metadata must be a mapping whose name and namespace are strings; quote them if they look like numbers"
    )]
    Metadata,
    #[error(
        "{0:?} is not how a kind is spelt; write it as Kubernetes does, such as Pod or CronJob"
    )]
    Kind(String),
}

impl Names {
    fn of(object: &[u8]) -> Result<Self, SubjectError> {
        let metadata = json::member(object, "metadata").unwrap_or(b"{}");
        serde_json::from_slice(metadata).map_err(|_| SubjectError::Metadata)
    }
}

impl Default for Circumstances {
    fn default() -> Self {
        Self {
            operation: Operation::Create,
            namespace: "default".into(),
            user_info: json!({"username": "tollgate", "groups": ["system:authenticated"]}),
            sub_resource: None,
            resource: None,
        }
    }
}

impl Cluster {
    pub fn learn(&mut self, document: &Document) {
        if let Err(error) = self.kinds.learn(document) {
            tracing::warn!("line {}: {error}", document.line);
        }
        if document.api_version == API_VERSION && document.kind == "PolicyException" {
            match PolicyException::parse(&json::tree(&document.json).unwrap_or_default()) {
                Ok(exception) => self.exemptions.extend([TeamExemption::new(&exception).into()]),
                Err(error) => tracing::warn!(
                    "the PolicyException on line {} does not count: {error}",
                    document.line
                ),
            }
        }
        if document.api_version == "v1" && document.kind == "Namespace" {
            let name = Names::of(&document.json).ok().and_then(|names| names.name);
            let stored =
                json::tree(&document.json).ok().map(|it| json::bytes(&stored_namespace(it)).into());
            self.manifests.extend(name.clone().zip(stored));
            self.namespaces.extend(name.zip(Labels::of(&document.json)));
        }
    }

    pub(super) fn namespace_object(&self, request: &Request) -> Option<Bytes> {
        self.manifests.get(&request.attributes.namespace).cloned()
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.manifests.contains_key(name)
    }

    /// The labels that a namespace selector sees; none if such a selector does not apply.
    pub(super) fn namespace_labels(&self, request: &Request) -> Option<Labels> {
        let attributes = &request.attributes;
        let own = request.object.as_ref().or(request.old_object.as_ref());
        let mut labels = match own.filter(|_| attributes.is_core("namespaces")) {
            Some(namespace) => Labels::of(namespace),
            None if attributes.namespace.is_empty() => return None,
            None => self.namespaces.get(&attributes.namespace).cloned(),
        }
        .unwrap_or_default();
        labels.0.insert(Labels::NAMESPACE_NAME.into(), attributes.namespace.clone());
        Some(labels)
    }
}

/// Sets or removes `metadata.namespace`. Only the metadata is parsed, and the rest stays as it is.
fn with_namespace(object: &[u8], namespace: Option<&str>) -> Vec<u8> {
    let edited = || {
        let written = json::member(object, "metadata")?;
        let mut metadata: serde_json::Map<String, Value> = json::tree(written).ok()?;
        metadata.shift_remove("namespace");
        metadata.extend(namespace.map(|name| ("namespace".into(), name.into())));
        let start = object.element_offset(written.first()?)?;
        Some([&object[..start], &json::bytes(&metadata), &object[start + written.len()..]].concat())
    };
    edited().unwrap_or_else(|| object.to_vec())
}

impl Subject {
    /// Takes an AdmissionReview as it is. A manifest becomes the object, the old object or both,
    /// depending on the operation.
    pub fn new(
        document: &Document,
        circumstances: &Circumstances,
        cluster: &Cluster,
    ) -> Result<Self, SubjectError> {
        if document.kind == "AdmissionReview" {
            return Self::from_review(document.json.clone());
        }
        if tollgate_kinds::is_misspelt(&document.api_version, &document.kind) {
            return Err(SubjectError::Kind(document.kind.clone()));
        }
        let operation = circumstances.operation;
        let object = (operation != Operation::Delete).then_some(&*document.json);
        let old =
            matches!(operation, Operation::Update | Operation::Delete).then_some(&*document.json);
        Self::from_objects(document, [object, old], circumstances, cluster)
    }

    pub fn from_review(body: Bytes) -> Result<Self, SubjectError> {
        let request = Request::scan(&body, None)?;
        let object = request.object.as_ref().or(request.old_object.as_ref());
        let names = object.and_then(|object| Names::of(object).ok()).unwrap_or_default();
        let name = Some(request.attributes.name.clone()).filter(|name| !name.is_empty());
        let name = name.or(names.name).or(names.generate_name).unwrap_or_default();
        Ok(Self { request, name, has_implied_namespace: false })
    }

    /// `document` gives the kind and the names; `objects` are the new one and the old one.
    pub fn from_objects(
        document: &Document,
        objects: [Option<&[u8]>; 2],
        circumstances: &Circumstances,
        cluster: &Cluster,
    ) -> Result<Self, SubjectError> {
        let Circumstances { operation, namespace, user_info, sub_resource, resource } =
            circumstances;
        let (group, version) = kinds::split(&document.api_version);
        let names = Names::of(&document.json)?;
        let Resource { plural, namespaced, .. } =
            cluster.kinds.resource(&document.api_version, &document.kind);
        let parent = cluster.kinds.parent(group, &document.kind);
        let kind = json!({"group": group, "version": version, "kind": document.kind});
        let resource = match parent {
            _ if let Some(given) = resource => given.clone(),
            Some((resource, _)) => json!({"group": "", "version": "v1", "resource": resource}),
            None => json!({"group": group, "version": version, "resource": plural}),
        };
        let stated = names.namespace.filter(|name| !name.is_empty());
        let has_implied_namespace = namespaced && stated.is_none();
        let namespace = match stated {
            _ if group.is_empty() && document.kind == "Namespace" => names.name.clone(),
            stated => namespaced
                .then(|| stated.unwrap_or_else(|| namespace.clone()))
                .filter(|it| !it.is_empty()),
        };
        let sub_resource = sub_resource.as_deref().or(parent.map(|(_, name)| name));
        let mut envelope = json!({
            "uid": Digest::of(&document.json).short(),
            "kind": kind, "requestKind": kind,
            "resource": resource, "requestResource": resource,
            "subResource": sub_resource, "requestSubResource": sub_resource,
            "name": names.name, "namespace": namespace,
            "operation": operation, "userInfo": user_info, "dryRun": false,
        });
        if let Some(fields) = envelope.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        // The API server gives the object the request's namespace before any webhook sees it.
        let objects = objects.map(|object| {
            Some(match namespace.as_deref() {
                Some(implied) if has_implied_namespace => with_namespace(object?, Some(implied)),
                _ => object?.to_vec(),
            })
        });
        let review = tollgate_api::review::assemble(
            &json::bytes(&envelope),
            objects.each_ref().map(Option::as_deref),
        );
        Ok(Self { has_implied_namespace, ..Self::from_review(review)? })
    }

    /// A result of this request without the implied namespace, so that it compares with the input.
    pub fn as_written(&self, object: &Bytes) -> Bytes {
        if self.has_implied_namespace {
            with_namespace(object, None).into()
        } else {
            object.clone()
        }
    }
}
