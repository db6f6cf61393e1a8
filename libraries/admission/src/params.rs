//! Finds the parameter objects that a `paramRef` names. The policy runs once for each.
//!
//! The API model gives the kind's scope, or else the settings do. With neither, it is sought in the
//! request's namespace and then outside any, which finds the same objects for either scope.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::Fault;
use crate::inputs::Inputs;
use crate::settings::{KindScope, NotFound, ParamKind, ParamRef};

const NEEDS_NAMESPACE: &str =
    "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources";
const HAS_NO_NAMESPACE: &str =
    "paramRef.namespace must not be provided for a cluster-scoped `paramKind`";
const NONE_FOUND: &str = "no params found for policy binding with `Deny` parameterNotFoundAction";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    namespace: String,
    labels: Option<BTreeMap<String, String>>,
}

/// The JSON of each parameter, or what is wrong with the binding.
pub fn find(inputs: Inputs, source: &str) -> Result<Result<Vec<Vec<u8>>, &'static str>, Fault> {
    let (kind, reference, given, with_cluster): (
        ParamKind,
        ParamRef,
        Option<Vec<&RawValue>>,
        bool,
    ) = serde_json::from_str(source).map_err(|_| Fault::Corrupt)?;
    let known = inputs.host.kinds().kind(&kind.api_version, &kind.kind);
    let scope =
        known.map(|it| if it.namespaced { KindScope::Namespaced } else { KindScope::Cluster });
    let is_usual = kind.api_version == "v1" && ["ConfigMap", "Secret"].contains(&&*kind.kind);
    let scope = scope.or(kind.scope).or(is_usual.then_some(KindScope::Namespaced));
    let asks_cluster = given.is_none() || with_cluster;
    let given = given.unwrap_or_default();
    let search = Search { inputs, kind: &kind, scope, reference: &reference, given, asks_cluster };
    let found = match (scope, &*reference.namespace, inputs.envelope_text("/namespace")?) {
        (Some(KindScope::Cluster), "", _) => search.within("")?,
        (Some(KindScope::Cluster), _, _) => return Ok(Err(HAS_NO_NAMESPACE)),
        (Some(KindScope::Namespaced), "", "") => return Ok(Err(NEEDS_NAMESPACE)),
        (Some(KindScope::Namespaced), "", namespace) => search.within(namespace)?,
        (None, "", namespace) => {
            let mut found = search.within(namespace)?;
            if found.is_empty() && !namespace.is_empty() {
                found = search.within("")?;
            } else if found.is_empty() && search.is_namespaced()? {
                return Ok(Err(NEEDS_NAMESPACE));
            }
            found
        }
        (_, namespace, _) => search.within(namespace)?,
    };
    let missed = found.is_empty() && reference.parameter_not_found_action == NotFound::Deny;
    Ok(if missed { Err(NONE_FOUND) } else { Ok(found) })
}

struct Search<'s, 'a> {
    inputs: Inputs<'a>,
    kind: &'s ParamKind,
    scope: Option<KindScope>,
    reference: &'s ParamRef,
    /// The settings' own objects. Each hides the cluster's of the same namespace and name.
    given: Vec<&'s RawValue>,
    asks_cluster: bool,
}

impl Search<'_, '_> {
    /// The empty namespace is that of cluster-scoped objects.
    fn within(&self, namespace: &str) -> Result<Vec<Vec<u8>>, Fault> {
        let mut found = Vec::new();
        let mut given_names = Vec::new();
        for json in self.given.iter().map(|object| object.get().as_bytes()) {
            let metadata = metadata(json)?;
            if self.fits(&metadata, namespace) {
                found.push(self.with_defaults(json.into())?);
                given_names.push(metadata.name);
            }
        }
        let only = Some(namespace).filter(|it| !it.is_empty());
        let ParamKind { api_version, kind, .. } = self.kind;
        if self.asks_cluster && self.reference.selector.is_some() {
            for json in self.list(only)? {
                let metadata = metadata(&json)?;
                if self.fits(&metadata, namespace) && !given_names.contains(&metadata.name) {
                    found.push(json);
                }
            }
        } else if self.asks_cluster && found.is_empty() {
            let stored = self.inputs.host.get(api_version, kind, only, &self.reference.name);
            found.extend(stored.map_err(Fault::Unavailable)?);
        }
        Ok(found)
    }

    fn fits(&self, metadata: &Metadata, namespace: &str) -> bool {
        let is_named = match &self.reference.selector {
            Some(selector) => selector.matches(&metadata.labels.clone().unwrap_or_default()),
            None => metadata.name == self.reference.name,
        };
        // A given object is as it was written, and the API server would have placed it.
        let own_namespace = match (self.scope, &*metadata.namespace) {
            (Some(KindScope::Cluster), _) => "",
            (Some(KindScope::Namespaced), "") => "default",
            (_, written) => written,
        };
        is_named && own_namespace == namespace
    }

    /// The cluster's objects have their defaults. A given one lacks them if its CRD came later.
    fn with_defaults(&self, json: Vec<u8>) -> Result<Vec<u8>, Fault> {
        if !self.kind.api_version.contains('.') {
            return Ok(json);
        }
        let unfit = |error| Fault::Unavailable(format!("a parameter object is malformed: {error}"));
        self.inputs.host.kinds().with_defaults(&json).map_err(unfit)
    }

    fn list(&self, namespace: Option<&str>) -> Result<Vec<Vec<u8>>, Fault> {
        self.inputs
            .host
            .list(&self.kind.api_version, &self.kind.kind, namespace)
            .map_err(Fault::Unavailable)
    }

    fn is_namespaced(&self) -> Result<bool, Fault> {
        let any = match self.given.first() {
            Some(object) => Some(object.get().into()),
            None if self.asks_cluster => self.list(None)?.into_iter().next(),
            None => None,
        };
        any.map_or(Ok(false), |json| Ok(!metadata(&json)?.namespace.is_empty()))
    }
}

fn metadata(json: &[u8]) -> Result<Metadata, Fault> {
    let unfit = |error| Fault::Unavailable(format!("a parameter object is malformed: {error}"));
    serde_json::from_slice(json).map(|object: Object| object.metadata).map_err(unfit)
}
