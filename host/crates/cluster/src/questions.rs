//! This module puts policies' questions to the API server, while their requests wait.

use bytes::Bytes;
use http::Request;
use http::header::CONTENT_TYPE;
use kube::Api;
use kube::api::{ApiResource, GroupVersionKind, ListParams};
use serde_json::Value;
use tollgate_api::config::LookupKind;
use tollgate_api::{json, kinds};
use tollgate_sandbox::capability::{AccessQuestion, Answerer, Answering, Question};

use crate::client::{self, ClusterError};
use crate::raw::Raw;

pub struct ApiServer;

impl Answerer for ApiServer {
    fn answer<'a>(&'a self, question: &'a Question) -> Answering<'a> {
        Box::pin(async move {
            let answer = match question {
                Question::Access(question) => review(question).await,
                Question::Object(kind, name) => object(kind, name).await,
                Question::Workload(kind, namespace, name) => workload(kind, namespace, name).await,
                Question::Latest(kind, namespace, name) => latest(kind, namespace, name).await,
                Question::Secret(namespace, name) => secret(namespace, name).await,
                _ => return Err("the API server does not know that".into()),
            };
            answer.map_err(|error| error.to_string())
        })
    }
}

async fn review(question: &AccessQuestion) -> Result<Option<Bytes>, ClusterError> {
    // A misspelt field would otherwise be dropped, and a different question answered.
    const PATH: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews?fieldValidation=Strict";
    let body = format!(
        r#"{{"apiVersion":"authorization.k8s.io/v1","kind":"SubjectAccessReview","spec":{}}}"#,
        question.json()
    );
    let request = Request::post(PATH).header(CONTENT_TYPE, "application/json").body(body.into());
    let review: Value =
        client::client().await?.request(request.map_err(kube::Error::HttpError)?).await?;
    Ok(review.get("status").map(|status| json::bytes(status).into()))
}

/// Lists by name, which needs no verb beyond those that a watch cache needs.
async fn object(kind: &LookupKind, name: &str) -> Result<Option<Bytes>, ClusterError> {
    if !is_name(name) {
        return Ok(None);
    }
    let resource = resource_of(kind);
    let api: Api<Raw> = Api::all_with(client::client().await?, &resource);
    let found = api.list(&ListParams::default().fields(&format!("metadata.name={name}"))).await?;
    Ok(found.items.iter().find(|it| it.name() == name).map(|it| it.document(&resource)))
}

async fn workload(
    kind: &LookupKind,
    namespace: &str,
    name: &str,
) -> Result<Option<Bytes>, ClusterError> {
    let client = match client::client().await {
        Err(ClusterError::Config(_)) => return Ok(Some(Bytes::from_static(b"null"))),
        _ if !is_name(namespace) || !is_name(name) => return Ok(None),
        client => client?,
    };
    let resource = resource_of(kind);
    let found = Api::<Raw>::namespaced_with(client, namespace, &resource).get_opt(name).await?;
    Ok(found.map(|it| it.document(&resource)))
}

/// Like [`object`], for a kind of any scope and plural.
async fn latest(
    kind: &LookupKind,
    namespace: &str,
    name: &str,
) -> Result<Option<Bytes>, ClusterError> {
    let client = client::client().await?;
    let (resource, is_namespaced) = client::discover(&client, kind).await?;
    let mut fields = format!("metadata.name={name}");
    if name.contains([',', '=', '\\', '!']) || !(namespace.is_empty() || is_name(namespace)) {
        return Ok(None);
    }
    if is_namespaced {
        fields += &format!(",metadata.namespace={namespace}");
    }
    let found = Api::<Raw>::all_with(client, &resource)
        .list(&ListParams::default().fields(&fields))
        .await?;
    Ok(found.items.first().map(|it| it.document(&resource)))
}

/// It takes only `get`, which a Role can limit to some names.
async fn secret(namespace: &str, name: &str) -> Result<Option<Bytes>, ClusterError> {
    if !is_name(namespace) || !is_name(name) {
        return Ok(None);
    }
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Secret"));
    let api = Api::<Raw>::namespaced_with(client::client().await?, namespace, &resource);
    match api.get_opt(name).await {
        Err(kube::Error::Api(status)) if status.code == 403 => {
            Ok(Some(Bytes::from_static(b"null")))
        }
        found => Ok(found?.map(|it| it.document(&resource))),
    }
}

/// Whether the text can go into a URL as it is.
fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
}

fn resource_of(kind: &LookupKind) -> ApiResource {
    let (group, version) = kinds::split(&kind.api_version);
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &kind.kind))
}
