//! Policy documents as plain data, validated once.

mod gates;
mod limits;
mod policy;
mod rule;
mod selector;

pub use gates::FeatureGates;
pub use limits::Limits;
pub use policy::{
    API_VERSION, ConfigError, FailurePolicy, Mode, Phase, PolicyDocument, PolicySpec,
};
pub use rule::Rule;
pub use selector::{Labels, Selector};
