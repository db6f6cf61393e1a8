//! Calling a policy from `cargo test`. What is here panics on misuse, as a test should.
//!
//! ```ignore
//! let mut request = Request::create(json!({"apiVersion": "v1", "kind": "ConfigMap"}));
//! let verdict = add_owner(&mut request, &testing::settings(json!({"owner": "shop"}))?)?;
//! assert!(verdict.allowed);
//! assert_eq!(request.mutated()["metadata"]["labels"]["owner"], "shop");
//! ```

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Request, Result};

/// Reads settings as loading a policy does, short of calling its `check`.
pub fn settings<T: DeserializeOwned>(settings: Value) -> Result<T> {
    crate::json::read_tracked(&serde_json::to_vec(&settings)?)
}

/// Sets the objects that look-ups find on this thread.
#[cfg(not(target_arch = "wasm32"))]
pub fn set_context(objects: impl IntoIterator<Item = Value>) {
    crate::lookup::host::CONTEXT.set(objects.into_iter().collect());
}

/// A Pod named `test` with this spec.
pub fn pod(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "test"}, "spec": spec})
}

/// Requests for tests. The envelope takes its kind, name and namespace from the object; set any
/// other field with [`Request::with`].
impl Request {
    /// A CREATE.
    pub fn create(object: impl Serialize) -> Self {
        build("CREATE", Some(to_value(object)), None)
    }

    /// An UPDATE.
    pub fn update(old_object: impl Serialize, object: impl Serialize) -> Self {
        build("UPDATE", Some(to_value(object)), Some(to_value(old_object)))
    }

    /// A DELETE.
    pub fn delete(old_object: impl Serialize) -> Self {
        build("DELETE", None, Some(to_value(old_object)))
    }

    /// A CONNECT, whose object is options such as PodExecOptions.
    pub fn connect(options: impl Serialize) -> Self {
        build("CONNECT", Some(to_value(options)), None)
    }

    /// Sets a field of the AdmissionRequest, such as `namespace`, `subResource` or `userInfo`.
    #[must_use]
    pub fn with(mut self, field: &str, value: impl Serialize) -> Self {
        let mut envelope: Value = serde_json::from_slice(&self.envelope).expect("a JSON envelope");
        envelope[field] = to_value(value);
        self.envelope = envelope.to_string().into();
        self
    }

    /// The object as the API server would have it after the policy's patch.
    pub fn mutated(&mut self) -> Value {
        // Making the patch settles which nulls stay.
        self.patch();
        self.object_mut().expect("a readable object").expect("not a DELETE").clone()
    }
}

fn to_value(value: impl Serialize) -> Value {
    serde_json::to_value(value).expect("a value that JSON can hold")
}

fn build(operation: &str, object: Option<Value>, old_object: Option<Value>) -> Request {
    let subject = object.as_ref().or(old_object.as_ref());
    let text = |pointer| subject.and_then(|s| s.pointer(pointer)?.as_str()).unwrap_or_default();
    let (group, version) = text("/apiVersion").split_once('/').unwrap_or(("", text("/apiVersion")));
    let envelope = json!({
        "kind": {"group": group, "version": version, "kind": text("/kind")},
        "name": text("/metadata/name"),
        "namespace": text("/metadata/namespace"),
        "operation": operation,
    });
    let bytes = |value: Value| value.to_string().into_bytes();
    Request::new(bytes(envelope), object.map(bytes), old_object.map(bytes))
}
