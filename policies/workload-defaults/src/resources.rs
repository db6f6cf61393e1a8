//! Default requests and limits.

use std::collections::BTreeMap;

use tollgate_sdk::Quantity;
use tollgate_sdk::prelude::*;

/// Holds `{"CONTAINER": {"requests": {...}, "limits": {...}}}`.
pub const OVERRIDES_ANNOTATION: &str = "tollgate.dev/resources";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    requests: BTreeMap<String, Quantity>,
    limits: BTreeMap<String, Quantity>,
}

impl Resources {
    pub fn check(&self) -> Result<()> {
        if let Some((name, _)) =
            self.requests.iter().chain(&self.limits).find(|(_, q)| q.is_negative())
        {
            return Err(format!("the amount of {name} is negative").into());
        }
        match self
            .requests
            .iter()
            .find(|(name, request)| self.limits.get(*name).is_some_and(|l| *request > l))
        {
            Some((name, request)) => {
                Err(format!("the request of {request} {name} is above its limit").into())
            }
            None => Ok(()),
        }
    }

    /// Fills in what `container` lacks. A new amount gives way to the other of its pair, so that no
    /// request ends above its limit.
    ///
    /// What the whole pod sets in `shared` is left out: containers must fit within that together.
    pub fn fill(&self, container: &mut Value, shared: &Value) -> Result<()> {
        let fit_limit: fn(Quantity, Quantity) -> Quantity = Ord::max;
        for (list, defaults, other, fit) in [
            ("limits", &self.limits, "requests", fit_limit),
            ("requests", &self.requests, "limits", Ord::min),
        ] {
            for (name, default) in defaults {
                let own = &container["resources"];
                let set = [&own[list][name], &shared["limits"][name], &shared["requests"][name]];
                if set.iter().all(|amount| amount.is_null()) {
                    let bound = Option::<Quantity>::deserialize(&own[other][name])?;
                    let amount = bound.into_iter().fold(default.clone(), fit);
                    container["resources"][list][name] = amount.to_string().into();
                }
            }
        }
        Ok(())
    }
}
