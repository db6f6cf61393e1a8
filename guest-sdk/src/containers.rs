//! Edits to a pod's containers that the API server will accept.

use serde_json::Value;

use crate::{Quantity, Request, Result, workload};

/// Each list of a pod that names images, and where its items do.
const IMAGES: [(&str, &str); 4] = [
    ("containers", "/image"),
    ("ephemeralContainers", "/image"),
    ("initContainers", "/image"),
    ("volumes", "/image/reference"),
];

impl Request {
    /// The image references that a mutator may change: all those of [`pod_mut`](Self::pod_mut), or
    /// on UPDATE of a Pod those that are new. Changing any other would restart its container.
    pub fn images_mut(&mut self) -> Result<Vec<&mut String>> {
        let is_pod = self.object.as_deref().is_some_and(workload::is_pod);
        let old = if is_pod { self.old_object::<Value>()? } else { None };
        let pod = match old {
            Some(_) => self.object_mut()?.filter(|pod| !workload::is_mirror(pod)),
            None => self.pod_mut()?,
        };
        let old = old.unwrap_or_default();
        let mut images = Vec::new();
        let spec = pod.and_then(|pod| pod.get_mut("spec")?.as_object_mut());
        for (list, items) in spec.into_iter().flatten() {
            let Some((_, field)) = IMAGES.iter().find(|(name, _)| name == list) else { continue };
            let earlier = old["spec"][list].as_array().map_or(&[][..], Vec::as_slice);
            for item in items.as_array_mut().into_iter().flatten() {
                let is_as_before = |old: &Value| {
                    old["name"] == item["name"] && old.pointer(field) == item.pointer(field)
                };
                if !earlier.iter().any(is_as_before)
                    && let Some(Value::String(image)) = item.pointer_mut(field)
                {
                    images.push(image);
                }
            }
        }
        Ok(images)
    }
}

/// Fits a container that is to be added into the `spec.resources` of its pod, which may be null.
///
/// Where the pod sets CPU or memory as a whole, the container requests none of its own, since the
/// pod's request may be used up. Its limit is lowered to the pod's.
pub fn fit_to_pod(container: &mut Value, pod_resources: &Value) -> Result<()> {
    let amount = |value: &Value| serde_json::from_value::<Option<Quantity>>(value.clone());
    for name in ["cpu", "memory"] {
        let most = &pod_resources["limits"][name];
        let own = &container["resources"];
        let is_shared = !(most.is_null() && pod_resources["requests"][name].is_null());
        let limit = amount(&own["limits"][name])?;
        if !is_shared || (limit.is_none() && own["requests"][name].is_null()) {
            continue;
        }
        if limit.zip(amount(most)?).is_some_and(|(limit, most)| limit > most) {
            container["resources"]["limits"][name] = most.clone();
        }
        container["resources"]["requests"][name] = "0".into();
    }
    Ok(())
}
