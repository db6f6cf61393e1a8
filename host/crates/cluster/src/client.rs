//! The one connection to the API server, and what can go wrong with it.

use kube::api::{ApiResource, GroupVersionKind};
use kube::discovery::pinned_kind;
use kube::{Client, Config};
use tokio::sync::OnceCell;
use tollgate_api::config::LookupKind;
use tollgate_api::kinds;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("no cluster is configured; set KUBECONFIG or run in a pod ({0})")]
    Config(#[from] kube::config::InferConfigError),
    #[error("{}", describe(.0))]
    Api(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    Silent,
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
    let connect = || async { Ok::<_, ClusterError>(Client::try_from(Config::infer().await?)?) };
    CLIENT.get_or_try_init(connect).await.cloned()
}

pub async fn discover(client: &Client, kind: &LookupKind) -> Result<ApiResource, ClusterError> {
    let (group, version) = kinds::split(&kind.api_version);
    Ok(pinned_kind(client, &GroupVersionKind::gvk(group, version, &kind.kind)).await?.0)
}
