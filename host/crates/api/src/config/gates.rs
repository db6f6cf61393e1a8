//! `--feature-gates` turns on the policies that name a gate in `spec.gate`.

use std::collections::BTreeMap;
use std::str::FromStr;

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct FeatureGates(BTreeMap<String, bool>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not NAME=true or NAME=false")]
pub struct GateError(String);

impl FeatureGates {
    pub fn is_open(&self, gate: &str) -> bool {
        self.0.get(gate) == Some(&true)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl FromStr for FeatureGates {
    type Err = GateError;

    fn from_str(text: &str) -> Result<Self, GateError> {
        let gate = |pair: &str| {
            let (name, value) = pair.split_once('=')?;
            let open = value.trim().to_lowercase().parse().ok()?;
            Some((name.trim().to_owned(), open)).filter(|(name, _)| !name.is_empty())
        };
        let pairs = text.split(',').map(str::trim).filter(|pair| !pair.is_empty());
        let gates = pairs.map(|pair| gate(pair).ok_or_else(|| GateError(pair.to_owned())));
        gates.collect::<Result<_, _>>().map(Self)
    }
}

impl FromIterator<FeatureGates> for FeatureGates {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        Self(all.into_iter().flat_map(|gates| gates.0).collect())
    }
}
