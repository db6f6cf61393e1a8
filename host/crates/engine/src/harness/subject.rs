//! This module builds the AdmissionReview that the API server would send for a manifest.

use bytes::Bytes;
use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::digest::Digest;
use tollgate_api::document::Document;
use tollgate_api::json::{self, TreeError};
use tollgate_api::kinds;
use tollgate_api::review::{Decision, Operation, Outcome, Request, ReviewError, assemble};
use tollgate_kinds::{Creation, Model, Resource, SentError};

use super::cluster::Cluster;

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
    pub form: Form,
}

/// What an object has been through, and so what is left to do to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It is changed as the API server would change it.
    Manifest,
    /// It was read from a cluster, and keeps its uid and its status.
    Stored,
    /// Another engine's tool would pass it on as it is written, with no `options`.
    Verbatim,
}

/// A request to judge offline.
#[derive(Clone)]
pub struct Subject {
    /// As the first mutator is sent it.
    pub request: Request,
    /// The name to display: the object's name, or else its `generateName`.
    pub name: String,
    /// What the request's object was made from. None for a review.
    written: Option<Bytes>,
    /// None unless the form is [`Form::Manifest`].
    model: Option<Model>,
    /// Whether the old object only stands for one that is not known.
    has_outline: bool,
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
    #[error(transparent)]
    Sent(#[from] SentError),
    #[error("in the old object, {0}")]
    Old(SentError),
    #[error("the object is {0}")]
    Tree(#[from] TreeError),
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
            form: Form::Manifest,
        }
    }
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
        Ok(Self { request, name, written: None, model: None, has_outline: false })
    }

    /// `document` gives the kind and the names; `objects` are the new one and the old one, as
    /// they are written.
    pub fn from_objects(
        document: &Document,
        objects: [Option<&[u8]>; 2],
        circumstances: &Circumstances,
        cluster: &Cluster,
    ) -> Result<Self, SubjectError> {
        let Circumstances { operation, namespace, user_info, sub_resource, resource, form } =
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
            if *form != Form::Verbatim {
                fields.insert("options".into(), options(*operation));
            }
        }
        let own_namespace = namespace.as_deref().filter(|_| namespaced);
        let model = (*form == Form::Manifest).then(|| cluster.kinds.clone());
        let [object, old] = match &model {
            Some(model) => {
                let [object, old] =
                    objects.map(|it| it.map(|it| read(it, own_namespace)).transpose());
                as_sent(model, [object?, old?], *operation, sub_resource)?
            }
            None => objects.map(|object| Some(with_namespace(object?, own_namespace))),
        };
        let review = assemble(&json::bytes(&envelope), [object.as_deref(), old.as_deref()]);
        let written = objects[0].map(|object| match std::ptr::eq(object, &*document.json) {
            true => document.json.clone(),
            false => Bytes::copy_from_slice(object),
        });
        Ok(Self { written, model, ..Self::from_review(review)? })
    }

    /// For an UPDATE of an object that is not known. The old object has only names, so that all else
    /// counts as changed.
    pub fn with_outline_as_old(mut self) -> Self {
        let Some(Ok(object)) = self.request.object.as_deref().map(json::tree::<Value>) else {
            return self;
        };
        let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
        metadata.retain(|key, _| ["name", "namespace", "uid"].contains(&key.as_str()));
        let outline = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata});
        self.request.old_object = Some(json::bytes(&outline).into());
        Self { has_outline: true, ..self }
    }

    /// The request of the validating phase, from the one that the mutators left.
    pub(super) fn for_validators(&self, request: Request) -> Request {
        let Some(object) = self.prepared_for_storage(&request) else { return request };
        let name = &object["metadata"]["name"];
        let object = json::bytes(&object);
        if request.attributes.name.is_empty() && name.is_string() {
            let mut named = request.clone();
            named.extend_envelope("name", &json::bytes(name));
            let review = assemble(&named.envelope, [Some(&object), request.old_object.as_deref()]);
            return Request::scan(&review, None).unwrap_or(request);
        }
        request.with_object(object.into())
    }

    /// The request as a validator is sent it, once the mutators have left this object or none.
    pub(crate) fn validated(&self, mutated: Option<&Bytes>) -> Self {
        let request = match mutated {
            Some(object) => self.request.with_object(object.clone()),
            None => self.request.clone(),
        };
        Self { request: self.for_validators(request), model: None, ..self.clone() }
    }

    /// None if there is nothing to do, or if a mutator left what cannot be decoded.
    fn prepared_for_storage(&self, request: &Request) -> Option<Value> {
        let model = self.model.as_ref()?;
        let mut object = json::tree(request.object.as_ref()?).ok()?;
        if request.object != self.request.object {
            object = model.as_sent(object).ok()?;
        }
        let sub_resource = Some(&*request.attributes.sub_resource).filter(|it| !it.is_empty());
        Some(match (request.attributes.operation, &request.old_object) {
            (Operation::Create, _) if sub_resource.is_none() => {
                let user_info = json::member(&request.envelope, "userInfo").unwrap_or(b"null");
                let user_info = &json::tree(user_info).ok()?;
                model
                    .as_created(object, &Creation { time: Some(jiff::Timestamp::now()), user_info })
            }
            (Operation::Update, Some(old)) if !self.has_outline => {
                let old = json::tree(old).ok()?;
                keeping_own_part(object, sub_resource, |object| model.as_updated(object, &old))
            }
            _ => object,
        })
    }

    /// The same request, for the object that the mutators left.
    pub(super) fn resubmitted(&self, mutated: &Bytes) -> Self {
        let sent =
            self.model.as_ref().and_then(|model| model.as_sent(json::tree(mutated).ok()?).ok());
        let object = sent.map_or_else(|| mutated.clone(), |sent| json::bytes(&sent).into());
        let written = self.written.as_ref().map(|_| self.as_written(mutated));
        Self { request: self.request.with_object(object), written, ..self.clone() }
    }

    /// What the cluster holds once the request is allowed.
    pub fn stored(&self, decision: &Decision) -> Option<Bytes> {
        let object = decision.mutated_object().or(self.request.object.as_ref())?;
        self.for_validators(self.request.with_object(object.clone())).object
    }

    /// The manifest as it is written, with all by which `object` differs from the request's.
    pub fn as_written(&self, object: &Bytes) -> Bytes {
        let (Some(written), Some(sent)) = (&self.written, &self.request.object) else {
            return object.clone();
        };
        if object == sent {
            return written.clone();
        }
        match [written, sent, object].map(|json| json::tree::<Value>(json)) {
            [Ok(written), Ok(sent), Ok(object)] => {
                json::bytes(&tollgate_kinds::with_changes(written, &sent, &object)).into()
            }
            _ => object.clone(),
        }
    }

    /// The same decision, with patches that apply to the manifest as it is written. A mutator's own
    /// may count on a default, such as a pod's empty `securityContext`.
    pub fn with_patches_as_written(&self, decision: &Decision) -> Decision {
        let mut rewritten = decision.clone();
        let Some((written, mutated)) = self.written.as_ref().zip(decision.mutated_object()) else {
            return rewritten;
        };
        let tree = |json: &Bytes| json::tree::<Value>(json).unwrap_or_default();
        let written = tree(written);
        let result = tree(&self.as_written(mutated));
        if json::patch::bounded(&written, decision.patch()).is_ok_and(|it| it == result) {
            return rewritten;
        }
        rewritten.discard_mutation();
        rewritten.mutate(&difference(&written, &result), mutated.clone());
        let mut before = written;
        for each in &mut rewritten.outcomes {
            if let (Outcome::Patched(operations), Some(object)) = (&mut each.outcome, &each.object)
            {
                before = json::patch::bounded(&before, operations).unwrap_or_else(|_| {
                    let after = tree(&self.as_written(object));
                    *operations = difference(&before, &after);
                    after
                });
            }
        }
        rewritten
    }
}

