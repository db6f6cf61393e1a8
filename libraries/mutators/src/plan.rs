//! A `Plan` is a mutator that has been checked, ready to be applied to objects.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::Result;
use crate::change::Change;
use crate::external::{Provider, Response};
use crate::walk::{self, Step};

pub struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) change: Change,
    /// Set if the value is external data. [`Self::keys`] and [`Self::resolve`] then take the place of
    /// [`Self::apply`].
    pub provider: Option<Provider>,
}

/// What a mutator may know of the request besides its object.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub namespace: &'a str,
    pub username: &'a str,
}

impl Plan {
    pub fn apply(&self, object: &mut Value, origin: Origin) -> Result<()> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let mut change = |old: Option<&Value>| self.change.of(old, &name, origin.namespace);
        walk::apply(object, &self.steps, &mut change).map(drop)
    }

    /// What to ask the provider for. With none, there is nothing to change.
    pub fn keys(&self, object: &Value, origin: Origin) -> Result<Vec<String>> {
        let Change::External(data) = &self.change else { return Ok(Vec::new()) };
        let mut keys = BTreeSet::new();
        walk::apply(&mut object.clone(), &self.steps, &mut |old| {
            keys.insert(data.key(old, origin.username)?.to_owned());
            Ok(None)
        })?;
        Ok(keys.into_iter().collect())
    }

    /// Writes the values in `response`, which is the JSON of the provider's answer for [`Self::keys`].
    pub fn resolve(&self, object: &mut Value, origin: Origin, response: &[u8]) -> Result<()> {
        let Change::External(data) = &self.change else { return Ok(()) };
        let response: Response = serde_json::from_slice(response)
            .map_err(|_| "the provider's response is nested too deeply")?;
        let mut change = |old: Option<&Value>| {
            Ok(Some(data.value(data.key(old, origin.username)?, &response)?.into()))
        };
        walk::apply(object, &self.steps, &mut change).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Mutator;

    const ORIGIN: Origin = Origin { namespace: "shop", username: "ada" };
    const IMAGES: &str = "spec.containers[name: *].image";

    fn plan(kind: &str, location: &str, mut data: Value) -> Result<Plan> {
        data["provider"] = "p".into();
        let mutator: Mutator = serde_json::from_value(json!({
            "kind": kind,
            "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}],
            "location": location,
            "parameters": {"assign": {"externalData": data}},
            "provider": {"url": "https://p.example/"},
        }))
        .unwrap();
        mutator.plan()
    }

    fn pod(images: [&str; 3]) -> Value {
        json!({"spec": {"containers": images.map(|image| json!({"name": "c", "image": image}))}})
    }

    #[test]
    fn the_failure_policy_decides_for_each_key_that_has_no_value() {
        let good = json!({"key": "a", "value": "A"});
        let answer = |second: Value| json!({"idempotent": true, "items": [good, second]});
        let failures = [
            (answer(json!({"key": "b", "error": "no"})), true),
            (answer(json!({"key": "b", "value": 1})), true),
            (answer(json!({"key": "c", "value": "C"})), true),
            (json!({"items": [good]}), false),
            (json!({"idempotent": true, "systemError": "down", "items": [good]}), false),
        ];
        for (response, is_first_good) in failures {
            for (policy, fallbacks) in
                [("Fail", None), ("Ignore", Some(["a", "b"])), ("UseDefault", Some(["d", "d"]))]
            {
                let plan = plan("Assign", IMAGES, json!({"failurePolicy": policy, "default": "d"}));
                let plan = plan.unwrap();
                let mut object = pod(["a", "b", "a"]);
                assert_eq!(plan.keys(&object, ORIGIN).unwrap(), ["a", "b"]);
                let resolved = plan.resolve(&mut object, ORIGIN, response.to_string().as_bytes());
                let expected = fallbacks.map(|[first, second]| {
                    let first = if is_first_good { "A" } else { first };
                    pod([first, second, first])
                });
                assert_eq!(resolved.ok().map(|()| object), expected, "{policy} {response}");
            }
        }
    }

    #[test]
    fn an_annotation_is_asked_for_by_username_unless_it_exists() {
        let location = "metadata.annotations.owner";
        let plan = plan("AssignMetadata", location, json!({"dataSource": "Username"})).unwrap();
        assert_eq!(plan.keys(&json!({}), ORIGIN).unwrap(), ["ada"]);
        let owned = json!({"metadata": {"annotations": {"owner": "x"}}});
        assert!(plan.keys(&owned, ORIGIN).unwrap().is_empty());
    }

    #[test]
    fn what_gatekeeper_refuses_is_refused() {
        assert!(plan("AssignMetadata", "metadata.labels.a", json!({})).is_err());
        assert!(plan("Assign", "spec.containers[name: a]", json!({})).is_err());
        assert!(plan("Assign", IMAGES, json!({"failurePolicy": "UseDefault"})).is_err());
    }
}
