//! An `Exchange` makes the calls that turn a pod's identity into a registry's token.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use reqwest::redirect;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::remote::read;
use crate::{Access, RegistryError};

/// An admission request waits on two or three such calls.
const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum ExchangeError {
    #[error("{0} is not set, so the pod has no identity; annotate its service account")]
    Unset(&'static str),
    #[error("cannot read {}: {cause}", file.display())]
    File { file: PathBuf, cause: std::io::Error },
    #[error("cannot call {service}: {cause}")]
    Call { service: String, cause: String },
    #[error("{service} answered {status}: {reason:.300}")]
    Refused { service: String, status: u16, reason: String },
    #[error("{0} gave no token")]
    NoToken(String),
    #[error("the request cannot be made: {0}")]
    Request(#[from] http::Error),
    #[error("{0}")]
    Aws(String),
}

#[derive(Clone)]
pub(super) struct Exchange {
    pub access: Access,
}

impl Exchange {
    pub fn new(access: &Access) -> Self {
        Self { access: access.clone() }
    }

    /// It follows no redirect, since each request holds a secret.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ExchangeError> {
        let service = service_of(&request);
        // Plain HTTP is for an agent on the node, which a proxy cannot reach and must not read.
        let is_local = request.uri().scheme_str() == Some("http");
        let sending = async {
            let client = self.access.http_client(move |builder| {
                let builder = builder.redirect(redirect::Policy::none()).timeout(TIMEOUT);
                if is_local { builder.no_proxy() } else { builder }
            });
            let response = client.await?.execute(request.try_into()?).await?;
            let status = response.status();
            let body = read(response, "its answer", MAX_ANSWER_BYTES).await?;
            let mut response = Response::new(Bytes::from(body));
            *response.status_mut() = status;
            Ok(response)
        };
        sending.await.map_err(|error| {
            let cause = match error {
                RegistryError::Unreachable(cause) => cause,
                other => other.to_string(),
            };
            ExchangeError::Call { service, cause }
        })
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        request: Request<Bytes>,
    ) -> Result<T, ExchangeError> {
        let service = service_of(&request);
        let response = self.send(request).await?;
        if !response.status().is_success() {
            let status = response.status().as_u16();
            return Err(ExchangeError::Refused {
                service,
                status,
                reason: reason(response.body()),
            });
        }
        // The parser's error could quote the token.
        serde_json::from_slice(response.body()).map_err(|_| ExchangeError::NoToken(service))
    }

    pub async fn post_form<T: DeserializeOwned>(
        &self,
        url: &str,
        fields: &[(&str, &str)],
    ) -> Result<T, ExchangeError> {
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        self.json(request.body(form.into())?).await
    }
}

pub(super) fn variable(name: &'static str) -> Result<String, ExchangeError> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).ok_or(ExchangeError::Unset(name))
}

pub(super) fn service_of(request: &Request<Bytes>) -> String {
    request.uri().host().unwrap_or_default().to_owned()
}

/// The message in a refusal, from the field that each service puts it in.
fn reason(body: &[u8]) -> String {
    let Ok(refusal) = serde_json::from_slice::<Value>(body) else {
        return String::from_utf8_lossy(body).into_owned();
    };
    let fields = ["/error_description", "/message", "/Message", "/errors/0/message"];
    let message = fields.into_iter().find_map(|field| refusal.pointer(field)?.as_str());
    message.unwrap_or("no reason").to_owned()
}
