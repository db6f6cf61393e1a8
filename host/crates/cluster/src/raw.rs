//! `Raw` keeps an object of any kind as bytes, so that one deeply nested object cannot break a
//! list.

use std::borrow::Cow;

use bytes::Bytes;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tollgate_api::json::{self, Cursor};

#[derive(Clone, Debug)]
pub struct Raw {
    /// Only the fields that identify the object and its version.
    pub metadata: ObjectMeta,
    json: Box<RawValue>,
}

#[derive(Deserialize)]
struct Head {
    metadata: ObjectIdentity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ObjectIdentity {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let head: Head = serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        let ObjectIdentity { name, namespace, uid, resource_version, generation } = head.metadata;
        let metadata = ObjectMeta {
            name,
            namespace,
            uid,
            resource_version,
            generation,
            ..ObjectMeta::default()
        };
        Ok(Self { metadata, json })
    }
}

impl Raw {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// The object's JSON without `managedFields`, and with the `apiVersion` and `kind` that a
    /// list's items lack.
    pub fn document(&self, resource: &ApiResource) -> Bytes {
        let mut out = json::bytes(
            &serde_json::json!({"apiVersion": resource.api_version, "kind": resource.kind}),
        );
        out.pop();
        let copied = Cursor::new(self.json.get().as_bytes()).members(|key, cursor| {
            if key.is("apiVersion") || key.is("kind") {
                return cursor.value().map(drop);
            }
            out.extend([b",", key.raw, b":"].into_iter().flatten());
            if !key.is("metadata") {
                return cursor.value().map(|value| out.extend_from_slice(value));
            }
            let mut kept = Vec::new();
            cursor.members(|key, cursor| {
                let value = cursor.value()?;
                kept.extend((!key.is("managedFields")).then(|| [key.raw, b":", value].concat()));
                Ok(())
            })?;
            out.extend([b"{", &kept.join(&b',')[..], b"}"].concat());
            Ok(())
        });
        copied.expect("deserialising showed it to be an object with metadata");
        out.push(b'}');
        out.into_boxed_slice().into()
    }
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
