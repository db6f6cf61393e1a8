//! The Secrets that the host reads for a question about an image: a pod's pull secrets, and public
//! keys. Each is got by name, and no guest is given any of it.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tollgate_api::image::PodLogins;
use tollgate_api::json;
use tollgate_api::review::{Fault, Request};

use crate::capability::{Granted, Question};

/// Begins a key that names a Secret, as in cosign.
const SCHEME: &str = "k8s://";
const KEY_FIELD: &str = "cosign.pub";
const MAX_KEY_SECRETS: usize = 64;
const MAX_PULL_SECRETS: usize = 16;
/// The server's own credentials may do, so a slow API server must not use up the request's time.
const PULL_SECRET_WAIT: Duration = Duration::from_secs(2);
/// Where a pod, a workload and a CronJob keep the pod's spec.
const POD_SPECS: [&[&str]; 3] = [
    &["spec"],
    &["spec", "template", "spec"],
    &["spec", "jobTemplate", "spec", "template", "spec"],
];

/// The `imagePullSecrets` of a request's object. They are read at most once, and only if the guest
/// asks about an image.
pub(crate) struct PullSecrets {
    namespace: String,
    names: Vec<String>,
    read: OnceCell<Read>,
}

#[derive(Default)]
pub(super) struct Read {
    pub logins: PodLogins,
    /// Whether the server could not ask for one of them, or was not allowed to.
    pub lacks_some: bool,
}

impl PullSecrets {
    /// None if the object names none.
    pub fn of(request: &Request) -> Option<Self> {
        let object: &[u8] = request.object.as_ref().or(request.old_object.as_ref())?;
        let listed = POD_SPECS.iter().find_map(|path| {
            let spec = path.iter().try_fold(object, |parent, key| json::member(parent, key))?;
            json::tree::<Vec<Value>>(json::member(spec, "imagePullSecrets")?).ok()
        })?;
        let names = listed.iter().filter_map(|reference| reference["name"].as_str());
        Some(Self {
            namespace: request.attributes.namespace.clone(),
            names: names.take(MAX_PULL_SECRETS).map(String::from).collect(),
            read: OnceCell::new(),
        })
    }

    /// As the kubelet does, it passes over a Secret that is missing or of another type.
    pub(super) async fn read(&self, granted: Granted<'_>) -> &Read {
        let reading = || async {
            let get = |name| timeout(PULL_SECRET_WAIT, secret(granted, &self.namespace, name));
            let mut read = Read::default();
            for answer in join_all(self.names.iter().map(|name| get(name.as_str()))).await {
                match answer {
                    Ok(Ok(found)) => read.logins.0.extend(found.as_ref().and_then(docker_config)),
                    _ => read.lacks_some = true,
                }
            }
            read
        };
        self.read.get_or_init(reading).await
    }
}

fn docker_config(secret: &Value) -> Option<Bytes> {
    match secret["type"].as_str()? {
        "kubernetes.io/dockerconfigjson" => field(secret, ".dockerconfigjson").map(Bytes::from),
        "kubernetes.io/dockercfg" => {
            let auths: Value = json::tree(&field(secret, ".dockercfg")?).ok()?;
            Some(json::bytes(&json!({"auths": auths})).into())
        }
        _ => None,
    }
}

/// The JSON of a `Trust`, in which each key that names a Secret is replaced by what that holds. The
/// result is what the cache goes by, so a rotated key counts within seconds.
pub(super) async fn with_keys(granted: Granted<'_>, trust: Vec<u8>) -> Result<Vec<u8>, Fault> {
    if !trust.windows(SCHEME.len()).any(|it| it == SCHEME.as_bytes()) {
        return Ok(trust);
    }
    // Whoever verifies says what is wrong with a trust that is malformed.
    let Ok(mut tree) = json::tree::<Value>(&trust) else { return Ok(trust) };
    let keys = tree.get_mut("keys").and_then(Value::as_array_mut);
    for key in keys.into_iter().flatten().take(MAX_KEY_SECRETS) {
        if let Some(name) = key.as_str().and_then(|text| text.strip_prefix(SCHEME)) {
            *key = public_key(granted, name).await?.into();
        }
    }
    Ok(json::bytes(&tree))
}

/// `place` is `NAMESPACE/NAME`.
async fn public_key(granted: Granted<'_>, place: &str) -> Result<String, Fault> {
    let is_granted = granted.capabilities.has_key_in(place);
    let Some((namespace, name)) = place.split_once('/').filter(|_| is_granted) else {
        return Err(Fault::Error(format!(
            "the Secret {place:?} is not granted; add it to spec.capabilities.keySecrets"
        )));
    };
    let unavailable =
        |why: &str| Fault::Unavailable(format!("cannot read the key in the Secret {place}: {why}"));
    let found = secret(granted, namespace, name).await.map_err(|why| unavailable(&why))?;
    let found = found.ok_or_else(|| unavailable("there is no such Secret"))?;
    let key = field(&found, KEY_FIELD).and_then(|bytes| String::from_utf8(bytes).ok());
    key.ok_or_else(|| unavailable("it has no cosign.pub"))
}

async fn secret(
    granted: Granted<'_>,
    namespace: &str,
    name: &str,
) -> Result<Option<Value>, String> {
    let question = Question::Secret(namespace.into(), name.into());
    let Some(answer) = granted.ask(&question, false).await? else { return Ok(None) };
    match json::tree(&answer) {
        Ok(found @ Value::Object(_)) => Ok(Some(found)),
        _ => Err("Tollgate needs a Role that lets it get that Secret".into()),
    }
}

fn field(secret: &Value, name: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(secret["data"][name].as_str()?).ok()
}
