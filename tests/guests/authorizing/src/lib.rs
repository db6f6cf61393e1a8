//! Checks access while it applies its settings, and does so slowly enough to invite a snapshot.

use std::hint::black_box;

use tollgate_sdk::authorizer;
use tollgate_sdk::prelude::*;

/// The answer to the SubjectAccessReview whose `spec` the settings are.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Settings(bool);

impl TryFrom<Value> for Settings {
    type Error = tollgate_sdk::Error;

    fn try_from(spec: Value) -> Result<Self> {
        (0..2_000_000).for_each(|turn| _ = black_box(turn));
        Ok(Self(authorizer::check(&spec)?.allowed))
    }
}

#[policy(validate)]
fn authorizing(_: &Request, settings: &Settings) -> Result<Verdict> {
    Ok(if settings.0 { allow() } else { deny!("no access") })
}