fn difference(before: &Value, after: &Value) -> Vec<PatchOperation> {
    json_patch::diff(before, after).0
}

fn options(operation: Operation) -> Value {
    let kind = match operation {
        Operation::Create => "CreateOptions",
        Operation::Update => "UpdateOptions",
        Operation::Delete => "DeleteOptions",
        Operation::Connect => return Value::Null,
    };
    json!({"kind": kind, "apiVersion": "meta.k8s.io/v1"})
}

/// Parses an object. The API server gives one that names no namespace the request's.
fn read(object: &[u8], namespace: Option<&str>) -> Result<Value, TreeError> {
    let mut object: Value = json::tree(object)?;
    if let Some((Value::Object(metadata), namespace)) = object.get_mut("metadata").zip(namespace)
        && metadata.get("namespace").is_none_or(|stated| stated.is_null() || stated == "")
    {
        metadata.insert("namespace".into(), namespace.into());
    }
    Ok(object)
}

/// The same as [`read`], for an object that is otherwise left as it is. Only its metadata is parsed.
fn with_namespace(object: &[u8], namespace: Option<&str>) -> Vec<u8> {
    let edited = || {
        let written = json::member(object, "metadata")?;
        let mut metadata: serde_json::Map<String, Value> = json::tree(written).ok()?;
        if metadata.get("namespace").is_some_and(|stated| !stated.is_null() && stated != "") {
            return None;
        }
        metadata.insert("namespace".into(), namespace?.into());
        let start = object.element_offset(written.first()?)?;
        Some([&object[..start], &json::bytes(&metadata), &object[start + written.len()..]].concat())
    };
    edited().unwrap_or_else(|| object.to_vec())
}

/// The new object and the old one, as the first mutator is sent them.
fn as_sent(
    model: &Model,
    [object, old]: [Option<Value>; 2],
    operation: Operation,
    sub_resource: Option<&str>,
) -> Result<[Option<Vec<u8>>; 2], SubjectError> {
    let object = object.map(|object| match (operation, &old) {
        // It has what any stored object has, though there is none to take that from.
        (Operation::Update, None) => model.as_stored(object),
        _ => model.as_sent(object),
    });
    let object = object.transpose()?;
    let old = old.map(|old| model.as_stored(old)).transpose().map_err(SubjectError::Old)?;
    let object = object.map(|mut object| match (operation, &old) {
        (Operation::Update, Some(old)) => {
            keeping_own_part(object, sub_resource, |object| model.as_applied(object, old))
        }
        (Operation::Create, _) if sub_resource.is_none() => {
            Model::clear_system_fields(&mut object);
            object
        }
        _ => object,
    });
    Ok([object, old].map(|object| object.as_ref().map(json::bytes)))
}

/// Updates an object, but for the part that only this subresource may write.
fn keeping_own_part(
    object: Value,
    sub_resource: Option<&str>,
    update: impl FnOnce(Value) -> Value,
) -> Value {
    let key = match sub_resource {
        Some("approval" | "status") => "status",
        Some("finalize") => "spec",
        _ => return update(object),
    };
    let own = object.get(key).cloned();
    let mut updated = update(object);
    if let Some(fields) = updated.as_object_mut() {
        fields.shift_remove(key);
        fields.extend(own.map(|own| (key.to_owned(), own)));
    }
    updated
}
