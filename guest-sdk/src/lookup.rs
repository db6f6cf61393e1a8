//! Reading other objects in the cluster.
//!
//! A kind must be in the Policy's `spec.lookups`. Asking for any other, or while its cache is
//! unavailable, ends the evaluation as a fault. In a native test the objects come from
//! [`crate::testing::set_context`].

use serde::de::DeserializeOwned;

use crate::{Result, json};

/// One object. A cluster-scoped one has no namespace.
pub fn get<T: DeserializeOwned>(
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> Result<Option<T>> {
    host::get(api_version, kind, namespace, name)
        .map(|object| json::read_tracked(&object))
        .transpose()
}

/// The objects in one namespace or all, ordered by namespace and name.
pub fn list<T: DeserializeOwned>(
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
) -> Result<Vec<T>> {
    host::list(api_version, kind, namespace)
        .iter()
        .map(|object| json::read_tracked(object))
        .collect()
}

/// The objects that have `value` at `pointer`, ordered by namespace and name. Unlike [`list`], it
/// costs the same however many objects there are.
///
/// `pointer` is a JSON Pointer without list indices, such as `/spec/rules/host`. A number or a
/// boolean is found by its JSON text.
pub fn find<T: DeserializeOwned>(
    api_version: &str,
    kind: &str,
    pointer: &str,
    value: &str,
) -> Result<Vec<T>> {
    let found = host::find(api_version, kind, pointer, value);
    found.iter().map(|object| json::read_tracked(object)).collect()
}

#[cfg(target_arch = "wasm32")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod host {
    wit_bindgen::generate!({
        path: "../wit",
        inline: "package tollgate:sdk-lookup; world looking-up {
            import tollgate:policy/lookup@1.0.0;
            import tollgate:policy/index@1.0.0;
        }",
        world: "tollgate:sdk-lookup/looking-up",
        generate_all,
    });

    pub use tollgate::policy::index::find;
    pub use tollgate::policy::lookup::{get, list};
}

#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod host {
    use std::cell::RefCell;

    use serde_json::Value;

    thread_local! {
        pub static CONTEXT: RefCell<Vec<Value>> = const { RefCell::new(Vec::new()) };
    }

    fn names(object: &Value) -> [Option<&str>; 2] {
        ["namespace", "name"].map(|field| object["metadata"][field].as_str())
    }

    fn select(
        api_version: &str,
        kind: &str,
        wanted: impl Fn([Option<&str>; 2]) -> bool,
    ) -> Vec<Vec<u8>> {
        let mut objects = CONTEXT.with_borrow(Clone::clone);
        objects.retain(|each| {
            each["apiVersion"] == api_version && each["kind"] == kind && wanted(names(each))
        });
        objects.sort_by(|a, b| names(a).cmp(&names(b)));
        objects.iter().map(|object| object.to_string().into_bytes()).collect()
    }

    pub fn get(
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Option<Vec<u8>> {
        select(api_version, kind, |names| names == [namespace, Some(name)]).pop()
    }

    pub fn find(api_version: &str, kind: &str, pointer: &str, value: &str) -> Vec<Vec<u8>> {
        let keys: Vec<_> = tollgate_kubernetes::pointer::keys(pointer).collect();
        let mut objects = list(api_version, kind, None);
        objects.retain(|json| crate::json::tree(json).is_ok_and(|it| holds(&it, &keys, value)));
        objects
    }

    fn holds(json: &Value, keys: &[String], value: &str) -> bool {
        match (json, keys.split_first()) {
            (Value::Array(items), _) => items.iter().any(|item| holds(item, keys, value)),
            (_, Some((key, rest))) => holds(&json[key], rest, value),
            (Value::Number(_) | Value::Bool(_), None) => {
                value.parse::<Value>().is_ok_and(|it| it == *json)
            }
            (_, None) => json == value,
        }
    }

    pub fn list(api_version: &str, kind: &str, namespace: Option<&str>) -> Vec<Vec<u8>> {
        select(api_version, kind, |[own, _]| namespace.is_none() || own == namespace)
    }
}
