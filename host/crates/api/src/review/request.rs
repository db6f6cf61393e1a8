//! This module scans an AdmissionReview once. The objects stay bytes, since the host mostly
//! forwards them.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::Deserialize;
pub use tollgate_kubernetes::Operation;

use super::Labels;
use super::labels::Remembered;
use crate::json::{Cursor, Reads, SyntaxError, member, or_default};
use crate::redact::Secrets;

const VERSIONS: [&str; 2] = ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"];

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("the body is not a JSON review: {0}")]
    Syntax(#[from] SyntaxError),
    #[error("expected {0}")]
    Type(&'static str),
    #[error("the review's request is malformed: {0}")]
    Request(#[from] serde_json::Error),
}

#[derive(Clone, Debug)]
pub struct Request {
    /// The review's `apiVersion`, in which it must be answered.
    pub version: &'static str,
    pub attributes: Attributes,
    /// The AdmissionRequest without its objects.
    pub envelope: Bytes,
    pub object: Option<Bytes>,
    pub old_object: Option<Bytes>,
    /// `object` cut down to the [`Reads`] given to [`Self::scan`]. None if there is an old object,
    /// which a policy may compare with the whole of the new one.
    pub excerpt: Option<Bytes>,
    /// The labels for a `namespaceSelector` to match. None when the API server has applied the
    /// selector before it called, and for an object in no namespace.
    pub namespace_labels: Option<Arc<Labels>>,
    /// The Namespace that the request is in, if an offline command has its manifest.
    pub namespace_object: Option<Bytes>,
    /// Of the object and the old object.
    labels: [Remembered; 2],
    /// Empty until something that may quote the objects is to be written.
    pub(super) secrets: OnceLock<Arc<Secrets>>,
}

/// The parts of the envelope that the host itself needs.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attributes {
    pub uid: String,
    pub operation: Operation,
    pub kind: Kind,
    pub resource: Resource,
    #[serde(default, deserialize_with = "or_default")]
    pub sub_resource: String,
    #[serde(default, deserialize_with = "or_default")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub namespace: String,
    #[serde(default, deserialize_with = "or_default")]
    pub user_info: UserInfo,
    #[serde(default, deserialize_with = "or_default")]
    dry_run: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Kind {
    pub kind: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Resource {
    #[serde(default)]
    pub group: String,
    pub resource: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct UserInfo {
    #[serde(default, deserialize_with = "or_default")]
    pub username: String,
    #[serde(default, deserialize_with = "or_default")]
    pub groups: Vec<String>,
}

impl Attributes {
    pub fn is_core(&self, resource: &str) -> bool {
        self.resource.group.is_empty() && self.resource.resource == resource
    }

    /// A request about a Namespace has its name in `namespace`, although it is cluster-scoped.
    pub fn is_namespaced(&self) -> bool {
        !self.namespace.is_empty() && !self.is_core("namespaces")
    }
}

impl Request {
    pub fn scan(body: &Bytes, reads: Option<&Reads>) -> Result<Self, ReviewError> {
        let body = &as_text(body);
        let mut parts = Parts::default();
        let mut version: &[u8] = b"null";
        let mut kind: &[u8] = b"null";
        let mut cursor = Cursor::new(body);
        cursor.members(|key, cursor| {
            match &*key.decoded() {
                b"request" if cursor.peek() == Some(b'{') => {
                    parts = Parts::scan(cursor, body, reads)?
                }
                b"apiVersion" => version = cursor.value()?,
                b"kind" => kind = cursor.value()?,
                _ => drop(cursor.value()?),
            }
            Ok(())
        })?;
        cursor.end()?;

        let is = |raw, text| serde_json::from_slice::<String>(raw).is_ok_and(|found| found == text);
        let version = VERSIONS
            .into_iter()
            .find(|known| is(version, *known))
            .filter(|_| is(kind, "AdmissionReview"))
            .ok_or(ReviewError::Type("an AdmissionReview of admission.k8s.io/v1 or v1beta1"))?;
        if parts.envelope.is_empty() {
            return Err(ReviewError::Type("a request in the AdmissionReview"));
        }
        if [&parts.object, &parts.old_object].into_iter().flatten().any(|json| json[0] != b'{') {
            return Err(ReviewError::Type("object and oldObject to be JSON objects or null"));
        }
        Ok(Self {
            version,
            attributes: serde_json::from_slice(&parts.envelope)?,
            envelope: parts.envelope.into(),
            excerpt: parts.excerpt.filter(|_| parts.object.is_some() && parts.old_object.is_none()),
            object: parts.object,
            old_object: parts.old_object,
            namespace_labels: None,
            namespace_object: None,
            labels: Default::default(),
            secrets: OnceLock::new(),
        })
    }

    pub fn is_dry_run(&self) -> bool {
        self.attributes.dry_run
    }

    /// The object's name. A collection delete has none in its request, and a controller's new pod
    /// has only a prefix until after admission.
    pub fn name(&self) -> Cow<'_, str> {
        let from_object = || {
            let metadata = member(self.object.as_ref().or(self.old_object.as_ref())?, "metadata")?;
            let name = member(metadata, "name").or_else(|| member(metadata, "generateName"))?;
            serde_json::from_slice::<String>(name).ok()
        };
        match self.attributes.name.as_str() {
            "" => from_object().unwrap_or_default().into(),
            name => name.into(),
        }
    }

    /// Adds a field to what a policy sees of the request. `key` must need no escaping.
    pub fn extend_envelope(&mut self, key: &str, json: &[u8]) {
        let open = self.envelope.strip_suffix(b"}").unwrap_or(&self.envelope);
        self.envelope = [open, b",\"", key.as_bytes(), b"\":", json, b"}"].concat().into();
    }

    pub fn size(&self) -> usize {
        self.object.iter().chain(&self.old_object).chain([&self.envelope]).map(Bytes::len).sum()
    }

    /// Prepares the request to be queued. Small objects are copied, since they would keep a
    /// connection's larger buffer alive. The excerpt is dropped, since a shadow may read more.
    pub fn detached(self) -> Self {
        const MAX_COPIED_BYTES: usize = 128 << 10;
        let copies = self.size() <= MAX_COPIED_BYTES;
        let own = |json: Bytes| if copies { Bytes::copy_from_slice(&json) } else { json };
        let object = self.object.clone().map(own);
        let old_object = self.old_object.clone().map(own);
        self.with_objects(object, old_object)
    }

    /// The same request about a mutated object.
    pub fn with_object(&self, object: Bytes) -> Self {
        self.clone().with_objects(Some(object), self.old_object.clone())
    }

    pub fn with_objects(self, object: Option<Bytes>, old_object: Option<Bytes>) -> Self {
        Self {
            object,
            old_object,
            excerpt: None,
            labels: Default::default(),
            secrets: OnceLock::new(),
            ..self
        }
    }

    /// The same request with its new object cut down to `reads`, or with None, whole.
    pub fn narrowed(&self, reads: Option<&Reads>) -> Self {
        let cut = |reads: &Reads| reads.excerpt(self.object.as_ref(), self.old_object.as_ref());
        Self { excerpt: reads.and_then(cut), ..self.clone() }
    }

    /// Whether the labels of the object, or else of the old object, pass `test`.
    pub fn has_labels(&self, mut test: impl FnMut(&Labels) -> bool) -> bool {
        let mut objects = [&self.object, &self.old_object].into_iter().zip(&self.labels);
        objects.any(|(object, labels)| object.as_ref().is_some_and(|it| labels.pass(it, &mut test)))
    }
}

#[derive(Default)]
struct Parts {
    envelope: Vec<u8>,
    object: Option<Bytes>,
    old_object: Option<Bytes>,
    excerpt: Option<Bytes>,
}

impl Parts {
    fn scan(
        cursor: &mut Cursor<'_>,
        body: &Bytes,
        reads: Option<&Reads>,
    ) -> Result<Self, SyntaxError> {
        let present = |json: &[u8]| (json != b"null").then(|| body.slice_ref(json));
        let mut parts = Self { envelope: Vec::with_capacity(768), ..Self::default() };
        parts.envelope.push(b'{');
        cursor.members(|key, cursor| {
            match (&*key.decoded(), reads) {
                (b"object", Some(reads)) => {
                    cursor.peek();
                    let start = cursor.offset();
                    let mut excerpt = Vec::with_capacity(768);
                    reads.cut(cursor, &mut excerpt)?;
                    parts.object = present(&body[start..cursor.offset()]);
                    parts.excerpt = Some(excerpt.into());
                }
                (b"object", None) => parts.object = present(cursor.value()?),
                (b"oldObject", _) => parts.old_object = present(cursor.value()?),
                _ => {
                    if parts.envelope.len() > 1 {
                        parts.envelope.push(b',');
                    }
                    parts.envelope.extend_from_slice(key.raw);
                    parts.envelope.push(b':');
                    parts.envelope.extend_from_slice(cursor.value()?);
                }
            }
            Ok(())
        })?;
        parts.envelope.push(b'}');
        Ok(parts)
    }
}

/// Replaces bytes that are not UTF-8 with U+FFFD, as Go does. The API server passes such bytes on,
/// as in a `managedFields` key, and refusing the review would allow the request under `Ignore`.
pub fn as_text(body: &Bytes) -> Bytes {
    match encoding_rs::UTF_8.decode_without_bom_handling(body).0 {
        Cow::Borrowed(_) => body.clone(),
        Cow::Owned(text) => text.into(),
    }
}

/// The AdmissionReview of an envelope, which must not be empty, and its new and old objects.
pub fn assemble(envelope: &[u8], [object, old_object]: [Option<&[u8]>; 2]) -> Bytes {
    let pieces: [&[u8]; 7] = [
        br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":"#,
        envelope.strip_suffix(b"}").unwrap_or(envelope),
        br#","object":"#,
        object.unwrap_or(b"null"),
        br#","oldObject":"#,
        old_object.unwrap_or(b"null"),
        b"}}",
    ];
    pieces.concat().into()
}
