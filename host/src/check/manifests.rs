//! This module makes requests of the manifests that `check`, `bench` and `compare` are given, and
//! loads policies that know those manifests' kinds.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use serde_json::{Value, json};
use tollgate_api::document::Document;
use tollgate_api::review::Operation;
use tollgate_api::{json, kinds};
use tollgate_engine::harness::{Circumstances, Cluster, Subject, SubjectError};
use tollgate_engine::load::load_once;
use tollgate_kinds::Model;
use tollgate_sandbox::lookup::Provider;

use super::cluster::Live;
use crate::input;
use crate::options::PolicyOptions;

#[derive(clap::Args)]
pub struct RequestOptions {
    /// What is done to each manifest: CREATE, UPDATE, DELETE or CONNECT
    #[arg(long, default_value = "CREATE", value_parser = operation)]
    operation: Operation,
    /// The namespace of manifests that name none
    #[arg(short, long, default_value = "default")]
    pub namespace: String,
    /// The user who makes the requests
    #[arg(long, value_name = "NAME", default_value = "tollgate")]
    user: String,
    /// A group of that user; repeatable
    #[arg(long = "group", value_name = "NAME")]
    groups: Vec<String>,
}

fn operation(text: &str) -> Result<Operation, serde_json::Error> {
    serde_json::from_value(text.to_uppercase().into())
}

impl RequestOptions {
    pub fn circumstances(&self) -> Circumstances {
        let mut groups = self.groups.clone();
        groups.push("system:authenticated".into());
        Circumstances {
            operation: self.operation,
            namespace: self.namespace.clone(),
            user_info: json!({"username": self.user, "groups": groups}),
            ..Circumstances::default()
        }
    }
}

pub fn is_update(document: &Document, circumstances: &Circumstances) -> bool {
    circumstances.operation == Operation::Update && document.kind != "AdmissionReview"
}

/// `old` is the stored object that an UPDATE replaces, if there is one.
pub fn subject(
    document: &Document,
    old: Option<Bytes>,
    circumstances: &Circumstances,
    cluster: &Cluster,
) -> Result<Subject, SubjectError> {
    if !is_update(document, circumstances) {
        return Subject::new(document, circumstances, cluster);
    }
    let objects = [Some(&*document.json), old.as_deref()];
    let subject = Subject::from_objects(document, objects, circumstances, cluster)?;
    Ok(if old.is_none() { subject.with_outline_as_old() } else { subject })
}

/// The API groups of the documents.
pub fn groups(documents: &[(Arc<str>, Document)]) -> BTreeSet<String> {
    documents.iter().map(|(_, it)| kinds::split(&it.api_version).0.to_owned()).collect()
}

/// The groups and plurals of the documents' kinds.
pub fn plurals(
    documents: &[(Arc<str>, Document)],
    cluster: &Cluster,
) -> BTreeSet<(String, String)> {
    let kinds: BTreeSet<_> = documents.iter().map(|(_, it)| (&it.api_version, &it.kind)).collect();
    let plurals = kinds.into_iter().map(|(api_version, kind)| {
        let plural = cluster.kinds.resource(api_version, kind).plural;
        (kinds::split(api_version).0.to_owned(), plural)
    });
    plurals.collect()
}

/// The policies, in a cluster that holds what the `context` files and the documents tell.
pub async fn load_offline(
    policies: &mut PolicyOptions,
    context: &[PathBuf],
    documents: &[(Arc<str>, Document)],
) -> Result<(Live, Arc<dyn Provider>)> {
    let of_files = model_of(documents)?;
    let (provider, mut cluster) = input::context(context)?;
    let mut model = provider.model().with_files_of(&of_files);
    for (_, review) in documents.iter().filter(|(_, it)| it.kind == "AdmissionReview") {
        if let Ok(subject) = Subject::from_review(review.json.clone()) {
            let envelope: Value = json::tree(&subject.request.envelope).unwrap_or_default();
            let version = envelope["resource"]["version"].as_str().unwrap_or_default();
            model.learn_request(&subject.request.attributes, version);
        }
    }
    let loader = policies.loader(provider.clone())?.knowing(model);
    let models = loader.models().clone();
    let routes = load_once(loader, &policies.sources).await?;
    cluster.kinds = models.current();
    let live = Live { routes, cluster, exempt_namespaces: Vec::new() };
    Ok((knowing(live, documents)?, provider))
}

fn model_of(documents: &[(Arc<str>, Document)]) -> Result<Model> {
    let mut model = Model::default();
    for (file, document) in documents {
        model.learn(document).with_context(|| format!("{file}: line {}", document.line))?;
    }
    Ok(model)
}

/// Adds the CRDs and Namespaces among the documents to what is known of the cluster.
pub fn knowing(mut live: Live, documents: &[(Arc<str>, Document)]) -> Result<Live> {
    // A CRD among the files wins over one among the policies, since it is about to be applied.
    live.cluster.kinds = live.cluster.kinds.with_files_of(&model_of(documents)?);
    input::teach(&mut live.cluster, documents.iter().map(|(_, document)| document));
    Ok(live)
}
