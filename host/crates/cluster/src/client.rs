//! This module holds the one client for the API server, and describes its errors.

use bytes::Bytes;
use http::{Response, Uri};
use http_body_util::BodyExt;
use hyper_util::client::proxy::matcher::Matcher;
use kube::api::{ApiResource, GroupVersionKind};
use kube::client::{ClientBuilder, DynBody};
use kube::discovery::{Scope, pinned_kind};
use kube::{Client, Config};
use tokio::sync::OnceCell;
use tollgate_api::config::LookupKind;
use tollgate_api::kinds;
use tower::ServiceBuilder;

use crate::busy::WhenBusy;

/// How many requests may wait for their turn to be sent. kube's own queue is as long.
const QUEUE: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("no cluster is configured; set KUBECONFIG or run in a pod ({0})")]
    Config(#[from] kube::config::InferConfigError),
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    Silent,
    #[error("the API server answers {path} with {status}")]
    Refused { path: String, status: http::StatusCode },
    #[error(transparent)]
    Model(#[from] tollgate_kinds::ModelError),
}

impl ClusterError {
    /// Whether the cluster lacks what was asked for, or does not let this user have it.
    pub(crate) fn is_absence(&self) -> bool {
        self.is_missing() || matches!(self, Self::Api(kube::Error::Api(it)) if it.code == 403)
    }

    /// Whether the cluster lacks what was asked for.
    pub(crate) fn is_missing(&self) -> bool {
        match self {
            Self::Api(kube::Error::Api(status)) => status.code == 404,
            other => matches!(other, Self::Api(kube::Error::Discovery(_))),
        }
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 404 => {
            "the cluster does not serve it; is its CRD installed?".into()
        }
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

/// Connects on first use, so that a server with nothing to look up needs no cluster.
pub async fn client() -> Result<Client, ClusterError> {
    static CLIENT: OnceCell<Client> = OnceCell::const_new();
    let connect = || async {
        // kube would retry a 429 or a 503 for minutes in silence, while a cache went stale.
        let mut config = Config::infer().await?;
        config.default_retry = false;
        // kube heeds the proxy variables only for a kubeconfig.
        if Config::incluster().is_ok_and(|own| own.cluster_url == config.cluster_url) {
            config.proxy_url = config.proxy_url.or_else(|| proxy_for(&config.cluster_url));
        }
        let layers =
            ServiceBuilder::new().map_response(as_text).retry(WhenBusy::default()).buffer(QUEUE);
        Ok::<_, ClusterError>(ClientBuilder::try_from(config)?.with_layer(&layers).build())
    };
    CLIENT.get_or_try_init(connect).await.cloned()
}

/// The proxy that a registry at this address would be reached through.
fn proxy_for(address: &Uri) -> Option<Uri> {
    let proxy = Matcher::from_env().intercept(address)?;
    // The matcher takes the password out of the address, and kube wants it there.
    let names = ["HTTPS_PROXY", "https_proxy"].into_iter().filter(|_| proxy.basic_auth().is_some());
    let as_written = names.filter_map(|name| std::env::var(name).ok()?.parse().ok()).next();
    Some(as_written.unwrap_or_else(|| proxy.uri().clone()))
}

/// Turns bytes that are not UTF-8 into U+FFFD. The API server stores them, as in a `managedFields`
/// key, and kube would refuse the whole list for one such object.
fn as_text(response: Response<Box<DynBody>>) -> Response<Box<DynBody>> {
    let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
    let mut decode = move |bytes: Bytes| {
        let mut text =
            String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(&bytes, &mut text, false);
        Bytes::from(text)
    };
    response.map(|body| {
        Box::new(body.map_frame(move |frame| frame.map_data(&mut decode))) as Box<DynBody>
    })
}

/// Also returns whether the kind is namespaced.
pub async fn discover(
    client: &Client,
    kind: &LookupKind,
) -> Result<(ApiResource, bool), ClusterError> {
    let (group, version) = kinds::split(&kind.api_version);
    let (resource, about) =
        pinned_kind(client, &GroupVersionKind::gvk(group, version, &kind.kind)).await?;
    Ok((resource, about.scope == Scope::Namespaced))
}
